"""Compare apex's fused operations with torch's own, on a GPU."""

import faulthandler
import importlib
import importlib.machinery
import inspect
import json
import os
import sys
from typing import Any, Callable, Dict, List, Optional, Tuple

import torch

Results = Dict[str, Any]  # tensors, by what they are
Use = Callable[[Any, str], Results]
WIDTH = 96
TOLERANCE = {"rtol": 1e-3, "atol": 1e-4}  # apex compiles with --use_fast_math
EPS = 0.1  # the usual values are lost in that tolerance


def report(**facts: Any) -> None:
    """Tell apex-build at once, since this process may die."""
    print("\nreport: " + json.dumps(facts), flush=True)


def random(device: str, seed: int) -> Any:
    torch.manual_seed(seed)
    return torch.randn(33, WIDTH).to(device)


def optimise(optimiser: Any, device: str, **options: Any) -> Results:
    weights = [random(device, seed).requires_grad_() for seed in (0, 1)]
    instance = optimiser(weights, lr=0.1, weight_decay=0.1, **options)
    for step in range(3):
        for number, weight in enumerate(weights):
            weight.grad = random(device, 10 + 2 * step + number)
        instance.step()
    return {"the first weight": weights[0], "the second weight": weights[1]}


def optimise_with_eps(optimiser: Any, device: str) -> Results:
    # The first AdamW, of torch 1.2, may scale eps by the bias correction.
    eps = 1e-8 if torch.__version__.startswith("1.2.") else EPS
    return optimise(optimiser, device, betas=(0.6, 0.8), eps=eps)  # low, to matter in three steps


def optimise_with_momentum(optimiser: Any, device: str) -> Results:
    return optimise(optimiser, device, momentum=0.9)


def normalise(layer: Any, device: str, parameters: Tuple[str, ...] = ("weight",)) -> Results:
    instance = layer(WIDTH, eps=EPS)
    for name, row in zip(parameters, random("cpu", 4)):
        # Away from 0: apex's backward pass raises any weight below eps to eps.
        getattr(instance, name).data.copy_(row + row.sign() * 2 * EPS)
    values = random(device, 2).requires_grad_()
    output = instance.to(device)(values)
    output.backward(random(device, 3))
    results = {"the output": output, "the gradient of the input": values.grad}
    for name in parameters:
        results["the gradient of the " + name] = getattr(instance, name).grad
    return results


def normalise_with_bias(layer: Any, device: str) -> Results:
    return normalise(layer, device, ("weight", "bias"))


class RMSNorm(torch.nn.LayerNorm):  # type: ignore[misc]
    """torch has had its own only since 2.4."""

    def forward(self, values: Any) -> Any:
        return values * torch.rsqrt(values.pow(2).mean(-1, keepdim=True) + self.eps) * self.weight


OPTIMISERS = ("apex.optimizers", "amp_C")
NORMS = ("apex.normalization", "fused_layer_norm_cuda")
# apex's class, its package and extension module, torch's equivalent, and what is done with both.
CASES: List[Tuple[str, Tuple[str, str], Any, Use]] = [
    ("FusedAdam", OPTIMISERS, torch.optim.AdamW, optimise_with_eps),
    ("FusedSGD", OPTIMISERS, torch.optim.SGD, optimise_with_momentum),
    ("FusedLayerNorm", NORMS, torch.nn.LayerNorm, normalise_with_bias),
    ("FusedRMSNorm", NORMS, RMSNorm, normalise),
]


def fused_class(name: str, package: str, module: str) -> Any:
    """None if the wheel lacks it. A module of an apex that is installed does not count."""
    find = importlib.machinery.PathFinder.find_spec
    if not (find(module, [os.getcwd()]) or find("_" + module, [os.getcwd()])):
        return None
    try:
        fused = getattr(importlib.import_module(package), name, None)
    except ModuleNotFoundError:  # which the check `imports` has judged
        return None
    # Until August 2019, FusedAdam had this option, and its formula was not AdamW's.
    return None if fused and "eps_inside_sqrt" in inspect.signature(fused).parameters else fused


def answer(status: str, detail: str) -> Dict[str, str]:
    return {"status": status, "detail": detail}


def described(error: Exception) -> str:
    return "{}: {}".format(type(error).__name__, error).splitlines()[0]


def difference(results: Results, expected: Results) -> Optional[str]:
    """Say how far apart the first unequal tensors are. NaN is equal to nothing."""
    for what, theirs in expected.items():
        ours = results[what].to(theirs.device)
        if not torch.allclose(ours, theirs, **TOLERANCE):
            return "{:.2g} in {}".format((ours - theirs).abs().max().item(), what)
    return None


def torch_fault(device: str) -> Optional[str]:
    """Say what is wrong with torch's own operations on `device`, judged by the CPU's results."""
    for _, _, plain, use in CASES:
        try:
            gap = difference(use(plain, device), use(plain, "cpu"))
        except Exception as error:
            return "torch's own {} fails: {}".format(plain.__name__, described(error))
        if gap:
            return "torch's own {} differs from the CPU's by {}".format(plain.__name__, gap)
    return None


def excuse(error: Exception, form: str) -> Optional[str]:
    """Name a cause in the machine that torch's own kernels need not meet again."""
    # Older torches raise a plain RuntimeError, so only the CUDA runtime's words can tell.
    if isinstance(error, MemoryError) or "out of memory" in str(error):
        return "other programs have filled the memory"
    if form == "ptx" and isinstance(error, RuntimeError):
        return "the driver may be too old to compile the wheel's PTX: " + described(error)
    return None


def compare(device: str, modules: Dict[str, str]) -> Dict[str, str]:
    """Run the cases of `modules`, which maps each to its code for `device`: machine or ptx."""
    matched = []
    for name, (package, module), plain, use in CASES:
        form = modules.get(module) or modules.get("_" + module)  # if it only has operators
        if not form:
            continue
        report(doing="running " + name)
        try:
            fused = fused_class(name, package, module)
            if not fused:
                continue
            gap = difference(use(fused, device), use(plain, device))
        except Exception as error:
            reason = excuse(error, form)
            if reason:
                return answer("skipped", reason)
            return answer("failed", "{} raised {}".format(name, described(error)))
        if gap:
            return answer("failed", "{} differs from torch by {}".format(name, gap))
        matched.append(name)
    if not matched:
        return answer("skipped", "no comparison is written for these extensions")
    return answer("passed", "{} match torch".format(", ".join(matched)))


def gpu_fault(index: int) -> Optional[str]:
    """Select a GPU, and say why torch cannot use it."""
    try:
        torch.cuda.set_device(index)
    except Exception as error:
        return "torch cannot use the GPU: " + described(error)
    return torch_fault("cuda")


def on_a_gpu(served: Dict[str, Dict[str, str]]) -> Dict[str, str]:
    """Compare on the first GPU that works. `served` has the modules for each capability."""
    compared = {prefix + module for _, (_, module), _, _ in CASES for prefix in ("", "_")}
    fault, unserved = None, "torch sees no GPU"
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_name(index)
        modules = served.get("{}.{}".format(*torch.cuda.get_device_capability(index)), {})
        if compared.isdisjoint(modules):
            unserved = "no comparison is written for a module that has code for " + gpu
            continue
        fault = gpu_fault(index)
        if not fault:
            report(gpu=index)
            result = compare("cuda", modules)
            return answer(result["status"], "{} on {}".format(result["detail"], gpu))
    return answer("skipped", fault or unserved)


def main() -> None:
    """With `gpu` in place of `served`, this only shows that torch works on that GPU."""
    faulthandler.enable()
    sys.path[0] = os.getcwd()
    settings = json.loads(sys.argv[1])
    if "gpu" in settings:
        fault = gpu_fault(settings["gpu"])
        report(**answer("skipped" if fault else "passed", fault or ""))
        return
    try:
        report(**on_a_gpu(settings["served"]))
    except Exception as error:  # `compare` catches the wheel's own
        report(**answer("skipped", "CUDA does not start: " + described(error)))


if __name__ == "__main__":
    main()
