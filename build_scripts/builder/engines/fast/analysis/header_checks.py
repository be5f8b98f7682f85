"""Checks that a file means the same with a unit's library headers as with its own includes.

Each `why_...` function yields reasons against that shortcut. A file takes it only with none.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from apex_build.builder.engines.fast.analysis.declarations import WORD, CppDeclaration
from apex_build.builder.engines.fast.analysis.expansion import Expansion
from apex_build.builder.engines.fast.analysis.header_index import (
    DeclaredName,
    HeaderIndex,
    last_name,
)
from apex_build.builder.engines.fast.analysis.header_text import (
    ARCH_LIST,
    arch_list_use,
    header_mentioning,
)
from apex_build.builder.engines.fast.analysis.include_folders import why_not_borrowed
from apex_build.builder.engines.fast.analysis.slim_thrust import headers_needed
from apex_build.builder.engines.fast.units import SourceFile
from apex_build.builder.includes import held_by, is_library, normalize

# Preprocessor features whose values depend on the real headers, or on the file that is compiled.
_ASKS_THE_PREPROCESSOR = re.compile(r"__has_include|include_next|__COUNTER__|__BASE_FILE__")
# Pragmas that affect only the next statement, or only warnings.
_LOCAL_PRAGMA = re.compile(
    r"#pragma ((no)?unroll|GCC (unroll|ivdep|diagnostic)|nv_diag|diag_|nv_exec_check_disable"
    r"|hd_warning_disable|message|omp (parallel|for|simd|atomic|critical|barrier|single))"
)
_FOR_THE_DEVICE = re.compile(r"\(\(_*(global|device|constant|managed)|Symbol|<<<")
_TOKEN = re.compile(r"\w+|::|->|\S")


def why_not_expanded(file: SourceFile, passes: Sequence[Expansion], root: Path) -> Iterator[str]:
    """Yield reasons why the expanded code, put after all its includes, may differ in meaning."""
    if not passes:
        yield "it could not be preprocessed apart from its libraries, which takes g++"
        return
    # A header that the file includes has a stub, so if it really exists, both say that it does.
    present = (name for name in file.includes.libraries if name in passes[0].index.paths)
    answered = re.compile(rf"__has_include ?\(<({'|'.join(map(re.escape, present))})>\)")
    for path, text in file.includes.own.items():
        if asked := _ASKS_THE_PREPROCESSOR.search(answered.sub("", text)):
            yield f"{path.removeprefix('src/')} uses {asked[0]}"
    yield from _shadowed_headers(file, passes[0].index, root)
    yield from why_not_borrowed(file, passes[0], root)
    for each in passes:
        unseen = sorted({normalize(root, path) for path in each.files} - file.includes.own.keys())
        yield from (f"it reads {path}, which no plain #include names" for path in unseen)
        yield from (f"it has {d}" for d in each.directives if not _LOCAL_PRAGMA.match(d))
        for macro in sorted(each.set_before_include):
            if macro in each.index.definers or header_mentioning(root, each.headers, macro):
                yield f"it sets {macro} before a library's header, which may read it"
        yield from _macros_of_arch_list(each, root)
        yield from _misplaced_macros(each)
        yield from _late_includes(each, root)


def _macros_of_arch_list(each: Expansion, root: Path) -> Iterator[str]:
    """Find macros that may have another value than in our expansion, which had a fixed list."""
    for macro in each.macros_used:
        definers = each.index.definers.get(macro, ())
        if macro == ARCH_LIST or any(arch_list_use(root, h) == "directive" for h in definers):
            yield f"it uses {macro}, which may depend on the list of architectures"


def needs_arch_list(passes: Sequence[Expansion], root: Path) -> bool:
    """Tell whether the file's code for one architecture may depend on which others are built."""
    headers = frozenset().union(*(headers_needed(each, root) for each in passes))
    words = frozenset().union(*(each.words for each in passes))
    uses = {header: use for header in headers if (use := arch_list_use(root, header))}
    # A header that is not in the index has the list in a branch that only the device takes.
    names = {n for header in uses for n in passes[0].index.reaching_arch_list.get(header, [""])}
    if "directive" in uses.values() or "" in names or words & {"thrust", "cub", *names}:
        return True
    return any(header_mentioning(root, headers.difference(uses), name) for name in names)


def has_library_kernels(passes: Sequence[Expansion], root: Path) -> bool:
    return any(headers_needed(each, root).intersection(each.index.with_kernels) for each in passes)


def may_have_device_code(passes: Sequence[Expansion], root: Path) -> bool:
    """Tell a file with kernels or device variables from one that only calls, say, cuBLAS."""
    is_written = any(_FOR_THE_DEVICE.search(each.code) for each in passes)
    return is_written or has_library_kernels(passes, root)


def _shadowed_headers(file: SourceFile, index: HeaderIndex, root: Path) -> Iterator[str]:
    folders = file.include_dirs
    for at, folder in enumerate(folders):
        if not is_library(folder):
            yield from (f"{folder} has its own {n}" for n in held_by(root / folder, index.paths))
            for name in (os.path.relpath(path, folder) for path in file.includes.own):
                if any((root / d / name).is_file() for d in filter(is_library, folders[:at])):
                    yield f"a library has a {name} too"


def _misplaced_macros(each: Expansion) -> Iterator[str]:
    """Find library macros that our expansion used before the file had included their header."""
    index, names = each.index, [name for name, _ in each.includes]
    visible = {n: index.closure(names[:n]) for n in {n for _, n in each.macros_used.values()}}
    for macro, (directive, includes) in each.macros_used.items():
        if not visible[includes].issuperset(index.definers.get(macro, ())):
            yield f"it uses {macro}, which a header that it has not included defines"
        if "__has_include" in directive:
            yield f"{macro} uses __has_include"
    for macro in sorted({*each.words, *each.macros_used}.intersection(index.restored)):
        yield f"it uses {macro}, which a library saves and restores"


def _late_includes(each: Expansion, root: Path) -> Iterator[str]:
    """Check that the code before an include has nothing to do with what that include brings."""
    names = [name for name, _ in each.includes]
    for at, (name, offset) in enumerate(each.includes):
        if not (offset and (late := each.index.closure([name]) - each.index.closure(names[:at]))):
            continue
        code = each.code[:offset]
        if code.count("{") != code.count("}") or code.rstrip()[-1] not in ";}":
            yield f"it includes {name} inside a declaration"
        for used in _clashes(code, each.index, late, each.headers - late):
            yield f"it uses {used} before it includes {name}"
        earlier = (d for d in each.declarations if d.end <= offset and d.kind != "directive")
        for where, own in ((d, own) for d in earlier if not d.scope for own in d.names):
            if not is_second_name_of_type(where, own, each.index) and header_mentioning(
                root, late, own
            ):
                yield f"it declares {own} before it includes {name}, which may use it"


def is_second_name_of_type(declared: CppDeclaration, name: str, index: HeaderIndex) -> bool:
    """Recognise the likes of `using at::Half`.

    Types do not overload, so a lookup that finds this and a library's finds one type, or fails.
    """
    kinds = {n.kind for _, n in index.by_name.get(name, ()) if _is_named(n)}
    return declared.kind == "alias" and "type" in kinds and kinds <= {"type", "alias"}


def header_conflicts(
    passes: Sequence[Expansion], read: Collection[str]
) -> Iterator[tuple[bool, str]]:
    """Compare the library headers that a unit has `read` with those that the file reads alone.

    With each reason comes whether it is about a header too many, rather than one too few.
    """
    index, code = passes[0].index, " ".join(dict.fromkeys(each.code for each in passes))
    alone = frozenset().union(*(each.headers for each in passes))
    for header in sorted(set(read) - alone - index.includes.keys()):
        yield True, f"its unit reads {header}, which has not been examined"
    for name in _clashes(code, index, alone.difference(read), alone.intersection(read)):
        yield False, f"the slim headers lack a declaration of {name}"
    for name in _clashes(code, index, set(read) - alone, alone, any_word=True):
        yield True, f"its unit has a declaration of {name} that it does not include"


def _clashes(
    code: str,
    index: HeaderIndex,
    headers: Collection[str],
    rest: Collection[str],
    any_word: bool = False,
) -> Iterator[str]:
    """Yield what `headers` declare that could change the meaning of code which also sees `rest`.

    Where a name is simply missing, the compiler fails. What goes unnoticed is another overload,
    another specialisation, or another namespace's name.
    """
    if not headers:
        return
    words, visible = (
        set(WORD.findall(code)),
        index.visible_through_using(["", *namespaces_used(code)]),
    )
    # Nothing leads into an outermost namespace that neither the code nor the `rest` opens or names,
    # but a `using namespace`. One of `std` means the standard library's, and not cuda::std.
    tops = {"", *(top for header in rest for top in index.top_namespaces.get(header, ()))}
    tops.update(n for qualifier, n, _ in _lookups(code, True) if qualifier not in index.namespaces)
    named = index.visible_through_using({*visible, *words.intersection(index.namespaces)})
    used = {name for scope, name in index.directives if scope in named} - {"std"}

    def declared_as(name: str) -> list[tuple[str, DeclaredName]]:
        rows = index.by_name.get(name, ())
        return [
            (h, n)
            for h, n in rows
            if n.scope.partition("::")[0] in tops or last_name(n.scope) in used
        ]

    for qualifier, name, is_call in _lookups(code, any_word):
        rows = [(h, n) for h, n in declared_as(name) if _is_named(n)]
        kept = {n.scope for header, n in rows if header in rest}
        for header, n in (row for row in rows if row[0] in headers):
            if qualifier in index.namespaces:
                is_reached = last_name(n.scope) in index.visible_through_using([qualifier])
            else:  # a call may also find a function in its arguments' namespace
                homes = {"std", *(t.scope for o in n.operands.split() for _, t in _types(o, index))}
                is_reached = last_name(n.scope) in visible or (is_call and n.scope in homes)
            is_new = n.kind == "function" or n.scope not in kept
            if is_reached and is_new and _applies(header, n, index, rest):
                yield f"{n.scope}::{name} (in {os.path.basename(header)})"
    # Operators and specialisations are found through a type of their namespace, or a `using`.
    scopes = {scope for header in rest for scope in index.scopes_with_types.get(header, ())}
    for header, n in declared_as(""):
        if header not in headers:
            continue
        is_used = n.name in words or n.name == "operator" or n.kind != "function"
        is_reached = n.scope in scopes or last_name(n.scope) in visible
        # Without its specialisation, std::hash is an error, which cannot go unnoticed.
        is_relevant = is_used and is_reached and n.name != "hash"
        is_usable = is_relevant and _has_template(header, n, index, rest)
        if is_usable and _applies(header, n, index, rest):
            yield f"{n.scope}::{n.name} (in {os.path.basename(header)})"


def _is_named(name: DeclaredName) -> bool:
    return name.kind not in ("forward", "namespace") and not name.is_implicit


def _has_template(
    header: str, name: DeclaredName, index: HeaderIndex, rest: Collection[str]
) -> bool:
    """Tell whether code that sees only the `rest` can use the template that this specialises."""
    rows = index.by_name.get(name.name, ())
    # A specialisation stands in its template's namespace, or in one around that.
    primaries = [h for h, n in rows if not n.is_implicit and n.scope.startswith(name.scope)]
    # A variable may be a class's member, and a namesake elsewhere no template of it.
    is_known = primaries if name.kind == "type" else name.kind == "variable" and header in primaries
    return not is_known or any(each in rest for each in primaries)


def _applies(header: str, name: DeclaredName, index: HeaderIndex, rest: Collection[str]) -> bool:
    """Tell whether code that sees only the `rest` can have values of all its operands' types."""
    for operand in name.operands.split():
        types = _types(operand, index)
        here = [h for h, _ in types if h == header]
        near = [h for h, n in types if n.scope == name.scope]
        if not any(definer in rest for definer in here or near or [h for h, _ in types]):
            return False
    return True


def _types(name: str, index: HeaderIndex) -> list[tuple[str, DeclaredName]]:
    return [(h, n) for h, n in index.by_name.get(name, ()) if n.kind == "type" and _is_named(n)]


@cache
def _lookups(code: str, any_word: bool) -> list[tuple[str, str, bool]]:
    """Return qualifier, name and whether it is called, where a declaration could change the result.

    That is in a call, a template's name, a qualified name, and where an address is taken.
    """
    tokens, found = ["", "", *_TOKEN.findall(code), ""], set()
    for at in range(len(tokens) - 3):
        earlier, before, name, after = tokens[at : at + 4]
        is_address = before == "&" and earlier in ("(", ",", "=", "return")
        is_call = after in ("(", "<")
        if before == "::":
            found.add((earlier, name, is_call))
        elif before not in (".", "->") and (any_word or is_address or is_call):
            found.add(("", name, is_call))
    return sorted(found)


def namespaces_used(code: str) -> list[str]:
    """List the namespaces that the code uses with `using namespace`, or gives another name."""
    return re.findall(r"\bnamespace\s+(?:\w+\s*=\s*)?[\w:\s]*?(\w+)\s*;", code)
