#include <torch/extension.h>

void normalise(at::Tensor input, at::Tensor output, at::Tensor scale, double eps);

std::vector<at::Tensor> forward(at::Tensor input, double eps) {
  auto output = torch::empty_like(input);
  auto scale = torch::empty({input.size(0), 1}, input.options());
  normalise(input, output, scale, eps);
  return {output, scale};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("forward", &forward, "Each row normalised, and the factor that did it");
}
