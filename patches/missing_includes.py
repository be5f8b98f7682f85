"""Include the standard and Thrust headers that a file uses and does not name.

Such files relied on what CUDA's and gcc's headers happened to include, which shrinks with each
release. https://github.com/NVIDIA/apex/issues/1636
"""

from collections.abc import Iterator

from apex_build.patcher.cpp import CppFile, CppRule, Edit, Splice

IN_STD = {
    "algorithm": "min|max|sort|fill|copy|find",
    "array": "array",
    "functional": "function",
    "iostream": "cout|cerr",
    "limits": "numeric_limits",
    "map": "map",
    "memory": "(unique|shared)_ptr|make_(unique|shared)",
    "mutex": "mutex|lock_guard|call_once|once_flag",
    "optional": "optional|nullopt",
    "sstream": "[io]?stringstream",
    "stdexcept": "(runtime|logic)_error|invalid_argument|out_of_range",
    "string": "string|to_string",
    "tuple": "tuple|make_tuple|tie",
    "type_traits": "(is_same|enable_if|conditional)(_[tv])?",
    "unordered_map": "unordered_map",
    "utility": "pair|make_pair|move|forward",
    "vector": "vector",
}
# These are written with or without `std::`, and <stdint.h> serves as well as <cstdint>.
FROM_C = {
    "assert": "assert",
    "float": "(FLT|DBL)_(MIN|MAX|EPSILON)",
    "limits": "U?(INT|LONG)_(MIN|MAX)",
    "stdint": "u?int(8|16|32|64|ptr)_t",
    "stdio": "(f|s|sn)?printf",
}
_ALGORITHMS = ("copy", "count", "fill", "for_each", "reduce", "remove", "sequence", "unique")
IN_THRUST = {
    "execution_policy": "device|host|seq",
    "extrema": "(min|max|minmax)_element",
    "iterator/zip_iterator": "(make_)?zip_iterator",
    "pair": "(make_)?pair",
    "scan": "(in|ex)clusive_scan(_by_key)?",
    "sort": "(stable_)?sort(_by_key)?",
    "tuple": "(make_)?tuple",
    **{name: f"{name}(_by_key|_copy)?(_if|_n)?" for name in _ALGORITHMS},
}


def edits(file: CppFile) -> Iterator[Edit]:
    yield from _thrust(file)
    if any(file.find(r"#include <(ATen|c10|torch)/.*")):  # torch includes them all
        return
    missing = [
        header
        for header, names in IN_STD.items()
        if any(file.find("std", "::", names)) and not any(file.find(f"#include <{header}>"))
    ] + [
        f"c{header}"
        for header, names in FROM_C.items()
        if any(file.find(names)) and not any(file.find(rf"#include <(c{header}|{header}\.h)>"))
    ]
    if missing:
        first = file.tokens[0]  # the one place that is outside of every #if and namespace
        includes = "".join(f"#include <{header}>\n" for header in sorted(missing))
        yield Splice(first, first, includes + file.code(first, first))


def _thrust(file: CppFile) -> Iterator[Edit]:
    """Thrust's headers are added for nvcc alone: a host compiler may not find them."""
    missing = {
        line: found
        for header, names in IN_THRUST.items()
        if not any(file.find(line := f"#include <thrust/{header}.h>"))
        if (found := [first for first, *_ in file.find("thrust", "::", names)])
    }
    if missing:
        users = [user for found in missing.values() for user in found]
        yield file.insert_above(users, "\n".join(["#ifdef __CUDACC__", *missing, "#endif"]))


RULE = CppRule(
    name="missing-includes",
    summary="Include the standard and Thrust headers that a file uses and no longer gets by chance",
    trigger=rf"std\s*::\s*({'|'.join(IN_STD.values())})\b|\b({'|'.join(FROM_C.values())})\b"
    r"|thrust\s*::",
    edits=edits,
    general=True,
)
