"""Refuses options that contradict each other, before anything is read or fetched."""

import tempfile

from apex_build.core.errors import InputError
from apex_build.packages.extensions import require_no_kernels
from apex_build.pipeline.options import Request
from apex_build.toolchain.python.torch_release import torch_release


def validate(request: Request) -> None:
    request.package.check_choice(request.choice)
    conflicts = {
        "--rebuild and --cache-only exclude each other.": request.rebuild and request.cache_only,
        "--shard makes no wheel, which --install and --cache-only need.": (
            request.shard and (request.install or request.cache_only)
        ),
        "--install is for the torch that is installed, and --torch names another.": (
            request.install and request.torch
        ),
    }
    for cause, holds in conflicts.items():
        if holds:
            raise InputError("usage", cause, "Leave one of them out.")
    torch = request.torch and torch_release(request.torch, request.torch_index)
    if torch and torch.variant and torch.variant.startswith(("cpu", "rocm")):
        is_rocm = torch.variant.startswith("rocm")
        require_no_kernels(
            request.package.named_extensions(request.choice), str(torch), is_rocm=is_rocm
        )


def require_writable_out(request: Request) -> None:
    """Try writing to --out. os.access is wrong for root and on many network filesystems."""
    out = request.out_folder
    try:
        existing = next(path for path in (out, *out.parents) if path.exists() or path.is_symlink())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        cause = f"--out {out} cannot be written to: {error.strerror}."
        raise InputError("out-unwritable", cause, "Give a folder that you can write to.") from error
