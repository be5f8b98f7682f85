"""Repair uses of what torch has removed: TH and THC, and old macros and headers.

Every replacement also works with torch 1.4. https://github.com/NVIDIA/apex/pull/1191
"""

from collections.abc import Iterator

from apex_build.patcher.cpp import CppFile, CppRule, Edit, Splice, Unmatched
from apex_build.patcher.removed import define_macros, replace_headers, stand_in, uses
from apex_build.patches.thc_stand_ins import STAND_INS, STATE

_OF_THC = r"|General|Apply|Blas|Stream|\w*Allocator|(Device)?Tensor\w*|Storage\w*|Reduce\w*"
_CUDA_BASICS = ("ATen/cuda/CUDAContext.h", "c10/cuda/CUDACachingAllocator.h")
HEADERS = {
    rf"(THC/)?THC({_OF_THC})\.(cu)?h": _CUDA_BASICS,
    r"(TH/)?TH(General|Blas|Tensor|Math)?\.h": ("ATen/ATen.h", "math.h"),
    "THC/THCNumerics.cuh": ("ATen/cuda/NumericLimits.cuh",),
    "THC/THCAsmUtils.cuh": ("ATen/cuda/AsmUtils.cuh",),
    "ATen/CUDAGeneratorImpl.h": ("ATen/cuda/CUDAGeneratorImpl.h",),
    "ATen/SparseTensorUtils.h": ("ATen/native/SparseTensorUtils.h",),
    r"ATen/(NamedTensor(Utils)?|LegacyTHFunctions\w+)\.h|c10/util/(Array|either|variant)\.h": (),
}
MACROS = {
    "AT_CHECK": "TORCH_CHECK",
    "AT_WARN": "TORCH_WARN",
    "AT_INDEX_ERROR(...)": "TORCH_CHECK_INDEX(false, __VA_ARGS__)",
    "AT_DISPATCH_ALL_TYPES_AND_HALF(...)": "AT_DISPATCH_ALL_TYPES_AND(at::kHalf, __VA_ARGS__)",
    "THCudaCheck": "C10_CUDA_CHECK",
    "THCublasCheck": "TORCH_CUDABLAS_CHECK",
    "THCusparseCheck": "TORCH_CUDASPARSE_CHECK",
    "THError": "AT_ERROR",
    "THAssert": "TORCH_INTERNAL_ASSERT",
    "THArgCheck(ok, n, ...)": 'TORCH_CHECK(ok, "argument ", n, ": ", __VA_ARGS__)',
    **{f"CHECK_{test}": f"TORCH_CHECK_{test}" for test in ("EQ", "NE", "LT", "LE", "GT", "GE")},
}
_TRIGGER = r"\bTH(C|Float|Double)|c10\s*::\s*string_view"
_GETTERS = "lazyInitCUDA|getTHCState"
# Up to 2.5 it is a class, and from there to its removal this same alias.
STRING_VIEW = """
#if __has_include(<torch/headeronly/version.h>)
#include <string_view>
namespace c10 { using string_view = std::string_view; }
#endif
"""


def edits(file: CppFile) -> Iterator[Edit]:
    yield from replace_headers(file, HEADERS)
    yield from define_macros(file, MACROS)
    views = uses(file, "c10", "::", "string_view")
    yield from stand_in(file, views, "APEX_BUILD_STRING_VIEW", STRING_VIEW)
    yield from _state(file)
    for guard, (names, code) in STAND_INS.items():
        yield from stand_in(file, uses(file, names), guard, code, prefix="apex_build::")
    # Only what is left once nothing more can be rewritten gets reported.
    for name in uses(file, r"THC(uda|ublas|[A-Z])\w*|TH(Float|Double)(Blas|Tensor)\w*"):
        if file.beside(name, -1) != "/":  # as in __has_include(<THC/THCGeneral.h>)
            yield Unmatched(name, f"no replacement is known for {name.text}")


def _state(file: CppFile) -> Iterator[Edit]:
    """Where torch has no THCState, make it a null pointer. The stand-ins do not read it."""
    users = [name for [name] in file.find("THCState")]
    pointer = ("THCState", r"\*", "state")
    getter = ("at", "::", "globalContext", r"\(", r"\)", r"\.", _GETTERS, r"\(", r"\)")
    # torch defined a global `state`. Unlike a definition, `using` may be repeated.
    declared = [*file.find("extern", *pointer, ";"), *file.find(*pointer, "=", *getter, ";")]
    for first, *_, last, _ in declared:
        start = file.tokens[first.index - (file.beside(first, -1) in ("static", "const"))]
        new = f"APEX_BUILD_IF_THC({file.code(start, last)}, using apex_build::state)"
        yield Splice(start, last, new)
    for before, first, *_, last in file.find(r"[=(,]|return", *getter):
        if file.beside(before, -1) != "APEX_BUILD_IF_THC" and file.beside(last, 2) != "using":
            users.append(first)
            yield Splice(first, last, f"APEX_BUILD_IF_THC({file.code(first, last)}, nullptr)")
    yield from stand_in(file, users, "APEX_BUILD_THC_STATE", STATE)


RULE = CppRule(
    name="legacy-macros",
    summary="Replace what torch has removed: TH, THC, AT_CHECK and other macros and headers",
    trigger="|".join([_TRIGGER, _GETTERS, *HEADERS, *(head.split("(")[0] for head in MACROS)]),
    edits=edits,
    general=True,
)
