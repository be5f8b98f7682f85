"""The user's and the site's config.toml."""

import json
import os
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from apex_build import api, cli
from apex_build.cache import Caches
from apex_build.cli import backend, doctor
from apex_build.cli.flags import build_request
from apex_build.cli.settings import settings_applied
from apex_build.core.errors import InputError
from apex_build.core.tables import SCRIPTS
from apex_build.diagnose.doctor import Report
from apex_build.pipeline.dependency import hooks, package
from apex_build.pipeline.matrix import local
from apex_build.pipeline.options import OPTIONS
from apex_build.pipeline.settings import NO_CONFIG
from support.records import make_record, make_wheel
from support.toolchains import write
from support.trees import light_tree


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Write the two files, and return their paths."""
    ambient = ("APEX_", "MAX_JOBS", "TORCH_CUDA")
    for name in [name for name in os.environ if name.startswith(ambient)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "mine"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"{tmp_path}/absent:{tmp_path}/site")

    def files(mine="", site=""):
        texts = {"mine": mine, "site": site}
        return [write(tmp_path / who / "apex-build/config.toml", texts[who]) for who in texts]

    return files


@pytest.fixture
def typed(monkeypatch):
    def request(line=""):
        words = shlex.split(line)
        with monkeypatch.context() as patch:
            while words and not words[0].startswith("-"):
                patch.setenv(*words.pop(0).split("="))
            with settings_applied(args := cli._parse(words)):
                return build_request(args)

    return request


def test_flags_win_over_variables_over_the_user_over_the_site(config, monkeypatch, capsys):
    each = 'jobs = {0}\nref = "v{0}"\nout = "/{0}"\n'
    mine, site = config("# mine\n" + each.format(2), each.format(1) + 'cache = "/shared"')
    monkeypatch.setenv("APEX_BUILD_JOBS", "3")
    monkeypatch.setenv("APEX_BUILD_REF", "v3")
    seen, before = [], dict(os.environ)
    monkeypatch.setattr("apex_build.pipeline.build.build", lambda it: seen.append(it) or 1 / 0)
    cli.main(["-v", "--jobs", "4"])
    assert [(r.jobs, r.ref, r.out, r.cache) for r in seen] == [(4, "v3", Path("/2"), ("/shared",))]
    assert set(capsys.readouterr().err.splitlines()[:4]) == {
        "    --jobs is from the command line",
        "    --ref is from APEX_BUILD_REF",
        f"    --out is from {mine}: line 4",
        f"    --cache is from {site}: line 4",
    }
    assert os.environ == before


def test_every_kind_of_value_in_a_file_as_windows_saves_it(config, typed, tmp_path):
    text = 'arch = ["A100", "9.0"]\npatch = ["a,é.diff"]\noffline = true\ncache_only = false\n'
    mine, _ = config()
    mine.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert typed() == typed(f"--no-config --arch 8.0,9.0 --patch {mine.parent}/a,é.diff --offline")
    assert typed(f"{NO_CONFIG}=1") == typed("--no-config") != typed()
    assert not typed("APEX_BUILD_OFFLINE=0").offline


@pytest.mark.parametrize(
    ("site", "line"),
    [
        ('source = "https://mirror.invalid/apex.git"\nref = "v1"\next = "all"', "--package other"),
        ('ref = "v1"', "--source ."),
        ('arch = "9.0"', "TORCH_CUDA_ARCH_LIST=8.0"),
        ('arch = "9.0"', "--partition gpu"),
        ('partition = "gpu"', "--arch 9.0"),
        ("jobs = 64", "MAX_JOBS=2"),
        ("cache-only = true", "--rebuild"),
        ("install = true", "--torch 2.6"),
    ],
)
def test_a_setting_gives_way_to_what_it_would_contradict(config, typed, site, line):
    config(site=site)
    assert typed(line) == typed(f"{line} --no-config")
    assert typed() != typed("--no-config")


def test_an_index_waits_for_a_torch_and_apexs_variables_add_to_ext(config, typed):
    config('torch-index = "https://mirror.invalid/cu124"\next = "cpp_ext"')
    assert typed("APEX_BNP=1").ext == ("bnp", "cpp_ext")
    with pytest.raises(InputError, match="needs --torch"):
        typed("--torch-index https://other.invalid")


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ('cahce = "/a"', "line 3 cannot have the key 'cahce'", "Did you mean 'cache'?"),
        ('"dry_rn" = true', "line 3 cannot have", "Did you mean 'dry-run'?"),
        ('arch = "8.5"', "line 3: ", "Did you mean 8.6?"),
        ("python = 3.10", "line 3 has python 3.10 without quotes", 'Write "3.10"'),
        ('offline = "yes"', "line 3 has offline", "true or false"),
        ('[defaults]\narch = "9.0"', "line 3 begins a table", "no table"),
        ("arch = A100", "line 3", "quotes"),
        ('env = ["HF_TOKEN=s3cret]', "not TOML", "quotes"),
        ('cache = "https://me:s3cret word@host/a"', "line 3 has a cache", ""),
        pytest.param("#" * 2**20, "larger than 1 MiB", "right file", id="large"),
    ],
)
def test_a_bad_file_gets_its_line_and_a_fix(config, capsys, text, cause, fix):
    _, site = config(site=f"# cahce\njobs = 2\n{text}\n")
    assert cli.main(["cache", "path", "--json"]) == 2
    printed = capsys.readouterr()
    error = json.loads(printed.out)["error"]
    assert error["id"] == "settings-invalid" and "s3cret" not in printed.out + printed.err
    assert str(site) in error["cause"] and cause in error["cause"] and fix in error["fix"]
    assert cli.main(["--no-config", "cache", "path"]) == 0


def test_a_bad_file_does_not_stop_the_commands_that_take_no_setting(config, tmp_path):
    config(site="jbos = 2")
    assert cli.main(["completion", "bash"]) == 0
    assert cli.main(["explain", str(write(tmp_path / "a.log", "All is well."))]) == 0


@pytest.mark.parametrize(
    ("mine", "flags", "inspected"),
    [
        ('python = "/opt/env"', [], "/opt/env"),
        ('python = "/opt/env"', ["--python", "/other"], "/other"),
        ('python = "3.12"\ntorch = "2.8.0"', [], None),
    ],
)
def test_doctor_inspects_the_python_that_a_build_would_use(
    config, monkeypatch, capsys, mine, flags, inspected
):
    config(mine)
    monkeypatch.setattr(doctor, "examine", lambda python, _: Report({"is": [str(python)]}, (), ""))
    assert cli.main(["doctor", "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["environment"] == {"is": [str(inspected)]}


def test_cache_and_index_take_the_files_cache(config, capsys, tmp_path, monkeypatch):
    config(site=f'cache = "{tmp_path}/a,b"')
    assert cli.main(["cache", "path"]) == 0
    assert capsys.readouterr().out.splitlines()[0] == f"{tmp_path}/a,b"
    seen = []
    monkeypatch.setattr("apex_build.cli.index.publish", lambda it, *_: seen.extend(it) or [])
    assert cli.main(["index", "site"]) == 0
    assert seen[0].location == f"{tmp_path}/a,b"


def test_the_api_takes_only_the_files_cache(config, monkeypatch):
    config("jobs = 3", 'cache = "/shared"')
    monkeypatch.setattr("apex_build.pipeline.build.build", lambda it: (it.cache, it.jobs))
    assert (api.build(), api.build(cache="/a")) == ((("/shared",), None), (("/a",), None))


def test_prune_leaves_the_sites_cache_alone_unless_it_is_named(config, capsys, tmp_path):
    config(site=f'cache = "{tmp_path}/shared"')
    record = make_record()
    Caches.open([f"{tmp_path}/shared"], offline=True).store(
        make_wheel(tmp_path, record), record, ()
    )
    assert cli.main(["cache", "prune", "--all"]) == 0
    assert "only if named" in capsys.readouterr().err and any(tmp_path.glob("shared/**/*.whl"))
    assert cli.main(["cache", "prune", "--all", "--cache", f"{tmp_path}/shared"]) == 0
    assert not any(tmp_path.glob("shared/**/*.whl"))


def test_a_matrix_overrides_settings_and_its_jobs_inherit_them(config, tmp_path, monkeypatch):
    config('arch = "7.5"\njobs = 3')
    seen = []

    def build(cells):
        seen.extend((cell.values["arch"], cell.request.jobs) for cell in cells)
        seen.append((os.environ[OPTIONS["jobs"].variable], os.environ[NO_CONFIG]))
        return []

    monkeypatch.setattr(local, "build_locally", build)
    assert cli.main(["matrix", str(write(tmp_path / "m.toml", '[matrix]\narch = "9.0"'))]) == 0
    assert seen == [("9.0", 3), ("3", "1")]


@pytest.mark.parametrize(("installer", "arch"), [("pip", "9.0"), ("uv", "all")])
def test_under_an_installer_settings_say_how_and_the_project_says_what(
    config, tmp_path, monkeypatch, capsys, installer, arch
):
    mine, _ = config('arch = "9.0"\njobs = 3\nengine = "fast"\nref = "v9"\nenv = "A=1"\n')
    source = ["--source", str(light_tree(Path("vendor"))), "--torch", "2.6"]
    assert cli.main(["init", "stub", *source, "--engine", "reference"]) == 0
    assert f"{mine}: line 2 is not stored" in capsys.readouterr().err
    assert "jobs" not in package.read(Path("stub")).options
    seen = []
    monkeypatch.setattr(hooks, "build", lambda request: seen.append(request) or 1 / 0)
    write(Path("requirements.txt"), "torch==2.6.0\n./stub\n")
    words = f"backend wheel stub --python {sys.executable} --out . --installer {installer}"
    with settings_applied(args := cli._parse(words.split())), pytest.raises(ZeroDivisionError):
        backend.run(args)
    (request,) = seen
    assert (request.jobs, request.engine, request.ref, request.env) == (3, "reference", None, ())
    assert request.arch == OPTIONS["arch"].convert(arch)


def test_the_packages_backend_looks_for_an_s3_cache_in_the_same_files(config, monkeypatch):
    files = runpy.run_path(SCRIPTS / "backend.py")["settings_files"]
    assert config() == [Path(file) for file in files() if os.path.exists(file)]
    monkeypatch.setenv(NO_CONFIG, "1")
    assert files() == []
