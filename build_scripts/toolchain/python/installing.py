"""Installs into the target's environment."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from apex_build.core import process
from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Interpreter

# With any of these in its settings, pip would install again what is installed.
_NO_REINSTALL = dict.fromkeys(("PIP_UPGRADE", "PIP_FORCE_REINSTALL", "PIP_IGNORE_INSTALLED"), "0")
_UV_WOULD_INSTALL = re.compile(r"^ \+ ([\w.-]+)(==\S+| @ \S+)", re.MULTILINE)


def has_pip(interpreter: Interpreter) -> bool:
    return "pip" in interpreter.packages


def pip_install(
    interpreter: Interpreter,
    arguments: Sequence[str],
    what: str,
    env: Mapping[str, str] | None = None,
) -> str:
    """Run the target's own pip, which knows the user's settings, or uv if it has no pip."""
    command: list[str | Path]
    if has_pip(interpreter):
        command = [interpreter.executable, "-m", "pip", "install"]
    else:
        from uv import find_uv_bin

        command = [find_uv_bin(), "pip", "install", "--python", interpreter.executable]
    completed = process.run([*command, *arguments], env=env)
    if not completed.ok:
        raise ApexBuildError(
            "install-failed",
            f"Installing {what} failed. The version that was there, if any, is untouched.",
            "The wheel is built and cached: remove the cause, and run this again.",
            completed.tail(),
        )
    return completed.output


def install_around(
    interpreter: Interpreter,
    requirements: Sequence[str],
    fixed: Mapping[str, str],
    constraints: Sequence[str],
    *,
    offline: bool,
) -> None:
    """Install `requirements` as if the `fixed` distributions were installed, at these versions.

    The resolver is shown an empty stand-in for each, so it picks versions that suit them, and
    neither fetches nor replaces the real ones.
    """
    what, index = ", ".join(requirements), ["--no-index"] * offline
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        wheels = [_stand_in(name, version, folder) for name, version in fixed.items()]
        arguments = [*index, "-c", _listed(constraints, folder / "constraints.txt")]
        arguments += ["-r", _listed(requirements, folder / "requirements.txt")]
        if has_pip(interpreter):
            # pip takes the first metadata on sys.path for what is installed.
            path = [*(wheel.removesuffix(".whl") for wheel in wheels), os.environ.get("PYTHONPATH")]
            env = os.environ | _NO_REINSTALL | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
            pins = [f"{name}=={version}" for name, version in fixed.items()]
            pip_install(interpreter, [*arguments, *pins], what, env)
            return
        # uv looks only in site-packages, so it resolves with the wheels and installs the rest.
        plan = pip_install(interpreter, [*arguments, *wheels, "--dry-run", "--color=never"], what)
        chosen = {canonicalize_name(n): n + pin for n, pin in _UV_WOULD_INSTALL.findall(plan)}
        # The plan shows a URL without its credentials.
        by_url = (each for each in map(Requirement, requirements) if each.url)
        chosen |= {canonicalize_name(each.name): str(each) for each in by_url}
        if pins := [chosen[name] for name in chosen if name not in map(canonicalize_name, fixed)]:
            listed = _listed(pins, folder / "pins.txt")
            pip_install(interpreter, [*index, "--no-deps", "-r", listed], what)


def _listed(requirements: Sequence[str], file: Path) -> str:
    """Write requirements to a file, since any user can read a password in an argument.

    Return its URL: uv splits a path at its spaces.
    """
    file.write_text("\n".join(requirements), encoding="utf-8")
    return file.as_uri()


def _stand_in(name: str, version: str, folder: Path) -> str:
    """Write a wheel that has only metadata, and the same unpacked, without the `.whl`."""
    stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
    unpacked = folder / f"{stem}-py3-none-any"
    (metadata := unpacked / f"{stem}.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    archive = shutil.make_archive(str(unpacked), "zip", unpacked)
    return str(shutil.move(archive, f"{unpacked}.whl"))


def install_elsewhere(name: str, python: str, wheel: str) -> str:
    commands = install_commands(python, wheel, f"~/{name}-site")
    return f"Install it into a folder of your own, which Python then searches first:\n{commands}"


def install_commands(python: str, wheel: str, folder: str) -> str:
    """Return commands that install `wheel` outside the environment. Arguments are shell words.

    `pip --user` fails in a venv, a second venv cannot see the first one's torch, and a site
    module's PYTHONPATH takes precedence over both.
    """
    return (
        f"  {python} -m pip install --no-deps --upgrade --target {folder} {wheel}\n"
        f"  export PYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}}"
    )
