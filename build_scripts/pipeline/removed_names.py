"""Refuses, before compiling, sources that use what this torch or CUDA lacks and no rule repairs."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product

from packaging.version import Version

from apex_build.builder.includes import include_scanner
from apex_build.builder.recipe import Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core.errors import UnsupportedError
from apex_build.patcher.cpp import CppFile, Token

# By a release that lacks them and a torch on PyPI that does not: patterns, one for each token.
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
    ],
}
_MACRO = re.compile(r"#\s*define\b(?:\\\r?\n|.)*")


def refuse_removed_names(recipe: Recipe, workspace: Workspace) -> None:
    cuda, torch = workspace.toolchain.cuda, workspace.interpreter.target.torch_release
    versions = {"torch": torch.base_version, "CUDA": cuda.release if cuda else "0"}
    has = cache(lambda text, pattern: all(re.search(part, text) for part in pattern.split()))
    gone = [
        (pattern, f"{library} {versions[library]}", older)
        for (library, release, older), patterns in _REMOVED.items()
        for pattern in patterns
        if Version(versions[library]) >= Version(release)
    ]
    for module in recipe.modules:
        scan = include_scanner(workspace.root, module.include_dirs)
        units = [scan(path).own for path in module.sources if (workspace.root / path).is_file()]
        for texts, (pattern, library, older) in product(units, gone):
            is_suspect = any(has(text, pattern) for text in texts.values())
            if is_suspect and (place := next(_sure_uses(texts, pattern), None)):
                cause = f"{place}, which {library} lacks and no rule replaces."
                fix = f"Try --torch {older}, or port the code and give --patch FILE."
                raise UnsupportedError("removed-api", cause, fix)


def _sure_uses(texts: dict[str, str], pattern: str) -> Iterator[str]:
    """Yield the uses that are sure to be compiled. `texts` has a source, then its own headers."""
    paths = [next(iter(texts))]
    for path in paths:  # which grows
        file, tokens = _unconditional(texts[path])
        for [include] in file.find("#include <.*>", within=tokens):
            headers = [h for h in texts if h.endswith("/" + include.text[10:-1].lstrip("./"))]
            paths += headers if len(headers) == 1 and headers[0] not in paths else []
        for first, second, *rest in file.find(*pattern.split(), within=tokens):
            name = rest[0] if second.text == "::" else first
            own = rf"\b((define|struct|class|using|namespace)\s+|typedef\b[^;]*\b){name.text}\b"
            if not any(re.search(own, text) for text in texts.values()):
                yield f"{path}:{file.line(first)} uses {file.code(first, name)}".removeprefix(
                    "src/"
                )


def _unconditional(text: str) -> tuple[CppFile, list[Token]]:
    """Return the tokens that are in no macro, and under no `#if` but an include guard."""
    start = " ".join(token.text for token in CppFile(text).tokens[:6])
    guard = (1,) if re.fullmatch(r"# ifndef (\w+) # define \1", start) else ()
    file = CppFile(_MACRO.sub(lambda found: "\n" * found[0].count("\n"), text))
    return file, [token for token in file.tokens if file.branches[token.index] in ((), guard)]
