"""The Python and torch that a wheel is for."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version


@dataclass(frozen=True)
class Target:
    """What a wheel must match. It holds no path, so it means the same on every machine."""

    python: str  # "3.11"
    abi: str  # the wheel's ABI tag: "cp311", "cp36m", "cp313t"
    platform: str  # the wheel's platform tag: "linux_x86_64"
    torch: str  # as in torch/version.py: "2.14.1+cu130"
    cuda: str | None  # "13.0"; None for a CPU or ROCm torch
    cxx11_abi: bool
    # Only a pre-release or self-built torch has one: their version does not tell builds apart.
    torch_commit: str | None = None
    hip: str | None = None
    # torch's exact build. None in an early record and in a predicted target, so `==` leaves
    # them to `other_build`.
    torch_git_version: str | None = field(default=None, compare=False)
    torch_debug: bool | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"torch {self.torch} on Python {self.python}"

    @property
    def torch_release(self) -> Version:
        """torch's version without pre-release and local parts: NGC's 2.6.0a0+… is 2.6.0."""
        return Version(Version(self.torch).base_version)

    @property
    def torch_series(self) -> str:
        return f"{self.torch_release.major}.{self.torch_release.minor}"

    @property
    def is_windows(self) -> bool:
        return self.platform.startswith("win")

    def other_build(self, wanted: "Target") -> str | None:
        """Name this torch if it has the version of `wanted`, and is known to be another build."""
        if self.torch != wanted.torch:
            return None
        ours, theirs = self.torch_git_version, wanted.torch_git_version
        if ours is not None and theirs is not None and ours != theirs:
            return f"torch {self.torch} from commit {ours[:8]}, not {theirs[:8]}"
        # A predicted torch is a published one, and those are no debug builds.
        if self.torch_debug is not None and self.torch_debug != bool(wanted.torch_debug):
            ours, theirs = ("debug", "release") if self.torch_debug else ("release", "debug")
            return f"a {ours} build of torch {self.torch}, not a {theirs} build"
        return None


@dataclass(frozen=True)
class Runtime:
    """Symbol versions: the newest that a machine offers, or that a wheel needs. None: unknown."""

    glibc: str | None = None  # "2.36"
    glibcxx: str | None = None  # "3.4.30"
    cxxabi: str | None = None  # "1.3.13"

    def shortfalls(self, needs: "Runtime") -> list[str]:
        """List the symbol versions that `needs` asks for and this lacks, one phrase each."""
        pairs = {
            "GLIBC": (self.glibc, needs.glibc),
            "GLIBCXX": (self.glibcxx, needs.glibcxx),
            "CXXABI": (self.cxxabi, needs.cxxabi),
        }
        return [
            f"needs {name}_{needed}, and the target has {offered}"
            for name, (offered, needed) in pairs.items()
            if offered and needed and Version(needed) > Version(offered)
        ]


@dataclass(frozen=True)
class Interpreter:
    """A target as it is installed on this machine."""

    executable: Path
    target: Target
    runtime: Runtime
    prefix: Path
    site_packages: Path  # where an installer puts packages
    include_dir: Path  # where Python.h belongs
    torch_dir: Path
    nvidia_dirs: tuple[Path, ...]  # the `nvidia` folders that NVIDIA's wheels install into
    packages: dict[str, str]  # every installed distribution: normalised name -> version
    search_path: tuple[Path, ...] = ()  # the folders of sys.path

    @property
    def listed_torch(self) -> str:
        """torch's version as installers see it. PyPI's lacks the +cuNNN of its version.py."""
        return self.packages.get("torch", self.target.torch)  # one built in place has no metadata


def abi_tag(python: str) -> str:
    """Return CPython's ABI tag for "3.7", "3.12" or the free-threaded "3.13t"."""
    version = Version(python.removesuffix("t"))
    suffix = "t" if python.endswith("t") else ""
    if version < Version("3.8") and sys.platform != "win32":
        suffix = "m"
    return f"cp{version.major}{version.minor}{suffix}"
