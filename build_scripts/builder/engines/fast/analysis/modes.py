"""Plans which file gets which mode, and why. It runs no program and changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.engines.fast.analysis.expansion import Expanded, Expansion
from apex_build.builder.engines.fast.analysis.header_checks import why_not_expanded
from apex_build.builder.engines.fast.analysis.join_checks import why_not_joined
from apex_build.builder.engines.fast.analysis.unit_source import torch_includes
from apex_build.builder.engines.fast.units import (
    CompileMode,
    ModeChoice,
    SourceFile,
    find_pch_groups,
)

_MAX_EXAMINED_MB = 4  # more means a library in the tree, such as CUTLASS


@dataclass(frozen=True)
class ModePlan:
    expanded: Expanded
    choices: dict[SourceFile, ModeChoice]
    # These two follow the checks alone, so that a file that falls back changes no other's unit.
    joinable: list[SourceFile]
    pch_groups: dict[SourceFile, tuple[SourceFile, ...]]


def plan_modes(files: Sequence[SourceFile], expanded: Expanded, width: int, root: Path) -> ModePlan:
    """Give each file the quickest mode that is safe."""
    choices = {file: _quickest_safe_mode(file, expanded.get(file, ()), root) for file in files}
    joinable = [file for file in files if choices[file].mode is CompileMode.JOINED]
    alone = [file for file in files if choices[file].mode is CompileMode.ALONE]
    pch_groups = find_pch_groups(alone, width, lambda file: torch_includes(expanded[file][0]))
    return ModePlan(expanded, choices, joinable, pch_groups)


def _quickest_safe_mode(file: SourceFile, passes: Sequence[Expansion], root: Path) -> ModeChoice:
    if reason := why_no_gain(file) or next(why_not_expanded(file, passes, root), None):
        return ModeChoice(CompileMode.PLAIN, reason)
    if reason := next(why_not_joined(passes, root), None):
        return ModeChoice(CompileMode.ALONE, reason)
    return ModeChoice(CompileMode.JOINED, "")


def why_no_gain(file: SourceFile) -> str:
    """Say why a file is not worth preprocessing for a shortcut, if it is not."""
    if not file.uses_torch:
        return "it includes none of torch's headers, so there is nothing to save"
    if file.own_bytes > _MAX_EXAMINED_MB * 1e6:
        return f"with its own headers it has over {_MAX_EXAMINED_MB} MB, too much to check"
    return ""
