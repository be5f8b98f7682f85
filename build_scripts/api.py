"""`build` and `verify` as Python functions. Their arguments mirror the command line's options."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex_build.builder.engines import EngineName
from apex_build.core import home
from apex_build.core.errors import InputError, from_os_error
from apex_build.core.events import Event, Listener, ignore, listening, notify
from apex_build.core.record import Verdict
from apex_build.core.toolchain import ToolchainMode
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.options import OPTIONS, Request
from apex_build.pipeline.results import BuildResult
from apex_build.pipeline.settings import read_files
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
    package: str | None = None,
    source: Location | None = None,
    ref: str | None = None,
    python: Location | None = None,
    torch: str | None = None,
    torch_index: str | None = None,
    ext: Names | None = None,
    project: Location | Sequence[Location] | None = None,
    patches: Sequence[Location] = (),
    env: Sequence[str] = (),
    setup_args: Sequence[str] = (),
    allow_cuda_minor_mismatch: bool = False,
    cuda_home: Location | None = None,
    cxx: Location | None = None,
    toolchain: ToolchainMode = "auto",
    engine: EngineName | None = None,
    jobs: int | None = None,
    shard: str | None = None,
    out: Location = "dist",
    cache: Location | Sequence[Location] = (),
    partition: str | None = None,
    install: bool = False,
    rebuild: bool = False,
    cache_only: bool = False,
    offline: bool = False,
    dry_run: bool = False,
    on_event: Listener = ignore,
) -> BuildResult:
    """Get a verified apex wheel, from the cache or by building it. Raises ApexBuildError."""
    given = {**locals(), "project": project or None, "cuda_home": cuda_home or None}
    if not (cache or os.environ.get(OPTIONS["cache"].variable)):
        given["cache"] = next((file["cache"].value for file in read_files() if "cache" in file), ())
    with listening(on_event):
        return pipeline.build(Request.parse({name: given[name] for name in OPTIONS}))


@_named_errors()
def verify(
    wheel: Location,
    *,
    python: Location | None = None,
    arch: Names | None = None,
    ext: Names | None = None,
    offline: bool = False,
    on_event: Listener = ignore,
) -> Verdict:
    """Check a wheel against a Python and GPUs. A failed check is a result, not an error."""
    if not (os.path.isfile(wheel) and os.fspath(wheel).endswith(".whl")):
        cause = f"{os.fspath(wheel)} is not a wheel file."
        raise InputError("wheel-missing", cause, "Give the path of a .whl file.")
    package = Path(wheel).name.partition("-")[0]
    request = Request.parse({"package": package, "python": python, "arch": arch, "ext": ext})
    with listening(on_event):
        interpreter, wanted = find_interpreter(request.python), _archs_to_verify(request)
        return request.package.verifier().verify(
            Path(wheel),
            interpreter,
            archs=wanted.archs or (),
            driver_cuda=wanted.driver_cuda,
            extensions=request.ext,
            offline=offline,
            log=home.new_log(),
        )


def _archs_to_verify(request: Request) -> gpus.ArchRequest:
    """Return the architectures to verify against; stay quiet if no GPU is found."""
    events: list[Event] = []
    with listening(events.append):
        wanted = gpus.resolve_archs(request.arch, partition=None)
    for event in events if wanted.archs else ():
        notify(event)
    return wanted
