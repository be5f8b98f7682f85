"""Which GPU architectures a wheel is for.

`wanted` reads the request and the machine, which is all that a cache lookup needs. `settle` turns
that into what to compile, once the toolkit is known.
"""

from apex_build.toolchain.gpus.detect import ArchRequest, asks_to_detect, wanted
from apex_build.toolchain.gpus.devices import Gpu, driver_version, newer_driver_needed, visible_gpus
from apex_build.toolchain.gpus.select import select_archs, torch_archs

__all__ = [
    "ArchRequest",
    "Gpu",
    "asks_to_detect",
    "driver_version",
    "newer_driver_needed",
    "select_archs",
    "torch_archs",
    "visible_gpus",
    "wanted",
]
