"""Describe the environment in a few labelled lines, for a bug report."""

import os
import platform
from collections import Counter
from collections.abc import Iterable, Iterator

from apex_build.core.arch import arch_list
from apex_build.core.errors import Finding
from apex_build.core.toolchain import HostCompiler
from apex_build.core.version import __version__, installed_commit, spell_version
from apex_build.diagnose.doctor.environment_info import EnvironmentInfo
from apex_build.toolchain.compilers.choice import describe

_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "TORCH_CUDA_ARCH_LIST"),
    *("CC", "CXX", "PYTHONPATH", "LD_LIBRARY_PATH"),
)


def summarise(info: EnvironmentInfo) -> dict[str, list[str]]:
    """Return lines by label, as they appear under `environment` in the JSON."""
    compilers = (describe(c) if isinstance(c, HostCompiler) else str(c) for c in info.compilers)
    rows: dict[str, Iterable[str]] = {
        "apex-build": [spell_version(__version__, installed_commit())],
        "system": [platform.platform()],
        "python": [f"{info.files.python_version} at {info.python}"],
        "torch": _torch(info),
        "apex": _apex(info),
        "extensions": _extensions(info),
        "driver": filter(None, [info.driver]),
        "gpus": (f"{n} x {gpu.name} ({gpu.arch})" for gpu, n in Counter(info.gpus).items()),
        "toolkits": map(str, info.toolkits),
        "compilers": compilers,
        "build": _build(info),
        "variables": (f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ),
    }
    return {label: list(lines) for label, lines in rows.items()}


def _torch(info: EnvironmentInfo) -> Iterator[str]:
    if info.interpreter:
        target = info.interpreter.target
        backend = f"CUDA {target.cuda}" if target.cuda else "ROCm" if target.hip else "CPU only"
        yield f"{target.torch}, {backend}, in {info.interpreter.torch_dir}"


def _apex(info: EnvironmentInfo) -> Iterator[str]:
    files = info.files
    if files.apex:
        yield f"{files.apex.path}: {_result(info, 'apex')}"
    yield from map(str, files.managed)
    if record := files.record:
        gpus = f" and {arch_list(record.archs)}" if record.archs else ""
        yield f"built by apex-build from {record.revision}, for torch {record.target.torch}{gpus}"
        if record.tool_version:
            yield f"that apex-build was {spell_version(record.tool_version, record.tool_commit)}"


def _extensions(info: EnvironmentInfo) -> Iterator[str]:
    for name in info.files.modules:
        code = "; ".join(map(str, info.device_code.get(name, ())))
        yield f"{name}: {_result(info, name)}" + (f", holds {code}" if code else "")
    for other in info.others:
        loaded = sum(_result(info, str(file)) == "imports" for file in other.files)
        name = " ".join(filter(None, [other.install.name, other.install.version]))
        code = ", ".join(info.built_archs(map(str, other.files)))
        yield f"{name}: {loaded} of {len(other.files)} files load" + (code and f", for {code}")


def _result(info: EnvironmentInfo, name: str) -> str:
    return info.attempts[name].result if name in info.attempts else "not imported"


def _build(info: EnvironmentInfo) -> Iterator[str]:
    if isinstance(info.build, Finding):
        yield f"not possible: {info.build.cause}"
    elif info.build:
        yield from (f"would use {part}" for part in info.build.summary)
