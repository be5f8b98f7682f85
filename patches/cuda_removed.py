"""Repair uses of what CUDA 13, with its CUB and Thrust, has removed.

The successors that NVIDIA names are missing from CUDA 12.4, and some give other results:
cuda::maximum passes over a NaN that cub::Max kept. So CUDA 13 gets stand-ins for the originals.
https://nvidia.github.io/cccl/cccl/3.0_migration_guide.html
"""

from collections.abc import Iterator

from apex_build.patcher.cpp import CppFile, CppRule, Edit
from apex_build.patcher.removed import define_macros, replace_headers, stand_in, uses

HEADERS = {
    r"cub/iterator/((constant|counting|transform)_input|discard_output)_iterator\.cuh": (),
    r"(cuda_(surface|texture)_types|(surface|texture_fetch)_functions)\.h": (),
}
MACROS = {
    "cudaThreadSynchronize": "cudaDeviceSynchronize",
    "cudaThreadExit": "cudaDeviceReset",
    "CUB_MAX(a, b)": "(((b) > (a)) ? (b) : (a))",
    "CUB_MIN(a, b)": "(((b) < (a)) ? (b) : (a))",
}
NAMES = (
    "Max|Min|Sum|Equality|Inequality|DivideAndRoundUp|(Constant|Counting|Transform)InputIterator"
    "|CTA_SYNC|WARP_SYNC|LaneId|(unary|binary)_function"
)
STAND_INS = r"""
#if __CUDACC_VER_MAJOR__ < 13
#define apex_build_cub cub
#define apex_build_thrust thrust
#else
#include <cuda/std/functional>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
namespace apex_build_cub {
struct Max {
  template <class T, class U> __host__ __device__ ::cuda::std::common_type_t<T, U>
  operator()(const T& a, const U& b) const { return b > a ? b : a; }
};
struct Min {
  template <class T, class U> __host__ __device__ ::cuda::std::common_type_t<T, U>
  operator()(const T& a, const U& b) const { return b < a ? b : a; }
};
using Sum = ::cuda::std::plus<>;
using Equality = ::cuda::std::equal_to<>;
using Inequality = ::cuda::std::not_equal_to<>;
template <class T, class U>
__host__ __device__ constexpr T DivideAndRoundUp(T a, U b) { return T(a / b + (a % b != 0)); }
template <class T, class = void> using ConstantInputIterator = ::thrust::constant_iterator<T>;
template <class T, class = void> using CountingInputIterator = ::thrust::counting_iterator<T>;
template <class T, class Op, class Input, class = void>
using TransformInputIterator = ::thrust::transform_iterator<Op, Input, T, T>;
__device__ inline void CTA_SYNC() { __syncthreads(); }
__device__ inline void WARP_SYNC(unsigned mask) { __syncwarp(mask); }
__device__ inline unsigned LaneId() {
  unsigned n; asm("mov.u32 %0, %%laneid;" : "=r"(n)); return n;
}
}
namespace apex_build_thrust {
template <class A, class R> struct unary_function {
  using argument_type = A; using result_type = R;
};
template <class A, class B, class R> struct binary_function {
  using first_argument_type = A; using second_argument_type = B; using result_type = R;
};
}
#endif
"""


def edits(file: CppFile) -> Iterator[Edit]:
    yield from replace_headers(file, HEADERS)
    yield from define_macros(file, MACROS)
    users = uses(file, "cub|thrust", "::", NAMES)
    yield from stand_in(file, users, "APEX_BUILD_CCCL", STAND_INS, prefix="apex_build_")


RULE = CppRule(
    name="cuda-removed",
    summary="Replace what CUDA 13 has removed from its runtime, CUB and Thrust",
    trigger="|".join([rf"(cub|thrust)\s*::\s*({NAMES})\b|cudaThread|CUB_M[AI]", *HEADERS]),
    edits=edits,
    general=True,
)
