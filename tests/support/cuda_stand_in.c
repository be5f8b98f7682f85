// Stands in for the CUDA runtime, so that real torch makes CUDA tensors and host code runs up to its
// launches. "Device" memory is host memory, and no kernel runs: each launch is only logged, to the
// file that $CUDA_STAND_IN_LOG names. cuda_stand_in.py adds a stub for every other function.
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIVE(pointer, value) { *(pointer) = (value); return cudaSuccess; }
typedef cudaError_t Status;

Status cudaGetDeviceCount(int* count) GIVE(count, 1)
Status cudaGetDevice(int* device) GIVE(device, 0)
Status cudaDriverGetVersion(int* version) GIVE(version, CUDART_VERSION)
Status cudaRuntimeGetVersion(int* version) GIVE(version, CUDART_VERSION)
Status cudaMalloc(void** memory, size_t size) GIVE(memory, memset(aligned_alloc(512, size), 0, size))
Status cudaHostAlloc(void** memory, size_t size, unsigned flags) { return cudaMalloc(memory, size); }
Status cudaStreamIsCapturing(cudaStream_t s, enum cudaStreamCaptureStatus* status) GIVE(status, 0)
Status cudaMemGetInfo(size_t* free, size_t* total) GIVE(free, *total = 80ul << 30)
Status cudaDeviceGetAttribute(int* value, enum cudaDeviceAttr which, int device) GIVE(value, 132)
Status cudaMemcpyAsync(void* to, const void* from, size_t size, enum cudaMemcpyKind kind, cudaStream_t s) {
  return memmove(to, from, size), cudaSuccess;
}
Status cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                              size_t shared, unsigned flags) GIVE(blocks, 2)
Status cudaGetDeviceProperties(struct cudaDeviceProp* gpu, int device) GIVE(gpu, ((struct cudaDeviceProp){
    .name = "NVIDIA H100", .major = 9, .multiProcessorCount = 132, .warpSize = 32,
    .totalGlobalMem = 80ul << 30, .sharedMemPerBlock = 48 << 10, .sharedMemPerBlockOptin = 227 << 10,
    .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 2048, .maxBlocksPerMultiProcessor = 32,
    .maxThreadsDim = {1024, 1024, 64}, .maxGridSize = {0x7fffffff, 65535, 65535}}))

// torch asks the driver whether the GPU has a context yet.
int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) GIVE(active, 1)
int cuCtxGetCurrent(void** context) GIVE(context, context)
static int succeed(void) { return 0; }
Status cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                        unsigned long long flags, enum cudaDriverEntryPointQueryResult* found) {
  if (found) *found = cudaDriverEntryPointSuccess;
  GIVE(function, strcmp(name, "cuDevicePrimaryCtxGetState") ? (void*)succeed : cuDevicePrimaryCtxGetState)
}

static struct { const void* stub; const char* name; } kernels[1 << 18];
static int count;
static __thread struct { dim3 grid, block; size_t shared; } pending;

void** __cudaRegisterFatBinary(void* binary) { return (void**)kernels; }
void __cudaRegisterFunction(void** binary, const char* stub, char* device, const char* name) {
  kernels[count].stub = stub, kernels[count++].name = name;
}
Status __cudaGetKernel(const void** kernel, const void* stub) GIVE(kernel, stub)
Status __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void* stream) {
  pending.grid = grid, pending.block = block;
  GIVE(&pending.shared, shared)
}
Status __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void** stream) {
  *grid = pending.grid, *block = pending.block, *shared = pending.shared;
  GIVE(stream, NULL)
}

void stand_in_log(const char* name, dim3 grid, dim3 block, size_t shared) {
  FILE* log = getenv("CUDA_STAND_IN_LOG") ? fopen(getenv("CUDA_STAND_IN_LOG"), "a") : NULL;
  if (!log) return;
  fprintf(log, "%s grid %u,%u,%u block %u,%u,%u shared %zu\n", name, grid.x, grid.y, grid.z, block.x,
          block.y, block.z, shared);
  fclose(log);
}
Status cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t s) {
  int at = 0;
  while (at < count && kernels[at].stub != stub) at++;
  stand_in_log(at < count ? kernels[at].name : "UNREGISTERED", grid, block, shared);
  return cudaSuccess;
}
__typeof__(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));
__typeof__(cudaLaunchKernel) cudaLaunchCooperativeKernel __attribute__((alias("cudaLaunchKernel")));
