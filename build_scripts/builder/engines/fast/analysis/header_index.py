"""Indexes the headers of the libraries: torch, CUDA, Python and the system."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from apex_build.builder.engines.fast.analysis.declarations import (
    WORD,
    CppDeclaration,
    declarations,
    pieces,
)
from apex_build.builder.engines.fast.analysis.header_text import ARCH_LIST, read_header

FORCED = ""  # stands for the command line, which includes cuda_runtime.h and the like
MARKER = re.compile(r'# (\d+) "((?:\\.|[^"\\])*)"(.*)')
_INCLUDE = re.compile(r'#include(_next)? ([<"])(.*)[>"]')
_REPEATED_NAME = re.compile(r"using (?:(\w+) = )?(?:::)?(\w+)::(?(1)\1|\w+)")
_BUILT_IN_TYPE = re.compile(r"\b(int|long|short|char|float|double|void|unsigned|\w*int\w+_t)\b")


class DeclaredName(NamedTuple):
    """A name that a header declares at namespace scope."""

    scope: str  # "at::cuda"; empty for the global one
    name: str
    kind: str  # a DeclarationKind; an alias of a class counts as a type
    is_implicit: bool  # an operator, a specialisation or a member: code uses it without naming it
    operands: str  # the library types that a function takes, or that a specialisation is for


@dataclass
class HeaderIndex:
    """What some headers include, define and declare, by their paths. All fields are plain JSON."""

    paths: dict[str, str] = field(default_factory=dict)  # by the name in an #include <>
    includes: dict[str, list[str]] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)  # each macro's last directive
    definers: dict[str, list[str]] = field(default_factory=dict)  # who defines or undefines it
    predefined: list[str] = field(default_factory=list)  # macros of the compiler or flags
    # Macros that pop_macro brings back, which gcc's output does not show.
    restored: list[str] = field(default_factory=list)
    with_kernels: list[str] = field(default_factory=list)  # headers with kernels or managed data
    # The names through which code reaches the list of architectures; "" if it needs none.
    reaching_arch_list: dict[str, list[str]] = field(default_factory=dict)
    declared: dict[str, list[DeclaredName]] = field(default_factory=dict)
    # Each `using namespace`: the namespace that it stands in, and the one that it names.
    directives: list[tuple[str, str]] = field(default_factory=list)

    def closure(self, names: Iterable[str], without: str | None = None) -> frozenset[str]:
        """Return the headers that a file reads if it includes these, and `without` is empty."""
        return self._reach(frozenset([FORCED, *(self.paths[name] for name in names)]), without)

    @cached_property
    def _reach(self) -> Callable[[frozenset[str], str | None], frozenset[str]]:
        @cache
        def reach(headers: frozenset[str], without: str | None) -> frozenset[str]:
            seen, new = set[str](), set(headers)
            while new := new - seen - {without}:
                seen |= new
                new = {included for one in new for included in self.includes.get(one, ())}
            return frozenset(seen)

        return reach

    @cached_property
    def by_name(self) -> dict[str, list[tuple[str, DeclaredName]]]:
        """Each declaration with its header. Those that need no naming are also under ""."""
        table: dict[str, list[tuple[str, DeclaredName]]] = {"": []}
        for header, rows in self.declared.items():
            for name in map(DeclaredName._make, rows):
                table.setdefault(name.name, []).append((header, name))
                if name.is_implicit:
                    table[""].append((header, name))
        return table

    @cached_property
    def namespaces(self) -> set[str]:
        return {r[1] for rows in self.declared.values() for r in rows if r[2] == "namespace"}

    @cached_property
    def global_types(self) -> set[str]:
        rows = (row for rows in self.declared.values() for row in rows if not row[0])
        return {row[1] for row in rows if row[2] in ("type", "forward")}

    @cached_property
    def scopes_with_types(self) -> dict[str, set[str]]:
        """The namespaces in which each header defines a type."""
        return {h: {r[0] for r in rows if r[2] == "type"} for h, rows in self.declared.items()}

    @cached_property
    def top_namespaces(self) -> dict[str, set[str]]:
        """The outermost namespaces in which each header declares something."""
        return {h: {r[0].partition("::")[0] for r in rows} for h, rows in self.declared.items()}

    def visible_through_using(self, namespaces: Iterable[str]) -> set[str]:
        """Return these namespaces and those that `using namespace` shows in them, by last name."""
        found = set(namespaces)
        while more := {name for scope, name in self.directives if scope in found} - found:
            found |= more
        return found


def last_name(scope: str) -> str:
    return scope.rpartition("::")[2]


def read_header_index(
    output: str, main: str, root: Path, portable: Callable[[str], str]
) -> HeaderIndex:
    """Read the output of `g++ -E -dD -dI` for the file `main`, which holds only includes."""
    index, header, is_header = HeaderIndex(), FORCED, False
    requested: list[tuple[str, re.Match[str]]] = []
    folders: dict[str, None] = {}
    code: list[tuple[str, str]] = []  # by header
    ever_defined = set()
    for _, blanked, directive in pieces(output):
        if not blanked.isspace():
            code.append((header, blanked))
            if "((global))" in blanked or "((managed))" in blanked:
                index.with_kernels.append(header)
        if marker := MARKER.match(directive):
            is_header = not marker[2].startswith("<") and marker[2] != main
            includer = header
            header = portable(marker[2]) if is_header else main if marker[2] == main else FORCED
            if is_header and marker[3].startswith(" 1"):
                index.includes.setdefault(includer, []).append(header)
                index.includes.setdefault(header, [])
                if requested and header.endswith(suffix := f"/{requested[-1][1][3]}"):
                    folders[header.removesuffix(suffix)] = None
                    if requested[-1][1][2] == "<" and not requested[-1][1][1]:
                        index.paths.setdefault(suffix[1:], header)
        elif include := _INCLUDE.match(directive):
            requested.append((header, include))
        elif (macro := re.match(r"#(define|undef) (\w+)", directive)) and not is_header:
            index.predefined.append(macro[2])
        elif macro:
            index.definitions[macro[2]] = directive
            index.definers.setdefault(macro[2], []).append(header)
            if macro[1] == "define":
                ever_defined.add(macro[2])
    _add_skipped_includes(index, requested, list(folders), root)
    index.includes.pop(main, None)
    index.includes.setdefault(FORCED, [])
    for table in (index.includes, index.definers):
        table.update({key: list(dict.fromkeys(headers)) for key, headers in table.items()})
    texts = (read_header(root, header) for header in index.includes if header)
    popped = {m.decode() for text in texts for m in re.findall(rb'pop_macro ?\(\\?"(\w+)', text)}
    index.restored = sorted(
        name for name in popped & ever_defined if index.definitions[name].startswith("#undef")
    )
    runs = list(_outermost_runs(code))
    _add_names(index, [found for run in runs for found in _declared_in(run)])
    _add_arch_list_users(index, runs)
    return index


def _outermost_runs(code: list[tuple[str, str]]) -> Iterator[tuple[tuple[str, str], ...]]:
    """Cut the code wherever the header changes outside all braces and declarations."""
    run, depth = [], 0
    for header, parts in groupby(code, itemgetter(0)):
        text = "".join(part for _, part in parts)
        run.append((header, text))
        depth += text.count("{") - text.count("}")
        if not depth and text.rstrip().endswith((";", "}")):
            yield tuple(run)
            run = []
    yield tuple(run)


@cache  # most headers give the same code with any flags
def _declared_in(run: tuple[tuple[str, str], ...]) -> list[tuple[str, CppDeclaration]]:
    ends = list(accumulate(len(text) for _, text in run))
    found = declarations("".join(text for _, text in run))
    return [(run[bisect_left(ends, each.end)][0], each) for each in found]


def _add_arch_list_users(index: HeaderIndex, runs: Sequence[tuple[tuple[str, str], ...]]) -> None:
    """Follow the list of architectures from name to name, among the headers whose code has it."""
    headers = {header for run in runs for header, text in run if ARCH_LIST in text}
    words: list[tuple[str, CppDeclaration, set[str]]] = []
    for run in (run for run in runs if not headers.isdisjoint(dict(run))):
        code = "".join(text for _, text in run)
        own = ((h, d) for h, d in _declared_in(run) if h in headers and d.kind != "namespace")
        words += ((h, d, set(WORD.findall(code, d.start, d.end))) for h, d in own)
    reached, new = set[str](), {ARCH_LIST}
    while new:
        reached |= new
        new = {n for _, each, used in words if used & new for n in each.names} - reached
    for header, each, used in words:
        if used & reached:
            names = each.names if _is_unused_unless_named(each) else [""]
            index.reaching_arch_list.setdefault(header, []).extend(names)


def _is_unused_unless_named(each: CppDeclaration) -> bool:
    is_inline = each.kind == "function" and re.search("template|inline|constexpr", each.outline)
    is_implicit = each.is_attached or "operator" in each.names
    return bool(each.names and not is_implicit and (is_inline or each.kind in ("type", "alias")))


def _add_skipped_includes(
    index: HeaderIndex, requested: list[tuple[str, re.Match[str]]], folders: list[str], root: Path
) -> None:
    """Add the includes that a guard made the preprocessor skip, for which it names no path."""

    @cache
    def candidates(name: str) -> list[str]:
        places = (os.path.normpath(f"{folder}/{name}") for folder in folders)
        existing = [place for place in places if (root / place).is_file()]
        # `#pragma once` also skips a copy of a header that was read, so the first may be unread.
        return [place for place in existing if place in index.includes] or existing[:1]

    for includer, include in requested:
        is_next, bracket, name = include.groups()
        beside = bracket == '"' and os.path.normpath(os.path.join(os.path.dirname(includer), name))
        if beside and beside in index.includes:
            index.includes[includer].append(beside)
        elif is_next:
            own = max((f for f in folders if includer.startswith(f"{f}/")), key=len, default="")
            index.includes[includer] += (h for h in candidates(name) if h != f"{own}/{name}")
        elif found := index.paths.get(name) or next(iter(candidates(name)), None):
            index.includes[includer].append(index.paths.setdefault(name, found))


def _add_names(index: HeaderIndex, by_header: list[tuple[str, CppDeclaration]]) -> None:
    every = [each for _, each in by_header]
    types: dict[str, set[str]] = {}  # the classes that each name of a type stands for
    defined = {name for each in every if each.kind == "type" for name in each.names}
    for each in every:
        for name in (name for name in each.names if name in each.outline):  # no enumerator
            if each.kind == "type" or (each.kind == "forward" and name in defined):
                types[name] = {name}
            elif each.kind == "alias" and not each.is_attached:
                classes = _classes(WORD.findall(each.head), types)
                types[name] = types.get(name, classes) & classes
    index.directives = [
        ("".join(each.scope[-1:]), name)
        for each in every
        if each.kind == "directive"
        for name in each.names[-1:]
    ]
    found: dict[str, dict[DeclaredName, None]] = {}
    for header, each in by_header:
        kind: str = each.kind
        # Skip an alias of what is visible anyway, such as torch's `using at::Tensor`.
        repeated = kind == "alias" and _REPEATED_NAME.fullmatch(each.outline)
        if kind == "directive" or (
            repeated and repeated[2] in index.visible_through_using(each.scope[-1:])
        ):
            continue
        if each.outline.startswith("namespace"):  # an alias
            kind = "namespace"
            index.directives.append((each.names[0], WORD.findall(each.outline)[-1]))
        elif kind == "alias" and "using" in each.outline and "=" not in each.outline:
            kind = "alias" if any(map(types.get, each.names)) else "function"
        elif kind == "alias" and not each.scope and not _BUILT_IN_TYPE.search(each.head):
            kind = "type"
        for name in each.names:
            operands = " ".join(sorted(_classes(_operands(each, name), types)))
            # A literal operator is not implicit: code names its suffix, and fails without it.
            is_operator = name == "operator" and not re.search(r'operator ?""', each.head)
            is_implicit = each.is_attached or is_operator
            row = DeclaredName("::".join(each.scope), name, kind, is_implicit, operands)
            found.setdefault(header, {})[row] = None
    index.declared = {header: list(rows) for header, rows in found.items()}


def _classes(words: Iterable[str], types: dict[str, set[str]]) -> set[str]:
    return {name for word in words for name in types.get(word, ())}


@cache
def _operands(declared: CppDeclaration, name: str) -> list[str]:
    """Return the words of the parameters that have no default, or of all that it is attached to."""
    if declared.is_attached:
        return WORD.findall(declared.head)
    if declared.kind != "function":
        return []
    parameters = declared.head.partition(name)[2].partition("(")[2]
    return WORD.findall(re.sub(r",?[^,]*=.*|\) ?(->|noexcept|requires).*", "", parameters))
