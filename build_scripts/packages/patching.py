"""Applies the rules to a package's tree."""

from pathlib import Path

from apex_build.core.errors import InputError
from apex_build.packages.tree import NOT_ITS_CODE
from apex_build.patcher.apply import list_files, patch_files
from apex_build.patcher.report import PatchReport
from apex_build.patches import rules


def patch(tree: Path) -> PatchReport:
    """Apply the rules that are not about apex. Files that trigger none need not even parse."""
    general = [rule for rule in rules() if rule.general]

    def is_triggering(path: str) -> bool:
        covering = [rule for rule in general if rule.covers(path)]
        text = (tree / path).read_text("latin-1") if covering else ""
        return any(rule.is_triggered_by(text) for rule in covering)

    try:
        return patch_files(
            tree, filter(is_triggering, list_files(tree, ["."], NOT_ITS_CODE)), general
        )
    except SyntaxError as error:
        cause = f"{error.filename}:{error.lineno} is not valid Python: {error.msg}."
        raise InputError("syntax-error", cause, "Repair it, and give --source that tree.") from None
