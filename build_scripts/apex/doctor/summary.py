"""The environment in a few labelled lines, as a bug report needs it."""

import os
import platform
from collections import Counter
from collections.abc import Iterable, Iterator

from apex_build.apex.doctor.environment_info import Survey
from apex_build.core.arch import arch_list
from apex_build.core.errors import Finding
from apex_build.core.toolchain import HostCompiler
from apex_build.toolchain.compilers.choice import describe

_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "TORCH_CUDA_ARCH_LIST"),
    *("CC", "CXX", "PYTHONPATH", "LD_LIBRARY_PATH"),
)


def summarise(survey: Survey) -> dict[str, list[str]]:
    """The keys are those of `environment` in the JSON."""
    compilers = (describe(c) if isinstance(c, HostCompiler) else str(c) for c in survey.compilers)
    rows: dict[str, Iterable[str]] = {
        "system": [platform.platform()],
        "python": [f"{survey.layout.python_version} at {survey.python}"],
        "torch": _torch(survey),
        "apex": _apex(survey),
        "extensions": _extensions(survey),
        "driver": filter(None, [survey.driver]),
        "gpus": (f"{n} x {gpu.name} ({gpu.arch})" for gpu, n in Counter(survey.gpus).items()),
        "toolkits": map(str, survey.toolkits),
        "compilers": compilers,
        "build": _build(survey),
        "variables": (f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ),
    }
    return {label: list(lines) for label, lines in rows.items()}


def _torch(survey: Survey) -> Iterator[str]:
    if survey.interpreter:
        target = survey.interpreter.target
        backend = f"CUDA {target.cuda}" if target.cuda else "ROCm" if target.hip else "CPU only"
        yield f"{target.torch}, {backend}, in {survey.interpreter.torch_dir}"


def _apex(survey: Survey) -> Iterator[str]:
    layout = survey.layout
    if layout.apex:
        yield f"{layout.apex.path}: {_result(survey, 'apex')}"
    yield from map(str, layout.managed)
    if record := layout.record:
        revision = record.revision.ref or record.revision.commit or record.revision.origin
        gpus = f" and {arch_list(record.archs)}" if record.archs else ""
        yield f"built by apex-build from {revision}, for torch {record.target.torch}{gpus}"


def _extensions(survey: Survey) -> Iterator[str]:
    for name in survey.layout.modules:
        code = "; ".join(map(str, survey.device_code.get(name, ())))
        yield f"{name}: {_result(survey, name)}" + (f", holds {code}" if code else "")


def _result(survey: Survey, name: str) -> str:
    return survey.attempts[name].result if name in survey.attempts else "not imported"


def _build(survey: Survey) -> Iterator[str]:
    if isinstance(survey.build, Finding):
        yield f"not possible: {survey.build.cause}"
    elif survey.build:
        yield from (f"would use {part}" for part in survey.build.summary)
