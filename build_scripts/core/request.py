"""A build's options, as the command line and `apex_build.build` take them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

EngineName = Literal["fast", "reference"]
ToolchainMode = Literal["auto", "system", "managed"]

CORE_EXTENSIONS = ("cpp_ext", "cuda_ext")
ALL_EXTENSIONS = "all"


@dataclass(frozen=True)
class Request:
    """None means that the user left the choice to apex-build."""

    arch: str | None = None
    source: str | None = None
    ref: str | None = None
    python: str | None = None
    torch: str | None = None
    torch_index: str | None = None
    ext: str | None = None
    project: Path | None = None
    patch_files: tuple[Path, ...] = ()
    allow_cuda_minor_mismatch: bool = False
    cuda_home: Path | None = None
    cxx: str | None = None
    toolchain: ToolchainMode = "auto"
    engine: EngineName | None = None
    jobs: int | None = None
    out: Path = Path("dist")
    caches: tuple[str, ...] = ()
    partition: str | None = None
    install: bool = False
    rebuild: bool = False
    cache_only: bool = False
    offline: bool = False
    dry_run: bool = False
