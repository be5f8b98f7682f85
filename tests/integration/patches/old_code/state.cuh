#pragma once
#include <THC/THC.h>

extern THCState* state;

inline cudaStream_t stream_of(THCState* given) { return THCState_getCurrentStream(given); }

__host__ __device__ inline float lerp(float weight, float from, float to) {
  return from + weight * (to - from);
}
