#include <torch/extension.h>

at::Tensor losses(at::Tensor logits, at::Tensor labels);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &losses, "Each row's cross entropy"); }
