"""Do torch, apex and its extensions load, and were they built for this torch?"""

import re
from collections.abc import Iterator
from dataclasses import replace

from apex_build.apex.diagnose import explain_text
from apex_build.apex.doctor.environment_info import Survey
from apex_build.apex.doctor.import_attempts import Attempt
from apex_build.core.errors import Finding

# Every revision's cuda_ext has these two.
_ESSENTIAL = ("amp_C", "fused_layer_norm_cuda")
# A traceback's heading, its underlining, and our own and importlib's frames with their code.
_NOISE = re.compile(
    r"^Traceback \(most recent.*|^ *[~^]+\s*$"
    r"|^ *File .*(inspect_imports\.py|<frozen importlib|importlib[/\\]__init__\.py).*(\n {4}.*)*",
    re.MULTILINE,
)


def broken_torch(survey: Survey) -> Iterator[Finding]:
    if survey.no_torch:
        yield survey.no_torch
    elif not (attempt := survey.attempts["torch"]).ok:
        fix = "Repair or reinstall torch first: nothing of apex can work without it."
        if attempt.result == "hangs":
            fix += " On a slow file system, try again with a longer --timeout."
        yield Finding("torch-broken", f"`import torch` {_verb(attempt)}.", fix, _evidence(attempt))


def failed_imports(survey: Survey) -> Iterator[Finding]:
    torch = survey.attempts.get("torch")
    if torch and torch.ok:
        yield from (_explained(survey, each) for each in survey.attempts.values() if not each.ok)


def _explained(survey: Survey, attempt: Attempt) -> Finding:
    known = explain_text(attempt.output, survey.interpreter) if attempt.result == "raises" else ()
    rebuild = f"Build apex again for this torch:\n  {survey.rebuild()}"
    if known:
        # A log cannot tell which extensions and packages a rebuild has to keep.
        fix = rebuild if known[0].id in ("abi-mismatch", "cuda-runtime-missing") else known[0].fix
        return replace(known[0], fix=fix, evidence=_evidence(attempt)[-1:])
    if attempt.result == "hangs":
        rebuild += "\nOn a slow file system, first try again with a longer --timeout."
    kind = {"raises": "failed", "crashes": "crashed", "hangs": "hung"}[attempt.result]
    cause = f"`import {attempt.name}` {_verb(attempt)}."
    return Finding(f"import-{kind}", cause, rebuild, _evidence(attempt))


def _verb(attempt: Attempt) -> str:
    crash = f"ends Python with {attempt.ending}"
    return {"raises": "fails", "crashes": crash, "hangs": "hangs"}[attempt.result]


def _evidence(attempt: Attempt) -> tuple[str, ...]:
    """faulthandler prints the innermost frame first, and a traceback last."""
    output = _NOISE.sub("", attempt.output)
    lines = [line.strip()[:500] for line in output.splitlines() if line.strip()]
    starts = (at for at, line in enumerate(lines) if line.startswith(("Timeout (", "Fatal Python")))
    start = next(starts, None)
    return tuple(lines[-4:] if start is None else lines[start : start + 4])


def other_torch(survey: Survey) -> Iterator[Finding]:
    """An extension for another torch can load and still compute nonsense."""
    record = survey.layout.record
    if not record or not record.modules or not survey.interpreter:
        return
    then, now = record.target, survey.interpreter.target
    if any(
        getattr(then, field) != getattr(now, field)
        for field in ("torch_series", "cuda", "cxx11_abi", "torch_commit")
    ):
        yield Finding(
            "abi-mismatch",
            f"apex was built for torch {then.torch}, and the installed torch is {now.torch}.",
            f"Build apex again for this torch:\n  {survey.rebuild()}",
            (f"built with CUDA {then.cuda}; the installed torch has CUDA {now.cuda}",),
        )


def missing_extensions(survey: Survey) -> Iterator[Finding]:
    layout = survey.layout
    expected = [module.name for module in layout.record.modules] if layout.record else _ESSENTIAL
    missing = [name for name in expected if name not in layout.modules]
    if not layout.has_apex or not layout.apex or not missing:
        return
    beside = layout.apex.path.parent
    foreign = [path for name in missing for path in sorted(beside.glob(f"{name}.cp*"))]
    yield Finding(
        "extension-missing",
        "The installed apex lacks compiled extensions."
        if layout.modules or foreign
        else "The installed apex is Python-only: its fused optimizers and layers will not work.",
        f"Build it with them:\n  {survey.rebuild(*missing)}",
        (f"no module {', '.join(missing)}", *(f"{path} is for another Python" for path in foreign)),
    )


def no_distributed(survey: Survey) -> Iterator[Finding]:
    torch = survey.attempts.get("torch")
    if torch and torch.distributed is False:
        yield Finding(
            "distributed-unavailable",
            "This torch is built without torch.distributed, which apex.parallel, "
            "apex.transformer and every launcher need.",
            "Install a newer torch, or an official build of it.",
            ("torch.distributed.is_available() is False",),
        )
