"""apex is not installed, or is the wrong thing, or lacks the part that is wanted."""

from apex_build.diagnose.attribution import MENTION, OWN_MODULES, SHARED_MODULES
from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import Diagnosis, Facts
from apex_build.diagnose.patterns import OUTSIDE_APEX, Pattern
from apex_build.packages.apex import fixes
from apex_build.packages.apex.revisions.history import UPSTREAM
from apex_build.toolchain.python.installing import install_commands

_NOT_IN_INDEX = ("satisfies the requirement", "distribution found for", "there is no version of")
_REFUSED = ("no such option:", "unexpected argument '", "unrecognized arguments:")
_FLAG_ASKED = Pattern(
    "-option=--cuda_ext", "-option='--cuda_ext", "-option --cuda_ext", "APEX_CUDA_EXT=1"
)
_PYTHON_ONLY = Pattern("apex-0.1-py3-none-any.whl", warning=True)
_PYRAMID_REMOVED = Pattern("Successfully uninstalled apex-0.9.")
_IN_INIT = r"apex/__init__\.py[^/]{0,200}"
_FETCHED = r"(?:Downloading|cached|Collecting|(?<!un)installed)[^']{0,200}"
_WANTED_FOR_ITSELF = Pattern("cryptacular (from", "pip install cryptacular")
_INSTALLED = (
    Pattern("Successfully installed apex", then=r"(?!-0\.9|-build)"),
    Pattern("apex-0.1-py3-none-any.whl", "Finished processing dependencies for apex==0.1"),
)
_COMPILED = Pattern("building 'amp_C'", "EXTENSION_NAME=amp_C", "apex-0.1-cp3", "apex-0.1+")
_FALLBACK = "(?:Original ImportError was:|the cuda backend was:)[^/]{0,30}"


def _no_module(*names: str) -> tuple[str, ...]:
    return tuple(f"module named {quote}{name}{quote}" for name in names for quote in ("'", ""))


_CHINESE_FOR_MISSING = ("没有", "沒有", "找不到", "缺少", "无法导入", "没有名为", "模块名为")
# How people say, in their notes around a log, that something is amiss, or that nothing is.
_COMPLAINT = "不|没|沒|无|無|未|缺|错|錯|失败|失敗|问题|ない|ません|없"
_PRAISE = "成功|正常|可以|(?:没|没有|不|不再)(?:问题|报错)"
_IN_DOUBT = rf"(?!.{{0,15}}(?:{_PRAISE}))"
_IS_ABSENT = "missing|not (?:found|there|available|installed)|does(?:n't| not) exist|fails"
_LACKS = "(?:has|is|but|still) no|missing|without|(?:not|n't|to) (?:find|import)"
_RARE = ("apex.contrib.", "apex.pyprof", "apex.reparameterization", "apex.transformer.")
_RARE_PACKAGES = [name for name in fixes.TRANSIENT if name.startswith(_RARE)]
_ASKS_FOR_APEX = [f"{verb} {a}pex" for verb in ("install", "requires", "to be") for a in "aA"]
_AMP = ("amp", "parallel", "fp16_utils", "RNN")
_REMOVED = ("amp-removed", "transformer-removed")
_ALWAYS_THERE = ("optimizers", "normalization", "multi_tensor_apply")


def _missing(*names: str, near: str = "") -> Pattern:
    forms = ("cannot import name '{}' from 'apex'", "module 'apex' has no attribute '{}'")
    modules = _no_module(*(f"apex.{name}" for name in names))
    return Pattern(*(form.format(name) for form in forms for name in names), *modules, near=near)


def _extensions(ctx: MatchContext) -> Facts:
    modules = [m.phrase.split()[-1].strip("'") for m in ctx.own if m.phrase.startswith("module")]
    named = [m.facts["flag"] for m in ctx.own if "flag" in m.facts]
    return {
        "module": ", ".join(dict.fromkeys(modules)),
        "ext": fixes.extensions_with(*modules, also=named),
        "ref": ctx.ref_with(*modules),
    }


def _has_pyramid_apex(ctx: MatchContext) -> bool:
    if ctx.has(_WANTED_FOR_ITSELF) and not ctx.has(MENTION):
        return False
    last = ctx.own[-1].position
    return not any(m.pattern is _PYRAMID_REMOVED and m.position >= last for m in ctx.matches)


OF_APEX = (
    Diagnosis(
        "apex-not-on-pypi",
        Pattern(*_NOT_IN_INDEX, then=r"(?:nvidia-)?apex(?![_-])"),
        cause="NVIDIA's apex is not on PyPI, where that name is an unrelated package's.",
        fix="Take apex out of the requirements and install the rest. Then, in the project's "
        "folder:\n  {build} --for . --install",
    ),
    Diagnosis(
        "flags-dropped",
        Pattern("option --cpp_ext not recognized", "option --cuda_ext not recognized"),
        Pattern("Invalid requirement:", then=r"'[^']{0,30}(?:-option|--cpp_ext|--cuda_ext)"),
        Pattern(*_REFUSED, then="--(?:cpp|cuda)_ext"),
        Pattern(*_REFUSED, then=r"--(?:\w+-option|config-settings)", vague=True),
        Pattern("-option when building apex", after="Ignoring --(?:global|build)"),
        _PYTHON_ONLY,
        when=lambda ctx: ctx.first.pattern is not _PYTHON_ONLY or ctx.has(_FLAG_ASKED),
        cause="The installer ignored or refused the flags that ask for apex's extensions.",
    ),
    Diagnosis(
        "apex-not-installed",
        Pattern("No module named 'apex'", not_after=r"(?i:warn)[^/]{0,120}"),
        Pattern(*_ASKS_FOR_APEX, after=r"Error:(?:(?!Warning)[^/]){0,120}"),
        Pattern("Error: apex", "Error: Apex", "Error: name 'apex'", then="(?:is|was) not"),
        symptom=True,
        cause="The Python that runs the program has no apex.",
        fix="`pip install apex` gives an unrelated package. Build NVIDIA's:\n  {build} --install",
    ),
    Diagnosis(
        "harmless",
        Pattern("APEX normalization not installed", "Apex is not installed. Falling back"),
        note_only=True,
        cause="The line that says that apex is not installed is harmless.",
        fix="The program goes on with torch's own layers.",
    ),
    Diagnosis(
        "wrong-pypi-apex",
        Pattern("Class advice impossible", near=r"apex/|IApex|ApexImplementation"),
        Pattern("name 'UnencryptedCookieSessionFactoryConfig'", not_after=OUTSIDE_APEX),
        Pattern("in ApexImplementation", "implements(IApex)", "from apex.exceptions import"),
        Pattern("wheel for cryptacular", "Failed to build cryptacular", "cryptacular (from apex"),
        Pattern("named 'pyramid", "named 'velruse", "named 'zope", after=_IN_INIT),
        Pattern("apex-0.9.10", "apex==0.9.10", after=_FETCHED),
        when=_has_pyramid_apex,
        facts=lambda ctx: {
            "ref": ctx.ref_with("apex.amp"),
            "own_folder": None if ctx.platform() == "Windows" else "~/apex-site",
        },
        hides=(*_REMOVED, "import-shadowed", "build-tools-missing", "msvc"),
        cause="This is not NVIDIA's apex: `pip install apex` gives an unrelated toolkit for the "
        "Pyramid web framework.",
        fix="Remove it, then build NVIDIA's at a revision that has amp:\n"
        "  {py} -m pip uninstall -y apex\n"
        "  {build} --install"
        "[[\nIf you cannot write to that environment, as with a site's module, put apex in a "
        "folder of your own instead. Repeat the export in each job, after any `module load`:\n"
        + install_commands("{py}", '"$({build})"', "{own_folder}")
        + "]]",
    ),
    Diagnosis(
        "import-shadowed",
        Pattern("from 'apex' (unknown location)", "'apex' is not a package"),
        Pattern("from 'apex' (", then=r"[^()]{0,300}/apex\.py\)"),
        _missing(*_ALWAYS_THERE),
        # No apex without amp runs on Python 3.6, which does not say from where, or has its frames.
        Pattern("cannot import name 'amp'", after=r"apex import amp.{0,52}", then="(?! from ')"),
        _missing(*_AMP, near=r"/python3\.6/|apex/(?:amp|parallel)/"),
        hides=_REMOVED,
        cause="Python found a folder or file named apex that is not the package: usually the git "
        "clone, next to your script or in the working folder.",
        fix="Rename it. This shows where it is, and whether apex is installed:\n  {doctor}",
    ),
    Diagnosis(
        "amp-removed",
        _missing(*_AMP),
        facts=lambda ctx: {"ref": ctx.ref_with("apex.amp")},
        cause="The installed apex no longer has amp, parallel and fp16_utils.",
        fix="Build a revision that has them:\n  {build} --install\n"
        "Or move the code to torch.amp and torch.nn.parallel. If your apex does have them, a "
        "folder of that name hides it, which this shows:\n  {doctor}",
    ),
    Diagnosis(
        "transformer-removed",
        _missing("transformer"),
        facts=lambda ctx: {"ref": ctx.ref_with("apex.transformer")},
        cause="The installed apex has no apex.transformer, which the calling code uses.",
    ),
    Diagnosis(
        "apex-api-changed",
        Pattern(*(f"module named '{name}'" for name in _RARE_PACKAGES)),
        Pattern("module 'apex.amp'", then="has no attribute '(?:initialize|(?:load_)?state_dict)"),
        facts=lambda ctx: {**_extensions(ctx), "source": UPSTREAM},
        cause="The installed revision of apex lacks what the calling code uses of {module}.",
    ),
    Diagnosis(
        "amp-not-initialised",
        Pattern("Amp state has not been initialized", "'AmpState' object has no attribute 'opt_p"),
        cause="The program uses amp before it has called amp.initialize.",
        fix="First run `model, optimizer = amp.initialize(model, optimizer)`, in every process.",
    ),
    Diagnosis(
        "numpy-missing",
        Pattern("No module named 'numpy'", after=r"apex/[\w/]+\.py(?:(?!File).)*"),
        cause="apex imports numpy, but does not declare that it needs it.",
        fix="Install it:\n  {py} -m pip install numpy",
    ),
    Diagnosis(
        "extension-missing",
        Pattern(*_no_module(*OWN_MODULES), not_after=_FALLBACK),
        Pattern(*_no_module(*SHARED_MODULES), not_after=_FALLBACK, vague=True),
        Pattern(*_no_module(*SHARED_MODULES), near="megatron/core/"),  # which compiles none itself
        Pattern(*(f"{word}{quote}amp_C" for word in _CHINESE_FOR_MISSING for quote in ("", "'"))),
        Pattern("requires cuda extensions", after=r"Fused\w+|FP16_Optimizer"),
        Pattern("Attempted to call MultiTensorApply method, but MultiTensorApply is not avail"),
        Pattern("CUDA extension fused_weight_gradient_mlp_cuda module is not found"),
        Pattern("apex was installed without --", then=r"(?P<flag>\w+?) flag,", warning=True),
        Pattern(
            "fused unscale kernel is unavailable, possibly because apex was installed",
            "using Python fallback for SyncBatchNorm, possibly because apex was installed",
            "Warning: apex was installed without --cpp_ext.",
            "Warning: apex was installed without --cuda_ext.",
            "'fused_weight_gradient_mlp_cuda' module not found. gradient accumulation",
            warning=True,
        ),
        facts=_extensions,
        symptom=True,
        cause="apex is installed without the compiled extension that the code needs"
        '[[ ({module})]]. pip reports "Successfully installed" for a Python-only build too.',
    ),
    Diagnosis(
        "extension-missing",
        Pattern("amp_C", then=rf"{_IN_DOUBT}.{{0,60}}(?:{_COMPLAINT})", hint=True),
        Pattern("amp_C", then=_IN_DOUBT, after=rf"(?:{_COMPLAINT}).{{0,60}}", hint=True),
        Pattern("amp_C", then=rf"'? (?:module)? (?:is)? (?:still)? (?:{_IS_ABSENT})", hint=True),
        Pattern("amp_C", after=rf"(?:{_LACKS}) (?:the)? '?", hint=True),
        when=lambda ctx: ctx.has(*_INSTALLED) and not ctx.has(_COMPILED),
        facts=_extensions,
        symptom=True,
        cause="The install succeeded but compiled nothing, so amp_C is missing.",
    ),
)
