"""Parts of the commands that a fix suggests: its --ref, its --ext, and where to install."""

from collections.abc import Iterable, Sequence

from apex_build.apex import revisions
from apex_build.apex.profile import APEX
from apex_build.apex.revisions.history import candidates, modules, newest_with_all, packages
from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Target

OWN_FOLDER = "~/apex-site"
MODULES = tuple(modules())
# Packages that only some revisions have.
TRANSIENT = tuple(name for name, part in packages().items() if part.since or part.until)

# For a log that does not say: torch 2 never ran on these, and an old revision asks least of torch.
OLD_PYTHONS = {"3.6": "1.4", "3.7": "1.6"}


def extensions_with(*names: str, also: Iterable[str] = ()) -> str:
    """The --ext for these modules. It keeps the core, since an install replaces all of apex."""
    wanted = (*APEX.default_extensions, *filter(None, map(revisions.extension_for, names)), *also)
    return ",".join(dict.fromkeys(wanted))


def ref_with(names: Sequence[str], python: str | None, torch: str | None) -> str | None:
    """The newest revision that has these and suits the versions. None: the default will do."""
    newest = newest_with_all(names)
    if newest == candidates()[0].name:
        return None
    torch = torch or OLD_PYTHONS.get(python or "")
    return (torch and _suiting(names, python, torch)) or newest


def _suiting(names: Sequence[str], python: str | None, torch: str) -> str | None:
    recent = "99.0"  # what the log does not say sets no bound
    target = Target(python or recent, "", "", torch, cuda=recent, cxx11_abi=False)
    needs = revisions.Needs(tuple(revisions.Import(name, "the log", 0) for name in names))
    try:
        return revisions.choose(target, APEX.default_extensions, needs).name
    except ApexBuildError:
        return None


def install_elsewhere(python: str, wheel: str) -> str:
    commands = install_commands(python, wheel, OWN_FOLDER)
    return f"Install it into a folder of your own, which Python then searches first:\n{commands}"


def install_commands(python: str, wheel: str, folder: str) -> str:
    """For an environment that is not the user's to change. The arguments are shell words.

    `pip --user` fails in a venv, a venv on top sees no other venv's torch, and both lose to a site
    module's PYTHONPATH.
    """
    return (
        f"  {python} -m pip install --no-deps --upgrade --target {folder} {wheel}\n"
        f"  export PYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}}"
    )
