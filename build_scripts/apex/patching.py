"""Applies the rules to apex: a source tree or an installed package."""

import difflib
import errno
from collections.abc import Collection, Sequence
from pathlib import Path

from apex_build.apex.tree import is_apex_package, is_apex_tree, require_apex
from apex_build.core.errors import InputError
from apex_build.patcher.files import list_files
from apex_build.patcher.report import PatchReport, RuleResult
from apex_build.patcher.rule import Rule
from apex_build.patcher.apply import patch_files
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
        paths = list_files(root, _entries(root), exclude=_NOT_APEX)
        return patch_files(root, paths, rules(), skipped=skipped, write=write)
    except SyntaxError as error:
        fix = "Nothing was changed. Repair or restore that file, then run this again."
        raise _syntax_error(error, fix) from None
    except OSError as error:
        raise _file_error(error, root) from None


def require_syntax_after(diff: Path, tree: Path, changed: Collection[str]) -> None:
    """Holds a user's patch to what the rules demand of a tree."""
    paths = [
        path for path in list_files(tree, _entries(tree), exclude=_NOT_APEX) if path in changed
    ]
    try:
        patch_files(tree, paths, rules(), skipped={rule.name for rule in rules()}, write=False)
    except SyntaxError as error:
        raise _syntax_error(error, f"It is so after --patch {diff}. Correct that diff.") from None


def _entries(root: Path) -> tuple[str, ...]:
    """What gets built or installed. Tests, examples and site-packages' other folders do not."""
    if is_apex_tree(root):
        return ("setup.py", "apex", "csrc")
    return ("apex",) if is_apex_package(root / "apex") else (".",)


def _skipped_rules(only: Sequence[str], skip: Sequence[str], relax_cuda: bool) -> set[str]:
    names = [rule.name for rule in rules()]
    for name in (*only, *skip):
        if name not in names:
            raise _unknown_rule(name, names)
    chosen = set(only) or {rule.name for rule in rules() if not rule.opt_in}
    if relax_cuda:
        chosen.add(cuda_minor_check.RULE.name)
    return (set(names) - chosen) | set(skip)


def _unknown_rule(name: str, names: list[str]) -> InputError:
    guess = "".join(f"Did you mean {n}? " for n in difflib.get_close_matches(name, names, n=1))
    fix = f"{guess}`apex-build patch --list` shows all rules."
    return InputError("unknown-rule", f"There is no rule {name!r}.", fix)


def _syntax_error(error: SyntaxError, fix: str) -> InputError:
    return InputError(
        "syntax-error",
        f"{error.filename}:{error.lineno} is not valid Python: {error.msg}.",
        fix,
        (error.text.rstrip()[:200],) if error.text else (),
    )


def _file_error(error: OSError, root: Path) -> InputError:
    cause = f"Cannot patch {error.filename or root}: {error.strerror}."
    if error.errno == errno.EFBIG:
        return InputError("file-too-large", cause, "Nothing was changed. Move it out of the tree.")
    fix = "Nothing was changed. Patch a copy that you can write to (`cp -rL`), or use --diff."
    return InputError("tree-unwritable", cause, fix)
