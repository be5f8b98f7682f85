"""A CUDA toolkit that is missing, incomplete or not torch's, and a torch without CUDA."""

from apex_build.core.tables import table
from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import Diagnosis, Facts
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
    "Windows": "Install the whole CUDA toolkit of your torch's version, then:\n  {build} --install",
    "macOS": "There is no CUDA for macOS. apex's Python parts build without it:\n"
    "  {build} --ext none --install",
}
_MATCH = (
    "[[apex-build finds or fetches CUDA {fetchable}:\n  {build} --install]]"
    "[[Install the CUDA {unfetchable} toolkit, and name its folder:\n"
    "  {build} --cuda-home {folder} --install]]"
)


def _cuda_difference(ctx: MatchContext) -> str | None:
    nvcc, cuda = ctx.fact("nvcc"), ctx.fact("cuda")
    if not nvcc or not cuda or nvcc == cuda:  # equal: the `nvcc -V` is of another toolkit
        return None
    return "minor" if nvcc.split(".")[0] == cuda.split(".")[0] else "major"


def _toolkit_to_get(ctx: MatchContext) -> Facts:
    """Say whether apex-build can fetch torch's CUDA, or else where its installer puts it."""
    cuda = ctx.fact("cuda") or "0"
    if ctx.platform() == "Windows":
        folder = rf'"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{cuda}"'
        return {"unfetchable": cuda, "folder": folder}
    can_fetch = float(cuda) >= 12 or cuda in table("compilers")["redistributables"]
    return {"fetchable" if can_fetch else "unfetchable": cuda, "folder": f"/usr/local/cuda-{cuda}"}


ENTRIES = (
    Diagnosis(
        "cuda-minor-mismatch",
        *_VERSIONS_DIFFER,
        example="Cuda compilation tools, release 12.4, V12.4.131\n"
        "RuntimeError: Cuda extensions are being compiled with a version of Cuda that does not "
        "match the version used to compile Pytorch binaries.  Pytorch binaries were compiled with "
        "Cuda 12.1.",
        when=lambda ctx: _cuda_difference(ctx) == "minor",
        facts=_toolkit_to_get,
        cause="nvcc is from CUDA {nvcc}, and torch was built with CUDA {cuda}. The build insists "
        "on equal versions, although a minor difference usually works.",
        fix=f"Keep CUDA {{nvcc}}:\n  {{build}} --allow-cuda-minor-mismatch --install\n"
        f"Or match torch exactly. {_MATCH}",
    ),
    Diagnosis(
        "cuda-major-mismatch",
        *_VERSIONS_DIFFER,
        example="RuntimeError: The detected CUDA version (11.8) mismatches the version that was "
        "used to compile PyTorch (12.1).",
        when=lambda ctx: _cuda_difference(ctx) == "major",
        facts=_toolkit_to_get,
        cause="nvcc is from CUDA {nvcc}, and torch was built with CUDA {cuda}. Different major "
        "versions do not work together, so removing the check does not help.",
        fix=f"{_MATCH}\nOr install a torch that is built for CUDA {{nvcc}}.",
    ),
    Diagnosis(
        "cuda-mismatch",
        *_VERSIONS_DIFFER,
        example="RuntimeError: Cuda extensions are being compiled with a version of Cuda that "
        "does not match the version used to compile Pytorch binaries.",
        when=lambda ctx: _cuda_difference(ctx) is None,
        cause="The nvcc that the build used is not from the CUDA version[[ ({cuda})]] that torch "
        "was built with. The log does not show both versions.",
        fix=f"See both, to tell a minor difference from a major one:\n  {{doctor}}\n{_FETCH}",
        fix_on=_NO_FETCH,
    ),
    Diagnosis(
        "cuda-home-wrong",
        Pattern(
            *("/bin/nvcc'", "/bin/nvcc.exe'"),
            after=_NOT_FOUND
            + r"(?:[^']*(?:/bin/?|/nvcc|/lib64/?)|(?:[^']*(?::(?<!'\w:)|;)|[$~])[^']*)",
            then="(?! failed with)",
        ),
        Pattern("/bin/nvcc: not found", after=r"sh: \d+: (?:[^:]*/bin|[\w/.-]*:/[^:]*)"),
        example="FileNotFoundError: [Errno 2] No such file or directory: "
        "':/usr/local/cuda/bin/nvcc'",
        hides=("nvcc-missing",),
        cause="CUDA_HOME is not the root folder of one toolkit: it is written like a PATH, or "
        "points inside the toolkit.",
        fix="Take CUDA_HOME out of your environment and your shell's profile. apex-build asks "
        "nvcc where it lives:\n  {build} --install",
    ),
    Diagnosis(
        "nvcc-missing",
        Pattern("was requested, but nvcc was not found", after=r"--\w+"),
        Pattern("type(s) for +: 'NoneType' and 'str'", after=r"(?:bare_metal|/bin/nvcc).{0,320}"),
        Pattern("CUDA_HOME environment variable is not set", "CUDA was not found on the system"),
        Pattern("nvcc'", "nvcc.exe'", after=_NOT_FOUND + r"[^']*", then="(?! failed w|,)"),
        Pattern("/bin/nvcc: not found"),
        Pattern("[WinError 2]", near=r"in get_cuda_bare_metal_version(?!.*Traceback)"),
        Pattern("nvcc: command not found", "which: no nvcc in", warning=True),
        example="RuntimeError: --cuda_ext was requested, but nvcc was not found.",
        cause="The build found no nvcc. torch's wheels and `runtime` container images hold "
        "CUDA's libraries, but not its compiler.",
        fix=_FETCH,
        fix_on=_NO_FETCH,
    ),
    Diagnosis(
        "cuda-headers-missing",
        missing_header(*_CUDA_HEADERS),
        # Where apex's own file misses cublasLt.h, the toolkit is too old to have it.
        missing_header("cublasLt.h", not_after=r"\.cu[:\d]+"),
        example="fatal error: cusparse.h: No such file or directory",
        cause="The compiler cannot find CUDA's `{header}`: the toolkit is only partly installed, "
        "or CUDA_HOME is not where its headers are.",
        fix="apex-build takes missing headers from torch's nvidia-* packages, or fetches them:\n"
        "  {build} --install",
        fix_on=_NO_FETCH,
    ),
    Diagnosis(
        "rocm",
        Pattern("hipcc' failed"),
        Pattern("generated when compiling for gfx", after="errors?"),
        Pattern("in check_rocm_torch_binary_vs_bare_metal", "ROCM_HOME environment variable is"),
        Pattern(".hip:", ".hip.o", then=r"\d+:\d+: (?:fatal )?error"),
        Pattern("fatal error: hip/", "fatal error: 'hip/"),
        Pattern(*_NO_CUDA, near=r"torch\.__version__ = [\w.]+\+rocm"),
        example="error: command '/opt/rocm/bin/hipcc' failed with exit code 1",
        hides=("cpu-torch", "nvcc-missing", "cuda-headers-missing", "cuda-mismatch"),
        cause="This torch is built for AMD's ROCm. NVIDIA's apex, and so apex-build, is for CUDA "
        "only.",
        fix="Use AMD's fork, at the release branch for your torch:\n"
        "  git clone https://github.com/ROCm/apex",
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
        example='  File "setup.py", line 30, in check_cuda_torch_binary_vs_bare_metal\n'
        "AttributeError: 'NoneType' object has no attribute 'split'",
        hides=("nvcc-missing",),
        cause="This torch is built without CUDA (torch.version.cuda is None), so apex's kernels "
        "can be neither built nor run.",
        fix="Install a CUDA build of torch (https://pytorch.org/get-started/locally/), then:\n"
        "  {build} --install\nWithout an NVIDIA GPU, add --ext none for apex's Python parts.",
        fix_on={"macOS": _NO_FETCH["macOS"]},
    ),
)
