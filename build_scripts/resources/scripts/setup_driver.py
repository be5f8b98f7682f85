"""Run a tree's setup.py with apex-build's toolchain. On its own, this is the reference engine."""

import json
import os
import re
import runpy
import sys
from typing import Any, Callable, Dict, List, Optional

import setuptools
import torch
from torch.utils import cpp_extension

Settings = Dict[str, Any]
real_setup = setuptools.setup
ARCH_FLAG = re.compile(r"-(gencode|arch|-generate-code|-gpu-architecture)\b")


def through_links(path: str, links: Dict[str, str]) -> str:
    """Spell `path` by the workspace's link to the innermost folder that holds it."""
    real = os.path.realpath(path)
    holders = [folder for folder in links if (real + os.sep).startswith(folder + os.sep)]
    if not holders or os.path.abspath(path).startswith(os.path.dirname(os.getcwd()) + os.sep):
        return path
    folder = max(holders, key=len)
    return links[folder] + real[len(folder) :]


def without_threads(flags: List[str]) -> List[str]:
    """Drop nvcc's `--threads N`, which would run more compilers than there is room for."""
    flags = [flag for flag in flags if not flag.startswith(("--threads=", "-t="))]
    counts = {n + 1 for n, flag in enumerate(flags) if flag in ("--threads", "-t")}
    return [flag for n, flag in enumerate(flags) if n not in counts and n + 1 not in counts]


def adapt(extension: Any, settings: Settings) -> None:
    links = settings["links"]
    # glob's order depends on the file system.
    extension.sources = sorted(map(str, extension.sources))
    extension.include_dirs = [through_links(str(path), links) for path in extension.include_dirs]
    extension.library_dirs = [through_links(path, links) for path in extension.library_dirs]
    extension.extra_link_args = extension.extra_link_args + settings["link_flags"]
    if "cudart" in extension.libraries:
        extension.include_dirs += settings["include_dirs"]
        extension.library_dirs += settings["library_dirs"]
    flags = extension.extra_compile_args
    if isinstance(flags, dict):
        # Before torch 1.7 or so, a missing key is a KeyError.
        flags.update(cxx=flags.get("cxx", []), nvcc=without_threads(flags.get("nvcc", [])))


def adapt_torch(settings: Settings) -> None:
    def arch_flags(flags: Optional[List[str]] = None) -> List[str]:
        """Replace torch's, which refuses the `f` suffix and architectures newer than itself."""
        return [] if any(map(ARCH_FLAG.match, flags or [])) else list(settings["arch_flags"])

    def build_extensions(command: Any) -> None:
        compiler = command.compiler
        compiler.include_dirs = [through_links(p, settings["links"]) for p in compiler.include_dirs]
        real_build_extensions(command)

    real_build_extensions = cpp_extension.BuildExtension.build_extensions
    cpp_extension.BuildExtension.build_extensions = build_extensions
    cpp_extension._get_cuda_arch_flags = arch_flags
    cpp_extension.CUDA_HOME = os.environ.get("CUDA_HOME")  # torch would fall back on a guess
    if settings["pretended_gpu"]:
        torch.cuda.is_available = lambda: True
        torch.cuda.device_count = lambda: 1
        torch.cuda.get_device_capability = lambda *device: tuple(settings["pretended_gpu"])


def run_setup(settings: Settings, extensions: List[str], setup: Callable[..., Any]) -> None:
    """Run setup.py as `setup.py build --EXTENSION ...`, with `setup` in place of setuptools'."""

    def adapted_setup(**arguments: Any) -> None:
        for extension in arguments.get("ext_modules") or []:
            adapt(extension, settings)
        if settings["own_wheel"]:  # with these, setup.py would download eggs, or a ready wheel
            arguments.pop("setup_requires", None)
            arguments.get("cmdclass", {}).pop("bdist_wheel", None)
        setup(**arguments)

    setuptools.setup = adapted_setup
    # bdist_wheel runs `build` itself. After a `build`, it would compile every file again.
    packing = ["bdist_wheel", "--dist-dir", settings["own_wheel"]] if settings["own_wheel"] else []
    sys.argv = ["setup.py", *packing, "build", "--build-lib", settings["built"]]
    sys.argv += ["--build-temp", settings["temp"]]
    sys.argv += [settings["extensions"][name] for name in extensions]
    sys.path[0] = os.getcwd()
    runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")


def main() -> None:
    settings = json.loads(sys.argv[1])
    adapt_torch(settings)
    run_setup(settings, list(settings["extensions"]), real_setup)


if __name__ == "__main__":
    main()
