"""Interprets --torch, --torch-index and --python without running or downloading anything."""

import re
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from apex_build.core.errors import InputError
from apex_build.core.tables import table
from apex_build.core.target import Target, abi_tag
from apex_build.core.urls import HOW_TO_WRITE, MISTYPED, hide_login, is_mistyped, redact

_PYTORCH_INDEX = "https://download.pytorch.org/whl"
_VARIANT = re.compile(r"cu\d{2,3}|cpu|rocm[\d.]+")


@dataclass(frozen=True)
class TorchRelease:
    version: Version  # with no local part; only two numbers if the last release is not known
    variant: str | None  # "cu124"; None if only the index can tell
    index: str | None  # None for the user's ordinary index

    def __str__(self) -> str:
        return f"{self.version}+{self.variant}" if self.variant else str(self.version)

    @property
    def is_exact(self) -> bool:
        return len(self.version.release) > 2

    @property
    def requirement(self) -> str:
        if not self.is_exact:
            return f"torch=={self.version}.*"
        # PyPI's files carry no variant, and == would prefer any +cpu build that lies around.
        return f"torch=={self}" if self.index else f"torch==={self.version}"


def torch_release(asked: Version, index: str | None = None) -> TorchRelease:
    """Work out which release --torch and --torch-index mean, and where it comes from."""
    series = table("torch")["series"].get(f"{asked.major}.{asked.minor}", {})
    version = Version(asked.public)
    if len(version.release) == 2 and not version.is_prerelease:
        version = Version(series.get("last", asked.public))
    if index:
        return TorchRelease(version, asked.local or _variant_in(index), index)
    on_pypi = series.get("variant") if platform_tag() == "linux_x86_64" else None
    if asked.local in (None, on_pypi):
        return TorchRelease(version, on_pypi, None)
    return TorchRelease(version, asked.local, f"{_PYTORCH_INDEX}/{asked.local}")


def default_torch(python: str) -> Version:
    """Return the newest torch in our table for which this Python is not too old."""
    rows, version = [*table("torch")["series"].values()], Version(python.removesuffix("t"))
    fitting = [row for row in rows if version >= Version(row["pythons"][0])]
    return Version(fitting[-1]["last"])


def predict_target(torch: TorchRelease, python: str) -> Target | None:
    """Return what probing an environment with this torch will give, if our tables can tell."""
    cuda = re.fullmatch(r"cu(\d+)(\d)", torch.variant or "")
    cxx11_abi = _uses_cxx11_abi(torch)
    if not (cuda and torch.is_exact) or torch.version.is_prerelease or cxx11_abi is None:
        return None
    return Target(
        python=python.removesuffix("t"),
        abi=abi_tag(python),
        platform=platform_tag(),
        torch=str(torch),
        cuda=f"{cuda[1]}.{cuda[2]}",
        cxx11_abi=cxx11_abi,
    )


def python_version(python: str | None) -> str | None:
    """Return --python if it is a version, such as "3.12" or "3.13t", and None if it is not."""
    if python is None:
        return own_python()
    if not re.fullmatch(r"[\d.]+t?", python):
        return None
    match = re.fullmatch(r"3\.([1-9]\d?)t?", python)
    if not match or int(match[1]) < 6:
        raise InputError(
            "python-unsupported",
            f"--python {python} is not a Python version that can be built for.",
            "Give two numbers from 3.6 up, such as 3.12, or the path of an interpreter.",
        )
    return python


def own_python() -> str:
    free_threaded = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return f"{sys.version_info.major}.{sys.version_info.minor}{free_threaded}"


def platform_tag() -> str:
    return re.sub(r"[-.]", "_", sysconfig.get_platform())


def parse_torch_version(text: str) -> Version | None:
    if not text:
        return None
    try:
        version = Version(text)
    except InvalidVersion:
        version = Version("0")
    if len(version.release) not in (2, 3):
        raise InputError(
            "torch-version-invalid",
            f"--torch {hide_login(redact(text), text)!r} is not a version.",
            "Write it as 2.6, 2.6.0 or 2.6.0+cu124.",
        )
    return version


def parse_torch_index(index: str) -> str:
    # pip takes brackets in a login for an IPv6 address, and quotes what is between them.
    if is_mistyped(index) or re.match(r"https?://[^/\[\]]*[\[\]][^/]*@", index):
        raise InputError("torch-index-invalid", f"--torch-index {MISTYPED}.", HOW_TO_WRITE)
    if not index or re.fullmatch(r"(https?|file)://\S+", index):
        return index
    if Path(index).is_dir():
        return Path(index).absolute().as_uri()
    raise InputError(
        "torch-index-invalid",
        f"--torch-index {hide_login(redact(index), index)!r} is neither a URL nor a folder.",
        f"Give a package index, such as {_PYTORCH_INDEX}/cu126.",
    )


def _variant_in(index: str) -> str | None:
    """Return the variant, such as cu126, that ends the URL of a PyTorch index or mirror."""
    name = redact(index).rstrip("/").removesuffix("/simple").rpartition("/")[2]
    return name if _VARIANT.fullmatch(name) else None


def _uses_cxx11_abi(torch: TorchRelease) -> bool | None:
    """Predict torch's C++ ABI. On x86_64 it changed in 2.7, and in 2.6 for the cu126 build."""
    if sys.platform == "linux" and torch.version >= Version("2.7"):
        return True
    if platform_tag() == "linux_x86_64":
        return torch.variant == "cu126"
    return None
