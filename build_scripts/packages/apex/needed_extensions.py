"""Finds the extensions that a project's imports and flags need from one apex tree."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from apex_build.core.errors import InputError
from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.packages.apex.extensions import mentions_module, offered_extensions
from apex_build.packages.apex.revisions.history import (
    CORE,
    modules,
    newest_with,
    newest_with_all,
    parts_of,
)
from apex_build.project.needs import Import, Mention, Needs

_ERROR_IDS = {
    "apex.amp": "amp-removed",
    "apex.fp16_utils": "amp-removed",
    "apex.parallel": "amp-removed",
    "apex.transformer": "transformer-removed",
}


@dataclass(frozen=True)
class NeededExtensions:
    extensions: tuple[str, ...]
    reasons: tuple[str, ...]  # one line for each extension
    unmet_optional: tuple[str, ...]  # one line for each name that the tree lacks
    flawed: tuple[str, ...]  # one line for each package that is there and will not import


def extensions_for(needs: Needs, tree: Path) -> NeededExtensions:
    """Return the extensions for a project. Raise if the tree lacks a required import."""
    offered = offered_extensions(tree)
    absent = {name: _missing(name, tree) for name in {use.name for use in needs.imports}}
    if lacking := [use for use in needs.required if absent[use.name]]:
        raise _missing_error(absent[lacking[0].name], lacking, needs)
    met = [use for use in (*needs.required, *needs.optional) if not absent[use.name]]
    users = _grouped((ext, use) for use in met for ext in _extensions(use.name) if ext in offered)
    unmet = _grouped((absent[use.name], use) for use in needs.optional if absent[use.name])
    flawed = _grouped((part.flaw, use) for use in met for part in parts_of(use.name) if part.flaw)
    reasons = {extension: f"for {_summary(uses)}" for extension, uses in users.items()}
    lacks = [f"{_summary(uses)}: {_where_to_find(name)}" for name, uses in unmet.items()]
    for flag in {flag.name: flag for flag in reversed(needs.flags)}.values():
        asked = f"asked for in {flag.file}:{flag.line}"
        if flag.name in (*offered, ALL_EXTENSIONS):
            reasons[flag.name] = "; ".join(filter(None, [reasons.get(flag.name), asked]))
        else:
            lacks.append(f"{flag.name}, {asked}: this apex has no such extension")
    if needs.declarations and not (needs.imports or needs.flags):
        default = f"the default, as {needs.declarations[0].place} names no extension"
        reasons = dict.fromkeys(CORE, default)
    return NeededExtensions(
        tuple(sorted(reasons)),
        tuple(f"{extension}: {reason}" for extension, reason in sorted(reasons.items())),
        tuple(lacks),
        tuple(f"{_summary(uses)} is not expected to work: {why}" for why, uses in flawed.items()),
    )


def clashes(needs: Needs, extensions: Collection[str], tree: Path) -> list[Mention]:
    """Return the project's own modules whose names the wheel will have too."""
    return [
        own
        for own in {own.name: own for own in needs.own_modules}.values()
        if {modules()[own.name].ext, ALL_EXTENSIONS} & {*extensions}
        and mentions_module(tree, own.name)
    ]


def _extensions(name: str) -> Iterator[str]:
    """Yield the extensions behind a dotted name. A bare `import apex` gets the defaults."""
    if name == "apex":
        yield from CORE
    yield from {part.ext for part in parts_of(name) if part.ext}


def _missing(name: str, tree: Path) -> str:
    """Return the outermost part of a dotted name that the tree lacks, or an empty string."""
    top, *inner = name.split(".")
    if top != "apex":
        return "" if mentions_module(tree, top) else top
    place = tree / top
    for depth, word in enumerate(inner, start=1):
        if not (inside := _submodule(place, word)):
            return "" if _may_define(place, word) else ".".join([top, *inner[:depth]])
        place = inside
    return ""


def _submodule(place: Path, word: str) -> Path | None:
    # A checkout keeps the folder of a removed package for as long as __pycache__ is in it.
    if place.is_dir() and any((place / word).glob("**/*.py")):
        return place / word
    return place / f"{word}.py" if (place / f"{word}.py").is_file() else None


def _may_define(place: Path, word: str) -> bool:
    file = place / "__init__.py" if place.is_dir() else place
    code = re.sub(r"#.*", "", file.read_text("utf-8", "replace")) if file.is_file() else ""
    return bool(re.search(rf"(?<![.\w]){word}\b(?!['\"])|import \*", code))


def _grouped(pairs: Iterable[tuple[str, Import]]) -> dict[str, list[Import]]:
    groups: dict[str, list[Import]] = {}
    for key, use in pairs:
        groups.setdefault(key, []).append(use)
    return dict(sorted(groups.items()))


def _summary(uses: list[Import]) -> str:
    first = next((use for use in uses if use.name != "apex"), uses[0])
    more = f" and {len(uses) - 1} more" if len(uses) > 1 else ""
    return f"{'the optional ' if first.optional else ''}{first}{more}"


def _where_to_find(name: str) -> str:
    ref = _ref_with(name)
    return f"this apex has no {name}" + (f"; --ref {ref} has" if ref else "")


def _ref_with(name: str) -> str | None:
    """Return the newest --ref with `name`, only if the table lists that exact name."""
    return newest_with(name) if any(part.name == name for part in parts_of(name)) else None


def _missing_error(name: str, lacking: list[Import], needs: Needs) -> InputError:
    ref = _ref_with(name) and (newest_with_all(u.name for u in needs.required) or _ref_with(name))
    return InputError(
        _ERROR_IDS.get(name, "apex-api-changed"),
        f"This apex has no {name}, which {lacking[0].file}:{lacking[0].line} needs.",
        f"Use --ref {ref}, which has it."
        if ref
        else "Give --ref the revision that the project was written for, or leave out --for.",
        tuple(map(str, lacking[:10])),
    )
