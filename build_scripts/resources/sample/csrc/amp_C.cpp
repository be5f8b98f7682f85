#include <torch/extension.h>

void adam(std::vector<at::Tensor> tensors, int step, float lr, float beta1, float beta2, float eps,
          float decay);
void scale(at::Tensor values, float factor);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("adam", &adam, "One step of AdamW, given the weight, its gradient and both moments");
  m.def("scale", &scale, "Multiply in place");
}
