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


def ref_with(
    names: Sequence[str],
    python: str | None,
    torch: str | None,
    cuda: str | None = None,
    optional: Sequence[str] = (),
) -> str | None:
    """Return the revision that a build would choose for `names`; None if the default has them.

    It has the `optional` ones too, unless that takes a revision not made for this torch.
    """
    newest = newest_with_all([*names, *optional])
    if newest == candidates()[0].name:
        return None
    torch = torch or OLD_PYTHONS.get(python or "")
    if not torch:
        return newest
    recent = "99.0"  # an unknown version sets no bound
    target = Target(python or recent, "", "", torch, cuda=cuda or recent, cxx11_abi=False)
    uses = (Import(name, "the log", 0, name not in names) for name in (*names, *optional))
    try:
        return revisions.choose(target, CORE, Needs(tuple(uses))).name
    except ApexBuildError:
        return newest
