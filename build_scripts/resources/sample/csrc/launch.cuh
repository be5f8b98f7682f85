#pragma once
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContext.h>

// Each file that includes this defines its own BLOCK first.
#define LAUNCH(kernel, count) \
  kernel<<<((count) + BLOCK - 1) / BLOCK, BLOCK, 0, at::cuda::getCurrentCUDAStream()>>>

__device__ inline int64_t position() { return int64_t(blockIdx.x) * BLOCK + threadIdx.x; }
