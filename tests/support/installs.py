"""Runs `--install`, makes what it replaces, and kills it."""

import itertools
import os
import signal
import sys
import traceback
from pathlib import Path
from zipfile import ZipFile

from apex_build.builder.install.installed import record_hash
from support.builds import AWKWARD, Environment, files_in
from support.toolchains import write

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.symlink")
ANSWER = "import amp_C; print(amp_C.answer())"


class Installer:
    """Call it with an Environment. `build_options` must make the shared build a cache hit."""

    def __init__(self, built, folder, *build_options):
        self.user = built.visitor(folder / f"user {AWKWARD}")
        self.tree, self.build_options = built.tree, build_options

    def options(self, environment):
        return (*self.build_options, "--install", "--python", environment.folder)

    def __call__(self, environment, **settings):
        return self.user.build(self.tree, *self.options(environment), **settings)


def distribution(site, metadata, files):
    """Write `files`, a dict of texts, and a RECORD of them as pip writes it."""
    files = {**files, f"{metadata}/METADATA": f"Name: {metadata.partition('-')[0]}\n"}
    rows = [f"{name},{record_hash(write(site / name, files[name]))},1" for name in files]
    write(site / metadata / "RECORD", "\n".join(sorted([*rows, f"{metadata}/RECORD,,"])) + "\n")


def old_apex(site):
    files = {"apex/__init__.py": "old", "apex/amp/__init__.py": "", "apex/fp16/__init__.py": ""}
    distribution(site, "apex-0.1.dist-info", {**files, "amp_C.so": "old module"})


def visible(site):
    """The files that Python can see, without bytecode."""
    files = files_in(site).items()
    return {str(p): data for p, data in files if p.parts[0][0] != "." and p.suffix != ".pyc"}


def kept(site):
    """What --install has moved aside, by its former path."""
    files = files_in(site / ".apex-build-kept").items()
    return {str(Path(*path.parts[1:])): data for path, data in files}


def killed_at(step, function):
    """Run `function` in a fork, with a SIGKILL before its change number `step` to any file.

    Return whether it got that far.
    """
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(hook)
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


# A sitecustomize.py. It kills the tool, its pip or both before their change number KILL_STEP.
KILLER = f"""
import itertools, os, sys

steps, tool = itertools.count(), os.getppid() if "pip" in sys.orig_argv else os.getpid()
counted = "pip" if "pip" in sys.orig_argv else "tool" if "apex_build" in sys.orig_argv else None


def hook(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    here = (writes or event in {CHANGES}) and "site-packages" in str(arguments[0])
    if here and next(steps) == int(os.environ["KILL_STEP"]):
        os.kill(tool, 9)
        if os.environ["KILL_WHOM"] == "both":
            os.kill(os.getpid(), 9)
        # Silenced, or it would die of the broken pipe at its next message.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


if counted == ("tool" if os.environ["KILL_WHOM"] == "tool" else "pip"):
    sys.addaudithook(hook)
"""


def kill_and_check(install, folder, whom, step):
    """Kill a real --install, and check the next two runs. Return whether `step` was reached.

    `whom` is "tool", at its own step; or, at a step of pip, "both" or "tool-but-not-pip".
    """
    environment = Environment.make(folder / "env")
    site = environment.site
    old_apex(site)
    old = visible(site)
    killer = write(folder / "killer/sitecustomize.py", KILLER).parent
    path = os.pathsep.join(filter(None, [str(killer), os.environ.get("PYTHONPATH")]))
    plan = {"KILL_WHOM": whom, "KILL_STEP": step}
    first = install(environment, env={"PYTHONPATH": path, **plan})
    assert first.status in (0, -signal.SIGKILL), first.stderr
    if first.status == 0:
        return False

    failing = install(environment, env={"PIP_REQUIRE_HASHES": 1})
    found = visible(site)
    if failing.status:
        assert "untouched" in failing.refused("install-failed", 1).stderr
        assert found == old
    else:
        assert "already" in failing.stderr
    wheel = install(environment).succeeded().wheel
    with ZipFile(wheel) as archive:
        new = {name: archive.read(name) for name in archive.namelist() if name.startswith("apex/")}
    now = visible(site)
    assert {name: now[name] for name in now if name.startswith(("apex/", "amp_C"))} == new
    assert (failing.status or found == now) and not kept(site)
    return True
