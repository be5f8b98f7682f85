#define BLOCK 128
#include "launch.cuh"

enum Slot { kValues };

struct Settings {
  float factor;
};

static __global__ void update(float* values, int64_t count, Settings settings) {
  const int64_t i = position();
  if (i < count) values[i] *= settings.factor;
}

void scale(at::Tensor values, float factor) {
  TORCH_CHECK(values.is_cuda(), "scale takes a tensor on a GPU");
  LAUNCH(update, values.numel())(values.data_ptr<float>(), values.numel(), Settings{factor});
}
