"""Decide which package an error belongs to: pip, compilers and the loader word them all alike."""

import re
from collections.abc import Sequence
from typing import Literal

from apex_build.apex import fixes
from apex_build.apex.diagnose.patterns import Match, Pattern, compiled

# Other projects have extension modules of these names too.
COMMON_MODULES = ("syncbn", "bnp", "mlp_cuda", "focal_loss_cuda", "group_norm_cuda")

APEX = Pattern(
    (
        *("apex", "APEX_", "Apex will cross-compile", "--cpp_ext", "--cuda_ext", "vs_bare_metal"),
        *("get_cuda_bare_metal", "Cuda extensions are being compiled", "csrc/multi_tensor_"),
        *(name for name in fixes.MODULES if name not in COMMON_MODULES),
    )
)
_FAILED = Pattern("Failed building wheel for", then="(?P<apex>apex)?")
_BUILD_FLAG = Pattern(
    ("--global-option", "--build-option", "--install-option"), then="='?-", hint=True
)
PATTERNS = (APEX, _FAILED, _BUILD_FLAG)

_MODULE = "|".join(fixes.MODULES)
_OURS = "|".join(re.escape(phrase.replace(" ", "")) for phrase in APEX.phrases)
# A build of apex installs or runs through these.
_TOOLS = (
    "torch(?![a-z_])|pip|setuptools|_?distutils|wheel|pkg_resources|packaging|ninja|numpy|nvidia|"
    "pyproject_hooks|pep517|build/|Cython"
)
# torch's collect_env and conda print the word too.
_COLLECTING = (
    r"Collecting(?=[\w.<>=!~,-]{1,60}(?:\(from|Downloading|Using cached|Installing build))"
)
_THEIRS = (
    rf"(?:{_COLLECTING}|Building wheel for|setup\.py (?:install|develop) for) (?!apex|{_TOOLS})"
    rf"|(?:File '[^']*?|-c /[\w/.]*)-packages/(?!apex|{_TOOLS})(?=\w+/)"
    r"|Failed to build '(?!apex|file:|git\+|/)|building '[\w.]+' extension"
    r"|Building extension module|Building (?:C|CXX|CUDA) object|CMake Error|(?:gyp|npm) ERR!"
)
# Lines at which a log moves on to another package. The first kind does not say to which.
_CHANGE = (
    r"Successfully (?:installed|built) (?:apex)?|Processing|Obtaining"
    rf"|(?P<apex>{_OURS}|building '(?:{_MODULE})')|(?P<other>{_THEIRS})"
)
_NEEDED_BY = rf"\(required by (?:(?P<apex>[^)]*(?:apex|{_MODULE}))|(?![^)]*/torch/))"


def names_apex(flat: bytes) -> bool:
    return bool(compiled(_OURS).search(flat))


def owner_of(match: Match, matches: Sequence[Match]) -> Literal["apex", "other", ""]:
    """Return whose error `match` is, going by the closest lines; "" if the log does not say."""
    if library := compiled(_NEEDED_BY).match(match.below):
        return "apex" if library["apex"] else "other"
    changes = ["", *(match.lastgroup for match in compiled(_CHANGE).finditer(match.above))]
    failed = next(
        (m for m in matches if m.pattern is _FAILED and m.position >= match.position), None
    )
    if changes[-1] == "apex" or (failed and failed.facts):
        return "apex"
    if changes[-1] == "other" or failed:
        return "other"
    seen = {each.pattern for each in matches}
    return "apex" if APEX in seen else "other" if seen & {_FAILED, _BUILD_FLAG} else ""
