"""Runs in the target as `torch`: it has two GPUs, computes nothing, and starts at once.

`at(place)` runs the code that a test has put in the file of that name, beside this one.
"""

import atexit
import os
import signal
import time
from pathlib import Path
from unittest.mock import MagicMock


def at(place, **values):
    if (file := Path(__file__).with_name(place)).exists():
        modules = {"atexit": atexit, "os": os, "signal": signal, "time": time}
        exec(file.read_text(), {**modules, "here": file.parent, **values})


def allclose(*tensors, **tolerance):
    at("kernel")
    return True


__version__ = "2.14.1"
cuda, nn, optim, randn, manual_seed, rsqrt = (MagicMock() for _ in range(6))
cuda.device_count.return_value = 2
cuda.get_device_name = ["H100", "A100"].__getitem__
cuda.get_device_capability = lambda index: at("start") or [(9, 0), (8, 0)][index]
cuda.set_device = lambda index: at("select", index=index)
cuda.is_initialized.return_value = False
optim.AdamW.__name__ = "AdamW"


class LayerNorm(MagicMock):
    def __init__(self, *arguments, **options):
        super().__init__(**options)


nn.LayerNorm = LayerNorm
at("torch")
