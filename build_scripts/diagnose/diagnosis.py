"""The type of an entry in the catalog: the patterns of one fault, its cause and its fix."""

import re
from collections.abc import Callable, Mapping

from apex_build.diagnose.attribution import APEX, UNNAMED
from apex_build.diagnose.context import OPTIONAL_IMPORT, MatchContext, quoted
from apex_build.diagnose.origin import origin_of
from apex_build.diagnose.patterns import Pattern
from apex_build.packages.apex.revisions.history import UPSTREAM

Facts = Mapping[str, str | None]

GENERAL = 2  # the `fallback` of a diagnosis that holds for any error at some stage

_OPTIONAL = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)
_FIELD = re.compile(r"\{(\w+)\}")
_OR_UNINSTALL = (
    "\ntransformers uses apex only if it is installed, so removing it also works:\n"
    "  {py} -m pip uninstall -y apex"
)
_PYTHON = "[[ --python {interpreter}]]"
_DOCTOR = "apex-build doctor" + _PYTHON
_BUILD_APEX = "apex-build" + _PYTHON + "[[ --source {source}]][[ --ref {ref}]][[ --ext {ext}]]"
_NO_ORIGIN = (
    "\nRun that in the folder with the setup.py of {name}, since the log does not show its source. "
    "Or put the name or git URL that you gave pip in place of the dot."
)
_REPAIRED = "apex-build's rule `RULE` repairs this:\n  {build} --install"
_NO_RULE = "No rule repairs this. Correct the source, or take a newer one:\n  {build} --install"
# In place of any advice to build.
_INSTEAD = {
    "old Python": "apex-build cannot build for Python {python}. Make an environment with Python "
    "3.8 or newer and torch, and run this in it:\n  {build} --install",
    "JIT": "torch compiles this extension while the program runs, so apex-build cannot. Correct "
    "that, delete what was compiled (as in ~/.cache/torch_extensions), and run again. CUDA_HOME, "
    "CC and CXX choose the compilers. This shows which suit torch:\n  {doctor}",
}


class Diagnosis:
    """One known fault. If several with the same id match, the first is reported.

    `cause` and `fix` name facts in braces. A part in [[double brackets]] is left out unless all
    its facts are known. {build} and {doctor} are commands for the Python that wrote the log.
    {name} is the package that failed, and so is {other} unless that is apex.
    """

    def __init__(
        self,
        id: str,
        *patterns: Pattern,  # any one of them will do
        cause: str,
        fix: str = "This builds {name} without that fault:\n  {build} --install",
        fix_on: Mapping[str, str] = {},  # in place of `fix`, for one of `MatchContext.obstacles`
        code: tuple[str, str] | None = None,  # a file's name, and a source with this fault
        when: Callable[[MatchContext], bool] = lambda ctx: True,
        facts: Callable[[MatchContext], Facts] = lambda ctx: {},
        hides: tuple[str, ...] = (),  # ids that are only its consequences
        anywhere: bool = False,  # holds whoever has the error
        symptom: bool = False,  # any other error in the log is closer to the root
        fallback: int = 0,  # shown only if no error has a diagnosis with a lower number
        note_only: bool = False,  # no fault: worth a note, but no finding
    ) -> None:
        self.id, self.patterns, self.code = id, patterns, code
        self.cause, self.fix, self.fix_on, self.when, self.facts = cause, fix, fix_on, when, facts
        self.hides, self.anywhere, self.symptom = hides, anywhere, symptom
        self.fallback, self.note_only = fallback, note_only

    def render(self, ctx: MatchContext) -> tuple[str, str]:
        """Return the cause and the fix, filled in from the log."""
        name = None if ctx.owner in ("", UNNAMED) else ctx.owner
        known = {
            "name": name or "the extension",
            "other": None if ctx.owner == APEX else name or "the extension",
            "no_cuda": "none" if ctx.owner == APEX else "cpp_ext",
            "interpreter": ctx.interpreter(),
            "py": ctx.interpreter() or "python",
            "ref": ctx.ref_with(),
            "toolkit": ctx.toolkit(),
            "cuda": ctx.torch_cuda(),
            **self.facts(ctx),
        }
        # In a clone of apex the default source is that folder, which may lack the revision.
        known.setdefault("source", known["ref"] and UPSTREAM)

        def look_up(name: str) -> str | None:
            return known[name] if name in known else ctx.fact(name)

        fix, build = self._fix(ctx, look_up), _BUILD_APEX
        if ctx.owner != APEX:
            known["what"] = quoted(origin_of(name, ctx.first, ctx.matches))
            build = "apex-build install " + ("{what}" if known["what"] else ".") + _PYTHON
            fix = fix.replace(" --install", "")
            fix = fix if known["what"] else re.sub(r"\{build\}.*", rf"\g<0>{_NO_ORIGIN}", fix)
        elif ctx.has(OPTIONAL_IMPORT) and not self.note_only and "uninstall" not in fix:
            fix += _OR_UNINSTALL
        known |= {"build": _fill(build, look_up), "doctor": _fill(_DOCTOR, look_up)}
        return _fill(self.cause, look_up), _fill(fix, look_up)

    def _fix(self, ctx: MatchContext, look_up: Callable[[str], str | None]) -> str:
        """Choose the advice that can work for what the log shows."""
        instead = {**(_INSTEAD if "{build}" in self.fix else {}), **self.fix_on}
        for obstacle in filter(instead.get, ctx.obstacles()):
            return instead[obstacle]
        if self.code:
            rule = _rule_for(self.code[0], _fill(self.code[1], look_up), ctx.owner == APEX)
            return _REPAIRED.replace("RULE", rule) if rule else _NO_RULE
        return self.fix


def _rule_for(file: str, code: str, is_apex: bool) -> str | None:
    """Run the rules on a source. Return the first that changes it, if they leave nothing undone."""
    from apex_build.patcher.apply import rewrite
    from apex_build.patches import rules

    result = rewrite(file, code.encode(), [each for each in rules() if each.general or is_apex])
    return result.applied[0] if result.applied and not result.misses else None


def _fill(template: str, look_up: Callable[[str], str | None]) -> str:
    def optional(part: re.Match[str]) -> str:
        return part[1] if all(map(look_up, _FIELD.findall(part[1]))) else ""

    return _FIELD.sub(lambda name: look_up(name[1]) or "?", _OPTIONAL.sub(optional, template))
