"""Reads resources/revisions.toml, and answers what a revision has and needs."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Literal

from packaging.version import Version

from apex_build.core.tables import table
from apex_build.core.target import Target

CORE = ("cpp_ext", "cuda_ext")  # the extensions that are built by default
# From pull request 2009 on, `_amp_C` only registers operators, and `amp_C` in here calls them.
WRAPPERS = "apex._extensions"
UPSTREAM = "https://github.com/NVIDIA/apex.git"
_UPSTREAM = re.compile(r"(.*[/@])?(www\.)?github\.com[/:]NVIDIA/apex(\.git)?/?", re.IGNORECASE)


@dataclass(frozen=True)
class Bound:
    """A minimum torch, Python or CUDA version for every commit from `since` on."""

    since: datetime
    of: Literal["torch", "python", "cuda"]
    at_least: str
    why: str
    ext: str | None = None
    files: Sequence[str] = ()  # the sources that fail to compile below the bound

    @property
    def label(self) -> str:
        return {"torch": "torch", "python": "Python", "cuda": "CUDA"}[self.of]

    def version_in(self, target: Target) -> str | None:
        torch = str(target.torch_release)
        return {"torch": torch, "python": target.python, "cuda": target.cuda}[self.of]

    def excludes(self, target: Target, extensions: Collection[str]) -> bool:
        version = self.version_in(target)
        applies = self.ext is None or self.ext in extensions
        return applies and version is not None and Version(version) < Version(self.at_least)


@dataclass(frozen=True)
class Part:
    """An extension module, or a package or name under `apex`."""

    name: str
    ext: str | None = None
    since: str | None = None
    until: str | None = None
    flaw: str | None = None

    def exists_at(self, date: datetime) -> bool:
        too_early = self.since is not None and date < _date_of(self.since)
        too_late = self.until is not None and date > _date_of(self.until)
        return not (too_early or too_late)


@dataclass(frozen=True)
class Candidate:
    """A revision that apex-build may choose."""

    name: str
    commit: str
    date: datetime
    made_for: str
    made_before: str | None = None

    def is_made_for(self, target: Target) -> bool:
        outgrown = self.made_before and target.torch_release >= Version(self.made_before)
        return target.torch_release >= Version(self.made_for) and not outgrown

    def has(self, name: str) -> bool:
        """Return whether it has a dotted name. A name not in the table counts as present."""
        return all(part.exists_at(self.date) for part in parts_of(name))

    def offers(self, extension: str) -> bool:
        own = [module for module in modules().values() if module.ext == extension]
        return not own or any(module.exists_at(self.date) for module in own)


@cache
def candidates() -> tuple[Candidate, ...]:
    """Return the candidates, newest first."""
    commits, spans = table("revisions")["commits"], table("revisions")["candidates"]
    return tuple(Candidate(name, **commits[name], **span) for name, span in spans.items())


@cache
def bounds() -> tuple[Bound, ...]:
    return tuple(Bound(**row) for row in table("revisions")["bounds"])


@cache
def modules() -> dict[str, Part]:
    return {name: Part(name, **row) for name, row in table("revisions")["modules"].items()}


@cache
def packages() -> dict[str, Part]:
    return {name: Part(name, **row) for name, row in table("revisions")["packages"].items()}


def parts_of(name: str) -> list[Part]:
    """Return the entries for a dotted name and its parent packages, outermost first."""
    words = name.split(".")
    paths = (".".join(words[:length]) for length in range(1, len(words) + 1))
    return [part for path in paths if (part := modules().get(path) or packages().get(path))]


def is_upstream(url: str) -> bool:
    return bool(_UPSTREAM.fullmatch(url))


def known_commits() -> list[str]:
    return [row["commit"] for row in table("revisions")["commits"].values()]


def known_commit(commit: str | None) -> tuple[str, datetime] | None:
    """Return the name and date of a commit that is in the table."""
    rows = table("revisions")["commits"].items()
    return next(((name, row["date"]) for name, row in rows if row["commit"] == commit), None)


def public_name(module: str) -> str:
    """Return the name that the table has for a compiled module, or for its wrapper."""
    name = module.removeprefix(f"{WRAPPERS}.").removeprefix("_")
    return name if name in modules() else module


def with_public_names(code: str) -> str:
    """Turn imports of the wrappers into imports of the top-level names."""
    return code.replace(f"from {WRAPPERS} import ", "import ").replace(f"{WRAPPERS}.", "")


def extension_for(module: str) -> str | None:
    """Return the --ext that builds an extension module, or that an apex package needs."""
    return next((part.ext for part in reversed(parts_of(public_name(module))) if part.ext), None)


def newest_with(package: str) -> str | None:
    """Return the newest --ref with a package or extension module, or None if it is unknown."""
    return newest_with_all([package]) if parts_of(package) else None


def newest_with_all(names: Iterable[str]) -> str | None:
    wanted = set(names)
    return next((c.name for c in candidates() if all(map(c.has, wanted))), None)


def _date_of(name: str) -> datetime:
    date: datetime = table("revisions")["commits"][name]["date"]
    return date
