import importlib

import torch


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(context, values, eps):
        kernels = importlib.import_module("fused_layer_norm_cuda")
        output, scale = kernels.forward(values.contiguous(), eps)
        context.save_for_backward(output, scale)
        return output

    @staticmethod
    def backward(context, gradient):
        output, scale = context.saved_tensors
        along = (gradient * output).mean(-1, keepdim=True)
        return scale * (gradient - gradient.mean(-1, keepdim=True) - output * along), None


class FusedLayerNorm(torch.nn.LayerNorm):
    """For a matrix on a GPU, row by row."""

    def forward(self, values):
        return _Normalise.apply(values, self.eps) * self.weight + self.bias
