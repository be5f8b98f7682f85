"""The type of an entry in the catalog: the patterns of one fault, its cause and its fix."""

import re
from collections.abc import Callable, Mapping

from apex_build.diagnose.context import OPTIONAL_IMPORT, MatchContext
from apex_build.diagnose.patterns import Pattern
from apex_build.packages.apex.revisions.history import UPSTREAM

Facts = Mapping[str, str | None]

GENERAL = 2  # the `fallback` of a diagnosis that holds for any error that is shown to be apex's

_OPTIONAL = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)
_FIELD = re.compile(r"\{(\w+)\}")
_OR_UNINSTALL = (
    "\ntransformers uses apex only if it is installed, so removing it also works:\n"
    "  {py} -m pip uninstall -y apex"
)
_COMMANDS = {
    "build": "apex-build[[ --python {interpreter}]][[ --source {source}]][[ --ref {ref}]]"
    "[[ --ext {ext}]]",
    "doctor": "apex-build doctor[[ --python {interpreter}]]",
}


class Diagnosis:
    """One known fault. If several with the same id match, the first is reported.

    `cause` and `fix` name facts in braces. A part in [[double brackets]] is left out unless all
    its facts are known. {build} and {doctor} are commands for the Python that wrote the log.
    """

    def __init__(
        self,
        id: str,
        *patterns: Pattern,  # any one of them will do
        example: str,  # a log that gets this diagnosis; the troubleshooting page shows it
        cause: str,
        fix: str,
        fix_on: Mapping[str, str] = {},  # in place of `fix`, on "Windows" or "macOS"
        when: Callable[[MatchContext], bool] = lambda ctx: True,
        facts: Callable[[MatchContext], Facts] = lambda ctx: {},
        consults: tuple[Pattern, ...] = (),  # other patterns that `when` and `facts` look at
        hides: tuple[str, ...] = (),  # ids that are only its consequences
        anywhere: bool = False,  # holds even among the lines of another package
        symptom: bool = False,  # any other error in the log is closer to the root
        fallback: int = 0,  # shown only if no error has a diagnosis with a lower number
        note_only: bool = False,  # not apex's fault: worth a note, but no finding
    ) -> None:
        self.id, self.patterns, self.example, self.consults = id, patterns, example, consults
        self.cause, self.fix, self.fix_on, self.when, self.facts = cause, fix, fix_on, when, facts
        self.hides, self.anywhere, self.symptom = hides, anywhere, symptom
        self.fallback, self.note_only = fallback, note_only

    def render(self, ctx: MatchContext) -> tuple[str, str]:
        """Return the cause and the fix, filled in from the log."""
        known = {
            "interpreter": ctx.interpreter(),
            "py": ctx.interpreter() or "python",
            "ref": ctx.ref_with(),
            "toolkit": ctx.toolkit(),
            **self.facts(ctx),
        }
        # In a clone of apex the default source is that folder, which may lack the revision.
        known.setdefault("source", known["ref"] and UPSTREAM)

        def look_up(name: str) -> str | None:
            return known[name] if name in known else ctx.fact(name)

        known |= {name: _fill(command, look_up) for name, command in _COMMANDS.items()}
        fix = self.fix_on.get(ctx.platform(), self.fix)
        if ctx.has(OPTIONAL_IMPORT) and not self.note_only and "uninstall" not in fix:
            fix += _OR_UNINSTALL
        return _fill(self.cause, look_up), _fill(fix, look_up)


def _fill(template: str, look_up: Callable[[str], str | None]) -> str:
    def optional(part: re.Match[str]) -> str:
        return part[1] if all(map(look_up, _FIELD.findall(part[1]))) else ""

    return _FIELD.sub(lambda name: look_up(name[1]) or "?", _OPTIONAL.sub(optional, template))
