"""The time and memory that each step of a package took in earlier builds.

They are kept in the object store, so machines that share a cache learn from each other. They decide
only when a step starts and what the estimates say, never what is compiled.
"""

from typing import NamedTuple

from apex_build.cache.objects import Objects


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    extension: str
    is_per_arch: bool


class Costs:
    def __init__(self, objects: Objects, package: str) -> None:
        self._objects = objects
        self._subject = f"costs of {package}"
        self._new: dict[str, Cost] = {}
        builds = objects.notes(self._subject)
        self.known = {name: Cost(*row) for build in builds for name, row in build["steps"].items()}
        # The number of steps, of which some may be unknown.
        self.total: int = builds[-1]["total"] if builds else 0

    def add(self, step: str, cost: Cost) -> None:
        """Note a step's cost, unless it is about what was known."""
        old = self.known.get(step)
        is_as_long = old and old.seconds / 2 <= cost.seconds <= old.seconds * 2
        if not (old and is_as_long and 0.5 <= cost.peak_bytes / (old.peak_bytes or 1) <= 1.05):
            self._new[step] = self.known[step] = cost

    def save(self, total: int) -> None:
        if self._new:
            self._objects.add_note(self._subject, {"total": total, "steps": self._new})
            self._new = {}
