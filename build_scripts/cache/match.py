"""Decides whether a cached wheel serves a request, and ranks those that do."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from textwrap import wrap

from apex_build.core.arch import Arch, driver_runs_machine_code
from apex_build.core.record import Record
from apex_build.core.secrets import names_of, with_digests
from apex_build.core.spec import Revision, Spec
from apex_build.core.target import Target

_PART_LENGTH = 6


def differences(record: Record, spec: Spec, *, any_release: bool = False) -> list[str]:
    """List why `record` does not serve `spec`, one phrase each. An empty list is a hit."""
    is_other = not (any_release or is_same_release(record, spec))
    return [
        *_unequal(record, spec),
        *(["is made by the rules and engine of another apex-build release"] if is_other else []),
        *_missing_archs(record, spec),
        *_missing_extensions(record, spec),
        *spec.runtime.shortfalls(record.needs),
        *_unwanted_tools(record, spec),
    ]


def is_same_release(record: Record, spec: Spec) -> bool:
    """Tell whether today's rules, engine and wheel writer made the wheel."""
    return record.rules == spec.rules and record.builder == spec.builder


def distance(record: Record, spec: Spec) -> tuple[int, ...]:
    """Return a sort key for records that serve `spec`: fastest on the GPU, then smallest."""
    gaps = [_gap(record, wanted) for wanted in spec.archs or ()]
    surplus_extensions = 0 if spec.extensions == ("all",) else len(record.extensions)
    surplus_code = 0 if spec.archs is None else sum(1 + arch.ptx for arch in record.archs)
    return gaps.count(None), sum(gap or 0 for gap in gaps), surplus_extensions, surplus_code


def bucket_of(build: Record | Spec) -> str:
    """Name the cache folder by source, rules and target. This is part of the stored format.

    Each part is hashed alone, so two names show how many parts differ. A collision is harmless:
    it puts records into one folder, and `differences` still tells them apart. Only --package and
    --env add the last part, which hides the folder from the releases that do not know them.
    """
    target = build.target
    parts = (
        build.revision.digest,
        build.rules,
        build.user_patches,
        (target.python, target.abi),
        target.platform,
        _torch_identity(target),
        *([(build.package, build.env)] if build.package or build.env else []),
    )
    hashes = (hashlib.sha256(json.dumps(part).encode()).hexdigest() for part in parts)
    return "".join(digest[:_PART_LENGTH] for digest in hashes)


def differ_only_in_rules(one: str, other: str) -> bool:
    """Tell whether two bucket names are equal outside their second part, the rules' hash."""
    return (
        one[:_PART_LENGTH] == other[:_PART_LENGTH]
        and one[2 * _PART_LENGTH :] == other[2 * _PART_LENGTH :]
    )


def bucket_distance(one: str, other: str) -> int:
    pairs = zip_longest(wrap(one, _PART_LENGTH), wrap(other, _PART_LENGTH))
    return sum(a != b for a, b in pairs)


def _torch_identity(target: Target) -> tuple[object, ...]:
    return target.torch, target.cuda, target.hip, target.cxx11_abi, target.torch_commit


def _unequal(record: Record, spec: Spec) -> Iterator[str]:
    built, wanted = record.target, spec.target
    if (record.package, record.revision.subdirectory) != (spec.package, spec.revision.subdirectory):
        yield "is of another package"
    yield from _other_variables(record, spec)
    if record.revision.digest != spec.revision.digest:
        yield f"is built from {_source(record.revision)}, not {_source(spec.revision)}"
    else:
        yield from spec.broken_conditions(record)
    if record.user_patches != spec.user_patches:
        yield f"has {_patches(record.user_patches)}, not {_patches(spec.user_patches)}"
    if (built.python, built.abi) != (wanted.python, wanted.abi):
        yield f"is for Python {built.python} ({built.abi}), not {wanted.python} ({wanted.abi})"
    if built.platform != wanted.platform:
        yield f"is for {built.platform}, not {wanted.platform}"
    if built.torch != wanted.torch:
        yield f"is for torch {built.torch}, not {wanted.torch}"
    elif _torch_identity(built) != _torch_identity(wanted):
        yield f"is for torch {built.torch} with {_torch_build(built)}, not {_torch_build(wanted)}"
    elif other := built.other_build(wanted):
        yield f"is for {other}"


def _source(revision: Revision) -> str:
    name = revision.ref or (revision.commit or "")[:8] or revision.origin
    return f"{name} (content {revision.digest[:8]})"


def _patches(digests: Sequence[str]) -> str:
    return " ".join(f"--patch {digest[:8]}" for digest in digests) or "no --patch"


def _other_variables(record: Record, spec: Spec) -> Iterator[str]:
    unequal = {*with_digests(record.env)} ^ {*with_digests(spec.env)}
    for name in sorted({*names_of(unequal)}):
        if name not in names_of(record.env):
            yield f"is built without --env {name}"
        elif name not in names_of(spec.env):
            yield f"is built with --env {name}, which was not given"
        else:
            yield f"is built with another value of --env {name}"


def _torch_build(target: Target) -> str:
    traits = [
        f"CUDA {target.cuda}" if target.cuda else "no CUDA",
        f"ROCm {target.hip}" if target.hip else "",
        "the C++11 ABI" if target.cxx11_abi else "the old C++ ABI",
        f"commit {target.torch_commit[:8]}" if target.torch_commit else "",
    ]
    return " and ".join(filter(None, traits))


def _missing_archs(record: Record, spec: Spec) -> Iterator[str]:
    built = f"code for {_listed(record.archs)}" if record.archs else "no device code"
    if spec.archs is None:
        if not record.all_archs:
            yield f"has {built}, and every architecture is wanted"
        return
    if missing := _unserved(record, spec.archs, spec, spec.driver_cuda):
        if _unserved(record, missing, spec, record.cuda):  # even with a driver as new as its nvcc
            yield f"has {built}, and {_listed(missing)} is wanted"
        else:
            yield f"has only PTX for {_listed(missing)}, from {_too_new(record, spec)}"
    elif not driver_runs_machine_code(spec.driver_cuda, record.cuda):
        yield f"is built with {_too_new(record, spec)}"


def _unserved(record: Record, wanted: Sequence[Arch], spec: Spec, driver: str | None) -> list[Arch]:
    def serves(arch: Arch, gpu: Arch) -> bool:
        if spec.archs_detected:
            return arch.runs_on(gpu, record.cuda, driver)
        return arch.covers(gpu, record.cuda)

    others = (gpu for gpu in wanted if str(gpu) not in record.asked_archs)  # a build gives the same
    return [gpu for gpu in others if not any(serves(arch, gpu) for arch in record.archs)]


def _too_new(record: Record, spec: Spec) -> str:
    limit = f"supports only CUDA {spec.driver_cuda}" if spec.driver_cuda else "may be older"
    return f"nvcc {record.cuda}, and the driver {limit}"


def _listed(archs: Sequence[Arch]) -> str:
    return ", ".join(map(str, archs))


def _missing_extensions(record: Record, spec: Spec) -> Iterator[str]:
    if spec.extensions == ("all",):
        if not record.all_extensions:
            yield f"has {', '.join(record.extensions) or 'no extension'}, and all are wanted"
        return
    missing = [
        f"{name} ({record.left_out[name]})" if name in record.left_out else name
        for name in spec.extensions
        if name not in record.extensions
    ]
    if missing:
        yield f"lacks {', '.join(missing)}"


def _unwanted_tools(record: Record, spec: Spec) -> Iterator[str]:
    tools = {
        "the engine": (record.engine, spec.engine),
        "nvcc": (record.nvcc, spec.nvcc),
        "the compiler": (record.cxx, spec.cxx),
    }
    for name, (used, wanted) in tools.items():
        # A compiler that the build had no use for cannot have been the wrong one.
        if used and wanted and used != wanted:
            yield f"is built with {name} {used}, not {wanted}"
    if record.cxx == spec.cxx and record.cxx_digest not in (None, spec.cxx_digest) and spec.cxx:
        yield "is built with another program than --cxx names now"
    if record.cuda_check_relaxed and not spec.allow_cuda_minor_mismatch:
        yield "is built with --allow-cuda-minor-mismatch, which was not given"


def _gap(record: Record, gpu: Arch) -> int | None:
    """Count minor versions from a GPU to its best machine code; None if there is only PTX."""
    running = (arch for arch in record.archs if arch.machine_code_runs_on(gpu, record.cuda))
    return min((abs(gpu.minor - arch.minor) for arch in running), default=None)
