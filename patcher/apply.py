"""Finds a tree's files, runs the rules on them, and writes the results."""

import errno
import gc
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from apex_build.core.files import atomic_write

from .cpp import CppRule, rewrite_cpp
from .python import PythonRule, check_syntax, rewrite_python
from .report import Change, PatchReport, RuleResult, RuleStatus
from .rule import Miss, Rewrite, Rule

MAX_FILE_BYTES = 4 * 2**20


def list_files(root: Path, entries: Iterable[str], exclude: Collection[str] = ()) -> list[str]:
    """List the files at or under `entries`, skipping hidden names and those in `exclude`."""
    seen: set[str] = set()
    found = {path for entry in entries for path in _files_under(root / entry, exclude, seen)}
    return sorted(path.relative_to(root).as_posix() for path in found)


def _files_under(path: Path, exclude: Collection[str], seen: set[str]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and (real := os.path.realpath(path)) not in seen:
        seen.add(real)
        for child in sorted(path.iterdir()):
            if not child.name.startswith(".") and child.name not in exclude:
                yield from _files_under(child, exclude, seen)


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the garbage collector, which would scan large, cycle-free syntax trees in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_gc_paused()
def patch_files(
    root: Path,
    paths: Iterable[str],
    rules: Sequence[Rule],
    *,
    skipped: Collection[str] = (),
    write: bool = True,
) -> PatchReport:
    """Patch all of these files or, on SyntaxError or OSError, none.

    A file that links lead to is patched once, under the name that the most rules cover. The report
    gives its own path.
    """
    active = [rule for rule in rules if rule.name not in skipped]
    changes: list[Change] = []
    rewrites: dict[str, Rewrite] = {}
    names: dict[str, list[str]] = defaultdict(list)
    for name in paths:
        if any(rule.covers(name) for rule in rules):
            names[_file_to_replace(root, name)].append(name)
    for path in sorted(names):
        name = max(names[path], key=lambda name: sum(rule.covers(name) for rule in rules))
        before = _read(root / path)
        rewrites[path] = _rewrite_and_locate(name, before, active, written=write)
        if rewrites[path].content != before:
            changes.append(Change(path, before, rewrites[path].content))
    if write:
        _write_all(root, changes)
    results = (
        RuleResult(rule.name, "skipped") if rule.name in skipped else _result(rule, rewrites)
        for rule in rules
    )
    return PatchReport(tuple(results), tuple(changes))


def rewrite(path: str, content: bytes, rules: Sequence[Rule]) -> Rewrite:
    rules = [rule for rule in rules if rule.covers(path)]
    if not path.endswith(".py"):
        return rewrite_cpp(content, [rule for rule in rules if isinstance(rule, CppRule)])
    check_syntax(content, path)
    return rewrite_python(content, [rule for rule in rules if isinstance(rule, PythonRule)])


def _rewrite_and_locate(path: str, content: bytes, rules: Sequence[Rule], written: bool) -> Rewrite:
    """Rewrite a file, with line numbers of misses that fit the file as it is left on disk."""
    result = rewrite(path, content, rules)
    if not (result.misses and result.applied):
        return result
    misses = rewrite(path, result.content, rules).misses
    if not written:
        change = Change(path, content, result.content)
        misses = tuple(Miss(m.rule, change.line_before(m.line), m.what) for m in misses)
    return Rewrite(result.content, result.applied, misses)


def _result(rule: Rule, rewrites: dict[str, Rewrite]) -> RuleResult:
    files = tuple(path for path, each in rewrites.items() if rule.name in each.applied)
    unmatched = tuple(
        f"{path}:{miss.line}: {miss.what}"
        for path, each in rewrites.items()
        for miss in each.misses
        if miss.rule == rule.name
    )
    status: RuleStatus = "unmatched" if unmatched else "applied" if files else "not-needed"
    return RuleResult(rule.name, status, files, unmatched)


def _read(file: Path) -> bytes:
    if file.stat().st_size > MAX_FILE_BYTES:
        limit = f"source files of more than {MAX_FILE_BYTES // 2**20} MiB are not patched"
        raise OSError(errno.EFBIG, limit, str(file))
    return file.read_bytes()


def _write_all(root: Path, changes: Sequence[Change]) -> None:
    """Make every change or none: write all new files first, then rename them into place.

    Writing in place would alter uv's cache, into which installed packages are linked.
    """
    files = {root / change.path: change for change in changes}
    for file in files:
        if not file.parent.resolve().is_relative_to(root.resolve()):
            raise OSError(errno.EXDEV, "its folder is a link that leads out of the tree", str(file))
    links = {file: os.readlink(file) for file in files if file.is_symlink()}
    replaced: list[Path] = []

    def commit(partial: Path, file: Path) -> None:
        _copy_owner_and_mode(file, partial)
        os.replace(partial, file)
        replaced.append(file)

    try:
        with ExitStack() as stack:
            for file, change in files.items():
                try:
                    stack.enter_context(atomic_write(file, commit=commit)).write_bytes(change.after)
                except OSError as error:  # name the file, not its temporary copy
                    raise OSError(error.errno, error.strerror, str(file)) from None
    except BaseException:
        for file in replaced.copy():
            if file in links:
                file.unlink()
                file.symlink_to(links[file])
            else:
                with atomic_write(file, commit=commit) as partial:
                    partial.write_bytes(files[file].before)
        raise


def _file_to_replace(root: Path, path: str) -> str:
    """Follow links within the tree. One that leads out, or into a cache, is itself replaced."""
    file, top = root / path, root.resolve()
    if not (folder := file.parent.resolve()).is_relative_to(top):
        return path
    if file.is_symlink() and file.resolve().is_relative_to(top):
        target = file.resolve().relative_to(top)
        if not any((top / above / "CACHEDIR.TAG").exists() for above in target.parents[:-1]):
            return target.as_posix()
    return (folder / file.name).relative_to(top).as_posix()


def _copy_owner_and_mode(file: Path, copy: Path) -> None:
    if sys.platform != "win32":
        status = file.lstat()
        with suppress(OSError):  # a user can only give it a group that they are in
            os.chown(copy, -1, status.st_gid)
            os.chown(copy, status.st_uid, -1)
    shutil.copymode(file, copy)
