"""Decide whose failure an error is, from the file, frame or build command closest to it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from apex_build.diagnose.patterns import Match, Pattern, compiled
from apex_build.packages.apex import fixes

APEX = "apex"
UNNAMED = "another package"

# Other projects have extension modules of these names too. Megatron has the softmax kernels.
SHARED_MODULES = (
    *("syncbn", "bnp", "mlp_cuda", "focal_loss_cuda", "group_norm_cuda"),
    *(name for name in fixes.MODULES if name.startswith("scaled_")),
)
OWN_MODULES = tuple(name for name in fixes.MODULES if name not in SHARED_MODULES)
_OWN = "|".join(OWN_MODULES)
# As code, a path or a build flag has it. A sentence that recommends apex shows nothing.
NAMES_APEX = (
    r"(?<!envs/)(?<!home/)(?<!(?i:nvidia)/)(?:(?<=['/])apex(?![-_][a-z])|apex(?=/|\.[a-z]|import))|"
    rf"import apex|APEX_C[PU]|--cpp_ext|--cuda_ext|{_OWN}"
)
_SOURCES = (
    *("multi_tensor_", "layer_norm_cuda", "mlp", "fused_dense", "welford", "megatron/"),
    *("flatten_unflatten", "update_scale_hysteresis"),
)

# Others have copied apex's setup.py and kernels, so these count only where nothing else does.
MENTION = Pattern(
    *("apex", "APEX_", "Apex will cross-compile", "--cpp_ext", "--cuda_ext", "bare_metal"),
    *("Cuda extensions are being compiled", *OWN_MODULES, *(f"csrc/{s}" for s in _SOURCES)),
    *("_multi_tensor_", "--pyprof", "FusedLayerNorm", "FusedRMSNorm", "AmpState"),
)
BUILD_FAILED = (
    Pattern("Failed building wheel for", "Error building extension '"),
    Pattern("Building wheel for", "setup.py install for", then=r"[\w(). -]{1,60}?(?:\.error|did)"),
)

# apex is built and run through these, so their frames do not tell whose failure it is.
_TOOLS = re.compile(
    "torch|pip|setuptools|_?distutils|wheel|pkg_resources|packaging|ninja|numpy|nvidia|build|"
    "pyproject_hooks|pep517|Cython|importlib"
)
_STANDARD_LIBRARY = r"/lib(?:64)?/python[\d.]+/|/[Ll]ib/(?:\w+/)?\w+\.py|^(?:subprocess|runpy)\."
_UNTELLING = (  # pip's copy of a tree, torch, a system library, or a path that apex may have too
    r"/pip-[\w-]*build|(?:^|/)(?:torch/|importlib/|cpp_extension\.py|lib[^/]*\.so)|^[^/]*\.c|"
    rf"(?<!/)csrc/|csrc/(?:{'|'.join(_SOURCES)})|^/?(?:[^/]*/)?setup\.py"
)
_PATH = r"[\w./+~\x80-\xff-]"
_CLUE = (
    r"(?P<reset>Successfully (?:installed|built) (?:apex)?|Processing|Obtaining)"
    r"|(?:Collecting(?!env)|[Bb]uilding wheel for|(?<=\.py) (?:install|develop) for|to build ')"
    r"(?P<package>[A-Za-z][\w-]*?)(?=[(<>=~']|\.\.\.|did not|[CDFIUR][a-z]{4}|\Z)"
    r"|building '(?P<module>[\w.]+)' extension|(?P<traceback>Traceback)"
    rf"|(?P<unnamed>-DTORCH_EXTENSION_NAME=(?!{'|'.join(fixes.MODULES)})|[Bb]uilding extension"
    r"(?: module|')|\.cuda\.o|Building (?:C|CXX|CUDA) object|CMake Error|(?:gyp|npm) ERR!)"
    # amp wraps torch's functions, so every error in one of them passes through this frame.
    rf"|(?<!{_PATH})(?:{_PATH}*/wrap\.py[^/]{{0,40}} return orig_fn"
    rf"|(?P<file>{_PATH}*?\.(?:py(?='?,?line|in(?!stall)|:\d+,?in)"
    r"|so(?=[:)])|(?:cu|cpp|cc|c|hip)(?=[(:]\d|-|nvcc))))"
    rf"|(?P<apex>{NAMES_APEX}|(?<=Error:) Fused\w+\.\w+\(\))"
)


def owner_of(match: Match, matches: Sequence[Match]) -> str:
    """Return APEX, another package's name, UNNAMED, or "" if the log does not say."""
    library = compiled(r"\(required by ([^)]*)").match(match.below)
    if library and (owner := _owner_of_file(library[1].decode(errors="replace"))):
        return owner
    ends = (m for m in matches if m.pattern in BUILD_FAILED and m.position >= match.position)
    owners = [*filter(None, (next((_closest(m.above) for m in ends), ""), _closest(match.above)))]
    if owners:
        return min(owners, key=lambda owner: (owner != APEX, owner == UNNAMED))
    mentions = {each.position for each in matches if each.pattern is MENTION}
    in_build = compiled(r"setup\.py|cpp_extension|pep517|pyproject_hooks").search(match.above)
    if re.search(r"\w(?:Error|Exception):", match.text) and not in_build:
        mentions &= {match.position}  # a program may fail long after it has named apex
        if not mentions and compiled(r"torch/[\w/]+\.py'").search(match.above):
            return "torch"
    return APEX if mentions else _closest(match.below)


@lru_cache(maxsize=256)
def _closest(flat: bytes) -> str:
    """Return the owner of the last thing in the text that has one."""
    owner = ""
    for clue in compiled(_CLUE).finditer(flat):
        text = clue[clue.lastindex or 0].decode(errors="replace")
        match clue.lastgroup:
            case "reset":
                owner = ""
            case "traceback" if owner == APEX:  # its own frames have to lead there
                owner = ""
            case "file":  # a source file is of the package that is being built; a frame may not be
                is_named = owner not in ("", APEX) and not re.search(r"(?<!setup)\.py$", text)
                found = _owner_of_file(text)
                owner = owner if is_named and found == UNNAMED else found or owner
            case "package" | "module":
                owner = _owner_of_package(text.partition(".")[0]) or owner
            case "unnamed":
                owner = UNNAMED if owner in ("", APEX) else owner
            case "apex":
                owner = APEX
    return owner


def _owner_of_package(name: str) -> str:
    return APEX if name in (APEX, *fixes.MODULES) else "" if _TOOLS.fullmatch(name) else name


def _owner_of_file(path: str) -> str:
    path = re.sub("/+", "/", re.split("-c(?=/|csrc/)", path)[-1])  # the end of a compiler's command
    if installed := re.match(r".*-packages/(\w+)|.*pip-install-\w+/(.+?)(?:_[\da-f]{32})?/", path):
        return _owner_of_package(installed[1] or installed[2])
    if re.search(_STANDARD_LIBRARY, path):
        return ""
    if re.search(rf"(?<!envs/)(?<!home/)apex(?:/|[^/]*/(?:setup|csrc/))|(?:{_OWN})\.", path):
        return APEX
    return "" if re.search(_UNTELLING, path) else UNNAMED
