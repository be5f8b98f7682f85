"""Runs in the target: the GPU comparisons, on the CPU, against classes written in plain torch.

They follow the textbook formulas, as apex's kernels do. Each fault is one that a kernel can have.
"""

import json
import runpy
import sys
import types
from pathlib import Path

import torch

MODULES = ("amp_C", "fused_layer_norm_cuda")
NAN = float("nan")
fault = "none"


def unless(name, right, wrong):
    return wrong if fault == name else right


class Stepper:
    def __init__(self, weights, lr, weight_decay, **options):
        self.weights, self.lr, self.decay = weights, lr, weight_decay
        self.states = [[torch.zeros_like(w), torch.zeros_like(w)] for w in weights]
        self.count = 0
        vars(self).update(options)

    @torch.no_grad()
    def step(self):
        self.count += 1
        for weight, state in zip(self.weights, self.states, strict=True):
            weight -= self.lr * self.direction(weight, *state)


class FusedAdam(Stepper):
    def direction(self, weight, mean, square):
        if fault in ("raises", "memory"):
            raise RuntimeError("no kernel image" if fault == "raises" else "CUDA out of memory")
        first, second = self.betas[0], unless("adam-beta2", self.betas[1], 0.999)
        mean.lerp_(weight.grad, 1 - first)
        square.lerp_(weight.grad**2, 1 - second)
        count, eps = unless("adam-bias", self.count, 1), unless("adam-eps", self.eps, 0)
        correction = 1 - second**count
        spread = {
            "adam-eps-in-root": (square / correction + eps).sqrt(),
            "adam-eps-corrected": (square.sqrt() + eps) / correction**0.5,
        }.get(fault, (square / correction).sqrt() + eps)
        return mean / (1 - first**count) / spread + unless("adam-decay", self.decay, 0) * weight


class FusedSGD(Stepper):
    def direction(self, weight, velocity, _):
        velocity *= unless("sgd-momentum", self.momentum, 0)
        return velocity.add_(weight.grad + unless("sgd-decay", self.decay, 0) * weight)


class Norm(torch.autograd.Function):
    """Both norms, with the backward pass written out, so that it can have faults of its own."""

    @staticmethod
    def forward(context, kind, values, weight, bias, eps):
        if kind == "layer":
            values = values - values.mean(-1, keepdim=True)
        count = len(weight) - (fault == f"{kind}-variance")
        variance = (values * values).sum(-1, keepdim=True) / count
        scale = (variance + unless(f"{kind}-eps", eps, 0)).rsqrt()
        context.kept = kind, values * scale, scale, weight, eps
        scaled = values * scale * unless(f"{kind}-weight", weight, 1)
        return scaled + unless(f"{kind}-bias", bias, 0) + unless(f"{kind}-nan", 0, NAN)

    @staticmethod
    def backward(context, gradient):
        kind, normal, scale, weight, eps = context.kept
        inner = gradient * unless(f"{kind}-backward-weight", weight, 1)
        along = normal * (inner * normal).mean(-1, keepdim=True)
        mean = inner.mean(-1, keepdim=True) * (kind == "layer")
        # apex does this since September 2023, and must pass.
        inner = inner * (eps / weight.abs()).clamp(min=1)
        gradients = {
            "input": scale * (inner - mean - along),
            "weight": (gradient * normal).sum(0),
            "bias": gradient.sum(0),
        }
        for name, values in gradients.items():
            values *= unless(f"{kind}-{name}-gradient-zero", 1, 0)
            values.view(-1)[-1] += unless(f"{kind}-{name}-gradient-nan", 0, NAN)
        return None, *gradients.values(), None


class FusedLayerNorm(torch.nn.LayerNorm):
    def forward(self, values):
        return Norm.apply("layer", values, self.weight, self.bias, self.eps)


class FusedRMSNorm(torch.nn.LayerNorm):
    def forward(self, values):
        return Norm.apply("rms", values, self.weight, torch.zeros_like(self.weight), self.eps)


def early_adam(weights, eps_inside_sqrt=False, **options):
    return torch.optim.Adam(weights, **options)


def sample_adam(tensors, step, lr, beta1, beta2, eps, decay):
    """The sample's multi_tensor_adam.cu."""
    weight, gradient, mean, square = tensors
    weight *= 1 - lr * decay
    mean.lerp_(gradient, 1 - beta1)
    square.lerp_(gradient**2, 1 - beta2)
    weight -= lr * mean / (1 - beta1**step) / ((square / (1 - beta2**step)).sqrt() + eps)


def sample_norm(values, eps):
    """The sample's layer_norm_kernel.cu."""
    scale = (values.var(-1, keepdim=True, unbiased=False) + eps).rsqrt()
    return (values - values.mean(-1, keepdim=True)) * scale, scale


def broken_reference(*arguments, **options):
    raise KeyError("getpwuid(): uid not found")


def drifting(layer, device):
    return {"the output": torch.full((1,), float(device == "cpu"))}


def compare(form="machine"):
    return script["compare"]("cpu", dict.fromkeys(MODULES, form))


script = runpy.run_path(sys.argv[1])
for name in ("apex", "apex.optimizers", "apex.normalization"):
    sys.modules[name] = types.SimpleNamespace(**globals())
answers = {"no modules": compare()}
for name in MODULES:
    Path(f"{name}.py").touch()
sys.path_importer_cache.clear()
for fault in sys.argv[3:]:
    answers[fault] = compare()
fault = "raises"
answers["ptx raises"] = compare("ptx")
fault = "adam-bias"
answers["ptx adam-bias"] = compare("ptx")
fault = "none"
script["TOLERANCE"].update({name: value / 20 for name, value in script["TOLERANCE"].items()})
answers["tight"] = compare()
sys.modules["apex.optimizers"].FusedAdam = early_adam
answers["early adam"] = compare()
for name in MODULES:
    sys.modules[name] = types.SimpleNamespace(adam=sample_adam, forward=sample_norm)
for name in ("optimizers", "normalization"):
    sample = runpy.run_path(f"{sys.argv[2]}/apex/{name}/__init__.py")
    sys.modules[f"apex.{name}"] = types.SimpleNamespace(**sample)
answers["sample"] = compare()
answers["torch"] = [script["torch_fault"]("cpu")]
script["CASES"].append(("", (), torch.nn.LayerNorm, drifting))
answers["torch"].append(script["torch_fault"]("cpu:0"))
torch.optim.AdamW.step = broken_reference
answers["torch"].append(script["torch_fault"]("cpu"))
print(json.dumps(answers))
