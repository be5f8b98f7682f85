"""Refuses options that make no sense, alone, together or for a torch without CUDA."""

import re
from typing import get_args

from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import ignore
from apex_build.core.request import (
    ALL_EXTENSIONS,
    CORE_EXTENSIONS,
    EngineName,
    Request,
    ToolchainMode,
)
from apex_build.core.target import Target
from apex_build.toolchain import gpus
from apex_build.toolchain.python import torch_release


def require_valid(request: Request) -> None:
    _require_coherent(request)
    _require_in_range(request)
    extensions = named_extensions(request)
    torch = torch_release.wanted_torch(request) if request.torch else None
    if torch and torch.variant and torch.variant.startswith(("cpu", "rocm")):
        _refuse_kernels(extensions, str(torch), is_rocm=torch.variant.startswith("rocm"))


def named_extensions(request: Request) -> tuple[str, ...]:
    """Those that must be built whatever the tree, the target and a project turn out to be."""
    extensions = parse_extensions(request.ext)
    is_open = extensions == (ALL_EXTENSIONS,) or (request.project and not request.ext)
    return () if is_open else extensions


def parse_extensions(text: str | None) -> tuple[str, ...]:
    """apex's own spellings, `--cuda_ext` and `APEX_CUDA_EXT`, are taken too."""
    if text is None:
        return CORE_EXTENSIONS
    words = re.findall(r"[^\s,;]+", text.lower().replace("-", "_"))
    names = {word.lstrip("_").removeprefix("apex_") for word in words}
    if not names or (names & {"none", ALL_EXTENSIONS} and len(names) > 1):
        fix = "Give names such as cpp_ext,cuda_ext, or else `all` or `none` alone."
        raise InputError("unknown-extension", f"--ext {text!r} does not say what to build.", fix)
    return tuple(sorted(names - {"none"}))


def require_cuda_torch(target: Target, extensions: tuple[str, ...]) -> None:
    if target.hip or not target.cuda:
        _refuse_kernels(extensions, target.torch, is_rocm=bool(target.hip))


def _refuse_kernels(extensions: tuple[str, ...], torch: str, *, is_rocm: bool) -> None:
    with_kernels = sorted(set(extensions) - {"cpp_ext", ALL_EXTENSIONS})
    if with_kernels and is_rocm:
        cause = f"torch {torch} is for ROCm, and {with_kernels[0]} needs CUDA."
        raise UnsupportedError("rocm", cause, "On AMD GPUs, use the ROCm/apex fork instead.")
    if with_kernels:
        raise UnsupportedError(
            "cpu-torch",
            f"torch {torch} has no CUDA support, which {with_kernels[0]} needs.",
            "Install a CUDA build of torch, or build without kernels: --ext cpp_ext.",
        )


def _require_coherent(request: Request) -> None:
    conflicts = {
        "--rebuild and --cache-only exclude each other.": request.rebuild and request.cache_only,
        "--install is for the torch that is installed, and --torch names another.": (
            request.install and request.torch
        ),
    }
    for cause, holds in conflicts.items():
        if holds:
            raise InputError("usage", cause, "Leave one of them out.")
    if request.torch_index and not request.torch:
        raise InputError("usage", "--torch-index needs --torch.", "Add --torch VERSION.")


def _require_in_range(request: Request) -> None:
    for flag, value, choices in (
        ("--engine", request.engine, get_args(EngineName)),
        ("--toolchain", request.toolchain, get_args(ToolchainMode)),
    ):
        if value is not None and value not in choices:
            raise InputError("usage", f"{flag} is {value!r}.", f"Give {' or '.join(choices)}.")
    if request.jobs is not None and request.jobs < 1:
        raise InputError("usage", f"--jobs is {request.jobs}.", "Give 1 or more.")
    if request.arch and not gpus.asks_to_detect(request.arch):
        gpus.wanted(request.arch, partition=None, notify=ignore)
