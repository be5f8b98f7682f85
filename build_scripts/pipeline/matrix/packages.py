"""`apex-build build WHAT...`: builds what a search finds as cells, in the order that they need."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from apex_build.cache import Caches
from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Note, Step, ignore, listening, notify
from apex_build.core.urls import redact
from apex_build.packages.extensions import WITHOUT_CUDA
from apex_build.packages.lookup import DEFAULT, package_named
from apex_build.packages.package import NothingToCompileError, WrongPackageError
from apex_build.pipeline import build as pipeline
from apex_build.pipeline import lookup
from apex_build.pipeline.matrix.cell import Cell, CellResult
from apex_build.pipeline.matrix.local import announce, of_build, try_cell
from apex_build.pipeline.matrix.search import TYPED, Found, Search, name_key
from apex_build.pipeline.options import OPTIONS, Request
from apex_build.pipeline.resolve import managed_environment, resolve
from apex_build.pipeline.results import BuildResult
from apex_build.project.dependencies import Dependency, Reader
from apex_build.source.locate import Locator
from apex_build.source.requirement import split_subdirectory
from apex_build.toolchain.python.interpreter import find_interpreter

BuildOne = Callable[[Mapping[str, Any]], BuildResult]  # here or on a cluster, from option values
# Another package gets these only from flags, and only if it is built alone.
_OF_APEX = {"source", "ref", "ext", "project", "patches"}


def build_here(values: Mapping[str, Any]) -> BuildResult:
    return pipeline.build(Request.parse(values).with_variables())


def build_all(
    words: Sequence[str],
    files: Sequence[Path],
    values: Mapping[str, Any],
    flags: Collection[str],
    build_one: BuildOne = build_here,
) -> BuildResult | tuple[list[CellResult], list[str]]:
    """Return one package's result as with --package, or else the cells and what is left for pip."""
    request = Request.parse(values)
    environment = managed_environment(request)
    python = environment.python_version if environment else ""
    python = python or find_interpreter(request.python).target.python
    caches = Caches.open(request.cache, offline=request.offline)
    locator = Locator("", "", (), lambda *_: None, caches, request.offline, request.cache_only)
    search = Search(locator, request.dry_run, python)
    reader = Reader(Path.cwd(), python)
    typed = [each for word in words for each in reader.parse(word, TYPED)]
    for each in (each for each in typed if not (each.name or each.source)):
        cause = f"{redact(each.text)!r} is no package name, folder, local archive or git URL."
        raise InputError("usage", cause, "Install a wheel with pip. Download an archive first.")
    is_alone = len(typed) == 1 and not files
    if is_alone and "ref" in flags and typed[0].source and not typed[0].ref:
        typed, values = [replace(typed[0], ref=request.ref)], {**values, "ref": None}
    search.run([*typed, *(each for path in files for each in reader.file(path))])
    builds = _Builds(search, values, build_one)
    if is_alone and [found.dependency for found in search.found] == typed:
        return builds.build(search.found[0], builds.cell(search.found[0], flags))
    if not search.found:
        cause = f"Found no extension to build in {redact(' '.join([*words, *map(str, files)]))}."
        fix = "Install it with pip. If it does compile, name it with --package and --source."
        raise UnsupportedError("no-extensions", cause, fix)
    unused = [key for key in _OF_APEX & {*flags} if values[key] not in (None, WITHOUT_CUDA)]
    if unused and all(found.name != DEFAULT.name for found in search.found):
        cause = f"{OPTIONS[min(unused)].flag} is for apex, or for a package that is built alone."
        raise InputError("usage", cause, "Leave it out, or name just that package.")
    results = [*builds.results()]
    for_pip = dict.fromkeys(redact(each.text) for each in search.others if not each.optional)
    return results, [*for_pip]


@dataclass(frozen=True)
class _Builds:
    search: Search
    values: Mapping[str, Any]
    build_one: BuildOne

    def cell(self, found: Found, flags: Collection[str] = ()) -> Cell:
        each, base = found.dependency, dict(self.values)
        if found.name == DEFAULT.name:
            if found.source and split_subdirectory(each.source or "")[1]:  # it takes none
                each = replace(each, source=str(found.source.check_out().folder), ref=None)
            base["project"] = [*self.search.apex_users, *base.get("project", ())]
        else:
            base |= {key: None for key in _OF_APEX - {*flags} if base.get(key) != WITHOUT_CUDA}
        given = {"package": found.name + each.versions, "source": each.source, "ref": each.ref}
        return Cell({key: value for key, value in given.items() if value}, base, each.place)

    def build(self, found: Found, cell: Cell) -> BuildResult:
        """Build a package under the name that its setup.py gives, and keep that for a hit."""
        if found.error:
            raise found.error
        name = Request.parse(cell.values).package.name
        try:
            result = self.build_one(cell.values)
        except WrongPackageError as error:
            if not found.dependency.source:
                raise
            notify(Note(f"setup.py calls this package {error.name}. Starting again."))
            name = package_named(error.name).name
            result = self.build_one({**cell.values, "package": name})
        if found.source and result.wheel:
            named = replace(found.source.revision, origin="name", ref=name)
            self.search.locator.caches.save_ref(*name_key(named), replace(named, commit=None))
        return result

    def results(self) -> Iterator[CellResult]:
        """Yield a result for each that is required, in order, and then for the others."""
        first: dict[str, Found] = {}
        for found in sorted(self.search.found, key=lambda found: bool(found.dependency.optional)):
            first.setdefault(found.name, found)
        needs = {name: self._needs(it) for name, it in first.items() if not it.dependency.optional}
        failed = set[str]()
        for name in _in_order(dict(needs), [*needs]):
            lacking = failed & {each.name for each in needs[name] if not each.optional}
            result = try_cell(self.cell(first[name]), partial(self._step, first[name], lacking))
            if result.error:  # a matrix skips what cannot exist, but this package is needed
                result = replace(result, status="failed")
                failed.add(name)
            yield result if self.search.is_dry_run else announce(result)
        for found in self.search.found:
            chosen, why = first[found.name], found.dependency.optional
            if found is chosen and why:
                yield CellResult(self.cell(found), "optional", note=f"{why}: {found}")
            elif found is not chosen and (found.source or not why):
                note = f"the one in {chosen.dependency.place} has the same name"
                yield CellResult(self.cell(found), "skipped", note=note)

    def _needs(self, found: Found) -> list[Dependency]:
        with suppress(ApexBuildError), listening(ignore):
            if found.source:
                return [*Reader(found.source.check_out().folder, self.search.python).project()]
        return []

    def _step(self, found: Found, lacking: set[str], cell: Cell) -> CellResult:
        if cell.request.dry_run and not found.error:
            # Only the caches are asked: a whole dry run would fetch the source and try compilers.
            request, caches = replace(cell.request, offline=True), self.search.locator.caches
            with suppress(UnsupportedError), listening(ignore):
                resolved = resolve(request, managed_environment(request), caches)
                if lookup.find(request, resolved, caches):
                    return CellResult(cell, "cached", note=str(found))
            return CellResult(cell, "pending", note=str(found))
        if lacking and cell.request.install:  # or pip would fetch a package of that name
            cause = f"It needs {min(lacking)}, which has failed."
            raise ApexBuildError("dependency-failed", cause, "Mend that one first.")
        notify(Step("cell", f"{found.name}, found in {cell.place}"))
        try:
            result = self.build(found, cell)
        except NothingToCompileError:
            if found.dependency.source or cell.place == TYPED:
                raise
            self.search.others.append(found.dependency)  # its kernels are optional, and off
            return CellResult(cell, "skipped", note="its build compiles nothing by default")
        name = package_named(str(result.wheel and result.wheel.name).partition("-")[0]).name
        return of_build(replace(cell, settings=cell.settings | {"package": name}), result)


def _in_order(left: dict[str, list[Dependency]], names: Sequence[str]) -> Iterator[str]:
    """Take each name from `left`, after those that it needs. Unlike graphlib, cut a circle."""
    for name in (name for name in names if name in left):
        yield from _in_order(left, [each.name for each in left.pop(name)])
        yield name
