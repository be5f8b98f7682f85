#define BLOCK 64
#include "launch.cuh"

template <typename T>
__global__ void normalise_rows(const T* input, T* output, T* scale, int64_t rows, int64_t width,
                               float eps) {
  const int64_t row = position();
  if (row >= rows) return;
  input += row * width;
  output += row * width;
  float mean = 0, variance = 0;
  for (int64_t i = 0; i < width; i++) mean += input[i] / width;
  for (int64_t i = 0; i < width; i++) variance += (input[i] - mean) * (input[i] - mean) / width;
  scale[row] = rsqrt(variance + eps);
  for (int64_t i = 0; i < width; i++) output[i] = (input[i] - mean) * scale[row];
}

void normalise(at::Tensor input, at::Tensor output, at::Tensor scale, double eps) {
  TORCH_CHECK(input.is_cuda(), "normalise takes a tensor on a GPU");
  AT_DISPATCH_FLOATING_TYPES(input.type(), "normalise", [&] {
    LAUNCH(normalise_rows<scalar_t>, input.size(0))(
        input.data_ptr<scalar_t>(), output.data_ptr<scalar_t>(), scale.data_ptr<scalar_t>(),
        input.size(0), input.size(1), eps);
  });
}
