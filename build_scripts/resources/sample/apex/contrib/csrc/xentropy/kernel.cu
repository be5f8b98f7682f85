#define BLOCK 64
#include "launch.cuh"

__global__ void row_losses(const float* logits, const int64_t* labels, float* losses, int64_t rows,
                           int64_t width) {
  const int64_t row = position();
  if (row >= rows) return;
  logits += row * width;
  float total = 0;
  for (int64_t i = 0; i < width; i++) total += expf(logits[i] - logits[labels[row]]);
  losses[row] = logf(total);
}

at::Tensor losses(at::Tensor logits, at::Tensor labels) {
  auto result = at::empty({logits.size(0)}, logits.options());
  LAUNCH(row_losses, logits.size(0))(logits.data_ptr<float>(), labels.data_ptr<int64_t>(),
                                     result.data_ptr<float>(), logits.size(0), logits.size(1));
  return result;
}
