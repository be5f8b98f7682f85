"""The scratch folder of one build, and the environment that its programs run in.

    src/     the patched copy of the tree
    built/   the modules that the fast engine has compiled
    own/     the wheel that the package's own build packs, and what is said to that build
    deps/    plainly named links to torch, Python's headers and the compilers

The links have two uses. torch writes paths into ninja files without escaping `$`. And commands
that name only `src/` and `deps/` are the same on every machine, so their results can be reused.
"""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from packaging.version import Version

from apex_build.builder.includes import normalize
from apex_build.core.arch import Arch, arch_list
from apex_build.core.scratch import PLAIN_PATH
from apex_build.core.tables import table
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import Toolchain, Toolkit
from apex_build.toolchain.compilers import msvc

# Compilers write their working folder into line tables, and take its name from $PWD. This spelling
# of the workspace is the same for every build.
HERE = "/proc/self/cwd"
FIXED_TIME = 315_532_800  # given to sources, since line tables record it

# All else is dropped: some would switch on extensions, and CC or CFLAGS would change the code.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE|NOUSERSITE)"
    r"|OPENBLAS_\w+|PIP_((EXTRA_)?INDEX_URL|FIND_LINKS|NO_INDEX|CERT|CONFIG_FILE)"
    # Windows and MSVC
    r"|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|USER(NAME|PROFILE)|(LOCAL)?APPDATA|PROGRAM.*"
    rf"|COMMONPROGRAM.*|ALLUSERSPROFILE|PROCESSOR_\w+|{msvc.PROMPT_VARIABLES}"
)


@dataclass(frozen=True)
class Workspace:
    root: Path
    interpreter: Interpreter
    toolchain: Toolchain  # with paths through the links
    archs: tuple[Arch, ...]
    links: dict[Path, Path]  # real folder -> its link
    variables: tuple[str, ...]  # each NAME=VALUE of --env
    env: dict[str, str]
    log: Path
    subdirectory: str = ""

    @property
    def tree(self) -> Path:
        return self.root / "src"

    @property
    def package(self) -> Path:
        """The folder of the tree in which the package's own build runs."""
        return self.tree / self.subdirectory

    @property
    def built(self) -> Path:
        return self.root / "built"

    @property
    def own(self) -> Path:
        return self.root / "own"

    def relative(self, text: str) -> str:
        """Spell the workspace's own paths in `text` as seen from its root."""
        return text.replace(f"{self.root}{os.sep}", "")

    def read(self, name: str) -> str:
        """Read a compiler's input or output. Latin-1 maps every byte to itself."""
        return (self.root / name).read_bytes().decode("latin-1")

    def write(self, name: str, text: str) -> None:
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode("latin-1"))

    @cached_property
    def portable(self) -> Callable[[str], str]:
        """Spells a path through the workspace's links, which the next build will have too."""

        @cache
        def spell(name: str) -> str:
            name = self.relative(name).removeprefix(f"{HERE}/")
            if not os.path.isabs(name):
                # `link/..` stays, since the link may lead elsewhere in the next build.
                normal = os.path.normpath(name)
                return normal if normal == normalize(self.root, name) else name
            real = Path(name).resolve()
            holder = next(
                (folder for folder in (real, *real.parents) if folder in self.links), None
            )
            return self.relative(
                str(self.links[holder] / real.relative_to(holder) if holder else real)
            )

        return spell


def target_env(python_path: Sequence[Path]) -> dict[str, str]:
    """Return the variables for the target's Python, with `python_path` searched first."""
    env = {key: value for key, value in os.environ.items() if _INHERITED.fullmatch(key.upper())}
    theirs = [os.path.abspath(p) for p in env.get("PYTHONPATH", "").split(os.pathsep) if p]
    return {
        **env,
        "PYTHONPATH": os.pathsep.join([*map(str, python_path), *theirs]),
        "PYTHONUNBUFFERED": "1",
        "LC_ALL": "C.UTF-8",
        "PYTHONUTF8": "1",  # the same for Windows, where ninja reads torch's files as UTF-8
    }


def create_workspace(
    root: Path,
    interpreter: Interpreter,
    toolchain: Toolchain,
    archs: tuple[Arch, ...],
    *,
    variables: tuple[str, ...],
    overlays: Sequence[Path],
    source_date: int,
    log: Path,
) -> Workspace:
    """Link torch, Python and the compilers into `root`, and set the build's variables."""
    links = _Links(root / "deps")
    links.add("torch", interpreter.torch_dir)
    links.add("python", interpreter.include_dir)
    links.add("prefix", interpreter.prefix)
    linked = _link_toolchain(toolchain, links)
    # conda keeps torch's libraries in the prefix, and may link only some of them into torch/lib.
    libtorch = (interpreter.torch_dir / "lib/libc10.so").resolve().parent
    (root / "tmp").mkdir()
    env = {
        **target_env([links.add(f"overlay{n}", path) for n, path in enumerate(overlays)]),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(root / "tmp")),
        **_compiler_variables(linked, _link(root / "deps/torch-lib", libtorch)),
        "TORCH_CUDA_ARCH_LIST": arch_list(archs),
        **(_arch_variables(archs) if archs else {}),
        # What is built must not depend on the GPUs here. To Windows, an empty variable is unset.
        "CUDA_VISIBLE_DEVICES": "-1" if sys.platform == "win32" else "",
        "TORCH_NO_COMPILER_WRAPPER": "1",  # or torch runs any ccache that is on PATH
        "SOURCE_DATE_EPOCH": str(source_date),
        "GIT_CEILING_DIRECTORIES": str(root),
        **({"FORCE_CUDA": "1"} if archs else {}),  # many a setup.py asks for this, or a GPU
        **dict(each.split("=", 1) for each in variables),
    }
    if toolchain.cxx and toolchain.cxx.family == "msvc":
        env = msvc.environment(toolchain.cxx.path, env)
    (root / "bin").mkdir()
    ninja = _link(root / "bin" / _ninja().name, _ninja())
    required = (overlay / "bin" for overlay in overlays)  # such as cmake
    env["PATH"] = os.pathsep.join(map(str, [ninja.parent, *required, env.get("PATH", os.defpath)]))
    return Workspace(root, interpreter, linked, archs, links.made, variables, env, log)


class _Links:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.made: dict[Path, Path] = {}
        folder.mkdir()

    def add(self, name: str, real: Path) -> Path:
        link = _link(self.folder / name, real)
        # A system-wide prefix holds much besides, which must not be renamed along with it.
        if real.resolve() not in (Path("/"), Path("/usr"), Path("/usr/local")):
            self.made.setdefault(real.resolve(), link)
        return link


def _link(link: Path, real: Path) -> Path:
    if sys.platform == "win32":  # where making a link takes a privilege
        return real
    link.symlink_to(real)
    return link


def _link_toolchain(toolchain: Toolchain, links: _Links) -> Toolchain:
    cxx = toolchain.cxx
    if cxx and (cxx.managed or not PLAIN_PATH.fullmatch(str(cxx.path))):
        prefix = cxx.path.parent.parent
        cxx = replace(cxx, path=links.add("cxx", prefix) / cxx.path.relative_to(prefix))
    if cuda := toolchain.cuda:
        cuda = replace(
            cuda,
            home=links.add("cuda", cuda.home),
            include_dirs=tuple(
                links.add(f"cuda-include{n}", path) for n, path in enumerate(cuda.include_dirs)
            ),
            library_dirs=_linkable_libraries(cuda, links.folder / "lib"),
        )
    return replace(toolchain, cxx=cxx, cuda=cuda)


def _linkable_libraries(cuda: Toolkit, folder: Path) -> tuple[Path, ...]:
    """Link libX.so to libX.so.N, as `-lX` needs. NVIDIA's wheels have only the latter."""
    if sys.platform == "win32":
        return cuda.library_dirs
    folder.mkdir()
    for directory in cuda.library_dirs:
        for library in sorted(directory.glob("lib*.so*")):
            link = folder / f"{library.name.partition('.so')[0]}.so"
            if re.match(r"lib(cu|nv|nccl)", library.name) and not link.is_symlink():
                link.symlink_to(library)
    return (folder,)


def _arch_variables(archs: Sequence[Arch]) -> dict[str, str]:
    """Spell the architectures for each build system and package that has a variable for them."""
    spellings = {
        "numbers": ";".join(arch.plain.code for arch in archs),
        "dotted": ";".join(str(arch.plain) for arch in archs),
        "cmake": ";".join(arch.code + "-real" * (not arch.ptx) for arch in archs),
    }
    return {name: spellings[kind] for name, kind in table("libraries")["arch_variables"].items()}


def _compiler_variables(toolchain: Toolchain, libtorch: Path) -> dict[str, str]:
    variables: dict[str, str] = {}
    if cuda := toolchain.cuda:
        variables |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), str(cuda.home))
    if toolchain.cxx and toolchain.cxx.family != "msvc":
        # Python's own link command often holds an RPATH into the machine that built it.
        # Unlike a plain -L, this one is searched after the compiler's own libstdc++.
        link = f"{toolchain.cxx.path} -shared -Wl,-L,{libtorch}"
        variables |= dict.fromkeys(("CC", "CXX", "CUDAHOSTCXX"), str(toolchain.cxx.path))
        variables |= {"CUDACXX": str(cuda.home / "bin/nvcc")} if cuda else {}
        variables |= dict.fromkeys(("LDSHARED", "LDCXXSHARED"), link)
    elif toolchain.cuda and Version(toolchain.cuda.release) >= Version("13.2"):
        # CCCL refuses cl.exe's traditional preprocessor, and only the newest torch passes this.
        variables["NVCC_APPEND_FLAGS"] = "-Xcompiler=/Zc:preprocessor"
    return variables


def _ninja() -> Path:
    import ninja

    return Path(ninja.BIN_DIR, "ninja.exe" if sys.platform == "win32" else "ninja")
