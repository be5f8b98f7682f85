"""Compiles that fail although the compilers are the right ones."""

import re

from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import Diagnosis, Facts
from apex_build.diagnose.patterns import Pattern, missing_header

_PATCHED = "apex-build repairs this before it compiles:\n  {build} --install"
_COMPILING = (
    r"-c [\w/.+-]+\.(?:cu|cpp)|-std=c\+\+\d\d|code=sm_\d+|Compiling objects|Building wheel for apex"
)


def _too_old_or_new(ctx: MatchContext) -> Facts:
    number = int(re.sub(r"\D", "", ctx.fact("arch") or "")[:3] or 0)
    if 0 < number <= 72 and not (ctx.fact("nvcc") or "").startswith(("6.", "7.", "8.")):
        return {"why": "The toolkit has dropped it, as CUDA 13 did with all below 7.5."}
    return {"why": "The toolkit is older than that architecture." if number else None}


ENTRIES = (
    Diagnosis(
        "arch-unsupported",
        Pattern("Unsupported gpu architecture", then=r"(?:'(?P<arch>(?:compute|sm)_\d+[af]?)')?"),
        Pattern("is not defined for option 'gpu-", after=r"Value '(?P<arch>\w+)'"),
        example="nvcc fatal   : Unsupported gpu architecture 'compute_89'",
        facts=_too_old_or_new,
        cause="This nvcc[[ (CUDA {nvcc})]] cannot compile for a requested GPU architecture"
        "[[, {arch}]].[[ {why}]]",
        fix="apex-build drops apex's hard-coded architectures, and builds for your GPUs:\n"
        "  {build} --arch auto --install\n"
        "If torch's own CUDA does not support your GPU, change torch first.",
    ),
    Diagnosis(
        "arch-list-invalid",
        Pattern("Unknown CUDA arch (", then=r"(?P<arch>[^(){}]{0,80})\)"),
        example="ValueError: Unknown CUDA arch (8.9) or GPU not supported",
        cause="torch does not know the architecture[[ `{arch}`]]: TORCH_CUDA_ARCH_LIST is "
        "misspelt, or the GPU is newer or older than this torch supports.",
        fix="Unset TORCH_CUDA_ARCH_LIST, then:\n  {build} --arch auto --install\n"
        "A GPU that is newer than torch needs a newer torch first.",
    ),
    Diagnosis(
        "arch-list-invalid",
        Pattern("list index out of range", after=r"(?:_cuda_arch_flags|arch_list\[-1])[^/]{0,160}"),
        example='  File "cpp_extension.py", line 1980, in _get_cuda_arch_flags\n'
        "IndexError: list index out of range",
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
        example="c++: fatal error: Killed signal terminated program cc1plus",
        cause="The compiler ran out of memory. Each one takes a gigabyte or more, and ninja "
        "starts one for every core.",
        fix="apex-build fits the number of jobs to the memory. To be safe, run one at a time:\n"
        "  {build} --jobs 1 --install",
    ),
    Diagnosis(
        "submodule-missing",
        missing_header("cutlass/", "cudnn_frontend.h"),
        example="fatal error: cudnn_frontend.h: No such file or directory",
        cause="A git submodule (cutlass or cudnn-frontend) is missing from the source tree, as "
        "in a zip download, or is at the wrong commit.",
        fix="In a clone, run `git submodule update --init --recursive`. Or have apex-build get "
        "the headers, with your extensions in --ext:\n  {build} --ext all --install",
    ),
    Diagnosis(
        "dispatch-type",
        Pattern(
            "at::DeprecatedTypeProperties' to '",
            after=r"(?:convert|conversion)[^']{0,40}'(?:const)?",
            then=r"(?:const)?(?:c10|at|torch::headeronly)::ScalarType'",
        ),
        example="error: cannot convert 'const at::DeprecatedTypeProperties' to 'c10::ScalarType'",
        cause="The code passes `tensor.type()` to AT_DISPATCH, which torch 2.6 and newer refuse.",
        fix=_PATCHED,
    ),
    Diagnosis(
        "thc-removed",
        missing_header("THC/", "THC.h", "TH/"),
        Pattern(
            *("'AT_CHECK'", "'THCudaCheck'", "'THCState'", "'THCCeilDiv'"),
            then="was not declared|is undefined|does not name a type|: identifier not found",
        ),
        example="fatal error: THC/THC.h: No such file or directory",
        cause="The code is older than this torch, which no longer has the THC headers or AT_CHECK.",
        fix=_PATCHED,
    ),
    Diagnosis(
        "windows-source",
        Pattern("identifier 'uint' is undefined", "function('isfinite<", "identifier 'isfinite<"),
        Pattern("unresolved external symbol cublas", "You've instantiated std::aligned_storage"),
        example='csrc/multi_tensor_lamb.cu(69): error: identifier "uint" is undefined',
        cause="The code is written for gcc and Linux, and MSVC does not take it.",
        fix=_PATCHED,
    ),
    Diagnosis(
        "ninja-edited",
        Pattern(".o: No such file", after=r"(?:\+\+: error:|ld: cannot find)[^:]*"),
        Pattern("environment variable MAX_JOBS=N)", then=r"1\.\d+\.\d"),
        example="g++: error: build/csrc/flatten_unflatten.o: No such file or directory",
        fallback=1,
        cause="ninja compiled nothing, so there is nothing to link. That happens when `ninja -v` "
        "in torch/utils/cpp_extension.py was changed to `ninja --version`, as some forums advise.",
        fix="The edit only hides a compiler's error. Undo it, or reinstall torch. Then:\n"
        "  {build} --install",
    ),
)
