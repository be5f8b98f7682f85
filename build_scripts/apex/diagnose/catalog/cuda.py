"""A CUDA toolkit that is missing, incomplete or not torch's, and a torch without CUDA."""

from apex_build.apex.diagnose.context import MatchContext
from apex_build.apex.diagnose.diagnosis import Diagnosis, Facts
from apex_build.apex.diagnose.patterns import Pattern, missing_header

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
    *("cuda_bf16.h", "cusparse.h", "cublas_v2.h", "cublasLt.h", "cusolverDn.h", "cufile.h"),
    *("cusolver_common.h", "curand.h", "curand_kernel.h", "cudnn.h", "nccl.h", "nv/target"),
    *("crt/host_config.h", "crt/host_defines.h", "thrust/", "cub/", "cuda/std/"),
)
_FETCH = "apex-build finds or fetches the toolkit that matches torch:\n  {build} --install"
_MATCH = (
    "[[apex-build finds or fetches CUDA {fetchable}:\n  {build} --install]]"
    "[[Install the CUDA {unfetchable} toolkit, or load its module, and name it:\n"
    "  {build} --cuda-home /usr/local/cuda-{unfetchable} --install]]"
)


def _cuda_difference(ctx: MatchContext) -> str | None:
    nvcc, cuda = ctx.fact("nvcc"), ctx.fact("cuda")
    if not nvcc or not cuda or nvcc == cuda:  # equal: the `nvcc -V` is of another toolkit
        return None
    return "minor" if nvcc.split(".")[0] == cuda.split(".")[0] else "major"


def _toolkit_to_get(ctx: MatchContext) -> Facts:
    """Say whether torch's CUDA can be fetched: no wheel or conda package has nvcc 11 or older."""
    cuda = ctx.fact("cuda") or "0"
    return {"fetchable" if int(cuda.partition(".")[0]) >= 12 else "unfetchable": cuda}


ENTRIES = (
    Diagnosis(
        "cuda-minor-mismatch",
        example="Cuda compilation tools, release 12.4, V12.4.131\n"
        "RuntimeError: Cuda extensions are being compiled with a version of Cuda that does not "
        "match the version used to compile Pytorch binaries.  Pytorch binaries were compiled with "
        "Cuda 12.1.",
        patterns=_VERSIONS_DIFFER,
        when=lambda ctx: _cuda_difference(ctx) == "minor",
        facts=_toolkit_to_get,
        cites=("nvcc",),
        cause="nvcc is from CUDA {nvcc}, and torch was built with CUDA {cuda}. The build insists "
        "on equal versions, although a minor difference usually works.",
        fix=f"Keep CUDA {{nvcc}}:\n  {{build}} --allow-cuda-minor-mismatch --install\n"
        f"Or match torch exactly. {_MATCH}",
    ),
    Diagnosis(
        "cuda-major-mismatch",
        example="RuntimeError: The detected CUDA version (11.8) mismatches the version that was "
        "used to compile PyTorch (12.1).",
        patterns=_VERSIONS_DIFFER,
        when=lambda ctx: _cuda_difference(ctx) == "major",
        facts=_toolkit_to_get,
        cites=("nvcc",),
        cause="nvcc is from CUDA {nvcc}, and torch was built with CUDA {cuda}. Different major "
        "versions do not work together, so removing the check does not help.",
        fix=f"{_MATCH}\nOr install a torch that is built for CUDA {{nvcc}}.",
    ),
    Diagnosis(
        "cuda-mismatch",
        example="RuntimeError: Cuda extensions are being compiled with a version of Cuda that "
        "does not match the version used to compile Pytorch binaries.",
        patterns=_VERSIONS_DIFFER,
        when=lambda ctx: _cuda_difference(ctx) is None,
        cause="The nvcc that the build used is not from the CUDA version[[ ({cuda})]] that torch "
        "was built with. The log does not show both versions.",
        fix=f"See both, to tell a minor difference from a major one:\n  {{doctor}}\n{_FETCH}",
    ),
    Diagnosis(
        "cuda-home-wrong",
        example="FileNotFoundError: [Errno 2] No such file or directory: "
        "':/usr/local/cuda/bin/nvcc'",
        patterns=(
            Pattern(
                ("/bin/nvcc'", "/bin/nvcc.exe'"),
                after=_NOT_FOUND
                + r"(?:[^']*(?:/bin/?|/nvcc|/lib64/?)|(?:[^']*(?::(?<!'\w:)|;)|[$~])[^']*)",
                then="(?! failed with)",
            ),
            Pattern("/bin/nvcc: not found", after=r"sh: \d+: (?:[^:]*/bin|[\w/.-]*:/[^:]*)"),
        ),
        hides=("nvcc-missing",),
        cause="CUDA_HOME is not the root folder of one toolkit: it is written like a PATH, or "
        "points inside the toolkit.",
        fix="Run `unset CUDA_HOME`, and take it out of your shell's profile. apex-build asks "
        "nvcc where it lives:\n  {build} --install",
    ),
    Diagnosis(
        "nvcc-missing",
        example="RuntimeError: --cuda_ext was requested, but nvcc was not found.",
        patterns=(
            Pattern("was requested, but nvcc was not found", after=r"--\w+"),
            Pattern(
                "unsupported operand type(s) for +: 'NoneType' and 'str'",
                after=r"(?:bare_metal|/bin/nvcc).{0,300}",
            ),
            Pattern(
                ("CUDA_HOME environment variable is not set", "CUDA was not found on the system")
            ),
            Pattern(("nvcc'", "nvcc.exe'"), after=_NOT_FOUND + r"[^']*", then="(?! failed with|,)"),
            Pattern("/bin/nvcc: not found"),
            Pattern(("nvcc: command not found", "which: no nvcc in"), warning=True),
        ),
        cause="The build found no nvcc. torch's wheels and `runtime` container images hold "
        "CUDA's libraries, but not its compiler.",
        fix=_FETCH,
    ),
    Diagnosis(
        "cuda-headers-missing",
        example="fatal error: cusparse.h: No such file or directory",
        patterns=(missing_header(*_CUDA_HEADERS),),
        cause="The compiler cannot find CUDA's `{header}`: the toolkit is only partly installed, "
        "or CUDA_HOME is not where its headers are.",
        fix="apex-build takes missing headers from torch's nvidia-* packages, or fetches them:\n"
        "  {build} --install",
    ),
    Diagnosis(
        "rocm",
        example="error: command '/opt/rocm/bin/hipcc' failed with exit code 1",
        patterns=(
            Pattern("hipcc' failed"),
            Pattern("generated when compiling for gfx", after="errors?"),
            Pattern(
                ("in check_rocm_torch_binary_vs_bare_metal", "ROCM_HOME environment variable is")
            ),
            Pattern((".hip:", ".hip.o"), then=r"\d+:\d+: (?:fatal )?error"),
            Pattern(("fatal error: hip/", "fatal error: 'hip/")),
            Pattern(
                (
                    "'NoneType' object has no attribute 'split'",
                    "compiled with Cuda None",
                    "nvcc was not found",
                    "'NoneType' and 'str'",
                ),
                near=r"torch\.__version__ = [\w.]+\+rocm",
            ),
        ),
        hides=("cpu-torch", "nvcc-missing", "cuda-headers-missing", "cuda-mismatch"),
        cause="This torch is built for AMD's ROCm. NVIDIA's apex, and so apex-build, is for CUDA "
        "only.",
        fix="Use AMD's fork, at the release branch for your torch:\n"
        "  git clone https://github.com/ROCm/apex",
    ),
    Diagnosis(
        "cpu-torch",
        example='  File "setup.py", line 30, in check_cuda_torch_binary_vs_bare_metal\n'
        "AttributeError: 'NoneType' object has no attribute 'split'",
        patterns=(
            Pattern(
                ("'NoneType' object has no attribute 'split'", "expected string or bytes-like"),
                after=r"(?:vs_bare_metal|in get_cuda_version|torch\.version\.cuda).{0,380}",
            ),
            Pattern(("Pytorch binaries were compiled with Cuda None", "Invalid version: None")),
            Pattern(
                ("nvcc was not found", "'NoneType' and 'str'", "CUDA_HOME environment variable is"),
                near=r"torch\.__version__ = [\w.]+\+cpu",
            ),
            Pattern("Torch not compiled with CUDA enabled", near="apex"),
        ),
        hides=("nvcc-missing",),
        cause="This torch is built without CUDA (torch.version.cuda is None), so apex's kernels "
        "can be neither built nor run.",
        fix="Install a CUDA build of torch (https://pytorch.org/get-started/locally/), then:\n"
        "  {build} --install\nWithout an NVIDIA GPU, add --ext none for apex's Python parts.",
    ),
)
