"""An extension that was built, but does not load or run here."""

from apex_build.diagnose.attribution import MENTION, NAMES_APEX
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
_NO_KERNEL = ("no kernel image is available for execution", "cudaErrorNoKernelImageForDevice")
_IN_STEP = f'  File "apex/optimizers/fused_adam.py", line 160\nRuntimeError: {_NO_KERNEL[0]}'
_NO_VERSION = ("version 'GLIBCXX_", "version 'CXXABI_", "version GLIBCXX_", "version CXXABI_")
_STD_SYMBOL = r"_Z(?:N|NK|T[IVTS]N?)?St|__cxa_"
_NEEDED = r"(?P<needed>[\d.]+)'? not found"
_OLD_TORCH = Pattern("is not compatible with the current PyTorch", "no longer supports this GPU")
_WRAPPERS = ("extension-missing",)


def _not_loaded(*libraries: str, suffix: str = ":") -> Pattern:
    return Pattern(*libraries, then=f"{suffix} cannot open shared object", not_after=_OPTIONAL)


def _extensions(ctx: MatchContext) -> Facts:
    module = ctx.fact("module")
    return {"ext": module and fixes.extensions_with(module), "ref": ctx.ref_with(module or "apex")}


ENTRIES = (
    Diagnosis(
        "abi-mismatch",
        Pattern(".so: undefined", after=_APEX_FILE, then=f"(?! symbol: (?:{_STD_SYMBOL}))"),
        Pattern("undefined symbol:", then=_TORCH_SYMBOL, not_after=rf"/lib[\w.]+:|{_OPTIONAL}"),
        Pattern(
            "DLL load failed while importing",
            then=_APEX_MODULE + ": (?:The specified procedure|找不到指定的程序)",
        ),
        _not_loaded("libtorch_cuda_cu.so", "libtorch_cuda_cpp.so", "libcaffe2.so"),
        example="ImportError: /env/amp_C.cpython-311-x86_64-linux-gnu.so: undefined symbol: "
        "_ZN3c104cuda9SetDeviceEi",
        facts=_extensions,
        hides=_WRAPPERS,
        cause="An extension[[ ({module})]] was compiled against another torch than the one that "
        "is installed now.",
        fix="Build apex again for this torch, and after every change of torch:\n"
        "  {build} --install",
    ),
    Diagnosis(
        "libstdcxx-too-old",
        Pattern(*_NO_VERSION, then=_NEEDED, not_after=_OPTIONAL),
        Pattern(*_NO_VERSION, then=rf"{_NEEDED} \(required by [^)]*{_APEX_MODULE}"),
        Pattern(".so: undefined symbol:", then=_STD_SYMBOL, not_after=_OPTIONAL),
        example="ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found",
        facts=lambda ctx: {"family": ctx.first.phrase.split()[1].lstrip("'")},
        hides=_WRAPPERS,
        cause="A library needs a newer libstdc++[[ ({family}{needed})]] than the loaded one: "
        "it was compiled with a newer gcc than this machine or conda environment provides for.",
        fix="In conda, update the runtime with `conda install -c conda-forge libstdcxx-ng`. On a "
        "cluster, load the gcc module that built it. Or, if the library is apex's, build it "
        "here:\n  {build} --install",
    ),
    Diagnosis(
        "cuda-runtime-missing",
        _not_loaded("libcudart.so", "libcublas.so", "libcublasLt.so", suffix=r"[.\d]*:?"),
        example="ImportError: libcudart.so.11.0: cannot open shared object file",
        hides=_WRAPPERS,
        cause="A library was linked against a CUDA version that is not here. For an extension, "
        "that means another CUDA than this torch brings.",
        fix="If `import torch` works, build apex again for that torch:\n  {build} --install",
    ),
    Diagnosis(
        "torch-not-imported",
        _not_loaded("libc10.so", "libtorch.so", "libtorch_cpu.so", "libtorch_python.so"),
        example="ImportError: libc10.so: cannot open shared object file",
        hides=_WRAPPERS,
        cause="An extension was imported before torch, which loads the libraries that it needs. "
        "The build itself may be sound.",
        fix='Import torch first:\n  {py} -c "import torch, amp_C"',
    ),
    Diagnosis(
        "no-kernel-image",
        Pattern(*_NO_KERNEL),
        example="NVIDIA H100 with CUDA capability sm_90 is not compatible with the current "
        "PyTorch installation.\n" + _IN_STEP,
        consults=(_OLD_TORCH,),
        when=lambda ctx: ctx.has(_OLD_TORCH) and ctx.has(MENTION),
        cause="torch itself has no code for this GPU, so no build of apex can help yet.",
        fix="Install a torch that supports the GPU (https://pytorch.org/get-started/locally/), "
        "then:\n  {build} --arch auto --install",
    ),
    Diagnosis(
        "no-kernel-image",
        Pattern(*_NO_KERNEL, "invalid device function", vague=True, near=NAMES_APEX),
        Pattern(*_NO_KERNEL, "invalid device function", then=r"\(multi_tensor_apply"),
        example=_IN_STEP,
        cause="apex was compiled for other GPUs than the one that it runs on.",
        fix="Build it on the machine with this GPU, or name all your GPUs in --arch:\n"
        "  {build} --arch auto --install",
    ),
    Diagnosis(
        "no-kernel-image",
        Pattern(*_NO_KERNEL),
        example="CUDA error: no kernel image is available for execution on the device",
        when=lambda ctx: not ctx.has(_OLD_TORCH),
        cause="A CUDA kernel was compiled for other GPUs than this one. The log does not show "
        "whether it is apex's, torch's or another package's.",
        fix="On the machine with this GPU, this checks both torch and apex:\n  {doctor}",
    ),
)
