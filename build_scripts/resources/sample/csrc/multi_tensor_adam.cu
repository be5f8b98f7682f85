#define BLOCK 256
#include "launch.cuh"

enum Slot { kWeight, kGradient, kMean, kSquare };

struct Settings {
  float lr, beta1, beta2, eps, mean_bias, square_bias;
};

void scale(at::Tensor values, float factor);  // in multi_tensor_scale.cu

static __global__ void update(float* weight, const float* gradient, float* mean, float* square,
                              int64_t count, Settings s) {
  const int64_t i = position();
  if (i >= count) return;
  mean[i] = s.beta1 * mean[i] + (1 - s.beta1) * gradient[i];
  square[i] = s.beta2 * square[i] + (1 - s.beta2) * gradient[i] * gradient[i];
  weight[i] -= s.lr * (mean[i] / s.mean_bias) / (sqrtf(square[i] / s.square_bias) + s.eps);
}

void adam(std::vector<at::Tensor> tensors, int step, float lr, float beta1, float beta2, float eps,
          float decay) {
  TORCH_CHECK(tensors.size() == 4, "adam takes four tensors");
  scale(tensors[kWeight], 1 - lr * decay);
  const Settings settings{lr, beta1, beta2, eps, 1 - powf(beta1, step), 1 - powf(beta2, step)};
  const int64_t count = tensors[kWeight].numel();
  auto data = [&](Slot slot) { return tensors[slot].data_ptr<float>(); };
  LAUNCH(update, count)(data(kWeight), data(kGradient), data(kMean), data(kSquare), count, settings);
}
