"""Describe this interpreter and its torch, without importing torch, which takes seconds."""

import ast
import importlib.util
import json
import os
import re
import sys
import sysconfig
from typing import Any, Dict, List, Optional


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def torch_facts() -> Optional[Dict[str, Any]]:
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin or not os.path.isfile(spec.origin):
        return None
    folder = os.path.dirname(spec.origin)
    text = read(os.path.join(folder, "version.py")).decode("utf-8", "replace")
    assigned = re.findall(r"""^(\w+)(?::[^=\n]*)? *= *(None|True|'.*'|".*")\s*$""", text, re.M)
    values = {name: ast.literal_eval(value) for name, value in assigned}
    library = read(os.path.join(folder, "lib", "libc10.so"))
    return {
        "folder": folder,
        "version": values.get("__version__"),
        "cuda": values.get("cuda"),
        "hip": values.get("hip"),
        "commit": values.get("git_version"),
        "debug": values.get("debug") is True,
        "cxx11_abi": bool(re.search(rb"_ZN3c10\w+__cxx11", library)),
    }


def libstdcxx() -> bytes:
    """Read the libstdc++ that this interpreter loads. conda's brings its own."""
    try:
        import ctypes

        ctypes.CDLL("libstdc++.so.6")
    except (ImportError, OSError):
        return b""
    mapped = re.search(rb"(/.*libstdc\+\+\.so[.\d]*)\n", read("/proc/self/maps"))
    return read(os.fsdecode(mapped.group(1))) if mapped else b""


def newest(prefix: bytes, library: bytes) -> Optional[str]:
    versions = [match.decode() for match in re.findall(prefix + rb"_(\d[.\d]*)\0", library)]
    return max(versions, key=lambda text: [int(part) for part in text.split(".")], default=None)


def glibc() -> Optional[str]:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
    except (AttributeError, IndexError, OSError, ValueError):
        return None


def packages(folders: List[str]) -> Dict[str, str]:
    found = {}  # type: Dict[str, str]
    for folder in folders:
        for entry in sorted(os.listdir(folder)):
            match = re.match(r"([^-]+)-([^-]+?)(-py[\d.]+.*)?\.(dist-info|egg-info|egg)$", entry)
            if match:
                found.setdefault(re.sub(r"[_.]+", "-", match.group(1)).lower(), match.group(2))
    return found


def abi_tag() -> str:
    free_threaded = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    legacy = "m" if sys.version_info[:2] < (3, 8) else free_threaded
    return "cp{}{}{}".format(
        sys.version_info[0], sys.version_info[1], getattr(sys, "abiflags", legacy)
    )


def main() -> None:
    own = os.path.dirname(os.path.realpath(__file__))
    folders = [p for p in sys.path if p != own and os.path.isdir(p) and os.access(p, os.R_OK)]
    runtime = libstdcxx()
    facts = {
        "executable": sys.executable,
        "python": "{}.{}".format(*sys.version_info),
        "abi": abi_tag(),
        "platform": re.sub(r"[-.]", "_", sysconfig.get_platform()),
        "prefix": sys.prefix,
        "site_packages": sysconfig.get_path("platlib"),
        "include_dir": sysconfig.get_path("include"),
        "path": folders,
        "packages": packages(folders),
        "torch": torch_facts(),
        "runtime": {
            "glibc": glibc(),
            "glibcxx": newest(b"GLIBCXX", runtime),
            "cxxabi": newest(b"CXXABI", runtime),
        },
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
