"""The C++ that `legacy-macros` inserts in place of the functions of TH and THC."""

STATE = """
struct THCState;
#if __has_include(<THC/THCGeneral.h>)
#define APEX_BUILD_IF_THC(then, otherwise) then
#else
#define APEX_BUILD_IF_THC(then, otherwise) otherwise
namespace apex_build { static THCState* state; }
#endif
"""

# at::ceil_div came only with torch 1.11.
_ROUNDING = """
#include <c10/macros/Macros.h>
namespace apex_build {
template <class T, class U>
C10_HOST_DEVICE auto THCCeilDiv(T a, U b) -> decltype(a + b) { return (a + b - 1) / b; }
template <class T, class U>
C10_HOST_DEVICE auto THCRoundUp(T a, U b) -> decltype(a + b) { return (a + b - 1) / b * b; }
}
"""

# The condition lets a file that uses THC under `#ifdef WITH_CUDA` compile without CUDA.
_RUNTIME = """
#if __has_include(<cuda_runtime_api.h>)
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDACachingAllocator.h>
namespace apex_build {
inline cudaStream_t THCState_getCurrentStream(void*) { return at::cuda::getCurrentCUDAStream(); }
inline void* THCudaMalloc(void*, size_t size) {
  static const bool started = at::empty({0}, at::kCUDA).defined();  // sets the allocator up
  return started ? c10::cuda::CUDACachingAllocator::raw_alloc(size) : nullptr;
}
inline void THCudaFree(void*, void* data) { c10::cuda::CUDACachingAllocator::raw_delete(data); }
struct THCThrustAllocator {
  typedef char value_type;
  THCThrustAllocator(void*) {}
  char* allocate(std::ptrdiff_t size) { return static_cast<char*>(THCudaMalloc(nullptr, size)); }
  void deallocate(char* data, size_t) { THCudaFree(nullptr, data); }
};
}
#endif
"""

# As THC did, `leading` mends the stride of a single column, which cuBLAS checks and never uses.
_CUDA_BLAS = r"""
#if __has_include(<cublas_v2.h>)
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/Exceptions.h>
namespace apex_build {
inline cublasOperation_t op(char t) { return t == 'n' || t == 'N' ? CUBLAS_OP_N : CUBLAS_OP_T; }
inline int narrow(int64_t n) { TORCH_CHECK(n == int(n), n, " is too large for cuBLAS"); return n; }
inline int leading(char t, int64_t rows, int64_t columns, int64_t given) {
  if (op(t) != CUBLAS_OP_N) return leading('n', columns, rows, given);
  return narrow(columns > 1 ? given : rows > 1 ? rows : 1);
}
#define APEX_BUILD_GEMM(S, T, Kind, In, Out) \
  template <class... Count> \
  void THCudaBlas_##S##gemm##Kind(void*, char ta, char tb, int64_t m, int64_t n, int64_t k, \
      T alpha, In a, int64_t lda, In b, int64_t ldb, T beta, Out c, int64_t ldc, Count... count) { \
    TORCH_CUDABLAS_CHECK(cublas##S##gemm##Kind(at::cuda::getCurrentCUDABlasHandle(), op(ta), \
        op(tb), narrow(m), narrow(n), narrow(k), &alpha, a, leading(ta, m, k, lda), \
        b, leading(tb, k, n, ldb), &beta, c, leading('n', m, n, ldc), narrow(count)...)); \
  }
#define APEX_BUILD_BLAS(S, T) \
  APEX_BUILD_GEMM(S, T, , const T*, T*) \
  APEX_BUILD_GEMM(S, T, Batched, const T* const*, T* const*) \
  inline void THCudaBlas_##S##gemv(void*, char t, int64_t m, int64_t n, T alpha, const T* a, \
      int64_t lda, const T* x, int64_t incx, T beta, T* y, int64_t incy) { \
    TORCH_CUDABLAS_CHECK(cublas##S##gemv(at::cuda::getCurrentCUDABlasHandle(), op(t), narrow(m), \
        narrow(n), &alpha, a, leading('n', m, n, lda), x, narrow(incx), &beta, y, narrow(incy))); \
  }
APEX_BUILD_BLAS(S, float)
APEX_BUILD_BLAS(D, double)
}
#endif
"""

_CPU_BLAS = """
#include <ATen/ATen.h>
namespace apex_build {
template <class T>
at::Tensor matrix(const T* data, char t, int64_t rows, int64_t columns, int64_t ld) {
  const int64_t down = t == 'n' || t == 'N' ? 1 : ld, across = t == 'n' || t == 'N' ? ld : 1;
  return at::from_blob(const_cast<T*>(data), {rows, columns}, {down, across}, c10::dtype<T>());
}
template <class T>
void gemm(char ta, char tb, int64_t m, int64_t n, int64_t k, T alpha, const T* a, int64_t lda,
    const T* b, int64_t ldb, T beta, T* c, int64_t ldc) {
  matrix(c, 'n', m, n, ldc).addmm_(matrix(a, ta, m, k, lda), matrix(b, tb, k, n, ldb), beta, alpha);
}
template <class T>
void gemv(char t, int64_t m, int64_t n, T alpha, const T* a, int64_t lda,
    const T* x, int64_t incx, T beta, T* y, int64_t incy) {
  if (t == 'n' || t == 'N') gemm('n', 't', 1, m, n, alpha, x, incx, a, lda, beta, y, incy);
  else gemm('n', 'n', 1, n, m, alpha, x, incx, a, lda, beta, y, incy);
}
constexpr auto THFloatBlas_gemm = &gemm<float>;
constexpr auto THFloatBlas_gemv = &gemv<float>;
constexpr auto THDoubleBlas_gemm = &gemm<double>;
constexpr auto THDoubleBlas_gemv = &gemv<double>;
}
"""

# By include guard: a pattern of the names, and the code that defines them in `apex_build`.
STAND_INS = {
    "APEX_BUILD_THC_ROUNDING": ("THCCeilDiv|THCRoundUp", _ROUNDING),
    "APEX_BUILD_THC": ("THC(State_getCurrentStream|udaMalloc|udaFree|ThrustAllocator)", _RUNTIME),
    "APEX_BUILD_THC_BLAS": ("THCudaBlas_[SD](gemm(Batched)?|gemv)", _CUDA_BLAS),
    "APEX_BUILD_TH_BLAS": ("TH(Float|Double)Blas_gem[mv]", _CPU_BLAS),
}
