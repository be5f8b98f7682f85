"""Parts of the commands that a fix suggests: its --ref and its --ext."""

from collections.abc import Iterable, Sequence

from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Target
from apex_build.packages.apex import revisions
from apex_build.packages.apex.revisions.history import (
    CORE,
    candidates,
    modules,
    newest_with_all,
    packages,
)
from apex_build.project.needs import Import, Needs

MODULES = tuple(modules())
# Packages that only some revisions have.
TRANSIENT = tuple(name for name, part in packages().items() if part.since or part.until)

# The torch to assume for each if a log does not say: torch 2 never ran on them.
OLD_PYTHONS = {"3.6": "1.4", "3.7": "1.6"}


def extensions_with(*names: str, also: Iterable[str] = ()) -> str:
    """Return the --ext for these modules and the core, since an install replaces all of apex."""
    wanted = (*CORE, *filter(None, map(revisions.extension_for, names)), *also)
    return ",".join(dict.fromkeys(wanted))


def ref_with(names: Sequence[str], python: str | None, torch: str | None) -> str | None:
    """Return the newest revision that has `names` and suits the versions; None for the default."""
    newest = newest_with_all(names)
    if newest == candidates()[0].name:
        return None
    torch = torch or OLD_PYTHONS.get(python or "")
    if not torch:
        return newest
    recent = "99.0"  # an unknown version sets no bound
    target = Target(python or recent, "", "", torch, cuda=recent, cxx11_abi=False)
    needs = Needs(tuple(Import(name, "the log", 0) for name in names))
    try:
        return revisions.choose(target, CORE, needs).name
    except ApexBuildError:
        return newest
