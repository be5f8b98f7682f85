"""Decides whether a shortcut leaves the meaning of a file's code as it is.

Each `why_...` function yields the reasons against one shortcut. A file takes it only if there are
none. link.py has the checks that need the objects' symbols.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from apex_build.builder.engines.fast.declarations import WORD, Declaration
from apex_build.builder.engines.fast.library import Library, Name, last_name, mentions
from apex_build.builder.engines.fast.preprocess import Expansion
from apex_build.builder.engines.fast.units import File
from apex_build.builder.includes import is_library

# Their values depend on the real headers, or on the file that is compiled.
_ASKS_THE_PREPROCESSOR = re.compile(r"__has_include|include_next|__COUNTER__|__BASE_FILE__")
# These would show the namespace that a joined file is put in.
_ASKS_FOR_A_NAME = re.compile(r"__PRETTY_FUNCTION__|source_location|typeid|type_index|type_name")
# These affect only the next statement, or only warnings.
_LOCAL_PRAGMA = re.compile(
    r"#pragma ((no)?unroll|GCC (unroll|ivdep|diagnostic)|nv_diag|diag_|nv_exec_check_disable"
    r"|hd_warning_disable|message|omp (parallel|for|simd|atomic|critical|barrier|single))"
)
# These do not concern the linker or the loader.
_LOCAL_ATTRIBUTES = {
    *("global", "device", "host", "shared", "constant", "launch_bounds", "grid_constant"),
    *("always_inline", "noinline", "aligned", "packed", "visibility", "noreturn", "unused"),
    *("maybe_unused", "nodiscard", "deprecated", "warn_unused_result", "format", "cold", "gnu"),
}
_ATTRIBUTE = re.compile(r"__attribute__ ?\(\(((?:[^()]|\([^()]*\))*)|\[\[(.*?)\]\]")
_PLAIN_TYPE = re.compile(
    r"((static|extern|inline|const|volatile|unsigned|signed|long|short|int|char|bool|float|double"
    r"|(std ?:: ?)?(u?int\d+_t|size_t)) )+[\w:]+|.*\*( ?const)? ?\w+"
)
_PARAMETER = re.compile(
    r"|(const|void|int|bool|float|double|long|char|unsigned)\b[\w :*&]*"
    r"|[\w :]+[*&]+|[\w:]+ [\w :*&]+"
)
_TOKEN = re.compile(r"\w+|::|->|\S")


def why_not_expanded(file: File, passes: Sequence[Expansion], root: Path) -> Iterator[str]:
    """Is the file's expanded code, placed after all of its libraries, what it would be alone?"""
    for path, text in file.includes.own.items():
        if asked := _ASKS_THE_PREPROCESSOR.search(text):
            yield f"{path.removeprefix('src/')} uses {asked[0]}"
    yield from _shadowed_headers(file, passes[0].library, root)
    for each in passes:
        yield from (f"it has {d}" for d in each.directives if not _LOCAL_PRAGMA.match(d))
        for macro in sorted(each.set_before_include):
            if macro in each.library.definers or mentions(root, each.headers, macro):
                yield f"it sets {macro} before a library's header, which may read it"
        yield from _misplaced_macros(each)
        yield from _late_includes(each, root)


def _shadowed_headers(file: File, library: Library, root: Path) -> Iterator[str]:
    folders = file.include_dirs
    for at, folder in enumerate(folders):
        if not is_library(folder):
            present = {path.name for path in (root / folder).glob("*")}
            shared = [name for name in library.paths if name.partition("/")[0] in present]
            yield from (f"{folder} has its own {n}" for n in shared if (root / folder / n).exists())
            for name in (os.path.relpath(path, folder) for path in file.includes.own):
                if any((root / d / name).is_file() for d in filter(is_library, folders[:at])):
                    yield f"a library has a {name} too"


def _misplaced_macros(each: Expansion) -> Iterator[str]:
    """Find library macros that the file met, but would not have met at that place."""
    library, names = each.library, [name for name, _ in each.includes]
    visible = {n: library.closure(names[:n]) for n in {n for _, n in each.macros_used.values()}}
    for macro, (directive, includes) in each.macros_used.items():
        if not visible[includes].issuperset(library.definers.get(macro, ())):
            yield f"it uses {macro}, which a header that it has not included defines"
        if "__has_include" in directive:
            yield f"{macro} uses __has_include"
    for macro in sorted({*each.words, *each.macros_used}.intersection(library.restored)):
        yield f"it uses {macro}, which a library saves and restores"


def _late_includes(each: Expansion, root: Path) -> Iterator[str]:
    """Check that the code before an include has nothing to do with what that include brings."""
    names = [name for name, _ in each.includes]
    for at, (name, offset) in enumerate(each.includes):
        late = offset and each.library.closure([name]) - each.library.closure(names[:at])
        if not late:
            continue
        code = each.code[:offset]
        if code.count("{") != code.count("}") or code.rstrip()[-1] not in ";}":
            yield f"it includes {name} inside a declaration"
        for used in _clashes(code, each.library, late, each.headers - late):
            yield f"it uses {used} before it includes {name}"
        earlier = (d for d in each.declarations if d.end <= offset and d.kind != "directive")
        for own in (own for d in earlier if not d.scope for own in d.names):
            if mentions(root, late, own):
                yield f"it declares {own} before it includes {name}, which may use it"


def why_not_with(passes: Sequence[Expansion], read: Collection[str]) -> Iterator[tuple[bool, str]]:
    """Compare the library headers that a unit has `read` with those that the file reads alone.

    With each reason comes whether it is about a header too many, rather than one too few.
    """
    library, code = passes[0].library, " ".join(dict.fromkeys(each.code for each in passes))
    alone = frozenset().union(*(each.headers for each in passes))
    for header in sorted(set(read) - alone - library.includes.keys()):
        yield True, f"its unit reads {header}, which has not been examined"
    for name in _clashes(code, library, alone.difference(read), alone.intersection(read)):
        yield False, f"the slim headers lack a declaration of {name}"
    for name in _clashes(code, library, set(read) - alone, alone, any_word=True):
        yield True, f"its unit has a declaration of {name} that it does not include"


def _clashes(
    code: str,
    library: Library,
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
    words, visible = set(WORD.findall(code)), library.nominated(["", *_nominated_by(code)])
    for qualifier, name in sorted(_lookups(code, any_word)):
        rows = [(h, n) for h, n in library.by_name.get(name, ()) if _is_named(n)]
        kept = {n.scope for header, n in rows if header in rest}
        for header, n in (row for row in rows if row[0] in headers):
            if any(other.kind == "namespace" for _, other in library.by_name.get(qualifier, ())):
                is_reached = last_name(n.scope) in library.nominated([qualifier])
            else:  # a function may also be found in its arguments' namespace
                homes = {t.scope for o in n.operands.split() for _, t in _types(o, library)}
                is_reached = last_name(n.scope) in visible or n.scope in {"std", *homes}
            is_new = n.kind == "function" or n.scope not in kept
            if is_reached and is_new and _applies(header, n, library, rest):
                yield f"{n.scope}::{name} (in {os.path.basename(header)})"
    # These are found through a type of their namespace, or a `using namespace`.
    scopes = {row[0] for h in rest for row in library.declared.get(h, ()) if row[2] == "type"}
    for header, n in library.by_name[""]:
        is_used = n.name in words or n.name == "operator" or n.kind != "function"
        is_reached = n.scope in scopes or last_name(n.scope) in visible
        # Without its specialisation, std::hash is an error, which cannot go unnoticed.
        is_relevant = header in headers and is_used and is_reached and n.name != "hash"
        if is_relevant and _applies(header, n, library, rest):
            yield f"{n.scope}::{n.name} (in {os.path.basename(header)})"


def _is_named(name: Name) -> bool:
    return name.kind not in ("forward", "namespace") and not name.is_implicit


def _applies(header: str, name: Name, library: Library, rest: Collection[str]) -> bool:
    """Could code that sees only the `rest` have values of all the types that this is for?"""
    for operand in name.operands.split():
        types = _types(operand, library)
        near = [h for h, _ in types if h == header] or [
            h for h, n in types if n.scope == name.scope
        ]
        if not any(definer in rest for definer in near or (h for h, _ in types)):
            return False
    return True


def _types(name: str, library: Library) -> list[tuple[str, Name]]:
    return [(h, n) for h, n in library.by_name.get(name, ()) if n.kind == "type" and _is_named(n)]


def _lookups(code: str, any_word: bool) -> set[tuple[str, str]]:
    """Return the qualifier and name wherever another declaration could change what is found.

    That is in a call, a template's name, a qualified name, and where an address is taken.
    """
    tokens, found = ["", "", *_TOKEN.findall(code), ""], set()
    for earlier, before, name, after in zip(
        tokens, tokens[1:], tokens[2:], tokens[3:], strict=False
    ):
        if before == "::":
            found.add((earlier, name))
        elif before not in (".", "->") and (
            any_word
            or after in ("(", "<")
            or (before == "&" and earlier in ("(", ",", "=", "return"))
        ):
            found.add(("", name))
    return found


def _nominated_by(code: str) -> list[str]:
    """List the namespaces that the code uses with `using namespace`, or gives another name."""
    return re.findall(r"\bnamespace\s+(?:\w+\s*=\s*)?[\w:\s]*?(\w+)\s*;", code)


def why_not_joined(file: File, passes: Sequence[Expansion], root: Path) -> Iterator[str]:
    """Does the code mean the same in a namespace of its own, beside other modules' code?"""
    for path, text in file.includes.own.items():
        if asked := _ASKS_FOR_A_NAME.search(text):
            yield f"{path.removeprefix('src/')} uses {asked[0]}"
    for each in {each.code: each for each in passes}.values():
        constants = {"true", "false", "nullptr", "__null", "sizeof"}
        for declared in each.declarations:
            yield from _reaches_outside(
                declared, each.code[declared.start : declared.end], constants
            )
            if declared.kind != "variable" or re.search(r"\bconst", declared.outline):
                constants.update(declared.names)
        yield from _changed_lookups(each, root)


def _reaches_outside(declared: Declaration, text: str, constants: set[str]) -> Iterator[str]:
    """Find what a namespace does not contain: C linkage, linker attributes and start-up code."""
    name = next(iter(declared.names), " ".join(declared.head.split()[:3]))
    if re.search(r'\bextern ?""', declared.head) and not name.startswith("PyInit_"):
        yield f"{name} has C linkage"
    if re.search(r"\b_*asm_*\b", declared.head):
        yield f"{name} has assembler outside a function"
    for listed in _ATTRIBUTE.findall(declared.head):
        used = {w.strip("_") for w in WORD.findall(re.sub(r"\(.*?(\)|$)", "", "".join(listed)))}
        yield from (f"{name} has the attribute {a}" for a in sorted(used - _LOCAL_ATTRIBUTES))
    has_static_member = re.search(r"\b(static\s+inline|inline\s+static)\b[^(){};=]*[={;]", text)
    if (declared.kind == "type" and has_static_member) or _may_run_code(declared, text, constants):
        yield f"{name} may run code when the module is loaded"


def _may_run_code(declared: Declaration, text: str, constants: set[str]) -> bool:
    outline = declared.outline
    if declared.kind == "function":
        return not (outline.endswith("¶") or _is_prototype(declared, constants))
    if declared.kind != "variable" or re.search(r"\bconstexpr\b", outline):
        return False
    target, value = re.match(r"([^=\[¶]*)(.*)", outline).groups()  # type: ignore[union-attr]
    if "thread_local" in target or "__thread" in target:
        return True
    if target.startswith("extern") and not re.search("[=¶]", value):
        return False
    initialiser = re.sub(r"^[^={]*", "", text)
    if re.search(r"[\w>\]]\s*\(|\bnew\b|\"\"\w", initialiser):
        return True
    if re.search(r"\b(PyModuleDef\w*|PyMethodDef|module_def) \w+ ?$", target):
        return False  # C structures, which hold addresses
    is_plain = _PLAIN_TYPE.fullmatch(target.strip()) and "§" not in outline.partition("=")[0]
    return not (is_plain and constants.issuperset(re.findall(r"\b[A-Za-z_]\w*", initialiser)))


def _is_prototype(declared: Declaration, constants: set[str]) -> bool:
    """Tell `T name(T value);` from `T name(value);`, which constructs an object."""
    if re.search(r"\bvoid [\w:¤ ]+§|\btemplate\b|= ?de", declared.outline):
        return True
    inner = re.search(rf"\b{declared.names[0]} ?\((.*)", declared.head)
    first = re.split(r"[,)=]", re.sub(r"<[^()]*>", " T ", inner[1] if inner else "("))[0].strip()
    return bool(_PARAMETER.fullmatch(first)) and first.partition(" ")[0] not in {*constants, "new"}


def _changed_lookups(each: Expansion, root: Path) -> Iterator[str]:
    """Find own names that would hide a library's, or that some lookup would no longer find."""
    library = each.library
    nominated = library.nominated(["", *_nominated_by(each.code)])
    global_uses = set(re.findall(r"(?:\breturn|[^\w>\s])\s*::\s*(\w+)", each.code))
    templates = [d for d in each.declarations if d.head.startswith("template")]

    @cache
    def rows(name: str) -> list[Name]:
        return [n for header, n in library.by_name.get(name, ()) if header in each.headers]

    for declared in each.declarations:
        if declared.kind == "directive" or last_name("::".join(declared.scope)) not in nominated:
            continue
        takes_global_type = declared.kind == "function" and any(
            n.kind in ("type", "forward") and not n.scope
            for word in WORD.findall(declared.head)
            for n in rows(word)
        )
        for name in declared.names:
            if name == "operator":
                yield "it declares an operator outside a class"
            elif name in global_uses:
                yield f"it refers to ::{name}"
            elif any(last_name(n.scope) in nominated and not n.is_implicit for n in rows(name)):
                yield f"a library declares {name} too"
            elif takes_global_type:  # a template finds it by its arguments' namespace
                earlier = (t for t in templates if t.end <= declared.start and name not in t.names)
                calls = (re.search(rf"\b{name}\s*\(", each.code[t.start : t.end]) for t in earlier)
                if any(calls) or mentions(root, each.headers, name):
                    yield f"a template that precedes {name} may call it"


def functions_used_as_values(passes: Sequence[Expansion]) -> set[str]:
    """List the names that the code does something else with than call them."""
    as_value = r"&\s*(?:\w+\s*::\s*)*(\w+)|\b(\w+)\s*(?:<[^;(){}]*>\s*)?[,);}=!]"
    return {taken or passed for taken, passed in re.findall(as_value, passes[0].code)}
