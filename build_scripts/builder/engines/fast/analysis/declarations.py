"""Lists what preprocessed C++ declares at namespace scope. It does not look into bodies."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

DeclarationKind = Literal[
    "namespace",
    "directive",  # using namespace
    "function",
    "type",  # a class or enum, with its body
    "forward",  # one without
    "alias",  # a typedef, a using-declaration or a concept
    "variable",
    "other",
]

WORD = re.compile(r"[A-Za-z_]\w*")
# Each alternative starts with a plain character, which lets `re` skip ahead quickly.
_DIRECTIVE_OR_LITERAL = re.compile(
    r"""\#(?<![^\n]\#).* | R"(?<![^\W8uUL]R")(?P<tag>[^\s()\\]{0,16})\((?s:.*?)\)(?P=tag)"
      | "(?:\\.|[^"\\\n])*" | '(?:\\.[^'\n]{0,8}|[^'\\\n])'""",
    re.VERBOSE,
)
_STRUCTURE = re.compile(r"[{};]")
_BRACE = re.compile(r"[{}]")
_GOES_ON = re.compile(r"\s*[,{>.]")
_NAMESPACE = re.compile(r'(inline )?namespace\b([\w: ]*)|extern ?""')

# An outline is a declaration with each (...), <...> and {...} replaced by one of these characters.
PARENS, ANGLES, BRACES = "§", "¤", "¶"
_POINTER = re.compile(r"\( ?(?:\w+ ?:: ?)*[*&][ *&]*(?:const )?(\w+) ?(?:\[[^\]]*\])*\)(?= ?[(\[])")
_OPERATOR = re.compile(r"\boperator\b ?(?:\(\)|[^(]*)")
_INNERMOST_PARENS, _INNERMOST_ANGLES = re.compile(r"\([^()]*\)"), re.compile(r"<[^<>]*>")
_DECORATION = re.compile(
    rf"\b(?:__attribute__|__declspec|alignas|noexcept|throw|explicit|__extension__)\b ?{PARENS}?"
    r"|\[\[.*?\]\]"
)
_TYPE_EXPRESSION = re.compile(rf"\b(?:decltype|__decltype|__typeof__|__typeof|requires) ?{PARENS}")
_CLASS = re.compile(
    rf"\b(class|struct|union|enum)\b(?: class\b| struct\b)? ?((?:\w+ ?{ANGLES}? ?:: ?)*)(\w*)"
)
_CALLABLE = re.compile(rf"(?<!\w)((?:\w* ?{ANGLES}? ?:: ?)*)~?(\w+) ?({ANGLES}?) ?{PARENS}")
_DECLARATOR = re.compile(
    rf"\b(\w+) ?[{ANGLES}{PARENS}]? ?(?:\[[^\]]*\] ?)*(?:[={BRACES}][^,]*)?(?:,|$)"
)


class CppDeclaration(NamedTuple):
    scope: tuple[str, ...]  # the namespaces around it, without inline and unnamed ones
    kind: DeclarationKind
    names: tuple[str, ...]  # "operator" stands for any
    outline: str
    is_attached: bool  # it specialises a template, or defines a member, that is declared elsewhere
    head: str  # its text, without braced parts
    start: int
    end: int


def pieces(text: str) -> Iterator[tuple[str, str, str]]:
    """Split preprocessor output into (code, that code with its literals as "", a directive)."""
    start = position = 0
    blanked = []
    for match in _DIRECTIVE_OR_LITERAL.finditer(text):
        blanked.append(text[position : match.start()])
        position = match.end()
        if match[0][0] == "#":
            yield text[start : match.start()], "".join(blanked), match[0]
            start, blanked = position, []
        else:
            blanked.append('""')
    yield text[start:], "".join(blanked) + text[position:], ""


def declarations(code: str) -> Iterator[CppDeclaration]:
    """Scan code that has no directives, and whose literals are blanked."""
    scopes: list[tuple[str, ...]] = [()]
    start = position = 0
    head = body = ""
    while match := _STRUCTURE.search(code, position):
        head = " ".join(f"{head} {code[position : match.start()]}".split())
        position = match.end()
        if match[0] == "}":
            scopes = scopes[:-1] or scopes
        elif match[0] == "{" and (opened := _opened_scope(head)) is not None:
            yield CppDeclaration(
                scopes[-1], "namespace", opened[:1], "", False, head, start, position
            )
            scopes.append(scopes[-1] if head.startswith("inline") else (*scopes[-1], *opened))
        else:
            if match[0] == "{":
                position = _after_block(code, position)
                head, body = f"{head} {BRACES}", code[match.end() : position - 1]
                if not _ends_function(head, code, position):
                    continue
            if head:
                kind, names, outline, is_attached = _classify(head)
                if kind == "type" and re.search(r"\benum\b(?! class\b| struct\b)", outline):
                    names += tuple(re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)", body))
                yield CppDeclaration(
                    scopes[-1], kind, names, outline, is_attached, head, start, position
                )
        start, head = position, ""


def _opened_scope(head: str) -> tuple[str, ...] | None:
    """Return the names of the namespace or `extern "C"` block that a brace opens, if it does."""
    if "namespace" not in head and not head.endswith('""'):
        return None
    match = _NAMESPACE.fullmatch(_outline(head))
    return tuple(WORD.findall(match[2] or "")) if match else None


def _after_block(code: str, position: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(code, position):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(code)


def _ends_function(head: str, code: str, position: int) -> bool:
    """Tell a function's body from a class's, an initialiser, or braces within the signature."""
    is_inside = head.count("(") > head.count(")") or _GOES_ON.match(code, position)
    return not is_inside and _classify(head)[0] == "function"


def _outline(head: str) -> str:
    text = _POINTER.sub(r" * \1 ", _OPERATOR.sub("operator", head)).replace("->", " ")
    for group, mark in ((_INNERMOST_PARENS, PARENS), (_INNERMOST_ANGLES, ANGLES)):
        count = 1
        while count:
            text, count = group.subn(mark, text)
    return " ".join(_TYPE_EXPRESSION.sub("auto", _DECORATION.sub(" ", text)).split())


@cache
def _classify(head: str) -> tuple[DeclarationKind, tuple[str, ...], str, bool]:
    outline = _outline(head)
    words = WORD.findall(outline)
    if outline.startswith("using namespace"):
        return "directive", tuple(words[2:]), outline, False
    if outline.startswith("namespace"):
        return "alias", tuple(words[1:2]), outline, False
    if not words or words[0] in ("static_assert", "asm", "__asm__", "__asm"):
        return "other", (), outline, False
    before_value = outline.partition("=")[0]
    if {"using", "concept"} & {*words[:2]}:
        return "alias", tuple(_DECLARATOR.findall(before_value.strip())), outline, False
    is_specialisation = bool(re.match(r"(extern )?template ?(<>|< >|\w)", head))
    function = None if "typedef" in words else _CALLABLE.search(before_value.partition(BRACES)[0])
    if function and ("=" not in outline or re.search(r"= ?(delete|default)$", outline)):
        return "function", (function[2],), outline, bool(function[1]) or is_specialisation
    if (tag := _CLASS.search(outline)) and BRACES in before_value:
        is_attached = bool(tag[2]) or outline[tag.end() :].lstrip().startswith(ANGLES)
        objects = _DECLARATOR.findall(outline.partition(BRACES)[2])
        kind: DeclarationKind = "variable" if objects and "typedef" not in words else "type"
        return kind, tuple(filter(None, [tag[3], *objects])), outline, is_attached
    if tag and not outline[tag.end() :].partition(":")[0].strip(f" {ANGLES}"):
        return "forward", (tag[3],), outline, is_specialisation
    names = tuple(_DECLARATOR.findall(outline))
    is_attached = bool(re.search(rf"(:: ?\w+|\w ?{ANGLES}) ?(\[.*)?$", before_value.strip()))
    return "alias" if "typedef" in words else "variable", names, outline, is_attached
