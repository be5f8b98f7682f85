"""Version conflicts between apex, torch, Python and the calling code."""

from apex_build.apex.diagnose.context import MatchContext, quoted
from apex_build.apex.diagnose.diagnosis import Diagnosis, Facts
from apex_build.apex.diagnose.patterns import IN_APEX, OUTSIDE_APEX, Pattern, missing_header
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
_PACKAGE = Pattern(
    "/apex/",
    after=r"File '(?P<parent_path>(?:[A-Za-z]:)?/[^']*)",
    then=r"(?!apex/)[\w/]+\.py'",
    hint=True,
)


def _installed_package(ctx: MatchContext) -> Facts:
    frames = [m for m in ctx.matches if m.pattern is _PACKAGE]
    parent = frames[0].facts["parent_path"] if frames else None
    # `import apex` is what fails, so the fallback only looks it up.
    find = "import importlib.util as u; print(u.find_spec('apex').submodule_search_locations[0])"
    fallback = f'"$({ctx.interpreter() or "python"} -c "{find}")"'
    return {"package": (parent and quoted(f"{parent}/apex")) or fallback}


def _six_facts(ctx: MatchContext) -> Facts:
    """Name a revision only if torch._six is gone: for torch 1, the default one has amp."""
    is_gone = ctx.first.phrase.startswith(("module named", "'torch' has"))
    return {**_installed_package(ctx), "ref": ctx.ref_with() if is_gone else None}


def _older_revision(ctx: MatchContext) -> Facts:
    """Name a revision only if the log gives torch's version; else apex-build chooses better."""
    return {"source": UPSTREAM, "ref": ctx.ref_with() if ctx.fact("torch") else None}


ENTRIES = (
    Diagnosis(
        "distributed-alias",
        example='  File "/env/apex/transformer/utils.py", line 11, in <module>\n'
        "AttributeError: module 'torch.distributed' has no attribute '_all_gather_base'",
        patterns=(
            Pattern(
                ("'_all_gather_base'", "'_reduce_scatter_base'"),
                after="has no attribute|cannot import name",
                not_after=OUTSIDE_APEX,
            ),
        ),
        consults=(_PACKAGE,),
        facts=lambda ctx: {**_installed_package(ctx), "ref": None},  # torch is older than 1.10
        cause="apex aliases private functions of torch.distributed that this torch does not "
        "have. The build itself is sound.",
        fix=_PATCH,
    ),
    Diagnosis(
        "torch-six",
        example='  File "/env/apex/amp/_initialize.py", line 2, in <module>\n'
        "ModuleNotFoundError: No module named 'torch._six'",
        patterns=(
            Pattern(
                ("module named 'torch._six'", "module named torch._six", "' from 'torch._six'"),
                not_after=OUTSIDE_APEX,
            ),
            Pattern(
                ("'torch' has no attribute '_six'", "'torch._six' has no"), not_after=OUTSIDE_APEX
            ),
        ),
        consults=(_PACKAGE,),
        facts=_six_facts,
        cause="This apex uses torch._six, which torch 1.9 trimmed and torch 2 removed.",
        fix=_PATCH,
    ),
    Diagnosis(
        "amp-cached-cast",
        example='  File "/env/apex/amp/utils.py", line 97, in cached_cast\n'
        "IndexError: tuple index out of range",
        patterns=(
            Pattern(
                "IndexError: tuple index out of range", near=r"in cached_cast|cached_x\.grad_fn"
            ),
            Pattern("x and cache[x] both require grad, but x is not cache[x]'s parent"),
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
        patterns=(
            Pattern(
                "AttributeError: module 'torch",
                then=r"[\w.]*' has no attribute '(?:library|compiler|is_compiling|custom_op|amp|"
                r"autocast|register_fake|bfloat16|get_autocast_\w+|is_autocast_enabled|_dynamo|"
                r"custom_fwd|all_gather_into_tensor|reduce_scatter_tensor|_coalescing_manager)'",
                after=IN_APEX,
            ),
            Pattern(
                "No module named 'torch.",
                then=r"(?:cuda\.amp|amp|library|compiler|_dynamo|_inductor|distributed\.)",
                after=IN_APEX,
            ),
            Pattern(
                (
                    "module 'torch.compiler' has no attribute 'is_compiling'",
                    "module 'torch' has no attribute 'library'",
                ),
                not_after=OUTSIDE_APEX,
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
            Pattern("'TORCH_CHECK'", then="was not declared|is undefined"),
            Pattern("requires Pytorch", after=r"RuntimeError: (?:Apex|--\w+)"),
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
        patterns=(
            Pattern(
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
        patterns=(
            Pattern("cannot import name 'FP16_Optimizer'", then=r"(?! from '(?!apex))"),
            Pattern("module 'apex.optimizers' has no attribute 'FP16_Optimizer'"),
            Pattern(
                "got an unexpected keyword argument 'max_grad_norm",
                after=r"(?:FusedAdam\.|TypeError:)_*init_*\(\)",
                near=r"FusedAdam|apex|max_grad_norm=1\.0\)",
            ),
            Pattern("FusedAdam has been updated. Simply initialize it identically"),
        ),
        facts=lambda ctx: {"ref": "37795aac"},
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
        patterns=(Pattern("required positional argument: 'memory_efficient'"),),
        facts=lambda ctx: {"ref": "741bdf50"},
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
        patterns=(
            Pattern("unexpected keyword argument 'memory_efficient'", near=r"Norm|apex"),
            Pattern(
                ("' from 'apex.normalization", "' from 'apex.optimizers'"),
                after=r"import name '\w*Fused\w+",
            ),
            Pattern(
                "got an unexpected keyword argument '",
                after=r"(?:Distributed)?Fused(?:Adam|LAMB|SGD|LayerNorm|RMSNorm)\.__init__\(\)",
                then="(?!max_grad_norm)",
            ),
        ),
        facts=lambda ctx: {"ref": None},
        anywhere=True,
        cause="The calling code was written for another revision of apex than the installed one.",
        fix="Build the revision that its README or Dockerfile pins, with --ref. If it pins none, "
        "run this in the project's folder:\n  {build} --for . --install",
    ),
)
