"""The installer with real pip and uv, on small wheels of any shape."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pip
import pytest
from wheel.wheelfile import WheelFile

from apex_build.builder.install import Installer, transaction
from apex_build.core import process
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Caution
from apex_build.toolchain.python import build_requires
from apex_build.toolchain.python.interpreter import find_interpreter
from support.builds import Environment, files_in
from support.events import listen
from support.installs import distribution, kept, killed_at, visible
from support.toolchains import write

DROPS = "This install drops Python packages: second_1.sub."
PKGUTIL = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"


def make_wheel(folder, name, version, files=None, requires=(), extras=()):
    """In the names of `files`, DATA/ and INFO/ stand for the wheel's two special folders."""
    stem = f"{name.replace('.', '_').lower()}-{version}"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Dist: {line}" for line in requires]
    headers += [f"Provides-Extra: {extra}" for extra in extras]
    files = {
        **(files or {f"{name}.py": f"version = {version!r}"}),
        "INFO/METADATA": "\n".join(headers) + "\n",
        "INFO/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    }
    folder.mkdir(exist_ok=True)
    with WheelFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for file, text in files.items():
            file = file.replace("DATA/", f"{stem}.data/").replace("INFO/", f"{stem}.dist-info/")
            wheel.writestr(file, text)
    return path


class Target:
    """An environment with a torch, and a folder of wheels as its only index."""

    def __init__(self, folder, tool):
        self.environment = Environment.with_torch(folder / "a b é", "2.6.0+cu124")
        self.prefix, self.site = self.environment.folder, self.environment.site
        self.index, self.dist, self.tool = folder / "index", folder / "dist", tool
        self.index.mkdir()
        distribution(self.site, "torch-2.6.0+cu124.dist-info", {})
        write(
            self.site / "torch-2.6.0+cu124.dist-info/METADATA", "Name: torch\nVersion: 2.6.0+cu124"
        )
        if tool == "pip":
            (self.site / "pip").symlink_to(Path(pip.__file__).parent)
            write(self.site / f"pip-{pip.__version__}.dist-info/METADATA", "Name: pip\n")

    @property
    def interpreter(self):
        return find_interpreter(str(self.prefix))

    def install(self, version, files=None, requires=(), extras=(), offline=False):
        """Install a Fine.Widget, and return the warnings."""
        files = files or {"widget/__init__.py": f"version = {version!r}"}
        wheel = make_wheel(
            self.dist, "Fine.Widget", version, files, ["torch==2.6.*", *requires], extras
        )
        listen((events := []).append)
        Installer("fine-widget").install(wheel, self.interpreter, None, offline=offline)
        return [event.text for event in events if isinstance(event, Caution)]

    def refusal(self, *arguments, **options):
        before = self.files()
        with pytest.raises(ApexBuildError) as raised:
            self.install(*arguments, **options)
        assert self.files() == before
        return raised.value.finding

    def pip(self, *arguments):
        command = [sys.executable, "-m", "pip", "--python", self.environment.python, *arguments]
        subprocess.run(command, check=True)

    def files(self):
        found = files_in(self.prefix).items()
        return {
            str(p): data
            for p, data in found
            if ".apex-build" not in str(p) and p.suffix != ".pyc" and p.name != ".lock"
        }

    def packages(self):
        return {k: v for k, v in self.interpreter.packages.items() if k not in ("pip", "torch")}


@pytest.fixture(params=["pip", "uv"])
def target(request, tmp_path, monkeypatch):
    made = Target(tmp_path, request.param)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    config = write(tmp_path / "uv.toml", f"no-index = true\nfind-links = ['{made.index}']\n")
    settings = {
        "APEX_BUILD_HOME": tmp_path / "home",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": made.index,
        "UV_CONFIG_FILE": config,
        "UV_CACHE_DIR": tmp_path / "uv",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    return made


def everything(version):
    return {
        "widget/__init__.py": f"def main(): print({version})",
        "widget/setup.py": "",
        f"second_{version}/sub/__init__.py": "",
        f"ns/part_{version}.py": "",
        f"_fast_{version}.so": "",
        f"widget_{version}.pth": "# nothing\n",
        "INFO/entry_points.txt": f"[console_scripts]\ntool=widget:main\ntool{version}=widget:main",
        "DATA/scripts/script.py": "#!python\nimport widget; widget.main()\n",
        f"DATA/data/share/widget/{version}/table": "",
        "DATA/data/etc/widget.conf": f"version {version}",
        f"DATA/headers/widget_{version}.h": "",
    }


def test_an_upgrade_of_every_kind_of_file_which_pip_can_uninstall(target):
    empty = target.files()
    assert target.install("1", everything(1)) == []
    assert target.environment.evaluate("import ns.part_1, second_1.sub").status == 0
    assert target.install("2", everything(2)) == [DROPS]

    for name in ("tool", "tool2", "script.py"):
        script = target.prefix / "bin" / name
        assert "transaction" not in script.read_text()
        # pip does not quote the interpreter of a script that a wheel brings.
        command = [target.environment.python, script] if name == "script.py" else [script]
        assert subprocess.check_output(command, text=True) == "2\n"
    assert str(target.environment.python) in script.read_text()
    assert (target.prefix / "share/widget/2/table").exists()
    assert len([*target.prefix.glob("include/site/python*/*/widget_2.h")]) == 1
    old = ("*_1", "*_1.*", "tool1", "1")
    assert [path for pattern in old for path in target.prefix.rglob(pattern)] == []
    target.pip("uninstall", "-y", "Fine.Widget")
    assert target.files() == empty


def test_it_replaces_what_pip_installed_and_keeps_what_the_user_changed(target):
    target.pip("install", "--no-deps", make_wheel(target.dist, "Fine.Widget", "1", everything(1)))
    write(target.prefix / "etc/widget.conf", "edited")
    write(target.prefix / "bin/tool2", "unlisted")
    write(target.site / "widget/mine.py", "added")
    staying = [write(target.site / "ns/mine.py"), write(target.prefix / "share/widget/1/mine")]

    drops, warning = target.install("2", everything(2))

    assert drops == DROPS
    assert ".apex-build-kept" in warning and all(path.exists() for path in staying)
    assert kept(target.site) == {
        "3-levels-up/etc/widget.conf": b"edited",
        "3-levels-up/bin/tool2": b"unlisted",
        "widget/mine.py": b"added",
    }
    assert target.packages() == {"fine-widget": "2"}


def test_the_same_wheel_is_installed_again_only_if_a_file_is_gone(target):
    target.install("1", everything(1))
    module = write(target.site / "widget/__init__.py", "edited")
    assert target.install("1", everything(1)) == [] and module.read_text() == "edited"
    (target.prefix / "bin/tool").unlink()
    target.install("1", everything(1))
    assert (target.prefix / "bin/tool").exists()


def test_a_kill_among_the_moves_is_rolled_back(target, monkeypatch):
    target.install("1", everything(1))
    before, commit = target.files(), transaction.Transaction.commit

    def killed_commit(change, *arguments):
        # The stage is copied, so that one run of the installer serves every step.
        stage = shutil.copytree(change.folder, target.dist / "stage")
        for step in itertools.count(0, 5):
            assert killed_at(step, lambda: commit(change, *arguments))
            is_late = (target.prefix / "bin/tool2").exists()
            transaction.recover(target.site)
            assert (target.files(), kept(target.site)) == (before, {})
            shutil.copytree(stage, change.folder)
            if is_late:
                return commit(change, *arguments)
        return None

    monkeypatch.setattr(transaction.Transaction, "commit", killed_commit)
    assert target.install("2", everything(2)) == [DROPS]


@pytest.mark.parametrize("init", [None, PKGUTIL, ""], ids=["native", "pkgutil", "plain"])
def test_a_folder_that_is_shared_with_another_distribution(target, init):
    shared = {} if init is None else {"ns/__init__.py": init}
    theirs = {name: text and f"# theirs\n{text}" for name, text in shared.items()}
    theirs |= {"ns/other/__init__.py": "", "ns/widget/plugin.py": "", "DATA/data/share/other": ""}
    target.pip("install", make_wheel(target.dist, "other", "1", theirs))
    before = target.files()
    for version in "12":
        ours = {
            "ns/widget/__init__.py": "",
            f"ns/widget/v{version}.py": "",
            "DATA/data/share/w": "",
        }
        assert target.install(version, shared | ours) == []
    assert before.items() <= target.files().items()
    assert target.environment.evaluate("import ns.other, ns.widget.v2").status == 0
    assert not [*target.site.rglob("v1.*")]
    assert target.install("3") == ["This install drops Python packages: ns.widget."]
    assert before.items() <= target.files().items()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("ns/a.py", "ns/a.py"),
        ("ns/a.py", "ns/a/__init__.py"),
        ("a/b.py", "a.so"),
        ("../../../bin/tool", "DATA/scripts/tool"),
    ],
)
def test_it_refuses_to_overwrite_or_hide_a_file_of_another_distribution(target, theirs, ours):
    distribution(target.site, "other-1.dist-info", {theirs: "theirs"})
    finding = target.refusal("1", {ours: "ours"})
    assert finding.id == "install-conflict" and "pip uninstall other" in finding.fix


def test_what_no_installer_knows_of_is_kept_unless_it_is_a_checkout(target):
    mine = {"widget/__init__.py": b"", "fast/__init__.py": b"", "_C.cpython-311.so": b""}
    for name in mine:
        write(target.site / name)
    sign = write(target.site / "widget/.git")
    files = {"widget/__init__.py": "new", "fast.so": "", "_C.abi3.so": ""}
    assert target.refusal("1", files).id == "install-over-checkout"
    sign.unlink()
    target.install("1", files)
    assert kept(target.site) == mine


@pytest.mark.parametrize("kind", ["PEP 660", "egg-link"])
def test_an_editable_install_goes_and_its_checkout_stays(target, kind):
    checkout = target.prefix / "src/widget"
    write(checkout / "widget/__init__.py", "version = 'editable'")
    write(checkout / "Fine.Widget.egg-info/PKG-INFO", "Name: Fine.Widget\nVersion: 0\n")
    if kind == "egg-link":
        write(target.site / "Fine.Widget.egg-link", f"{checkout}\n.")
        write(target.site / "easy-install.pth", f"{checkout}\n")
    else:
        files = {"__editable__.widget.pth": f"{checkout}\n", "INFO/top_level.txt": "widget\n"}
        target.pip("install", make_wheel(target.dist, "Fine.Widget", "0", files))
    before = files_in(checkout)

    assert target.install("1") == []

    assert files_in(checkout) == before and target.packages() == {"fine-widget": "1"}
    assert checkout not in target.interpreter.search_path
    assert not [*target.site.glob("*.egg-link")]


def test_it_warns_of_what_hides_it_and_of_an_old_backup(target, tmp_path, monkeypatch):
    hiding = write(tmp_path / "first/widget.py")
    write(tmp_path / "first/ns/other.py")
    backup = write(target.site / ".apex-build-replaced/0")
    monkeypatch.setenv("PYTHONPATH", str(hiding.parent))
    first, second = target.install("1", everything(1))
    assert str(backup.parent) in first and backup.exists()
    assert f"({hiding}) comes earlier" in second


def test_requirements_with_markers_and_extras(target):
    for name in ("plain", "socks", "speed", "unwanted", "exact"):
        make_wheel(target.index, name, "1")
    far = make_wheel(target.dist, "far", "1")
    has = make_wheel(target.dist, "has", "1", None, ["socks; extra == 'proxy'"], ["proxy"])
    target.pip("install", has)
    version = target.environment.evaluate("import sys; print(sys.version.split()[0])").stdout
    requires = [
        *("torch>=2", "Plain>=1", "has[proxy]", "fine_widget[fast]", f"far @ {far.as_uri()}"),
        *("speed; extra == 'fast'", "unwanted; extra == 'dev'", "unwanted; python_version < '3'"),
        f"exact; python_full_version == '{version}'",
    ]
    target.install("1", None, requires, ["fast", "dev"])
    assert {*target.packages()} == {"fine-widget", "plain", "has", "socks", "speed", "exact", "far"}

    target.pip("uninstall", "-y", "plain")
    target.install("1", None, requires, ["fast", "dev"])
    assert "plain" in target.packages()


@pytest.mark.parametrize("torch_is", ["installed", "without metadata"])
def test_requirements_bring_neither_torch_nor_the_package_itself(target, monkeypatch, torch_is):
    if torch_is == "without metadata":
        shutil.rmtree(target.site / "torch-2.6.0+cu124.dist-info")
    target.install("1")
    for version in ("2.6.0+cu124", "2.9.0"):
        make_wheel(target.index, "torch", version, {"torch/__init__.py": "from the index"})
        make_wheel(target.index, "vision", version[:5], None, [f"torch=={version[:5]}"])
    for version in "23":
        make_wheel(target.index, "Fine.Widget", version, {"from_the_index.py": ""})
    make_wheel(target.index, "plugin", "1", None, ["vision", "Fine.Widget>=2"])
    for name in ("PIP_UPGRADE", "PIP_FORCE_REINSTALL", "PIP_IGNORE_INSTALLED"):
        monkeypatch.setenv(name, "1")
    torch = visible(target.site / "torch")

    assert target.install("2+abc", None, ["plugin"]) == []

    assert target.packages() == {"fine-widget": "2+abc", "plugin": "1", "vision": "2.6.0"}
    assert visible(target.site / "torch") == torch
    assert not (target.site / "from_the_index.py").exists()


@pytest.mark.parametrize("requirement", ["torch>=2.9", "vision", "absent", "greedy"])
def test_a_requirement_that_cannot_be_met_changes_nothing(target, requirement):
    make_wheel(target.index, "torch", "2.9.0", {"torch/__init__.py": ""})
    make_wheel(target.index, "vision", "1", None, ["torch>=2.9"])
    make_wheel(target.index, "greedy", "1", None, ["held>=2"])
    for version in "12":
        make_wheel(target.index, "held", version)
    target.install("1", None, ["held<2"])
    finding = target.refusal("2", None, ["held<2", requirement])
    assert finding.id == "install-failed" and requirement in finding.cause


def test_a_prerelease_of_torch_counts_as_its_release(target):
    shutil.rmtree(target.site / "torch-2.6.0+cu124.dist-info")
    write(target.site / "torch/version.py", "__version__ = '2.6.0a0+ecf3bae.nv25.01'\n")
    make_wheel(target.index, "plugin", "1", None, ["torch>=2"])
    target.install("1", None, ["torch>=2.6", "plugin"])
    assert target.packages() == {"fine-widget": "1", "plugin": "1"}


def test_offline_it_copies_what_was_fetched_or_uses_find_links(target):
    make_wheel(target.index, "torch", "2.9.0", {"torch/__init__.py": ""})
    make_wheel(target.index, "inner", "1")
    fetched = make_wheel(target.index, "fetched", "1", None, ["inner", "torch"])
    build_requires.provide(
        target.interpreter, ["fetched"], offline=False, log=target.prefix / "log"
    )
    fetched.unlink()
    assert "absent" in target.refusal("1", None, ["absent"], offline=True).cause
    make_wheel(target.index, "linked", "1")

    target.install("1", None, ["fetched", "linked"], offline=True)

    assert {*target.packages()} == {"fine-widget", "fetched", "inner", "linked"}
    assert target.interpreter.packages["torch"] == "2.6.0+cu124"


@pytest.mark.parametrize("old", ["installed", "egg", "egg-link", "editable"])
def test_the_python_packages_that_go_are_named(target, tmp_path, old):
    files = {f"widget/{name}__init__.py": "" for name in ("", "amp/", "amp/lists/", "kept/")}
    root = target.site / "fine_widget-1-py3.egg" if old == "egg" else tmp_path / "checkout"
    if old == "installed":
        target.install("1", files)
    else:
        for name in files:
            write(root / name)
    if old == "egg-link":
        write(target.site / "fine-widget.egg-link", f"{root}\n.")
    elif old == "editable":
        origin = json.dumps({"url": root.as_uri(), "dir_info": {"editable": True}})
        write(target.site / "fine_widget-1.dist-info/direct_url.json", origin)
    warnings = target.install("2", {"widget/__init__.py": "", "widget/kept/__init__.py": ""})
    assert warnings[0] == "This install drops Python packages: widget.amp."


def test_an_installer_is_given_no_url_of_a_requirement_as_an_argument(target, monkeypatch):
    url, commands, run = make_wheel(target.dist, "private", "1").as_uri(), [], process.run
    monkeypatch.setattr(process, "run", lambda c, **k: commands.append(c) or run(c, **k))
    target.install("1", None, [f"private @ {url}"])
    assert "private" in target.packages() and "private-1" not in str(commands)
