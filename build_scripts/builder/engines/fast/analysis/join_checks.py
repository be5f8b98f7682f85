"""Checks that a file means the same in a namespace of its own, beside other modules' files.

A declaration passes only if it is understood, and is of a kind that a namespace contains. link.py
has the checks that need the objects' symbols.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from apex_build.builder.engines.fast.analysis.declarations import (
    ANGLES,
    BRACES,
    PARENS,
    WORD,
    CppDeclaration,
)
from apex_build.builder.engines.fast.analysis.expansion import Expansion
from apex_build.builder.engines.fast.analysis.header_checks import (
    is_second_name_of_type,
    namespaces_used,
)
from apex_build.builder.engines.fast.analysis.header_index import DeclaredName, last_name
from apex_build.builder.engines.fast.analysis.header_text import header_calling
from apex_build.builder.engines.fast.analysis.registrations import movable

# Features that would reveal the file's namespace. In a failed assert's message, that does no harm.
_ASKS_FOR_A_NAME = re.compile(
    r"__assert_fail\s*\([^()]*\)|(__PRETTY_FUNCTION__|__builtin_FUNCTION|source_location|typeid"
    r"|type_index|type_name|\bvirtual\b)"
)
# Attributes that do not concern the linker or the loader.
_LOCAL_ATTRIBUTES = {
    *("global", "device", "host", "shared", "constant", "launch_bounds", "grid_constant"),
    *("always_inline", "noinline", "aligned", "packed", "visibility", "noreturn", "unused"),
    *("maybe_unused", "nodiscard", "deprecated", "warn_unused_result", "format", "cold", "gnu"),
    *("fallthrough", "likely", "unlikely"),
}
_NESTED = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTE = re.compile(rf"__attribute(?:__)?\s*\(\s*\(((?:[^()]|{_NESTED})*)|\[\[(.*?)\]\]")
_BUILT_IN = r"const|volatile|unsigned|signed|long|short|int|char|bool|float|double|void"
_SCALAR = re.compile(
    rf"((static|extern|inline|constexpr|{_BUILT_IN}|(std ?:: ?)?(u?int\d+_t|size_t)) )+[\w:]+"
    r"|[^,]*\*( ?const)? ?\w+"
)
_NOT_UNDERSTOOD = re.compile(rf"[<>]|{PARENS} ?[{PARENS},]")


def why_not_joined(passes: Sequence[Expansion], root: Path) -> Iterator[str]:
    for each in {each.code: each for each in passes}.values():
        yield from (f"it uses {name}" for name in _ASKS_FOR_A_NAME.findall(each.code) if name)
        for listed in _ATTRIBUTE.findall(each.code):
            used = {word.strip("_") for word in WORD.findall(re.sub(_NESTED, "", "".join(listed)))}
            yield from (f"it has the attribute {a}" for a in sorted(used - _LOCAL_ATTRIBUTES))
        yield from _escapes_namespace(each)
        yield from _changed_lookups(each, root)


def _escapes_namespace(each: Expansion) -> Iterator[str]:
    """Find what a namespace does not contain: C linkage, assembler and start-up code."""
    constants = {"true", "false", "nullptr", "__null", "sizeof"}
    registrations = movable(each)
    for declared in (d for d in each.declarations if d not in registrations):
        name, outline = " ".join(declared.names[-1:] or declared.head.split()[:3]), declared.outline
        is_plain_variable = declared.kind == "variable" and not outline.startswith("template")
        signature = outline.partition("=")[0] if is_plain_variable else outline
        if _NOT_UNDERSTOOD.search(signature) or declared.head.startswith("inline namespace"):
            yield f"the declaration `{declared.head[:60]}` is not understood"
        elif re.search(r'\bextern ?""', declared.head) and not name.startswith("PyInit_"):
            yield f"{name} has C linkage"
        elif re.search(r"\b_*asm_*\b", declared.head):
            yield f"{name} has assembler outside a function"
        elif declared.kind == "function" and not _is_function(declared, each):
            yield f"{name} may be an object, which is constructed when the module is loaded"
        elif declared.kind == "variable":
            text = each.code[declared.start : declared.end]
            if not _is_constant_initialised(outline, text, constants):
                yield f"{name} may run code when the module is loaded"
            elif "=" in outline and "const" in signature and _SCALAR.fullmatch(signature.strip()):
                constants.update(declared.names)
        elif declared.kind == "function" or "enum" in outline:
            constants.update(
                n for n in declared.names if declared.kind != "type" or n not in outline
            )


def _is_constant_initialised(outline: str, text: str, constants: set[str]) -> bool:
    target = re.split(rf"[=\[{BRACES}]", outline)[0].strip()
    if re.search(r"\bconstexpr\b", target):
        return True
    if "thread_local" in target or "__thread" in target or PARENS in target:
        return False
    if target.startswith("extern") and not re.search(f"[={BRACES}]", outline):
        return True
    initialiser = re.sub(rf"^[^={{]*|\bsizeof\s*{_NESTED}", "", text)
    if re.search(r"[\w>\])]\s*\(|\bnew\b|\"\"\w", initialiser):
        return False
    if re.search(r"\b(PyModuleDef\w*|PyMethodDef|module_def) \w+$", target):
        return True  # C structures, which hold addresses
    is_scalar = bool(_SCALAR.fullmatch(target))
    return is_scalar and constants.issuperset(re.findall(r"\b[A-Za-z_]\w*", initialiser))


def _is_function(declared: CppDeclaration, each: Expansion) -> bool:
    """Tell `T name(Type value);` from `T name(value);` as C++ does: by whether a type is first."""
    if re.search(rf"{BRACES}$|= ?de|\bvoid [\w:{ANGLES} ]+{PARENS}", declared.outline):
        return True
    inside = re.search(rf"\b{declared.names[0]} ?(?:<[^()]*> ?)?\(([^=]*)[=)]", declared.head)
    first = inside and re.match(r" ?(?:\w* ?:: ?)*(\w*)", inside[1])
    if not (inside and first) or re.search(r'[({"]', inside[1]):
        return False
    own = (
        d
        for d in each.declarations
        if d.kind in ("type", "forward", "alias") and first[1] in d.outline
    )
    libraries = [n.kind for _, n in each.index.by_name.get(first[1], ())] if first[1] else []
    return (
        not inside[1].strip()
        or bool(re.fullmatch(_BUILT_IN, first[1]))
        or (bool(re.match(r"template ?< ?\w", declared.head)) and not declared.is_attached)
        or any(first[1] in d.names for d in own)
        or (bool({"type", "alias"} & {*libraries}) and "variable" not in libraries)
    )


def _changed_lookups(each: Expansion, root: Path) -> Iterator[str]:
    """Find own names that would hide a library's, or that some lookup would no longer find."""
    visible = each.index.visible_through_using(["", *namespaces_used(each.code)])
    global_uses = set(re.findall(r"(?:\breturn|[^\w>\s])\s*::\s*(\w+)", each.code))
    for declared in (d for d in each.declarations if d.kind != "directive"):
        is_outermost = last_name("::".join(declared.scope)) in visible
        # In an inner namespace, only its arguments could bring the global one into a lookup.
        rivals = visible if is_outermost else {""} if declared.kind == "function" else set()
        for name in declared.names:
            if is_outermost and name == "operator":
                yield "it declares an operator outside a class"
            elif is_outermost and name in global_uses:
                yield f"it refers to ::{name}"
            elif is_second_name_of_type(declared, name, each.index):
                continue
            elif any(
                last_name(n.scope) in rivals and not n.is_implicit for _, n in _seen(name, each)
            ):
                yield f"a library declares {name} too"
            elif is_outermost and (user := _earlier_user(declared, each, root)):
                yield f"{user} {name}, so joining could change which one is called"


def _seen(name: str, each: Expansion) -> list[tuple[str, DeclaredName]]:
    """Return the libraries' declarations of a name that the file sees, each with its header."""
    return [(h, n) for h, n in each.index.by_name.get(name, ()) if h in each.headers]


def _earlier_user(declared: CppDeclaration, each: Expansion, root: Path) -> str | None:
    """Say which earlier code may call this function, as in "util.h may call".

    A template finds a later global function through an argument of a global type, such as float4.
    It no longer does once that function is in the file's namespace.
    """
    if declared.kind != "function":
        return None
    name, words = declared.names[0], set(WORD.findall(declared.head))
    earlier = [d for d in each.declarations if d.end <= declared.start]
    for alias in (
        d for d in reversed(earlier) if d.kind == "alias" and words.intersection(d.names)
    ):
        words.update(WORD.findall(alias.head))
    takes_global_type = not words.isdisjoint(each.index.global_types)
    if not (takes_global_type or "template" in words or "auto" in words):
        return None
    texts = (each.code[d.start : d.end] for d in earlier)
    bodies = (
        text.partition("{")[2]
        for text in texts
        if name in text and re.search("template|auto", text)
    )
    is_repeated = any(
        d.head.rstrip(f" {BRACES}") == declared.head.rstrip(f" {BRACES}") for d in earlier
    )
    if not is_repeated and any(re.search(rf"\b{name}\s*\(", body) for body in bodies):
        return "an earlier template calls"
    header = (takes_global_type or _seen(name, each)) and header_calling(root, each.headers, name)
    return f"{os.path.basename(header)} may call" if header else None


def names_used_as_values(passes: Sequence[Expansion]) -> set[str]:
    """List the names that the code does something else with than declare, call or launch them."""
    not_called = r"\b(\w+)\b(?!\s*(?:<[^;(){}]*>\s*)?(?:\(|<<<))"
    return set(re.findall(not_called, passes[0].code))
