"""The rebuild command of the import warning and of `doctor`."""

import json
import shlex
import zipfile

import pytest

from apex_build.builder.install.installed import listed_paths
from apex_build.builder.rebuild import NOTES_NAME, Rebuild
from apex_build.builder.torch_check import torch_check
from apex_build.core.record import BuiltModule
from apex_build.core.spec import Revision
from support.builds import Environment, commit
from support.records import REVISION, make_record
from support.toolchains import write

COMMIT = REVISION.commit
DIFF = "--- /dev/null\n+++ b/apex/mine.py\n@@ -0,0 +1 @@\n+mine = 1\n"


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({}, f"--source https://example.org/apex --ref {COMMIT}"),
        ({"revision": Revision("a", "folder", None, COMMIT, edited=True)}, "--source FOLDER"),
        ({"revision": Revision("a", "folder", "v1", COMMIT)}, f"--source FOLDER --ref {COMMIT}"),
        ({"revision": Revision("a", "sdist", "1.2"), "package": "odd"}, "--package odd==1.2"),
        (
            {"revision": Revision("a", "archive"), "user_patches": ("e" * 64,), "env": ("T=s3",)},
            "--source ARCHIVE --patch PATCH_eeeeeeee --env T",
        ),
    ],
)
def test_the_command_in_a_wheel(changes, options):
    command = Rebuild.of(make_record("8.0 9.0+PTX", **changes)).command()
    assert command == f"apex-build {options} --arch 8.0,9.0+PTX --ext cpp_ext,cuda_ext --install"


@pytest.mark.parametrize("file", ["odd/_C.so", "ns/odd/_C.so", "_C.so"])
def test_the_warning_prefers_the_command_that_was_noted(tmp_path, file):
    environment = Environment.with_torch(tmp_path / "env", "2.6.0+cu124")
    package = file.rpartition("/")[0]
    record = make_record(modules=(BuiltModule("_C", "cuda_ext", (), (), file),))
    for name, code in torch_check(
        "Odd", {f"{package}/__init__.py": b""} if package else {}, record
    ).items():
        write(environment.site / name, code.decode())
    code = f"import {package.replace('/', '.') or '_C'}"
    assert f"Rebuild it: {Rebuild.of(record).command()}\n" in environment.evaluate(code).stderr
    write(environment.site / "Odd-1.dist-info" / NOTES_NAME, json.dumps({"command": "noted"}))
    assert "Rebuild it: noted\n" in environment.evaluate(code).stderr


@pytest.mark.exhaustive
def test_doctor_rebuilds_a_fork_with_edits_as_this_user_has_it(user, tree, tmp_path):
    environment = Environment.make(tmp_path / "env", with_pip=False)
    commit(tree)
    write(tree / "apex/draft.py")
    options = ["--ext", "none", "--env", "A=1", "--python", environment.python, "--install"]
    patch = write(user.folder / "my fix.diff", DIFF)
    built = user.build(tree, *options, "--patch", patch).succeeded()
    with zipfile.ZipFile(built.wheel) as wheel:
        assert not any(bytes(tmp_path) in wheel.read(name) for name in wheel.namelist())
    moved = tree.rename(user.folder / "moved")
    assert user.build("moved", *options, "--patch", patch.name).succeeded().json["cache"] == "hit"
    (metadata,) = environment.site.glob("apex-*.dist-info")
    assert listed_paths(metadata).count(metadata / NOTES_NAME) == 1

    write(environment.site / "apex/__init__.py", "raise RuntimeError")
    finding = user.run("doctor", "--python", environment.python, "--json").json["findings"][0]
    words = shlex.split(finding["fix"].splitlines()[-1])[1:]
    assert words[2:8] == ["--source", str(moved), "--patch", str(patch), "--env", "A"]
    assert user.run(*words, "--json", env={"A": 1}).succeeded().wheel == built.wheel
