"""An extension that was built, but does not load or run here."""

from apex_build.diagnose.attribution import APEX, NAMES_APEX, OWN_MODULES, SHARED_MODULES
from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import Diagnosis, Facts
from apex_build.diagnose.patterns import Pattern
from apex_build.packages.apex import fixes

# Other packages report their own optional libraries in the same words, and go on.
_OPTIONAL = (
    r"(?:Failed to load image Python extension:|dlerror:|Could not load \w+ library|CUDA SETUP:|"
    r"-packages/(?!apex)[\w/]+\.py:\d+: \w*Warning:)(?:(?!Traceback|ImportError|apex).){0,300}"
)
_APEX_MODULE = rf"(?P<module>{'|'.join(fixes.MODULES)})"
_APEX_FILE = _APEX_MODULE + r"(?:\.[\w-]+)?"
_TORCH_SYMBOL = r"_Z\w{0,12}?(?:2at|3c10|5torch|6caffe2|8pybind11)|THP|THC"
_TORCHS_OWN = r"/lib(?:torch|c10|shm|nvfuser)(?!vision|audio)[\w.]*:"
_NO_KERNEL = ("no kernel image is available for execution", "cudaErrorNoKernelImageForDevice")
_NO_VERSION = ("version 'GLIBCXX_", "version 'CXXABI_", "version GLIBCXX_", "version CXXABI_")
_STD_SYMBOL = r"_Z(?:N|NK|T[IVTS]N?)?St|__cxa_"
_NEEDED = r"(?P<needed>[\d.]+)'? not found"
_OLD_TORCH = Pattern("is not compatible with the current PyTorch", "no longer supports this GPU")
_WRAPPERS = ("extension-missing", "not-compiled")
_REBUILD = (
    "Build {name} again for this torch, and after every change of torch:\n  {build} --install"
    "[[\nOr install a wheel of {other} that is made for this torch and its CUDA. This finds every "
    "extension that does not fit, and where it came from:\n  {doctor}]]"
)
_COMPILED = r"(?:_C|_ext|\w*_(?:cuda|CUDA))"  # the usual names of such modules
_OF_APEX = "|".join(OWN_MODULES)


def _not_loaded(*libraries: str, suffix: str = ":") -> Pattern:
    return Pattern(*libraries, then=f"{suffix} cannot open shared object", not_after=_OPTIONAL)


def _extensions(ctx: MatchContext) -> Facts:
    module = ctx.fact("module")
    return {"ext": module and fixes.extensions_with(module), "ref": ctx.ref_with(module or "apex")}


ENTRIES = (
    Diagnosis(
        "abi-mismatch",
        Pattern(".so: undefined", after=_APEX_FILE, then=f"(?! symbol: (?:{_STD_SYMBOL}))"),
        Pattern("undefined symbol:", then=_TORCH_SYMBOL, not_after=rf"{_TORCHS_OWN}|{_OPTIONAL}"),
        Pattern(
            "DLL load failed while importing",
            then=_APEX_MODULE + ": (?:The specified procedure|找不到指定的程序)",
        ),
        _not_loaded("libtorch_cuda_cu.so", "libtorch_cuda_cpp.so", "libcaffe2.so"),
        facts=_extensions,
        hides=_WRAPPERS,
        cause="A module of {name}[[ ({module})]] was compiled against another torch.",
        fix=_REBUILD,
    ),
    Diagnosis(
        "libstdcxx-too-old",
        Pattern(*_NO_VERSION, then=_NEEDED, not_after=_OPTIONAL),
        Pattern(*_NO_VERSION, then=rf"{_NEEDED} \(required by [^)]*{_APEX_MODULE}"),
        Pattern(".so: undefined symbol:", then=_STD_SYMBOL, not_after=_OPTIONAL),
        facts=lambda ctx: {"family": ctx.first.phrase.split()[1].lstrip("'")},
        hides=_WRAPPERS,
        cause="A module of {name} needs a newer libstdc++[[ ({family}{needed})]] than is loaded.",
        fix="In conda, run `conda install -c conda-forge libstdcxx-ng`. On a cluster, load the gcc "
        "module that built it. Or build it here:\n  {build} --install",
    ),
    Diagnosis(
        "cuda-runtime-missing",
        _not_loaded("libcudart.so", "libcublas.so", "libcublasLt.so", suffix=r"[.\d]*:?"),
        hides=_WRAPPERS,
        cause="A module of {name} was linked against another CUDA than this torch brings.",
        fix="First see that `import torch` works. " + _REBUILD,
    ),
    Diagnosis(
        "torch-not-imported",
        _not_loaded("libc10.so", "libtorch.so", "libtorch_cpu.so", "libtorch_python.so"),
        hides=_WRAPPERS,
        cause="An extension was imported before torch, which loads the libraries that it needs.",
        fix="Put `import torch` before the import of {name}.",
    ),
    Diagnosis(
        "no-kernel-image",
        Pattern(*_NO_KERNEL),
        when=lambda ctx: ctx.has(_OLD_TORCH),
        anywhere=True,
        cause="torch itself has no code for this GPU, so no build of an extension can help yet.",
        fix="Install a torch that supports the GPU (https://pytorch.org/get-started/locally/), "
        "then see which extensions must be built again:\n  {doctor}",
    ),
    Diagnosis(
        "no-kernel-image",
        Pattern(*_NO_KERNEL, "invalid device function", vague=True, near=NAMES_APEX),
        Pattern(*_NO_KERNEL, "invalid device function", then=r"\(multi_tensor_apply"),
        when=lambda ctx: ctx.owner == APEX,
        cause="apex was compiled for other GPUs than the one that it runs on.",
        fix="Build it for this GPU, or name all in --arch:\n  {build} --arch auto --install",
    ),
    Diagnosis(
        "no-kernel-image",
        Pattern(*_NO_KERNEL),
        anywhere=True,
        cause="A kernel, of torch or of an extension, was compiled for other GPUs than this one.",
        fix="On the machine with this GPU, this finds which, and gives the repair:\n  {doctor}",
    ),
    Diagnosis(
        "not-compiled",
        Pattern("cannot import name '", then=_COMPILED + "'(?! from 'torch')"),
        Pattern("No module named '", then=rf"(?!torch\.|{_OF_APEX})(?P<module>[\w.]*{_COMPILED})'"),
        Pattern("NameError: name '_C' is not defined"),
        Pattern("'NoneType' object has no attribute 'origin'", vague=True),
        Pattern("No module named", ".so: cannot open", near="in _import_module_from_library"),
        when=lambda ctx: ctx.owner != APEX,
        facts=lambda ctx: {"shared": m if (m := ctx.fact("module")) in SHARED_MODULES else None},
        fallback=1,
        cause="The compiled module of {name} is missing: it was never built, or Python finds the "
        "source folder in place of the installed package.[[ apex has a {shared} too.]]",
        fix="Build it, then run your program from outside that folder:\n  {build} --install",
    ),
    Diagnosis(
        "no-kernels",
        Pattern("Not compiled with", "not compiled with", then="(?:GPU|CUDA) support"),
        Pattern("implementation for device cuda:", then=r"\d+ not found"),
        cause="The kernels of {name} were left out, as setup.py saw no GPU or nvcc.",
        fix="apex-build compiles them with or without a GPU:\n  {build} --install",
    ),
)
