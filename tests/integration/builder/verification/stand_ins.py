"""Runs in the target: the GPU comparisons, on the CPU, against classes written in plain torch.

They follow the textbook formulas, as apex's kernels do. Each fault is one that a kernel can have.
"""

import json
import runpy
import sys
import types
from pathlib import Path

import torch

FAULTS = ("none", "adam-bias", "sgd-momentum", "layer-variance", "rms-gradient", "nan", "raises")
MODULES = ("amp_C", "fused_layer_norm_cuda")
fault = "none"


class Stepper:
    def __init__(self, weights, lr, weight_decay, momentum=0.0):
        self.weights, self.lr, self.decay, self.momentum = weights, lr, weight_decay, momentum
        self.states = [[torch.zeros_like(w), torch.zeros_like(w)] for w in weights]
        self.count = 0

    @torch.no_grad()
    def step(self):
        self.count += 1
        for weight, state in zip(self.weights, self.states, strict=True):
            weight -= self.lr * self.direction(weight, *state)


class FusedAdam(Stepper):
    def direction(self, weight, mean, square):
        if fault in ("raises", "memory"):
            raise RuntimeError("no kernel image" if fault == "raises" else "CUDA out of memory")
        mean.lerp_(weight.grad, 0.1)
        square.lerp_(weight.grad**2, 0.001)
        count = 1 if fault == "adam-bias" else self.count
        spread = (square / (1 - 0.999**count)).sqrt() + 1e-8
        return mean / (1 - 0.9**count) / spread + self.decay * weight


class FusedSGD(Stepper):
    def direction(self, weight, velocity, _):
        velocity *= 0 if fault == "sgd-momentum" else self.momentum
        return velocity.add_(weight.grad + self.decay * weight)


class FusedLayerNorm(torch.nn.LayerNorm):
    def forward(self, values):
        variance = values.var(-1, keepdim=True, unbiased=fault == "layer-variance")
        result = (values - values.mean(-1, keepdim=True)) / (variance + 1e-5).sqrt()
        return result * (float("nan") if fault == "nan" else 1)


class FusedRMSNorm(torch.nn.LayerNorm):
    def forward(self, values):
        scale = ((values * values).mean(-1, keepdim=True) + 1e-5).sqrt()
        return values / (scale.detach() if fault == "rms-gradient" else scale)


def broken_reference(*arguments, **options):
    raise KeyError("getpwuid(): uid not found")


def drifting(layer, device):
    return [torch.full((1,), float(device == "cpu"))]


def compare(form="machine"):
    return script["compare"]("cpu", dict.fromkeys(MODULES, form))


script = runpy.run_path(sys.argv[1])
for name in ("apex", "apex.optimizers", "apex.normalization"):
    sys.modules[name] = types.SimpleNamespace(**globals())
answers = {"no modules": compare()}
for name in MODULES:
    Path(f"{name}.py").touch()
sys.path_importer_cache.clear()
for fault in (*FAULTS, "memory"):
    answers[fault] = compare()
fault = "raises"
answers["ptx raises"] = compare("ptx")
fault = "adam-bias"
answers["ptx adam-bias"] = compare("ptx")
answers["torch"] = [script["torch_fault"]("cpu")]
script["CASES"].append(("", (), torch.nn.LayerNorm, drifting))
answers["torch"].append(script["torch_fault"]("cpu:0"))
torch.optim.AdamW.step = broken_reference
answers["torch"].append(script["torch_fault"]("cpu"))
print(json.dumps(answers))
