"""The type of an entry in the catalog: the patterns of one fault, its cause and its fix."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from apex_build.apex.diagnose.context import MatchContext
from apex_build.apex.diagnose.patterns import Pattern
from apex_build.apex.revisions.history import UPSTREAM

Facts = Mapping[str, str | None]

_OPTIONAL = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)
_FIELD = re.compile(r"\{(\w+)\}")
_COMMANDS = {
    "build": "apex-build[[ --python {interpreter}]][[ --source {source}]][[ --ref {ref}]]"
    "[[ --ext {ext}]]",
    "doctor": "apex-build doctor[[ --python {interpreter}]]",
}


@dataclass(frozen=True)
class Diagnosis:
    """One known fault. If several with the same id match, the first is reported.

    `cause` and `fix` name facts in braces. A part in [[double brackets]] is left out unless all
    its facts are known. {build} and {doctor} are commands for the Python that wrote the log.
    """

    id: str
    example: str  # a log that gets this diagnosis; the troubleshooting page shows it
    patterns: tuple[Pattern, ...]  # any one of them will do
    cause: str
    fix: str
    when: Callable[[MatchContext], bool] = lambda ctx: True
    facts: Callable[[MatchContext], Facts] = lambda ctx: {}
    consults: tuple[Pattern, ...] = ()  # other patterns that `when` and `facts` look at
    cites: tuple[str, ...] = ()  # facts whose lines are evidence too
    hides: tuple[str, ...] = ()  # ids that are only its consequences
    anywhere: bool = False  # holds even among the lines of another package
    symptom: bool = False  # any other error in the log is closer to the root
    note_only: bool = False  # not apex's fault: worth a note, but no finding

    def render(self, ctx: MatchContext) -> tuple[str, str]:
        """Return the cause and the fix, filled in from the log."""
        known = {
            "interpreter": ctx.interpreter(),
            "py": ctx.interpreter() or "python",
            "ref": ctx.ref_with(),
            **self.facts(ctx),
        }
        # In a clone of apex the default source is that folder, which may lack the revision.
        known.setdefault("source", known["ref"] and UPSTREAM)

        def look_up(name: str) -> str | None:
            return known[name] if name in known else ctx.fact(name)

        known |= {name: _fill(command, look_up) for name, command in _COMMANDS.items()}
        return _fill(self.cause, look_up), _fill(self.fix, look_up)


def _fill(template: str, look_up: Callable[[str], str | None]) -> str:
    def optional(part: re.Match[str]) -> str:
        return part[1] if all(map(look_up, _FIELD.findall(part[1]))) else ""

    return _FIELD.sub(lambda field: look_up(field[1]) or "?", _OPTIONAL.sub(optional, template))
