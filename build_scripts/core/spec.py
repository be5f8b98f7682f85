"""What a wheel must be: the question that the cache answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from apex_build.core.arch import Arch
from apex_build.core.target import Runtime, Target

if TYPE_CHECKING:
    from apex_build.core.record import Record

ALL_EXTENSIONS = "all"
DIGEST_VERSION = 2


@dataclass(frozen=True)
class Revision:
    """One state of a source tree."""

    digest: str  # SHA-256 of the tree's content: its identity
    origin: str  # a URL without credentials, else its kind: "folder", "archive" or the sample
    ref: str | None = None
    commit: str | None = None
    committed_at: int | None = None  # seconds since the epoch
    edited: bool = False  # it is not quite that commit
    digest_version: int = 1  # what is stored without one has source/digest_v1.py's digest
    subdirectory: str = ""  # of the tree, in which the package's build runs

    def __str__(self) -> str:
        commit = self.commit and f"commit {self.commit[:8]}{' with edits' * self.edited}"
        return ", ".join(filter(None, [self.origin, self.subdirectory, self.ref, commit]))


@dataclass(frozen=True)
class ChosenRevision:
    """The revision to build from a git URL that comes without --ref."""

    ref: str  # a full commit
    name: str
    reason: str


@dataclass(frozen=True)
class Spec:
    target: Target
    runtime: Runtime  # what the target's machine offers
    revision: Revision
    rules: str  # digest of the codemods
    builder: str  # digest of the code that compiles and packs
    user_patches: tuple[str, ...]  # SHA-256 of each --patch, in order
    extensions: tuple[str, ...]  # sorted; ("all",) stays symbolic; () is Python only
    # None: all that both torch and nvcc support. (): no device code is wanted.
    archs: tuple[Arch, ...] | None
    # True when `archs` are GPUs that were found, so that any code that runs on them will do.
    archs_detected: bool = False
    driver_cuda: str | None = None  # the newest CUDA that their driver supports, if it was asked
    allow_cuda_minor_mismatch: bool = False
    # Set only when the request names one.
    engine: str | None = None
    nvcc: str | None = None  # as in Record
    cxx: str | None = None
    cxx_digest: str | None = None
    package: str | None = None  # as in Record
    env: tuple[str, ...] = ()  # as in Record
    # Says how what a recorded build has read differs here: see pipeline/conditions.py.
    broken_conditions: "Callable[[Record], Iterable[str]]" = lambda record: ()
