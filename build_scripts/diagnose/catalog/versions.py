"""Version conflicts between apex, torch, Python and the calling code."""

from packaging.version import Version

from apex_build.diagnose.context import MatchContext, quoted
from apex_build.diagnose.diagnosis import Diagnosis, Facts
from apex_build.diagnose.patterns import AT_LINE, Pattern, missing_header
from apex_build.packages.apex.revisions.history import UPSTREAM, Bound, bounds

_REBUILD_OLDER = (
    "apex-build repairs what it can, and picks the newest revision that suits this {part}. "
    "Without --source, it would build a clone that you are in as it is:\n"
    "  {{build}} --install"
)
_NEWER_HEADERS = ("DeviceUtils.cuh", "Atomic.cuh", "CUDAGeneratorImpl.h", "CUDAGraphsUtils.cuh")
_PATCH = (
    "[[Repair the installed package in place, with nothing to compile:\n"
    "  apex-build patch {package}\n]]"
    "A new build includes the repair:\n  {build} --install"
)


def _installed_package(ctx: MatchContext) -> Facts:
    parent = ctx.fact("parent_path")
    # `import apex` is what fails, so the fallback only looks it up.
    find = "import importlib.util as u; print(u.find_spec('apex').submodule_search_locations[0])"
    fallback = f'"$({ctx.interpreter() or "python"} -c "{find}")"'
    path = parent and quoted(f"{parent}/apex")
    return {"package": path or (None if ctx.platform() == "Windows" else fallback)}


def _six_facts(ctx: MatchContext) -> Facts:
    """Name a revision only if torch._six is gone: for torch 1, the default one has amp."""
    is_gone = ctx.first.phrase.startswith(("module named", "'torch' has"))
    return {**_installed_package(ctx), "ref": ctx.ref_with() if is_gone else None}


def _older_revision(ctx: MatchContext) -> Facts:
    """Name a revision only if the log gives torch's version; else apex-build chooses better."""
    return {"source": UPSTREAM, "ref": ctx.ref_with() if ctx.fact("torch") else None}


def _from_table(bound: Bound) -> Diagnosis:
    """Diagnose an error in a file for which revisions.toml gives a minimum version."""

    def found(ctx: MatchContext) -> str | None:
        return ctx.fact("torch") if bound.of == "torch" else ctx.toolkit()

    return Diagnosis(
        f"{bound.of}-too-old",
        Pattern(*bound.files, then=AT_LINE + "(?:error|错误)", hint=True),
        Pattern(*bound.files, after=r"in the compilation of '[^']*", hint=True),
        example=f'1 error detected in the compilation of "csrc/{bound.files[0]}".',
        when=lambda ctx: Version(found(ctx) or "0") < Version(bound.at_least),
        facts=lambda ctx: {**_older_revision(ctx), "file": ctx.first.phrase, "found": found(ctx)},
        fallback=1,
        cause=f"{{file}} does not compile. The likely cause is that it needs {bound.label} "
        f"{bound.at_least} or newer in this revision of apex[[, and the log shows {{found}}]].",
        fix=_REBUILD_OLDER.format(part=bound.label),
    )


ENTRIES = (
    Diagnosis(
        "distributed-alias",
        Pattern(
            "'_all_gather_base'",
            "'_reduce_scatter_base'",
            after="has no attribute|cannot import name",
        ),
        example='  File "/env/apex/transformer/utils.py", line 11, in <module>\n'
        "AttributeError: module 'torch.distributed' has no attribute '_all_gather_base'",
        facts=lambda ctx: {**_installed_package(ctx), "ref": None},  # torch is older than 1.10
        cause="apex aliases private functions of torch.distributed that this torch does not "
        "have. The build itself is sound.",
        fix=_PATCH,
    ),
    Diagnosis(
        "torch-six",
        Pattern("module named 'torch._six'", "module named torch._six", "from 'torch._six'"),
        Pattern("'torch' has no attribute '_six'", "'torch._six' has no"),
        example='  File "/env/apex/amp/_initialize.py", line 2, in <module>\n'
        "ModuleNotFoundError: No module named 'torch._six'",
        facts=_six_facts,
        cause="This apex uses torch._six, which torch 1.9 trimmed and torch 2 removed.",
        fix=_PATCH,
    ),
    Diagnosis(
        "amp-cached-cast",
        Pattern("IndexError: tuple index out of range", near=r"in cached_cast|cached_x\.grad_fn"),
        Pattern("x and cache[x] both require grad, but x is not cache[x]'s parent"),
        example='  File "/env/apex/amp/utils.py", line 97, in cached_cast\n'
        "IndexError: tuple index out of range",
        facts=_installed_package,
        cause="amp's O1 cache of weight casts relies on a detail of autograd that changed in "
        "torch 1.10. It fails when a layer is called twice in one step.",
        fix=_PATCH,
    ),
    Diagnosis(
        "torch-too-old",
        Pattern(
            "AttributeError: module 'torch",
            then=r"[\w.]*' has no attribute '(?:library|compiler|is_compiling|custom_op|amp|"
            r"autocast|register_fake|bfloat16|get_autocast_\w+|is_autocast_enabled|_dynamo|"
            r"custom_fwd|all_gather_into_tensor|reduce_scatter_tensor|_coalescing_manager)'",
            vague=True,
        ),
        Pattern(
            "No module named 'torch.",
            then=r"(?:cuda\.amp|amp|library|compiler|_dynamo|_inductor|distributed\.)",
            vague=True,
        ),
        Pattern("module 'torch.compiler' has no attribute 'is_compiling'"),
        Pattern("module 'torch' has no attribute 'library'"),
        missing_header("ATen/OpMathType.h", "ATen/ops/", "c10/cuda/CUDAGuard.h", "torch/library.h"),
        missing_header(*(f"ATen/cuda/{name}" for name in _NEWER_HEADERS)),
        Pattern("'TORCH_CHECK'", then="was not declared|is undefined"),
        Pattern("requires Pytorch", after=r"RuntimeError: (?:Apex|--\w+)"),
        example='  File "apex/normalization/fused_layer_norm.py", line 18, in supports_custom_op\n'
        "AttributeError: module 'torch' has no attribute 'library'",
        facts=_older_revision,
        cause="This revision of apex needs a newer torch[[ than {torch}]].",
        fix=_REBUILD_OLDER.format(part="torch"),
    ),
    *(_from_table(bound) for bound in bounds() if bound.files),
    Diagnosis(
        "apex-too-old",
        Pattern("module 'torch.nn' has no attribute 'backends'"),
        Pattern("zero_grad() got an unexpected keyword argument 'set_to_none'", vague=True),
        Pattern("keyword argument 'no_copy'", "TypeError: _coalescing_manager", vague=True),
        Pattern("module named 'generic_scaled_masked_softmax_cuda_new'"),
        example='  File "/env/apex/amp/utils.py", line 132, in has_func\n'
        "AttributeError: module 'torch.nn' has no attribute 'backends'",
        facts=_installed_package,
        cause="This revision of apex has a known fault, which apex-build repairs.",
        fix=_PATCH,
    ),
    Diagnosis(
        "python-too-old",
        Pattern("operand type(s) for |: '", "'type' object is not subscriptable", vague=True),
        Pattern("'functools' has no attribute 'cache'", "'cache' from 'functools'", vague=True),
        Pattern("future feature annotations is not", "module named 'dataclasses'", vague=True),
        Pattern("type(s) for |: '", after=r"(?:parallel: int|SeparateDir)[^/]{0,200}"),
        example='  File "apex/contrib/optimizers/distributed_fused_adam.py", line 90, in <module>\n'
        "TypeError: unsupported operand type(s) for |: 'type' and 'NoneType'",
        facts=_older_revision,
        cause="This revision of apex is written for a newer Python[[ than {python}]].",
        fix=_REBUILD_OLDER.format(part="Python"),
    ),
    Diagnosis(
        "apex-api-changed",
        Pattern("cannot import name 'FP16_Optimizer'", then=r"(?! from '(?!apex))"),
        Pattern("module 'apex.optimizers' has no attribute 'FP16_Optimizer'"),
        Pattern(
            "got an unexpected keyword argument 'max_grad_norm",
            after=r"(?:FusedAdam\.|TypeError:)_*init_*\(\)",
            near=r"FusedAdam|apex|max_grad_norm=1\.0\)",
        ),
        Pattern("FusedAdam has been updated. Simply initialize it identically"),
        example="ImportError: cannot import name 'FP16_Optimizer' from 'apex.optimizers'",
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
        Pattern("required positional argument: 'memory_efficient'"),
        example="TypeError: FusedLayerNormAffineFunction.forward() missing 1 required positional "
        "argument: 'memory_efficient'",
        facts=lambda ctx: {"ref": "741bdf50"},
        anywhere=True,
        cause="The calling code is older than the `memory_efficient` argument, which apex's "
        "layer norms got in September 2023.",
        fix="Pass False as the last argument, or build the revision before the change:\n"
        "  {build} --install",
    ),
    Diagnosis(
        "apex-api-changed",
        Pattern("unexpected keyword argument 'memory_efficient'", near=r"Norm|apex"),
        Pattern("from 'apex.normalization", "from 'apex.optimizers'", after=r"name '\w*Fused\w+'"),
        Pattern(
            "got an unexpected keyword argument '",
            after=r"(?:Distributed)?Fused(?:Adam|LAMB|SGD|LayerNorm|RMSNorm)\.__init__\(\)",
            then="(?!max_grad_norm)",
        ),
        example="TypeError: FusedLayerNorm.__init__() got an unexpected keyword argument "
        "'memory_efficient'",
        facts=lambda ctx: {"ref": None},
        anywhere=True,
        cause="The calling code was written for another revision of apex than the installed one.",
        fix="Build the revision that its README or Dockerfile pins, with --ref. If it pins none, "
        "run this in the project's folder:\n  {build} --for . --install",
    ),
)
