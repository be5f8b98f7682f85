"""Reads which device code a binary holds. cuobjdump could tell, but many toolkits lack it."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from apex_build.core.arch import Arch, normalise

# A container starts with its magic number, format version 1 and header size 16.
_CONTAINER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_CONTAINER_HEADER = struct.Struct("<8xQ")  # size of all entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header size, size, architecture, flags
_PTX, _MACHINE_CODE = 1, 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}


@dataclass(frozen=True)
class DeviceCode:
    """One container: what nvcc made of one translation unit."""

    machine: frozenset[Arch]
    ptx: frozenset[Arch]

    def has_machine_code_for(self, gpu: Arch, cuda: str) -> bool:
        return any(code.machine_code_runs_on(gpu, cuda) for code in self.machine)

    def runs_on(self, gpu: Arch, cuda: str, driver: str | None) -> bool:
        by_ptx = any(code.ptx_runs_on(gpu, cuda, driver) for code in self.ptx)
        return by_ptx or self.has_machine_code_for(gpu, cuda)

    def __str__(self) -> str:
        names = [f"sm_{arch.code}" for arch in normalise(self.machine)]
        return ", ".join(names + [f"compute_{arch.code}" for arch in normalise(self.ptx)])


def device_code(path: Path) -> tuple[DeviceCode, ...]:
    """Return each distinct kind of fatbin container in a file; none if it has no kernels."""
    return tuple(dict.fromkeys(containers(path.read_bytes())))


def containers(data: bytes) -> Iterator[DeviceCode]:
    start = data.find(_CONTAINER)
    while 0 <= start <= len(data) - _CONTAINER_HEADER.size:
        first = start + _CONTAINER_HEADER.size
        end = min(len(data), first + _CONTAINER_HEADER.unpack_from(data, start)[0])
        if entries := list(_entries(data, first, end)):
            yield DeviceCode(
                machine=frozenset(arch for kind, arch in entries if kind == _MACHINE_CODE),
                ptx=frozenset(arch for kind, arch in entries if kind == _PTX),
            )
        start = data.find(_CONTAINER, end)


def _entries(data: bytes, offset: int, end: int) -> Iterator[tuple[int, Arch]]:
    while offset + _ENTRY.size <= end:
        kind, header_size, size, number, flags = _ENTRY.unpack_from(data, offset)
        if header_size < _ENTRY.size:
            return
        suffix = "".join(letter for bit, letter in _SUFFIXES.items() if flags & bit)
        yield kind, Arch(number // 10, number % 10, suffix)
        offset += header_size + size
