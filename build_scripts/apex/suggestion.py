"""What somebody may have meant by an --ext that the tree does not offer."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from apex_build.apex.extensions import names_module
from apex_build.apex.revisions.history import Part, candidates, modules, newest_with, packages


def suggest(name: str, offered: Sequence[str], tree: Path) -> str:
    """It may be mistyped, another revision's, or the name of a module or package. Else empty."""
    if f"{name}_ext" in offered:
        return f"Did you mean {name}_ext?"
    parts = _parts_by_spelling()
    known = {part.ext for part in modules().values() if part.ext}
    for near in difflib.get_close_matches(name, [*offered, *known, *parts], n=1):
        if near in offered:
            return f"Did you mean {near}?"
        if near in known:
            ref = next(candidate.name for candidate in candidates() if candidate.offers(near))
            return f"Another revision has {near}: give --ref {ref}."
        return _way_to(parts[near], tree)
    return ""


def _parts_by_spelling() -> dict[str, Part]:
    """As `parse_extensions` leaves them: in lower case, and without a leading `apex_`."""
    spellings = {}
    for name, part in packages().items():
        if part.ext and (match := re.fullmatch(r"apex\.(?:contrib\.)?(\w+)", name.lower())):
            spellings[match[0]] = spellings[match[1]] = part
    for name, part in modules().items():
        spellings[name.lower().lstrip("_").removeprefix("apex_")] = part
    return spellings


def _way_to(part: Part, tree: Path) -> str:
    ext = f"--ext {part.ext}"
    if not _is_in(tree, part):
        return f"{part.name} is in another revision: give --ref {newest_with(part.name)} {ext}."
    if part.name in modules():
        return f"The module {part.name} comes from {ext}."
    return f"{part.name} is a Python package that every wheel has: give {ext}."


def _is_in(tree: Path, part: Part) -> bool:
    if part.name in modules():
        return names_module(tree, part.name)
    return any(tree.joinpath(*part.name.split(".")).glob("*.py"))
