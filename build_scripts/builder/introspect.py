"""Asks the patched setup.py, in the target's Python, what it would build."""

import os
import re
import signal
from collections.abc import Sequence
from typing import Any

from packaging.version import Version

from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core.arch import Arch, normalise
from apex_build.core.errors import Finding, ToolError
from apex_build.core.toolchain import Toolchain
from apex_build.toolchain.python.interpreter import ScriptError, run_script

_GENERATED_CODE = re.compile(r"(?:code=|-arch[= ])\[?\"?((?:sm|compute)_\d+[af]?)")
_COMPILABLE = (".cu", ".cpp", ".cc", ".cxx")


def driver_settings(workspace: Workspace, extensions: Sequence[str]) -> dict[str, Any]:
    """Return the argument of resources/scripts/setup_driver.py."""
    cuda, profile = workspace.toolchain.cuda, workspace.profile
    flags = {name: profile.extension_flag.format(name) for name in extensions}
    newest = max(((arch.major, arch.minor) for arch in workspace.archs), default=None)
    return {
        "extensions": {} if profile.is_generic else flags,
        "own_wheel": workspace.own if profile.is_generic else None,
        "pretended_gpu": newest if profile.is_generic else None,
        "built": workspace.built,
        "temp": workspace.root / "tmp",
        "links": {str(real): link for real, link in workspace.links.items()},
        "include_dirs": cuda.include_dirs if cuda else [],
        "library_dirs": cuda.library_dirs if cuda else [],
        "link_flags": workspace.toolchain.link_flags,
        "arch_flags": [flag for arch in workspace.archs for flag in arch.gencode_flags()],
    }


def describe(workspace: Workspace, extensions: Sequence[str]) -> Recipe:
    """Run setup.py without compiling, and return the modules and commands that it asks for."""
    unsupported = _unsupported_compiler(workspace.toolchain)
    answer = _run_describe(
        workspace, {**driver_settings(workspace, extensions), "record_commands": not unsupported}
    )
    trials = answer["trials"]
    owners = {module: name for name in trials for module in trials[name]["modules"]}
    modules = tuple(
        _module(
            workspace, facts, owners.get(facts["name"], workspace.profile.default_extensions[0])
        )
        for facts in answer["modules"]
    )
    return Recipe(
        version=answer["version"],
        requires=tuple(answer["requires"]),
        modules=modules,
        left_out={
            name: workspace.relative(" ".join(trial["reason"].split()))
            for name, trial in trials.items()
            if not trial["modules"]
        },
        reference_only=unsupported or _unsupported_setup(answer),
        name=answer["name"],
    )


def _unsupported_compiler(toolchain: Toolchain) -> str | None:
    if toolchain.cxx and toolchain.cxx.family == "msvc":
        return "the compiler is MSVC"
    if toolchain.cuda and Version(toolchain.cuda.release) < Version("10.2"):
        return "nvcc before 10.2 cannot list the headers that it reads while compiling"
    return None


def _run_describe(workspace: Workspace, settings: dict[str, Any]) -> Any:
    try:
        return run_script(
            workspace.interpreter.executable,
            "describe",
            settings,
            cwd=workspace.tree,
            env={**workspace.env, "MAX_JOBS": "1"},
            log=workspace.log,
        )
    except ScriptError as error:
        cause, fix = "The tree's setup.py failed.", "Correct it, or choose another --ref."
        if (status := error.completed.status) < 0:
            cause = f"Python died in torch or in the tree's setup.py: {signal.strsignal(-status)}."
            fix = f"See whether {workspace.interpreter.executable} can `import torch` by itself."
        evidence = tuple(map(workspace.relative, error.completed.tail(4)))
        failure = Finding("setup-failed", cause, fix, evidence)
        raise ToolError(failure, error.completed.output) from error


def _unsupported_setup(answer: dict[str, Any]) -> str | None:
    for module in answer["modules"]:
        if module.get("device_link"):
            return f"{module['name']} links its device code separately"
        if module["extra_objects"]:
            return f"{module['name']} links objects that were built elsewhere"
        if odd := [source for source in module["sources"] if not source.endswith(_COMPILABLE)]:
            return f"{odd[0]} is neither C++ nor CUDA"
    obstacle: str | None = answer["obstacle"]
    return obstacle


def _module(workspace: Workspace, facts: dict[str, Any], extension: str) -> Module:
    def path(text: str) -> str:
        return workspace.relative(os.path.normpath(workspace.tree / text)).replace(os.sep, "/")

    def flags(key: str) -> tuple[str, ...]:
        return tuple(
            flag[:2] + path(flag[2:]) if re.match(r"-[IL].", flag) else workspace.relative(flag)
            for flag in facts.get(key, ())
            if flag != "-c"
        )

    has_kernels = any(source.endswith(".cu") for source in facts["sources"])
    return Module(
        name=facts["name"],
        extension=extension,
        sources=tuple(map(path, facts["sources"])),
        include_dirs=tuple(map(path, facts["include_dirs"])),
        libraries=tuple(facts["libraries"]),
        own_flags=flags("own_cxx") + flags("own_nvcc"),
        archs=(_own_archs(facts["own_nvcc"]) or workspace.archs) if has_kernels else (),
        file=facts.get("file", ""),
        cxx_flags=flags("cxx_flags"),
        nvcc_flags=flags("nvcc_flags"),
        link_flags=flags("link_flags"),
    )


def _own_archs(nvcc_flags: Sequence[str]) -> tuple[Arch, ...]:
    """Read the architectures that setup.py fixes for a module in its nvcc flags."""
    return normalise(map(Arch.parse, _GENERATED_CODE.findall(" ".join(nvcc_flags))))
