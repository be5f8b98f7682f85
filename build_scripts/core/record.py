"""What was built, and how: one schema for the wheel's `apex_build.json` and for the cache."""

from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any, Literal, TypeVar

from apex_build.core.arch import Arch
from apex_build.core.secrets import mask, with_digests
from apex_build.core.spec import Revision
from apex_build.core.target import Runtime, Target

SCHEMA = 1
RECORD_NAME = "apex_build.json"

T = TypeVar("T")


class NewerFormatError(ValueError):
    """Written by a later apex-build: leave it alone."""


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "detail", mask(self.detail))  # it may quote a program


@dataclass(frozen=True)
class Verdict:
    checks: tuple[Check, ...]
    failed_import: str | None = None  # the first module that raised when it was imported

    @property
    def ok(self) -> bool:
        return not self.failed

    @property
    def failed(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "failed")


@dataclass(frozen=True)
class AppliedRule:
    rule: str
    status: str
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class BuiltModule:
    name: str
    extension: str  # the --ext that brought it
    archs: tuple[Arch, ...]  # empty without device code
    flags: tuple[str, ...] = ()  # setup.py's own compiler flags
    file: str | None = None  # its path in the wheel. Early records lack it


@dataclass(frozen=True)
class Record:
    """How a wheel was built. It has no path or time, so that equal builds give equal wheels."""

    target: Target
    revision: Revision
    rules: str
    patches: tuple[AppliedRule, ...]
    user_patches: tuple[str, ...]
    extensions: tuple[str, ...]
    left_out: dict[str, str]  # extension -> why `all` did not build it
    all_extensions: bool
    archs: tuple[Arch, ...]
    all_archs: bool  # built for all that torch and nvcc support
    modules: tuple[BuiltModule, ...]
    needs: Runtime
    engine: str
    nvcc: str | None  # "13.0.88"
    cxx: str | None  # "gcc 12.2.0"
    cuda_check_relaxed: bool
    # Early records lack these.
    cxx_digest: str | None = None  # tells a wrapper script from the compiler that it calls
    builder: str | None = None  # digest of the code that compiled and packed it
    patched: str | None = None  # digest of the tree after the rules and --patch
    package: str | None = None  # --package, if it is not the default one
    env: tuple[str, ...] = ()  # each NAME=DIGEST of --env, sorted. Early ones have NAME=VALUE
    exported: tuple[str, ...] = ()  # the names of the exported variables that setup.py read
    asked_archs: tuple[str, ...] = ()  # `archs` are what the modules hold, which may differ
    tool_version: str | None = None  # of apex-build. A hit goes by `builder`, not by these two
    tool_commit: str | None = None
    # Only a cache entry has these, since they may name a machine's paths. They are the patterns of
    # the extras that the build looked for, each that it found, and pipeline/conditions.py's.
    looked_for: tuple[str, ...] = ()
    found: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, str] = field(default_factory=dict)

    @property
    def cuda(self) -> str:
        """The CUDA release that compiled the device code."""
        return self.nvcc or self.target.cuda or ""

    def to_json(self) -> dict[str, Any]:
        """Return it without the values of variables, which setup.py may have put into flags."""
        clean = partial(mask, variables=self.env)
        return {
            "schema": SCHEMA,
            **asdict(self),
            "archs": _spell(self.archs),
            "modules": [
                {**asdict(m), "archs": _spell(m.archs), "flags": [*map(clean, m.flags)]}
                for m in self.modules
            ],
            "left_out": {name: clean(reason) for name, reason in self.left_out.items()},
            "env": with_digests(self.env),
        }

    @classmethod
    def from_json(cls, data: Any) -> "Record":
        """Parse a record, skipping keys that a later release added. Raises ValueError."""
        try:
            if data["schema"] > SCHEMA:
                raise NewerFormatError(f"record schema {data['schema']} is newer than {SCHEMA}")
            return load(
                cls,
                data,
                target=load(Target, data["target"]),
                revision=load(Revision, data["revision"]),
                needs=load(Runtime, data["needs"]),
                archs=_parse(data["archs"]),
                patches=tuple(load(AppliedRule, rule) for rule in data["patches"]),
                modules=tuple(
                    load(BuiltModule, m, archs=_parse(m["archs"])) for m in data["modules"]
                ),
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"not an apex-build record: {error!r}") from error


def load(kind: type[T], data: dict[str, Any], **parsed: Any) -> T:
    """Make a dataclass from the JSON keys that it knows, with `parsed` for its nested values."""
    known = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    plain = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items() if k in known}
    return kind(**{**plain, **parsed})


def _spell(archs: tuple[Arch, ...]) -> list[str]:
    return [str(arch) for arch in archs]


def _parse(names: list[str]) -> tuple[Arch, ...]:
    return tuple(Arch.parse(name) for name in names)
