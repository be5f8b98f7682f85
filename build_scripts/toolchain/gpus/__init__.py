"""Decides which GPU architectures a wheel is for.

`resolve_archs` reads --arch and the machine, which is all that a cache lookup needs.
`select_archs` turns that into what to compile, once the toolkit is known.
"""

from apex_build.toolchain.gpus.arch_selection import select_archs, torch_archs
from apex_build.toolchain.gpus.detect import (
    ArchOption,
    ArchRequest,
    parse_arch_option,
    resolve_archs,
)
from apex_build.toolchain.gpus.devices import (
    Gpu,
    driver_cuda,
    driver_version,
    newer_driver_needed,
    visible_gpus,
)

__all__ = [
    "ArchOption",
    "ArchRequest",
    "Gpu",
    "driver_cuda",
    "driver_version",
    "newer_driver_needed",
    "parse_arch_option",
    "resolve_archs",
    "select_archs",
    "torch_archs",
    "visible_gpus",
]
