#include <torch/extension.h>

at::Tensor flatten(std::vector<at::Tensor> tensors) {
  for (auto& tensor : tensors) tensor = tensor.reshape({-1});
  return at::cat(tensors);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("flatten", &flatten, "All values in one row"); }
