"""Applies the rules to a package's tree."""

import glob
from dataclasses import replace
from pathlib import Path

from apex_build.core.errors import InputError
from apex_build.packages.package import NOT_ITS_CODE
from apex_build.patcher.apply import MAX_FILE_BYTES, list_files, patch_files
from apex_build.patcher.report import PatchReport
from apex_build.patches import rules


def patch(tree: Path, subdirectory: str = "") -> PatchReport:
    """Apply the rules that are not about apex. Files that trigger none need not even parse.

    A file too large to patch is likely generated, and is left as it is. So is the Python
    around the package's `subdirectory`, which is no part of its wheel.
    """
    inside = f"{subdirectory}/" * bool(subdirectory)
    prefix, general = glob.escape(inside), [rule for rule in rules() if rule.general]
    general = [replace(r, files=(*r.files, *(prefix + f for f in r.files))) for r in general]
    files = list_files(tree, [subdirectory, "."], NOT_ITS_CODE)
    files = [path for path in files if path.startswith(inside) or not path.endswith(".py")]

    def is_triggering(path: str) -> bool:
        covering = [rule for rule in general if rule.covers(path)]
        if not covering or (tree / path).stat().st_size > MAX_FILE_BYTES:
            return False
        text = (tree / path).read_text("latin-1")
        return any(rule.is_triggered_by(text) for rule in covering)

    try:
        return patch_files(tree, filter(is_triggering, files), general)
    except SyntaxError as error:
        cause = f"{error.filename}:{error.lineno} is not valid Python: {error.msg}."
        raise InputError("syntax-error", cause, "Repair it, and give --source that tree.") from None
