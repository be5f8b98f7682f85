"""Applies the rules to apex: a source tree or an installed package."""

import errno
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from apex_build.core.errors import InputError
from apex_build.packages.apex.tree import is_apex_package, is_apex_tree, require_apex
from apex_build.patcher.apply import list_files, patch_files
from apex_build.patcher.report import PatchReport, RuleResult
from apex_build.patcher.rule import Rule
from apex_build.patches import cuda_minor_check, rules

__all__ = ["PatchReport", "Rule", "RuleResult", "patch", "rules"]

# The first two are git submodules: other projects' code.
_NOT_APEX = ("cutlass", "cudnn-frontend", "__pycache__")


def patch(
    tree: str | Path,
    *,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    allow_cuda_minor_mismatch: bool = False,
    write: bool = True,
) -> PatchReport:
    """Apply the rules in place, to every file or to none. With `write=False`, only report.

    `tree` is a source tree, an installed apex package, or the site-packages that holds one.
    Paths in the report start from it. Naming an opt-in rule in `only` opts in.
    """
    skipped = _skipped_rules(only, skip, allow_cuda_minor_mismatch)
    root = require_apex(Path(tree), installed_ok=True)
    try:
        return patch_files(root, _source_files(root), rules(), skipped=skipped, write=write)
    except SyntaxError as error:
        fix = "Nothing was changed. Repair or restore that file, then run this again."
        raise _syntax_error(error, fix) from None
    except OSError as error:
        raise _file_error(error, root) from None


def require_syntax_after(diff: Path, tree: Path, changed: Collection[str]) -> None:
    """Raise if a --patch diff left a Python file that the rules cannot parse."""
    paths = [path for path in _source_files(tree) if path in changed]
    try:
        patch_files(tree, paths, rules(), skipped={rule.name for rule in rules()}, write=False)
    except SyntaxError as error:
        raise _syntax_error(error, f"It is so after --patch {diff}. Correct that diff.") from None


def _source_files(root: Path) -> list[str]:
    """List the files that get built or installed: no tests, examples or other packages."""
    if is_apex_tree(root):
        return list_files(root, ["setup.py", "apex", "csrc"], _NOT_APEX)
    return list_files(root, ["apex" if is_apex_package(root / "apex") else "."], _NOT_APEX)


def _skipped_rules(only: Sequence[str], skip: Sequence[str], relax_cuda: bool) -> set[str]:
    names = [rule.name for rule in rules()]
    for name in (*only, *skip):
        if name not in names:
            guess = "".join(f"Did you mean {n}? " for n in get_close_matches(name, names, n=1))
            fix = f"{guess}`apex-build patch --list` shows all rules."
            raise InputError("unknown-rule", f"There is no rule {name!r}.", fix)
    chosen = set(only) or {rule.name for rule in rules() if not rule.opt_in}
    if relax_cuda:
        chosen.add(cuda_minor_check.RULE.name)
    return (set(names) - chosen) | set(skip)


def _syntax_error(error: SyntaxError, fix: str) -> InputError:
    cause = f"{error.filename}:{error.lineno} is not valid Python: {error.msg}."
    evidence = (error.text.rstrip()[:200],) if error.text else ()
    return InputError("syntax-error", cause, fix, evidence)


def _file_error(error: OSError, root: Path) -> InputError:
    cause = f"Cannot patch {error.filename or root}: {error.strerror}."
    if error.errno == errno.EFBIG:
        return InputError("file-too-large", cause, "Nothing was changed. Move it out of the tree.")
    fix = "Nothing was changed. Patch a copy that you can write to (`cp -rL`), or use --diff."
    return InputError("tree-unwritable", cause, fix)
