"""Keeps a module from depending on the compiler that built it.

A compiler that is not the system's own ties a module to itself in two ways: conda's writes its
prefix into the RPATH, and any may link against a newer libstdc++ than the target loads.
"""

import hashlib
import os
import platform
import re
from pathlib import Path

from packaging.version import Version

from apex_build.core import home
from apex_build.core.files import atomic_write
from apex_build.core.target import Interpreter, Runtime
from apex_build.core.toolchain import HostCompiler
from apex_build.toolchain.compilers.discovery import ask, read

_RPATH = re.compile(r"%\{!static:-rpath [^}]*\}|-rpath /\S+")
_LOAD_LIBSTDCXX = (
    "import ctypes; ctypes.CDLL('libstdc++.so.6'); print(open('/proc/self/maps').read())"
)


def adapt_conda_gcc(prefix: Path) -> None:
    """Remove the RPATH from a fetched g++'s specs, and link in the headers that Python.h needs."""
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        text = _RPATH.sub("", specs.read_text(encoding="utf-8"))
        with atomic_write(specs) as partial:
            partial.write_text(text, encoding="utf-8")
    # Python.h includes two files that the sysroot lacks: Debian's pyconfig.h includes
    # <x86_64-linux-gnu/python3.N/pyconfig.h>, and Python before 3.9 includes <crypt.h>.
    multiarch = Path("/usr/include", f"{platform.machine()}-linux-gnu")
    for headers in prefix.glob("*-conda-linux-gnu/sysroot/usr/include"):
        for target in (multiarch, prefix / "include" / "crypt.h"):
            if not os.path.lexists(headers / target.name):
                (headers / target.name).symlink_to(target)


def link_flags(compiler: HostCompiler, interpreter: Interpreter) -> tuple[str, ...]:
    """Return the flags that make a module independent of `compiler`; none for the system's own."""
    if compiler.family != "gcc":
        return ()
    return (*_without_rpath(compiler), *_against_target_libstdcxx(compiler, interpreter))


def _without_rpath(compiler: HostCompiler) -> tuple[str, ...]:
    """Return a -specs flag that cancels the RPATH of a user's conda g++, which we may not edit."""
    text, count = _RPATH.subn("", read(_file_of(compiler, "specs")))
    if not count:
        return ()

    def write(folder: Path) -> None:
        (folder / "specs").write_text(text, encoding="utf-8")

    name = f"specs-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return (f"-specs={home.fill_once(home.area('toolchains') / name, write) / 'specs'}",)


def _against_target_libstdcxx(compiler: HostCompiler, interpreter: Interpreter) -> tuple[str, ...]:
    """Return flags to link against the target's libstdc++, and statically what that lacks.

    Red Hat's toolsets do the same, through a linker script in place of libstdc++.so.
    """
    own = _file_of(compiler, "libstdc++.so")
    if not own or not interpreter.runtime.shortfalls(_symbol_versions(own)):
        return ()
    loaded = _libstdcxx_of(interpreter)
    if not loaded or not _file_of(compiler, "libstdc++.a"):
        return ()
    # setuptools puts these flags before the objects, where --as-needed would drop the library.
    shared = ("-Wl,--push-state,--no-as-needed", str(loaded), "-Wl,--pop-state")
    return (*shared, "-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a")


def _symbol_versions(library: Path) -> Runtime:
    content = library.read_bytes()

    def newest(prefix: bytes) -> str | None:
        found = set(re.findall(prefix + rb"_(\d+(?:\.\d+)+)\0", content))
        return max(map(bytes.decode, found), key=Version, default=None)

    return Runtime(glibcxx=newest(b"GLIBCXX"), cxxabi=newest(b"CXXABI"))


def _libstdcxx_of(interpreter: Interpreter) -> Path | None:
    maps = ask(interpreter.executable, "-I", "-S", "-c", _LOAD_LIBSTDCXX).output
    match = re.search(r" (/.*/libstdc\+\+\.so[.\d]*)$", maps, re.MULTILINE)
    return Path(match[1]) if match else None


def _file_of(compiler: HostCompiler, name: str) -> Path | None:
    """Return the path of one of gcc's own files. gcc prints the bare name if it has none."""
    path = Path("".join(ask(compiler.path, f"-print-file-name={name}").tail(1)))
    return path if path.is_absolute() else None
