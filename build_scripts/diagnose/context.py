"""What a diagnosis can look up in a log: its own matches, and facts about the environment."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version

from apex_build.core.tables import table
from apex_build.diagnose.attribution import APEX
from apex_build.diagnose.patterns import Match, Pattern
from apex_build.packages.apex import fixes

# Lines that are no fault, but tell which Python, torch and compiler a log is from.
NVCC = Pattern("Cuda compilation tools, release", then=r"(?P<nvcc>\d+\.\d)")
_RELEASE = r"(?P<torch>\d\.\d+)\.\d(?:\+cu(?P<variant>1\d\d|9\d))?"
TORCH = Pattern("torch.__version__ =", "PyTorch version:", then=_RELEASE)
_PYTHON = (
    Pattern("Using pip", then=r"[\d.]+ from [^(]+\(python (?P<python>[23]\.\d+)\)"),
    Pattern("(default,", "(main,", after=r"Python (?P<python>[23]\.\d+)\.\d+", hint=True),
)

ENVIRONMENT = Pattern(
    *(f"-packages/{name}" for name in ("apex", "pip", "torch/utils/", "torch/nn/", "torch/dist")),
    after=r"(?:File '?|'\(|Error:|\d from)(?P<prefix_path>(?:[A-Za-z]:)?/[^':()]*?)"
    r"/[Ll]ib(?:64)?/(?:python(?P<python>[23]\.\d+)/)?(?:site|dist)",
    not_after=r"pip-build-env-[^']*",
    hint=True,
)
_PARENT = r"File '(?P<parent_path>(?:\w:)?/[^']*)"
PACKAGE = Pattern("/apex/", after=_PARENT, then=r"(?!apex/)[\w/]+\.py'", hint=True)
LAUNCHED = Pattern(
    "Command '['", then=r"(?P<python_path>(?:[A-Za-z]:)?/[^']*/python[\d.]*(?:\.exe)?)',", hint=True
)

_NVCC_PATH = Pattern("/bin/nvcc", after=r"(?:cuda-|CUDA/+v)(?P<in_folder>\d+\.\d)/?", hint=True)
_WINDOWS = (
    Pattern("File '", "Processing", "command '", "from 'apex' (", then="[A-Za-z]:/", hint=True),
    Pattern("cl.exe", "nvcc.exe", "[WinError", "error C1", "error LNK", "DLL load", "win-amd64"),
)
_MACOS = Pattern("File '/Users/", ".macosx-")
_JIT = Pattern("Error building extension '", "in _jit_compile", "in _import_module_from_library")
# A frame that imports apex only if it is installed, with apex's right below it.
OPTIONAL_IMPORT = Pattern(
    "-packages/transformers/",
    then=r"/?(?:models/+(?:\w*t5|pix2struct|pop2piano)/|trainer\w*\.py', line \d+, in <module>)"
    r"(?:(?!Traceback).)*?(?:apex|fused_layer_norm_cuda)",
    hint=True,
)

_USES = {
    "apex.amp": Pattern(
        *("from apex import amp", "from apex.parallel import", "from apex.fp16_utils import"),
        *("apex/amp/", "apex/parallel/", "fused unscale kernel"),
    ),
    "apex.transformer": Pattern("from apex.transformer", "apex/transformer/"),
}

# The prompt tells a command that was typed from one that a message recommends.
ATTEMPT = Pattern(
    *("pip install", "pip3 install", "setup.py install", "setup.py develop"),
    after=r"[$#%>!] (?:[A-Z_]+=[\d.]+){0,9} (?:sudo)? (?:uv|python[\d.]* (?:-m)?)?",
    hint=True,
)

_WITH_FACTS = (NVCC, _NVCC_PATH, TORCH, *_PYTHON, ENVIRONMENT, LAUNCHED, PACKAGE)
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]")
_SHARED_PREFIX = re.compile(r"/usr(/local)?|.*/\.local")
_PLAIN_PATH = re.compile(r"[\w .:+@~/\\=#-]+")


@dataclass(frozen=True)
class MatchContext:
    own: tuple[Match, ...]  # of this diagnosis: errors before warnings, each in the log's order
    matches: tuple[Match, ...]  # of every pattern
    given: Mapping[str, str]  # facts that the caller knows better than the log
    owner: str  # as `attribution.owner_of` gives it

    @property
    def first(self) -> Match:
        return self.own[0]

    def has(self, *patterns: Pattern) -> bool:
        return any(match.pattern in patterns for match in self.matches)

    def source_of(self, name: str) -> Match | None:
        """Return the match that gives a fact: the error, else the closest above, else below.

        A log may hold several attempts, and the lines above an error belong to the same one.
        """
        around = [m for m in self.matches if m.pattern in _WITH_FACTS]
        above = [m for m in around if m.position <= self.first.position]
        return next((m for m in (*self.own, *reversed(above), *around) if name in m.facts), None)

    def fact(self, name: str) -> str | None:
        source = self.source_of(name)
        return self.given.get(name) or (source.facts[name] if source else None)

    def platform(self) -> str:
        path = self.fact("python_path") or self.fact("prefix_path") or ""
        if _WINDOWS_PATH.match(path) or self.has(*_WINDOWS):
            return "Windows"
        return "macOS" if self.has(_MACOS) else "Linux"

    def torch_cuda(self) -> str | None:
        variant = self.fact("variant")
        return self.fact("cuda") or (variant and f"{variant[:-1]}.{variant[-1]}")

    def toolkit(self) -> str | None:
        """Return CUDA's version: from nvcc's output, else from its path, else from torch's."""
        return self.fact("nvcc") or self.fact("in_folder") or self.torch_cuda()

    def has_old_python(self) -> bool:
        return is_before(self.fact("python"), "3.6")

    def obstacles(self) -> list[str]:
        """Name what stands in the way of the usual advice, the gravest first."""
        fetchable = min(table("compilers")["redistributables"], key=Version)
        cuda, is_linux = self.torch_cuda(), self.platform() == "Linux"
        # No torch before 1.11 was made for a CUDA that can be fetched.
        is_old = not cuda and is_before(self.fact("torch"), "1.11")
        found = {
            "old Python": self.has_old_python(),
            "JIT": self.owner != APEX and self.has(_JIT),
            self.platform(): True,
            "CUDA 11": is_linux and is_before(cuda, fetchable) and not is_before(cuda, "11.0"),
            "no fetch": not is_linux or is_old or is_before(cuda or self.toolkit(), fetchable),
        }
        return [name for name, holds in found.items() if holds]

    def interpreter(self) -> str | None:
        """Return the Python that wrote the log, quoted for its shell, if apex-build takes it."""
        if given := self.given.get("python_path"):
            return _for_shell(given)
        return None if self.has_old_python() else quoted(self._python_path())

    def _python_path(self) -> str | None:
        if launched := self.fact("python_path"):
            return launched
        prefix, version = self.fact("prefix_path"), self.fact("python")
        if prefix and _WINDOWS_PATH.match(prefix):
            # Only the name tells these from a venv, which keeps its python.exe in Scripts.
            is_base = re.search(r"(?i)conda|forge|Program.*Python3", prefix)
            return prefix + r"\python.exe" if is_base else None
        if prefix and version and not _SHARED_PREFIX.fullmatch(prefix):
            return f"{prefix}/bin/python"
        return version and f"python{version}"

    def ref_with(self, *names: str) -> str | None:
        """Return a --ref that has `names`, and the packages that the log shows in use."""
        in_use = [name for name, pattern in _USES.items() if self.has(pattern)]
        python = None if self.has_old_python() else self.fact("python")
        if python in fixes.OLD_PYTHONS:  # the default for these has both
            in_use = []
        return fixes.ref_with([*names, *in_use], python, self.fact("torch"), self.torch_cuda())


def is_before(version: str | None, bound: str) -> bool:
    return bool(version and Version(version) < Version(bound))


def quoted(path: str | None) -> str | None:
    """Quote a path from a log. Return None if a shell might read it as more than a path."""
    return _for_shell(path) if path and _PLAIN_PATH.fullmatch(path) else None


def _for_shell(path: str) -> str:
    if _WINDOWS_PATH.match(path):
        return '"{}"'.format(re.sub(r"[\\/]+", r"\\", path))
    return shlex.quote(path)
