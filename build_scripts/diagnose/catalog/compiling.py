"""Compiles that fail although the compilers are the right ones."""

import re

from apex_build.core.tables import table
from apex_build.diagnose.context import MatchContext, is_before
from apex_build.diagnose.diagnosis import Diagnosis, Facts
from apex_build.diagnose.patterns import Pattern, missing_header

_COMPILING = (
    r"-c [\w/.+-]+\.(?:cu|cpp)|-std=c\+\+\d\d|code=sm_\d+|Compiling objects|Building wheel for"
)


def _too_old_or_new(ctx: MatchContext) -> Facts:
    """Compare the architecture with the first CUDA that knew it, and that with torch's."""
    number = re.sub(r"\D", "", ctx.fact("arch") or "")
    releases = table("compilers")["cuda"]
    knowing = [cuda for cuda, row in releases.items() if number in row["archs"].split()]
    if not knowing:
        return {}
    if knowing[-1] != [*releases][-1] and not is_before(ctx.toolkit(), knowing[0]):
        return {"last": knowing[-1], "needed": f"{knowing[-1]} or older"}
    is_torch_old = is_before(ctx.torch_cuda() or "0", knowing[0])
    return {"first": knowing[0], "needed": f"{knowing[0]} or newer" if is_torch_old else None}


ENTRIES = (
    Diagnosis(
        "arch-unsupported",
        Pattern("Unsupported gpu architecture", then=r"(?:'(?P<arch>(?:compute|sm)_\d+[af]?)')?"),
        Pattern("is not defined for option 'gpu-", after=r"Value '(?P<arch>\w+)'"),
        facts=_too_old_or_new,
        cause="This nvcc[[ (CUDA {nvcc})]] cannot compile for a requested GPU architecture"
        "[[, {arch}]].[[ That needs CUDA {first} or newer.]][[ No CUDA after {last} has it.]]",
        fix="[[If that is your GPU, first install a torch for CUDA {needed}. ]]This takes the nvcc "
        "of torch's CUDA, and builds for your GPUs alone:\n  {build} --arch auto --install",
    ),
    Diagnosis(
        "arch-list-invalid",
        Pattern("Unknown CUDA arch (", then=r"(?P<arch>[^(){}]{0,80})\)"),
        cause="torch does not know the architecture[[ `{arch}`]]: TORCH_CUDA_ARCH_LIST is "
        "misspelt, or the GPU is newer or older than this torch supports.",
        fix="Unset TORCH_CUDA_ARCH_LIST, then:\n  {build} --arch auto --install\n"
        "A GPU that is newer than torch needs a newer torch first.",
    ),
    Diagnosis(
        "arch-list-invalid",
        Pattern("list index out of range", after=r"(?:_cuda_arch_flags|arch_list\[-1])[^/]{0,160}"),
        cause="No GPU is visible, as in `docker build` or on a login node, and "
        "TORCH_CUDA_ARCH_LIST is not set, so torch has no architecture to build for.",
        fix="Name the GPUs that will run it, for example:\n  {build} --arch A100,H100 --install",
    ),
    Diagnosis(
        "out-of-memory",
        Pattern("Killed signal terminated program", "Killed (program cc1"),
        Pattern("已杀死 signal terminated program", "已杀死 (program cc1", "已杀死(程序 cc1"),
        Pattern("died due to signal 9", after=r"'(?:cicc|ptxas|cudafe\+\+|gcc|g\+\+)'"),
        Pattern("virtual memory exhausted", "cc1plus: out of memory", "LLVM ERROR: out of memory"),
        Pattern("Catastrophic error: out of memory", "catastrophic error: out of memory"),
        Pattern("compiler is out of heap space", "FAILED: [code=137]"),
        Pattern("Killed", after=r"\.cu\.o|-std=c\+\+\d\d|-D_GLIBCXX_USE_CXX11_ABI=\d|code=sm_\d+"),
        Pattern("Killed", then=r"ninja: build stopped|\[\d+/\d+\] [\w/.+-]{0,200}(?:nvcc|c\+\+)"),
        Pattern("nvcc' failed with exit code 137", "nvcc' failed with exit status 137"),
        # Slurm, Kubernetes and docker kill the whole job, and the compiler says nothing.
        Pattern(
            *("oom-kill event", "oom_kill event", "OOMKilled", "exit code: 137"),
            after=rf"(?:{_COMPILING})(?:(?!Successfully|Traceback|done|finished).)*",
        ),
        cause="The compiler ran out of memory: ninja starts one for each core.",
        fix="Run one at a time:\n  {build} --jobs 1 --install",
        fix_on={"JIT": "Run the program with MAX_JOBS=1 in its environment."},
    ),
    Diagnosis(
        "submodule-missing",
        missing_header("cutlass/", "cute/", "glm/", "cudnn_frontend.h"),
        cause="A git submodule, with `{header}`, is missing from the tree or at the wrong commit.",
        facts=lambda ctx: {"ext": "all"},
        fix="In a clone, run `git submodule update --init --recursive` first. From a git URL, "
        "apex-build fetches them:\n  {build} --install",
    ),
    Diagnosis(
        "windows-source",
        Pattern("identifier 'uint' is undefined", "function('isfinite<", "identifier 'isfinite<"),
        Pattern("unresolved external symbol cublas", "You've instantiated std::aligned_storage"),
        cause="The code is written for gcc and Linux, and MSVC does not take it.",
        fix="apex-build's `msvc-` rules repair the common cases:\n  {build} --install",
    ),
    Diagnosis(
        "ninja-edited",
        Pattern(".o: No such file", after=r"(?:\+\+: error:|ld: cannot find)[^:]*"),
        Pattern("environment variable MAX_JOBS=N)", then=r"1\.\d+\.\d"),
        fallback=1,
        cause="ninja compiled nothing, so there is nothing to link. That happens when `ninja -v` "
        "in torch/utils/cpp_extension.py was changed to `ninja --version`, as some forums advise.",
        fix="That only hides an error. Undo it, or reinstall torch. Then:\n  {build} --install",
    ),
)
