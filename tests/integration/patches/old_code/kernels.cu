// Uses what torch, CUDA, CUB and Thrust have removed. Only kernels_on_the_host runs without a GPU.
#include <ATen/ATen.h>
#include <ATen/CUDAGeneratorImpl.h>
#include <THC/THCAsmUtils.cuh>
#include <THC/THCAtomics.cuh>
#include <THC/THCDeviceUtils.cuh>
#include <THC/THCNumerics.cuh>
#include <THC/THCThrustAllocator.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/iterator/constant_input_iterator.cuh>
#include <cub/iterator/counting_input_iterator.cuh>
#include <cub/iterator/transform_input_iterator.cuh>
#include <texture_fetch_functions.h>
#include <thrust/functional.h>

#include "state.cuh"

THCState* state = at::globalContext().lazyInitCUDA();

struct Twice : thrust::unary_function<int, int> {
  __host__ __device__ result_type operator()(argument_type n) const { return 2 * n; }
};
struct Add : thrust::binary_function<int, int, int> {
  __host__ __device__ result_type operator()(int a, second_argument_type b) const { return a + b; }
};

__global__ void peak(float* values, int n) {
  using Reduce = cub::BlockReduce<float, 64>;
  __shared__ Reduce::TempStorage room;
  const float top = Reduce(room).Reduce(values[threadIdx.x], cub::Max());
  cub::CTA_SYNC();
  cub::WARP_SYNC(0xffffffff);
  if (cub::LaneId() == 0) values[THCCeilDiv(n, 64)] = lerp(0.5f, top, 1.f);
}

void on_the_gpu(int n, const float** in, float** out, const double** in2, double** out2) {
  auto* floats = static_cast<float*>(THCudaMalloc(at::globalContext().getTHCState(), 4 * n));
  auto* doubles = reinterpret_cast<double*>(floats);
  peak<<<1, 64, 0, stream_of(state)>>>(floats, n);
  THCudaCheck(cudaThreadSynchronize());
  THCudaBlas_Sgemm(state, 'n', 't', 2, 2, 2, 1, floats, 2, floats, 2, 0, floats + 4, 2);
  THCudaBlas_Dgemm(state, 'n', 't', 2, 2, 2, 1, doubles, 2, doubles, 2, 0, doubles + 4, 2);
  THCudaBlas_Sgemv(state, 't', 2, 2, 1, floats, 2, floats + 4, 1, 0, floats + 8, 1);
  THCudaBlas_Dgemv(state, 't', 2, 2, 1, doubles, 2, doubles + 4, 1, 0, doubles + 8, 1);
  THCudaBlas_SgemmBatched(state, 't', 'n', 2, 2, 1, 1, in, 1, in, 1, 0, out, 2, n);
  THCudaBlas_DgemmBatched(state, 't', 'n', 2, 2, 1, 1, in2, 1, in2, 1, 0, out2, 2, n);
  THCublasCheck(CUBLAS_STATUS_SUCCESS);
  THCusparseCheck(CUSPARSE_STATUS_SUCCESS);
  THCThrustAllocator allocator(state);
  allocator.deallocate(allocator.allocate(n), n);
  THCudaFree(state, floats);
  cudaThreadExit();
}

// Returns the number of the first check that fails, or 0.
int kernels_on_the_host() {
  using Counting = cub::CountingInputIterator<int>;
  cub::TransformInputIterator<int, Twice, Counting> evens(Counting(1), Twice{});
  int numbers[] = {1, 1, 2};
  const bool checks[] = {
      THCCeilDiv(65, 64) == 2 && THCRoundUp(65L, 64L) == 128 && cub::DivideAndRoundUp(65, 64) == 2,
      cub::Max()(1, 2.5) == 2.5 && cub::Min()(1, 2.5) == 1 && cub::Sum()(1, 2) == Add()(2, 1),
      std::isnan(cub::Max()(NAN, 1.f)) && std::isnan(cub::Min()(NAN, 1.f)),
      cub::Equality()(1, 1) && cub::Inequality()(1, 2) && CUB_MAX(1, 2) - CUB_MIN(1, 2) == 1,
      evens[2] == 6 && cub::ConstantInputIterator<int>(7)[3] == 7,
      lerp(0.25f, 8.f, 16.f) == 10,
      thrust::unique(thrust::host, numbers, numbers + 3) == numbers + 2,
  };
  int number = 0;
  for (bool passed : checks) {
    ++number;
    if (!passed) return number;
  }
  return 0;
}
