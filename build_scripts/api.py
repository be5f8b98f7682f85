"""`build` and `verify` as Python functions. Their arguments mirror the command line's options."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex_build.core import home
from apex_build.core.arch import Arch
from apex_build.core.errors import InputError, from_os_error
from apex_build.core.events import Event, Notify, ignore
from apex_build.core.record import Verdict
from apex_build.core.request import EngineName, Request, ToolchainMode
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.results import BuildResult
from apex_build.pipeline.validate import parse_extensions
from apex_build.toolchain import gpus
from apex_build.toolchain.python.interpreter import find_interpreter

Location = str | os.PathLike[str]
Names = str | Sequence[str]


@contextmanager
def _named_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise from_os_error(error) from error


@_named_errors()
def build(
    *,
    arch: Names | None = None,
    source: Location | None = None,
    ref: str | None = None,
    python: Location | None = None,
    torch: str | None = None,
    torch_index: str | None = None,
    ext: Names | None = None,
    project: Location | None = None,
    patches: Sequence[Location] = (),
    allow_cuda_minor_mismatch: bool = False,
    cuda_home: Location | None = None,
    cxx: Location | None = None,
    toolchain: ToolchainMode = "auto",
    engine: EngineName | None = None,
    jobs: int | None = None,
    out: Location = "dist",
    cache: Location | Sequence[Location] = (),
    partition: str | None = None,
    install: bool = False,
    rebuild: bool = False,
    cache_only: bool = False,
    offline: bool = False,
    dry_run: bool = False,
    on_event: Notify = ignore,
) -> BuildResult:
    """Get a verified apex wheel, from the cache or by building it. Raises ApexBuildError."""
    request = Request(
        arch=_joined(arch),
        source=_text(source),
        ref=ref,
        python=_text(python),
        torch=torch,
        torch_index=torch_index,
        ext=_joined(ext),
        project=Path(project) if project else None,
        patch_files=tuple(map(Path, _several(patches))),
        allow_cuda_minor_mismatch=allow_cuda_minor_mismatch,
        cuda_home=Path(cuda_home) if cuda_home else None,
        cxx=_text(cxx),
        toolchain=toolchain,
        engine=engine,
        jobs=jobs,
        out=Path(out),
        caches=_several(cache),
        partition=partition,
        install=install,
        rebuild=rebuild,
        cache_only=cache_only,
        offline=offline,
        dry_run=dry_run,
    )
    return pipeline.build(request, on_event)


@_named_errors()
def verify(
    wheel: Location,
    *,
    python: Location | None = None,
    arch: Names | None = None,
    ext: Names | None = None,
    offline: bool = False,
    on_event: Notify = ignore,
) -> Verdict:
    """Check any apex wheel against a Python and GPUs. A failed check is a result, not an error."""
    from apex_build.builder.verification.checks import verify_wheel

    if not (os.path.isfile(wheel) and os.fspath(wheel).endswith(".whl")):
        cause = f"{os.fspath(wheel)} is not a wheel file."
        raise InputError("wheel-missing", cause, "Give the path of a .whl file.")
    archs = _gpus_to_serve(_joined(arch), on_event)
    extensions = None if ext is None else parse_extensions(_joined(ext))
    return verify_wheel(
        Path(wheel),
        find_interpreter(_text(python)),
        archs=archs,
        extensions=extensions,
        offline=offline,
        notify=on_event,
        log=home.new_log(),
    )


def _gpus_to_serve(arch: str | None, notify: Notify) -> tuple[Arch, ...]:
    """With none found, what a build would say about building for all of them does not apply."""
    said: list[Event] = []
    archs = gpus.wanted(arch, partition=None, notify=said.append).archs or ()
    for event in said if archs else ():
        notify(event)
    return archs


def _joined(names: Names | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names) or "none"


def _text(location: Location | None) -> str | None:
    return None if location is None else os.fspath(location)


def _several(locations: Location | Sequence[Location]) -> tuple[str, ...]:
    if isinstance(locations, str | os.PathLike):
        return (os.fspath(locations),)
    return tuple(os.fspath(location) for location in locations)
