"""Version conflicts between apex, torch, Python and the calling code."""

from functools import partial

from apex_build.diagnose.catalog.general import exception
from apex_build.diagnose.catalog.outdated import NO_SIX
from apex_build.diagnose.context import MatchContext, is_before, quoted
from apex_build.diagnose.diagnosis import Diagnosis, Facts
from apex_build.diagnose.patterns import AT_LINE, Pattern, missing_header
from apex_build.packages.apex.revisions.history import UPSTREAM, Bound, bounds

_OLDER = "This takes the newest revision that suits what you have:\n  {build} --install"
_NEWER_HEADERS = ("ATen/OpMathType.h", "ATen/ops/", "ATen/cuda/", "c10/cuda/", "torch/library.h")
_ANY = {"ref": None}
_PATCH = (
    "[[Repair the installed package in place, with nothing to compile:\n"
    "  apex-build patch {package}\n]]"
    "A new build includes the repair:\n  {build} --install"
)


def _installed_package(ctx: MatchContext) -> dict[str, str | None]:
    parent = ctx.fact("parent_path")
    # `import apex` is what fails, so the fallback only looks it up.
    find = "import importlib.util as u; print(u.find_spec('apex').submodule_search_locations[0])"
    fallback = f'"$({ctx.interpreter() or "python"} -c "{find}")"'
    path = parent and quoted(f"{parent}/apex")
    return {"package": path or (None if ctx.platform() == "Windows" else fallback)}


def _older_revision(ctx: MatchContext) -> Facts:
    """Name a revision only if the log gives torch's version; else apex-build chooses better."""
    return {"source": UPSTREAM, "ref": ctx.ref_with() if ctx.fact("torch") else None}


def _from_table(bound: Bound) -> Diagnosis:
    """Diagnose an error in a file for which revisions.toml gives a minimum version."""

    def found(ctx: MatchContext) -> str | None:
        return ctx.fact("torch") if bound.of == "torch" else ctx.toolkit()

    return _too_new(
        f"{bound.of}-too-old",
        Pattern(*bound.files, then=AT_LINE + "(?:error|错误)", hint=True, vague=True),
        Pattern(*bound.files, after=r"in the compilation of '[^']*", hint=True, vague=True),
        when=lambda ctx: is_before(found(ctx) or "0", bound.at_least),
        facts=lambda ctx: {**_older_revision(ctx), "file": ctx.first.phrase, "found": found(ctx)},
        fallback=1,
        cause=f"{{file}} does not compile. The likely cause is that it needs {bound.label} "
        f"{bound.at_least} or newer in this revision of apex[[, and the log shows {{found}}]].",
    )


_repaired = partial(Diagnosis, facts=_installed_package, fix=_PATCH)
_too_new = partial(Diagnosis, facts=_older_revision, fix=_OLDER)
OF_APEX = (
    _repaired(
        "distributed-alias",
        Pattern("attribute '_all_gather_base'", "attribute '_reduce_scatter_base'", vague=True),
        Pattern("name '_all_gather_base'", "name '_reduce_scatter_base'", vague=True),
        facts=lambda ctx: _installed_package(ctx) | _ANY,  # torch is older than 1.10
        cause="apex aliases private functions of torch.distributed that this torch lacks.",
    ),
    _repaired(
        "torch-six",
        Pattern(*NO_SIX, "'torch' has no attribute '_six'", vague=True),
        # For torch 1, which still has a part of it, the default revision has amp.
        facts=lambda ctx: _installed_package(ctx) | ({} if "named" in ctx.first.phrase else _ANY),
        cause="This apex uses torch._six, which torch 1.9 trimmed and torch 2 removed.",
    ),
    _repaired(
        "amp-cached-cast",
        Pattern("IndexError: tuple index out of range", near=r"in cached_cast|cached_x\.grad_fn"),
        Pattern("x and cache[x] both require grad, but x is not cache[x]'s parent"),
        cause="amp's O1 cache of casts fails on a layer that is called twice, since torch 1.10.",
    ),
    _too_new(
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
        missing_header(*_NEWER_HEADERS, vague=True),
        Pattern("'TORCH_CHECK'", then="was not declared|is undefined", vague=True),
        Pattern("requires Pytorch", after=r"RuntimeError: (?:Apex|--\w+)"),
        cause="This revision of apex needs a newer torch[[ than {torch}]].",
    ),
    *(_from_table(bound) for bound in bounds() if bound.files),
    _repaired(
        "apex-too-old",
        Pattern("module 'torch.nn' has no attribute 'backends'"),
        Pattern("zero_grad() got an unexpected keyword argument 'set_to_none'", vague=True),
        Pattern("keyword argument 'no_copy'", "TypeError: _coalescing_manager", vague=True),
        Pattern("module named 'generic_scaled_masked_softmax_cuda_new'"),
        cause="This revision of apex has a known fault, which apex-build repairs.",
    ),
    Diagnosis(
        "python-too-old",
        exception(kind="Import|Syntax", near="apex/"),
        when=MatchContext.has_old_python,
        fallback=1,
        cause="apex needs Python 3.6 or newer, and this is Python {python}.",
    ),
    _too_new(
        "python-too-old",
        Pattern("operand type(s) for |: '", "'type' object is not subscriptable", vague=True),
        Pattern("'functools' has no attribute 'cache'", "'cache' from 'functools'", vague=True),
        Pattern("future feature annotations is not", "module named 'dataclasses'", vague=True),
        Pattern("type(s) for |: '", after=r"(?:parallel: int|SeparateDir)[^/]{0,200}"),
        cause="This revision of apex is written for a newer Python[[ than {python}]].",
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
        facts=lambda ctx: {"ref": "37795aac"},
        cause="The calling code is for the FusedAdam and FP16_Optimizer of before August 2019.",
        fix="The old classes are now in apex.contrib.optimizers. Import them from there, after:\n"
        "  apex-build[[ --python {interpreter}]] --ext cpp_ext,cuda_ext,deprecated_fused_adam "
        "--install\nOr, with a torch of that time, build the revision before the change:\n"
        "  {build} --install",
    ),
    Diagnosis(
        "apex-api-changed",
        Pattern("required positional argument: 'memory_efficient'"),
        facts=lambda ctx: {"ref": "741bdf50"},
        cause="The calling code is older than the layer norms' `memory_efficient` argument.",
        fix="Pass False as the last argument, or build an older revision:\n  {build} --install",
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
        facts=lambda ctx: {"ref": None},
        cause="The calling code was written for another revision of apex than the installed one.",
        fix="Build the revision that its README or Dockerfile pins, with --ref. If it pins none, "
        "run this in the project's folder:\n  {build} --for . --install",
    ),
)
