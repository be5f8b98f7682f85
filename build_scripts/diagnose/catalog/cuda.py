"""A CUDA toolkit that is missing, incomplete or not torch's, and a torch without CUDA."""

from functools import partial

from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import Diagnosis
from apex_build.diagnose.patterns import Pattern, missing_header

_VERSIONS_DIFFER = (
    Pattern(
        "version of Cuda that does not match the version used to compile",
        then=r"(?!.{0,70} Cuda None)(?:.{0,60} compiled with Cuda (?P<cuda>\d+\.\d))?",
    ),
    Pattern(
        "mismatches the version that was used to compile",
        after=r"CUDA version \((?P<nvcc>\d+\.\d)\)",
        then=r".{0,2} PyTorch \((?P<cuda>\d+\.\d)",
    ),
    Pattern(  # newer torch hands the versions to RuntimeError instead of formatting them
        "PyTorch (%s). Please make sure to use the same CUDA versions.",
        then=r"(?:/n)?', '(?P<nvcc>\d+\.\d)', '(?P<cuda>\d+\.\d)",
    ),
)
_NOT_FOUND = (
    r"(?:No such file or directory|Not a directory|not found at|unable to execute|command):? '"
)
_CUDA_HEADERS = (
    *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda_profiler_api.h", "cuda_fp16.h"),
    *("cuda_bf16.h", "cusparse.h", "cublas_v2.h", "cusolverDn.h", "cufile.h"),
    *("cusolver_common.h", "curand.h", "curand_kernel.h", "cudnn.h", "nccl.h", "nv/target"),
    *("crt/host_config.h", "crt/host_defines.h", "thrust/", "cub/", "cuda/std/"),
)
_NO_CUDA = (
    *("'NoneType' object has no attribute 'split'", "compiled with Cuda None"),
    *("nvcc was not found", "'NoneType' and 'str'", "CUDA_HOME environment variable is"),
)
_FETCH = "apex-build finds or fetches the toolkit that matches torch:\n  {build} --install"
_NO_FETCH = {
    "macOS": "There is no CUDA for macOS. Build {name} without it:\n"
    "  {build} --ext {no_cuda} --install",
    "CUDA 11": "apex-build cannot fetch CUDA {cuda}, but it can 11.4, which usually works:\n"
    "  {build} --allow-cuda-minor-mismatch --install",
    "no fetch": "Install the whole CUDA toolkit of your torch's version[[, {cuda}]]: apex-build "
    "cannot fetch one before 11.4, or for Windows. Then:\n  {build} --install"
    "[[\nOr install a torch that is built for CUDA {instead}.]]",
}
_needs_toolkit = partial(Diagnosis, fix=_FETCH, fix_on=_NO_FETCH)
_DIFFER = "nvcc is from CUDA {nvcc}, and torch was built with CUDA {cuda}."


def _cuda_difference(ctx: MatchContext) -> str | None:
    nvcc, cuda = ctx.fact("nvcc"), ctx.fact("cuda")
    if not nvcc or not cuda or nvcc == cuda:  # equal: the `nvcc -V` is of another toolkit
        return None
    return "minor" if nvcc.split(".")[0] == cuda.split(".")[0] else "major"


ENTRIES = (
    Diagnosis(
        "cuda-minor-mismatch",
        *_VERSIONS_DIFFER,
        when=lambda ctx: _cuda_difference(ctx) == "minor",
        cause=f"{_DIFFER} The build refuses that, although it usually works.",
        fix="Keep CUDA {nvcc}:\n  {build} --allow-cuda-minor-mismatch --install",
    ),
    _needs_toolkit(
        "cuda-major-mismatch",
        *_VERSIONS_DIFFER,
        when=lambda ctx: _cuda_difference(ctx) == "major",
        facts=lambda ctx: {"instead": ctx.fact("nvcc")},
        cause=f"{_DIFFER} Those do not work together, so removing the check does not help.",
    ),
    _needs_toolkit(
        "cuda-mismatch",
        *_VERSIONS_DIFFER,
        when=lambda ctx: _cuda_difference(ctx) is None,
        cause="nvcc is not from the CUDA version[[ ({cuda})]] that torch was built with.",
    ),
    Diagnosis(
        "cuda-home-wrong",
        Pattern(
            *("/bin/nvcc'", "/bin/nvcc.exe'"),
            after=_NOT_FOUND
            + r"(?:[^']*(?:/bin/?|/nvcc|/lib64/?)|(?:[^']*(?::(?<!'\w:)|;)|[$~])[^']*)",
            then="(?! failed(?!:))",
        ),
        Pattern("/bin/nvcc: not found", after=r"sh: \d+: (?:[^:]*/bin|[\w/.:-]*:/[^:]*)"),
        hides=("nvcc-missing",),
        cause="CUDA_HOME is not a toolkit's root folder: it is a list, or points inside one.",
        fix="Take CUDA_HOME out of your environment and shell profile. Then:\n  {build} --install",
    ),
    _needs_toolkit(
        "nvcc-missing",
        Pattern("was requested, but nvcc was not found", after=r"--\w+"),
        Pattern("type(s) for +: 'NoneType' and 'str'", after=r"(?:bare_metal|/bin/nvcc).{0,320}"),
        Pattern("CUDA_HOME environment variable is not set", "CUDA was not found on the system"),
        Pattern("nvcc'", "nvcc.exe'", after=_NOT_FOUND + r"[^']*", then="(?! failed(?!:)|,)"),
        Pattern("/bin/nvcc: not found"),
        Pattern("[WinError 2]", near=r"in get_cuda_bare_metal_version(?!.*Traceback)"),
        Pattern("error: [WinError 2]", after="running build_ext", vague=True),
        Pattern("nvcc: command not found", "which: no nvcc in", warning=True),
        cause="The build found no nvcc. torch's wheels and `runtime` images do not bring one.",
    ),
    _needs_toolkit(
        "cuda-headers-missing",
        missing_header(*_CUDA_HEADERS),
        # Where apex's own file misses cublasLt.h, the toolkit is too old to have it.
        missing_header("cublasLt.h", not_after=r"\.cu[:\d]+"),
        cause="CUDA's `{header}` is not found: the toolkit is incomplete, or not in CUDA_HOME.",
    ),
    Diagnosis(
        "rocm",
        Pattern("hipcc' failed"),
        Pattern("generated when compiling for gfx", after="errors?"),
        Pattern("in check_rocm_torch_binary_vs_bare_metal", "ROCM_HOME environment variable is"),
        Pattern(".hip:", ".hip.o", then=r"\d+:\d+: (?:fatal )?error"),
        Pattern("fatal error: hip/", "fatal error: 'hip/"),
        Pattern(*_NO_CUDA, near=r"torch\.__version__ = [\w.]+\+rocm"),
        hides=("cpu-torch", "nvcc-missing", "cuda-headers-missing", "cuda-mismatch"),
        cause="This torch is built for AMD's ROCm, and apex-build is for CUDA only.",
        fix="Take a release or fork of {name} that is made for ROCm and your torch. AMD keeps "
        "those of apex and others at https://github.com/ROCm",
    ),
    Diagnosis(
        "cpu-torch",
        Pattern(
            *("'NoneType' object has no attribute 'split'", "expected string or bytes-like"),
            after=r"(?:vs_bare_metal|in get_cuda_version|torch\.version\.cuda).{0,380}",
        ),
        Pattern("Pytorch binaries were compiled with Cuda None", "Invalid version: None"),
        Pattern(*_NO_CUDA, near=r"torch\.__version__ = [\w.]+\+cpu"),
        Pattern("Torch not compiled with CUDA enabled", near="apex"),
        hides=("nvcc-missing",),
        cause="This torch is built without CUDA, so kernels can be neither built nor run.",
        fix="Install a CUDA build of torch (https://pytorch.org/get-started/locally/), then:\n"
        "  {build} --install\nWithout an NVIDIA GPU, add --ext {no_cuda}.",
        fix_on={"macOS": _NO_FETCH["macOS"]},
    ),
)
