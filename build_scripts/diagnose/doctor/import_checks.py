"""Checks that torch and the extensions load, and were built for this torch."""

import re
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from apex_build.core.errors import Finding
from apex_build.core.secrets import mask
from apex_build.diagnose import explain_text
from apex_build.diagnose.doctor.environment_info import EnvironmentInfo
from apex_build.diagnose.doctor.extensions import record_of
from apex_build.diagnose.doctor.import_attempts import ImportAttempt

# Every revision's cuda_ext has these two.
_ESSENTIAL = ("amp_C", "fused_layer_norm_cuda")
_MISFITS = ("abi-mismatch", "cuda-runtime-missing", "libstdcxx-too-old")
# A traceback's heading, its underlining, and our own and importlib's frames with their code.
_NOISE = re.compile(
    r"^Traceback \(most recent.*|^ *[~^]+\s*$"
    r"|^ *File .*(inspect_imports\.py|<frozen importlib|importlib[/\\]__init__\.py).*(\n {4}.*)*",
    re.MULTILINE,
)


def broken_torch(info: EnvironmentInfo) -> Iterator[Finding]:
    if info.no_torch:
        yield info.no_torch
    elif not (attempt := info.attempts["torch"]).ok:
        fix = "Repair or reinstall torch first: no extension can work without it."
        if attempt.result == "hangs":
            fix += " On a slow file system, try again with a longer --timeout."
        yield Finding("torch-broken", f"`import torch` {attempt.verb}.", fix, _evidence(attempt))


def failed_imports(info: EnvironmentInfo) -> Iterator[Finding]:
    torch = info.attempts.get("torch")
    if not (torch and torch.ok):
        return
    failed = {name: attempt for name, attempt in info.attempts.items() if not attempt.ok}
    for other in info.others:
        # Any other failure proves nothing: its package may first load what the file needs.
        for attempt in filter(None, (failed.pop(str(file), None) for file in other.files)):
            known = explain_text(attempt.output, info.interpreter, other.install.name)
            if known and known[0].id in _MISFITS:
                yield replace(known[0], fix=info.repair(other), evidence=_evidence(attempt)[-1:])
    yield from (_diagnose(info, attempt) for attempt in failed.values())


def _diagnose(info: EnvironmentInfo, attempt: ImportAttempt) -> Finding:
    known = explain_text(attempt.output, info.interpreter) if attempt.result == "raises" else ()
    rebuild = f"Build apex again for this torch:\n  {info.rebuild()}"
    if known:
        # A log cannot tell which extensions and packages a rebuild has to keep.
        fix = rebuild if known[0].id in _MISFITS[:2] else known[0].fix
        return replace(known[0], fix=fix, evidence=_evidence(attempt)[-1:])
    if attempt.result == "hangs":
        rebuild += "\nOn a slow file system, first try again with a longer --timeout."
    kind = {"raises": "failed", "crashes": "crashed", "hangs": "hung"}[attempt.result]
    cause = f"`import {attempt.name}` {attempt.verb}."
    return Finding(f"import-{kind}", cause, rebuild, _evidence(attempt))


def _evidence(attempt: ImportAttempt) -> tuple[str, ...]:
    """Return the four lines closest to the error: faulthandler has them first, a traceback last."""
    output = _NOISE.sub("", mask(attempt.output))
    lines = [line.strip()[:500] for line in output.splitlines() if line.strip()]
    starts = (at for at, line in enumerate(lines) if line.startswith(("Timeout (", "Fatal Python")))
    start = next(starts, None)
    return tuple(lines[-4:] if start is None else lines[start : start + 4])


def built_for_other_torch(info: EnvironmentInfo) -> Iterator[Finding]:
    """Compare build records with torch. A mismatched extension may load and compute nonsense."""
    built = [("apex", info.files.record, f"Build apex again for this torch:\n  {info.rebuild()}")]
    built += [(e.install.name, record_of(e.install), info.repair(e)) for e in info.others]
    abi = attrgetter("torch_series", "cuda", "cxx11_abi", "torch_commit")
    for name, record, fix in built:
        if not record or not record.modules or not info.interpreter:
            continue
        then, now = record.target, info.interpreter.target
        if (build := then.other_build(now)) or abi(then) != abi(now):
            other = build or f"torch {then.torch}, and the installed torch is {now.torch}"
            evidence = f"built with CUDA {then.cuda}; the installed torch has CUDA {now.cuda}"
            yield Finding("abi-mismatch", f"{name} was built for {other}.", fix, (evidence,))


def missing_extensions(info: EnvironmentInfo) -> Iterator[Finding]:
    files = info.files
    expected = [module.name for module in files.record.modules] if files.record else _ESSENTIAL
    missing = [name for name in expected if name not in files.modules]
    if not files.has_apex or not files.apex or not missing:
        return
    beside = files.apex.path.parent
    foreign = [path for name in missing for path in sorted(beside.glob(f"{name}.cp*"))]
    yield Finding(
        "extension-missing",
        "The installed apex lacks compiled extensions."
        if files.modules or foreign
        else "The installed apex is Python-only: its fused optimizers and layers will not work.",
        f"Build it with them:\n  {info.rebuild(*missing)}",
        (f"no module {', '.join(missing)}", *(f"{path} is for another Python" for path in foreign)),
    )


def no_distributed(info: EnvironmentInfo) -> Iterator[Finding]:
    torch = info.attempts.get("torch")
    if torch and torch.distributed is False:
        yield Finding(
            "distributed-unavailable",
            "This torch is built without torch.distributed, which apex.parallel, "
            "apex.transformer and every launcher need.",
            "Install a newer torch, or an official build of it.",
            ("torch.distributed.is_available() is False",),
        )
