"""One diagnosis's view of a log: its own sightings, and the facts around them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from apex_build.apex import fixes
from apex_build.apex.diagnose import context
from apex_build.apex.diagnose.patterns import Sighting, Sign

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]")
_SHARED_PREFIX = re.compile(r"/usr(/local)?|.*/\.local")
_PLAIN_PATH = re.compile(r"[\w .:+@~/\\-]+")


@dataclass(frozen=True)
class Case:
    own: tuple[Sighting, ...]  # errors before warnings, each in the log's order
    everything: tuple[Sighting, ...]
    given: Mapping[str, str]  # facts that the caller knows better than the log

    @property
    def first(self) -> Sighting:
        return self.own[0]

    def saw(self, *signs: Sign) -> bool:
        return any(sighting.sign in signs for sighting in self.everything)

    def source_of(self, name: str) -> Sighting | None:
        """Where a fact is from: the error, else the closest line above it, else the next below.

        A log may hold several attempts, and the lines above an error belong to its own.
        """
        around = [s for s in self.everything if s.sign in context.SIGNS]
        above = [s for s in around if s.position <= self.first.position]
        return next((s for s in (*self.own, *reversed(above), *around) if name in s.facts), None)

    def fact(self, name: str) -> str | None:
        source = self.source_of(name)
        return self.given.get(name) or (source.facts[name] if source else None)

    def interpreter(self) -> str | None:
        """The Python that wrote the log, quoted for its shell."""
        if given := self.given.get("python_path"):
            return _for_shell(given)
        path = self._python_path()
        return path and quoted(path)

    def _python_path(self) -> str | None:
        if launched := self.fact("python_path"):
            return launched
        prefix, version = self.fact("prefix_path"), self.fact("python")
        if prefix and _WINDOWS_PATH.match(prefix):
            # Only the name tells these from a venv, which keeps its python.exe in Scripts.
            is_base = re.search(r"(?i)conda|forge|Program.*Python3", prefix)
            return prefix + r"\python.exe" if is_base else None
        if prefix and version and not _SHARED_PREFIX.fullmatch(prefix):
            return f"{prefix}/bin/python"
        return version and f"python{version}"

    def ref_with(self, *names: str) -> str | None:
        """A rebuild must also keep the packages that the log shows in use, and master lacks."""
        in_use = [name for name, sign in context.USES.items() if self.saw(sign)]
        python = self.fact("python")
        if python in fixes.OLD_PYTHONS:  # the default for these has both
            in_use = []
        return fixes.ref_with([*names, *in_use], python, self.fact("torch"))


def quoted(path: str) -> str | None:
    """A log is anybody's text, so a path that a shell could read as more than that is not used."""
    return _for_shell(path) if _PLAIN_PATH.fullmatch(path) else None


def _for_shell(path: str) -> str:
    if _WINDOWS_PATH.match(path):
        return '"{}"'.format(re.sub(r"[\\/]+", r"\\", path))
    return shlex.quote(path)
