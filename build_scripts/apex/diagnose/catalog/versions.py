"""apex, torch, Python and the calling code, of which two were written years apart."""

from apex_build.apex.diagnose.case import Case, quoted
from apex_build.apex.diagnose.catalog.tracebacks import ELSEWHERE, IN_APEX
from apex_build.apex.diagnose.diagnosis import Diagnosis, Facts
from apex_build.apex.diagnose.patterns import Sign, missing_header
from apex_build.apex.revisions.history import UPSTREAM

_REBUILD_OLDER = (
    "apex-build repairs what it can, and picks the newest revision that suits this {part}. "
    "Without --source, it would build a clone that you are in as it is:\n"
    "  {{build}} --install"
)
_PATCH = (
    "Repair the installed package in place, with nothing to compile:\n"
    "  apex-build patch {package}\n"
    "Or build it again, which applies the same repair:\n  {build} --install"
)
_PACKAGE = Sign(
    "/apex/",
    after=r"File '(?P<parent_path>(?:[A-Za-z]:)?/[^']*)",
    then=r"(?!apex/)[\w/]+\.py'",
    hint=True,
)


def _installed_package(case: Case) -> Facts:
    frames = [s for s in case.everything if s.sign is _PACKAGE]
    parent = frames[0].facts["parent_path"] if frames else None
    # `import apex` is what fails, so the fallback only looks it up.
    find = "import importlib.util as u; print(u.find_spec('apex').submodule_search_locations[0])"
    fallback = f'"$({case.interpreter() or "python"} -c "{find}")"'
    return {"package": (parent and quoted(f"{parent}/apex")) or fallback}


def _six(case: Case) -> Facts:
    """If the module is there, torch is older than 2, and the default revision for it has amp."""
    is_gone = case.first.phrase.startswith(("module named", "'torch' has"))
    return {**_installed_package(case), "ref": case.ref_with() if is_gone else None}


def _older_revision(case: Case) -> Facts:
    """Without torch's version, apex-build chooses better than the log can."""
    return {"source": UPSTREAM, "ref": case.ref_with() if case.fact("torch") else None}


ENTRIES = (
    Diagnosis(
        "distributed-alias",
        example='  File "/env/apex/transformer/utils.py", line 11, in <module>\n'
        "AttributeError: module 'torch.distributed' has no attribute '_all_gather_base'",
        signs=(
            Sign(
                ("'_all_gather_base'", "'_reduce_scatter_base'"),
                after="has no attribute|cannot import name",
                not_after=ELSEWHERE,
            ),
        ),
        consults=(_PACKAGE,),
        facts=lambda case: {**_installed_package(case), "ref": None},  # torch is older than 1.10
        cause="apex aliases private functions of torch.distributed that this torch does not "
        "have. The build itself is sound.",
        fix=_PATCH,
    ),
    Diagnosis(
        "torch-six",
        example='  File "/env/apex/amp/_initialize.py", line 2, in <module>\n'
        "ModuleNotFoundError: No module named 'torch._six'",
        signs=(
            Sign(
                ("module named 'torch._six'", "module named torch._six", "' from 'torch._six'"),
                not_after=ELSEWHERE,
            ),
            Sign(("'torch' has no attribute '_six'", "'torch._six' has no"), not_after=ELSEWHERE),
        ),
        consults=(_PACKAGE,),
        facts=_six,
        cause="This apex uses torch._six, which torch 1.9 trimmed and torch 2 removed.",
        fix=_PATCH,
    ),
    Diagnosis(
        "amp-cached-cast",
        example='  File "/env/apex/amp/utils.py", line 97, in cached_cast\n'
        "IndexError: tuple index out of range",
        signs=(
            Sign(
                "IndexError: tuple index out of range",
                near=r"in cached_cast|cached_x\.grad_fn",
            ),
            Sign("x and cache[x] both require grad, but x is not cache[x]'s parent"),
        ),
        consults=(_PACKAGE,),
        facts=_installed_package,
        cause="amp's O1 cache of weight casts relies on a detail of autograd that changed in "
        "torch 1.10. It fails when a layer is called twice in one step.",
        fix=_PATCH,
    ),
    Diagnosis(
        "torch-too-old",
        example='  File "apex/normalization/fused_layer_norm.py", line 18, in supports_custom_op\n'
        "AttributeError: module 'torch' has no attribute 'library'",
        signs=(
            Sign(
                "AttributeError: module 'torch",
                then=r"[\w.]*' has no attribute '(?:library|compiler|is_compiling|custom_op|amp|"
                r"autocast|register_fake|bfloat16|get_autocast_\w+|is_autocast_enabled|_dynamo|"
                r"custom_fwd|all_gather_into_tensor|reduce_scatter_tensor|_coalescing_manager)'",
                after=IN_APEX,
            ),
            Sign(
                "No module named 'torch.",
                then=r"(?:cuda\.amp|amp|library|compiler|_dynamo|_inductor|distributed\.)",
                after=IN_APEX,
            ),
            Sign(
                (
                    "module 'torch.compiler' has no attribute 'is_compiling'",
                    "module 'torch' has no attribute 'library'",
                ),
                not_after=ELSEWHERE,
            ),
            missing_header(
                "ATen/cuda/DeviceUtils.cuh",
                "ATen/cuda/Atomic.cuh",
                "ATen/cuda/CUDAGeneratorImpl.h",
                "ATen/cuda/CUDAGraphsUtils.cuh",
                "ATen/OpMathType.h",
                "ATen/ops/",
                "c10/cuda/CUDAGuard.h",
                "torch/library.h",
            ),
            Sign("'TORCH_CHECK'", then="was not declared|is undefined"),
            Sign("requires Pytorch", after=r"RuntimeError: (?:Apex|--\w+)"),
        ),
        facts=_older_revision,
        cites=("torch",),
        cause="This revision of apex needs a newer torch[[ than {torch}]].",
        fix=_REBUILD_OLDER.format(part="torch"),
    ),
    Diagnosis(
        "python-too-old",
        example='  File "apex/contrib/optimizers/distributed_fused_adam.py", line 90, in <module>\n'
        "TypeError: unsupported operand type(s) for |: 'type' and 'NoneType'",
        signs=(
            Sign(
                (
                    "TypeError: unsupported operand type(s) for |: '",
                    "TypeError: 'type' object is not subscriptable",
                    "AttributeError: module 'functools' has no attribute 'cache'",
                    "ImportError: cannot import name 'cache' from 'functools'",
                    "SyntaxError: future feature annotations is not defined",
                    "ModuleNotFoundError: No module named 'dataclasses'",
                ),
                after=rf"{IN_APEX}|(?:parallel: int|in BuildExtensionSeparateDir)[^/]{{0,200}}",
            ),
        ),
        facts=_older_revision,
        cause="This revision of apex is written for a newer Python[[ than {python}]].",
        fix=_REBUILD_OLDER.format(part="Python"),
    ),
    Diagnosis(
        "apex-api-changed",
        example="ImportError: cannot import name 'FP16_Optimizer' from 'apex.optimizers'",
        signs=(
            Sign("cannot import name 'FP16_Optimizer'", then=r"(?! from '(?!apex))"),
            Sign("module 'apex.optimizers' has no attribute 'FP16_Optimizer'"),
            Sign(
                "got an unexpected keyword argument 'max_grad_norm",
                after=r"(?:FusedAdam\.|TypeError:)_*init_*\(\)",
                near=r"FusedAdam|apex|max_grad_norm=1\.0\)",
            ),
            Sign("FusedAdam has been updated. Simply initialize it identically"),
        ),
        facts=lambda case: {"ref": "37795aac"},
        anywhere=True,
        cause="The calling code is written for the FusedAdam and FP16_Optimizer that apex "
        "replaced in August 2019.",
        fix="The old classes are now in apex.contrib.optimizers. Import them from there, after:\n"
        "  apex-build[[ --python {interpreter}]] --ext cpp_ext,cuda_ext,deprecated_fused_adam "
        "--install\nOr, with a torch of that time, build the revision before the change:\n"
        "  {build} --install",
    ),
    Diagnosis(
        "apex-api-changed",
        example="TypeError: FusedLayerNormAffineFunction.forward() missing 1 required positional "
        "argument: 'memory_efficient'",
        signs=(Sign("required positional argument: 'memory_efficient'"),),
        facts=lambda case: {"ref": "741bdf50"},
        anywhere=True,
        cause="The calling code is older than the `memory_efficient` argument, which apex's "
        "layer norms got in September 2023.",
        fix="Pass False as the last argument, or build the revision before the change:\n"
        "  {build} --install",
    ),
    Diagnosis(
        "apex-api-changed",
        example="TypeError: FusedLayerNorm.__init__() got an unexpected keyword argument "
        "'memory_efficient'",
        signs=(
            Sign("unexpected keyword argument 'memory_efficient'", near=r"Norm|apex"),
            Sign(
                ("' from 'apex.normalization", "' from 'apex.optimizers'"),
                after=r"import name '\w*Fused\w+",
            ),
            Sign(
                "got an unexpected keyword argument '",
                after=r"(?:Distributed)?Fused(?:Adam|LAMB|SGD|LayerNorm|RMSNorm)\.__init__\(\)",
                then="(?!max_grad_norm)",
            ),
        ),
        facts=lambda case: {"ref": None},
        anywhere=True,
        cause="The calling code was written for another revision of apex than the installed one.",
        fix="Build the revision that its README or Dockerfile pins, with --ref. If it pins none, "
        "run this in the project's folder:\n  {build} --for . --install",
    ),
)
