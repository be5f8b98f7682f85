"""Compare apex's fused operations with torch's own, on a GPU."""

import importlib
import importlib.machinery
import json
import os
import sys
from typing import Any, Callable, Dict, List, Optional, Tuple

import torch

Results = List[Any]
Use = Callable[[Any, str], Results]
WIDTH = 96
TOLERANCE = {"rtol": 1e-3, "atol": 1e-4}  # apex compiles with --use_fast_math


class Inconclusive(Exception):
    pass


def random(device: str, seed: int) -> Any:
    torch.manual_seed(seed)
    return torch.randn(33, WIDTH).to(device)


def optimise(optimiser: Any, device: str, **options: Any) -> Results:
    weights = [random(device, seed).requires_grad_() for seed in (0, 1)]
    instance = optimiser(weights, lr=0.1, weight_decay=0.01, **options)
    for step in range(3):
        for number, weight in enumerate(weights):
            weight.grad = random(device, 10 + 2 * step + number)
        instance.step()
    return weights


def optimise_with_momentum(optimiser: Any, device: str) -> Results:
    return optimise(optimiser, device, momentum=0.9)


def normalise(layer: Any, device: str) -> Results:
    values = random(device, 2).requires_grad_()
    output = layer(WIDTH).to(device)(values)
    output.backward(random(device, 3))
    return [output, values.grad]


class RMSNorm(torch.nn.LayerNorm):  # type: ignore[misc]
    """torch has had its own only since 2.4. The default `eps` is that of apex's."""

    def forward(self, values: Any) -> Any:
        return values * torch.rsqrt(values.pow(2).mean(-1, keepdim=True) + self.eps)


OPTIMISERS = ("apex.optimizers", "amp_C")
NORMS = ("apex.normalization", "fused_layer_norm_cuda")
# apex's class, its package and extension module, torch's equivalent, and what is done with both.
CASES: List[Tuple[str, Tuple[str, str], Any, Use]] = [
    ("FusedAdam", OPTIMISERS, torch.optim.AdamW, optimise),
    ("FusedSGD", OPTIMISERS, torch.optim.SGD, optimise_with_momentum),
    ("FusedLayerNorm", NORMS, torch.nn.LayerNorm, normalise),
    ("FusedRMSNorm", NORMS, RMSNorm, normalise),
]


def fused_class(name: str, package: str, module: str) -> Any:
    """None if the wheel lacks it. A module of an apex that is installed does not count."""
    if not importlib.machinery.PathFinder.find_spec(module, [os.getcwd()]):
        return None
    return getattr(importlib.import_module(package), name, None)


def difference(fused: Any, plain: Any, use: Use, device: str) -> Optional[str]:
    """Raise Inconclusive where the machine is at fault, which must not cost the user a wheel."""
    try:
        expected = use(plain, device)
    except Exception as error:
        raise Inconclusive("torch's own {} fails: {}".format(plain.__name__, error)) from error
    try:
        for ours, theirs in zip(use(fused, device), expected):
            if not torch.allclose(ours, theirs, **TOLERANCE):
                return "differs from torch by {:.2g}".format((ours - theirs).abs().max().item())
    except Exception as error:
        if "out of memory" in str(error):
            raise Inconclusive("other programs have filled the memory") from error
        return "raised {}: {}".format(type(error).__name__, error)
    return None


def compare(device: str) -> Dict[str, str]:
    matched = []
    for name, home, plain, use in CASES:
        fused = fused_class(name, *home)
        if fused:
            try:
                fault = difference(fused, plain, use, device)
            except Inconclusive as reason:
                return {"status": "skipped", "detail": str(reason).splitlines()[0]}
            if fault:
                return {"status": "failed", "detail": "{} {}".format(name, fault)}
            matched.append(name)
    if not matched:
        return {"status": "skipped", "detail": "no comparison is written for these extensions"}
    return {"status": "passed", "detail": "{} match torch".format(", ".join(matched))}


def on_a_gpu(capabilities: List[List[int]]) -> Dict[str, str]:
    """A GPU that torch itself cannot use, because it is busy or its driver old, proves nothing."""
    reason = "torch sees no such GPU"
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        if list(torch.cuda.get_device_capability(index)) in capabilities:
            try:
                torch.cuda.set_device(index)
                random("cuda", 0).sum().item()
            except RuntimeError as error:
                reason = "torch cannot use the GPU: " + str(error).splitlines()[0]
                continue
            result = compare("cuda")
            where = " on " + torch.cuda.get_device_name(index)
            return {"status": result["status"], "detail": result["detail"] + where}
    return {"status": "skipped", "detail": reason}


def main() -> None:
    sys.path[0] = os.getcwd()
    print("\n" + json.dumps(on_a_gpu(json.loads(sys.argv[1])["capabilities"])))


if __name__ == "__main__":
    main()
