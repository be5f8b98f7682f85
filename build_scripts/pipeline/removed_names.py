"""Refuses, before compiling, sources that use what this torch or CUDA lacks and no rule repairs."""

import re
from collections.abc import Callable
from functools import cache
from itertools import product

from packaging.version import Version

from apex_build.builder.includes import include_scanner
from apex_build.builder.recipe import Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core.errors import UnsupportedError
from apex_build.patcher.cpp import CppFile, Token

# By a release that lacks them and any torch on PyPI that does not: patterns, one for each token.
_REMOVED = {
    ("torch", "1.11", "1.9"): [
        r"TH(C|Cuda)?(Float|Double|Half|Long|Int|Byte)?(Tensor|Storage) \*",
        "THCDeviceTensor|THCNumerics <",
    ],
    ("torch", "2.5", "2.0"): ["c10 :: variant|either"],
    ("torch", "2.14", "2.5"): ["at|torch :: Dimname(List)?"],
    ("CUDA", "12", "2.0"): [r"texture|surface < (float|u?int|u?char|u?short)\d?|unsigned|void"],
    ("CUDA", "13", "2.10"): [
        "cub :: DeviceSpmv|GridBarrier|FpLimits|Int2Type|WarpId|LaneMask[LG][te]|WARP_BALLOT",
        "thrust :: async|optional|identity|not[12]",
        r"\w+ \.|-> clockRate|memoryClockRate|computeMode|deviceOverlap|kernelExecTimeoutEnabled",
    ],
    # Their successors take a mask of the threads that take part, which only the author knows.
    ("compute capability", "7.0", ""): [r"__shfl(_up|_down|_xor)? \("],
}
_DECLARES = r"(define|struct|class|using|namespace)\s+|(typedef\b[^;]*|__device__[\w\s]*)\b"
_MACRO = re.compile(r"#\s*define\b(?:\\\r?\n|.)*")


def refuse_removed_names(recipe: Recipe, workspace: Workspace) -> None:
    cuda, torch = workspace.toolchain.cuda, workspace.interpreter.target.torch_release
    versions = {"torch": torch.base_version, "CUDA": cuda.release if cuda else "0"}
    uses, includes = cache(_uses), cache(_includes)  # many sources share the headers
    for module in recipe.modules:
        newest = max((arch.capability for arch in module.archs), default=(0, 0))
        versions["compute capability"] = "{}.{}".format(*newest)
        gone = [
            (pattern, f"{library} {versions[library]}", older)
            for (library, release, older), patterns in _REMOVED.items()
            for pattern in patterns
            if Version(versions[library]) >= Version(release)
        ]
        scan = include_scanner(workspace.root, module.include_dirs)
        units = [scan(path).own for path in module.sources if (workspace.root / path).is_file()]
        for texts, (pattern, library, older) in product(units, gone):
            found = {path: uses(text, pattern) for path, text in texts.items()}
            for path in _surely_compiled(texts, includes) if any(found.values()) else ():
                for name, use in found[path]:
                    if not any(re.search(rf"\b({_DECLARES}){name}\b", t) for t in texts.values()):
                        place = f"{path.removeprefix('src/')}:{use}"
                        cause = f"{place}, which {library} lacks and no rule replaces."
                        port = f"Try --torch {older}, or port" if older else "Port"
                        fix = f"{port} the code and give --patch FILE."
                        raise UnsupportedError("removed-api", cause, fix)


def _surely_compiled(texts: dict[str, str], includes: Callable[[str], list[str]]) -> list[str]:
    """List a source, the first of `texts`, and the headers that it includes unconditionally."""
    paths = [next(iter(texts))]
    for path in paths:  # which grows
        for name in includes(texts[path]):
            headers = [header for header in texts if header.endswith(f"/{name}")]
            paths += headers if len(headers) == 1 and headers[0] not in paths else []
    return paths


def _includes(text: str) -> list[str]:
    file, tokens = _unconditional(text)
    return [each.text[10:-1].lstrip("./") for [each] in file.find("#include <.*>", within=tokens)]


def _uses(text: str, pattern: str) -> list[tuple[str, str]]:
    """List each unconditional use in a file: the name, and its line and code in words."""
    if not re.search(r"\b" + r"\s*".join(f"(?:{part})" for part in pattern.split()), text):
        return []  # which spares splitting all of cutlass into tokens
    file, tokens = _unconditional(text)
    return [
        (name.text, f"{file.line(first)} uses {file.code(first, name)}")
        for first, second, *rest in file.find(*pattern.split(), within=tokens)
        for name in [rest[0] if second.text in ("::", ".", "->") else first]
        if not _may_compile(file, first, second)
    ]


def _may_compile(file: CppFile, first: Token, second: Token) -> bool:
    """Tell a field of what may be another type, and a call in a template, which may be unused."""
    if second.text in (".", "->"):
        return not re.search(rf"\bcudaDeviceProp[\s*&]+{first.text}\b", file.text)
    return second.text == "(" and "template" in file.text[: first.start].rpartition("\n}")[2]


def _unconditional(text: str) -> tuple[CppFile, list[Token]]:
    """Return the tokens that are in no macro, and under no `#if` but an include guard."""
    start = " ".join(token.text for token in CppFile(text).tokens[:6])
    guard = (1,) if re.fullmatch(r"# ifndef (\w+) # define \1", start) else ()
    file = CppFile(_MACRO.sub(lambda found: "\n" * found[0].count("\n"), text))
    return file, [token for token in file.tokens if file.branches[token.index] in ((), guard)]
