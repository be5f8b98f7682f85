"""Take over the compiling within a package's own build, below any build_ext subclass of its own.

When the first module is due, apex-build is told the commands of all, and compiles them. Each is
then copied into place if its commands and the tree are still the same, and else compiled by torch.
"""

import copy
import inspect
import os
import re
import shlex
import shutil
import threading
import traceback
from contextlib import ExitStack
from os import lstat  # not the one that watch.py follows
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any, Callable, Dict, List, Optional

from setuptools.command.build_ext import build_ext
from torch.utils import cpp_extension

if TYPE_CHECKING:
    from apex_build.resources.scripts.cxx_standard import raised_flags
else:
    from cxx_standard import raised_flags

Facts = Dict[str, Any]

ARCH_FLAG = re.compile(r"-(gencode|arch|-generate-code|-gpu-architecture)\b")
TORCHS_FLAG = re.compile(
    r"-D(TORCH_(API_INCLUDE_\w+|EXTENSION_NAME=)|PYBIND11_|_GLIBCXX_USE_CXX11)"
)
STANDARD = max(re.findall(r"-std=c\+\+([12]\d)", inspect.getsource(cpp_extension)), default="")
COMPILABLE = (".cu", ".cpp", ".cc", ".cxx")
SEARCH_VARIABLES = {
    "include_dirs": ("CPATH", "CMAKE_INCLUDE_PATH"),
    "library_dirs": ("LIBRARY_PATH", "CMAKE_LIBRARY_PATH"),
}
real_build_extension = build_ext.build_extension
real_build_extensions = build_ext.build_extensions


class Compiler:
    """`ask` sends apex-build the facts of the modules, or a failure, and returns its answer."""

    def __init__(self, settings: Facts, ask: Callable[..., Facts]) -> None:
        self.settings = settings
        self.ask = ask
        self.variables = compilers_variables()
        self.answer: Optional[Facts] = None
        self.told: Dict[str, Facts] = {}
        self.at_start: Any = None  # the files and flags, when torch had set the extensions up
        self.files: Any = None  # when apex-build was told
        self.lock = threading.RLock()  # apex builds several modules at once
        self.jobs = 0  # once a compiler was killed, modules are built in turn with this many

    def install(self) -> None:
        def build_extensions(command: Any) -> None:
            compiler = command.compiler
            compiler.include_dirs = [through_links(p, self.settings) for p in compiler.include_dirs]
            command.force = compiler.force = True  # a module that lies there is not known to fit
            if self.answer is None:
                self.at_start = files_of(command, self.settings["tree"]), flags_of(command)
            real_build_extensions(command)

        def arch_flags(flags: Optional[List[str]] = None) -> List[str]:
            """Replace torch's, which refuses the `f` suffix and architectures newer than itself."""
            return [] if any(map(ARCH_FLAG.match, flags or [])) else [*self.settings["arch_flags"]]

        build_ext.build_extensions = build_extensions
        build_ext.build_extension = lambda command, extension: self.build(command, extension)
        cpp_extension._get_cuda_arch_flags = arch_flags
        cpp_extension.CUDA_HOME = os.environ.get("CUDA_HOME")  # torch would fall back on a guess

    def build(self, command: Any, extension: Any) -> None:
        with self.lock:
            answer = self.answer or self.describe(command)
            if extension.name in answer["left_out"]:
                return
            if answer["built"]:
                self.take_or_compile(command, extension, answer["built"].get(extension.name))
                return
        self.compile(command, extension)

    def describe(
        self, command: Any, obstacle: Optional[str] = None, is_opaque: bool = False
    ) -> Facts:
        """Tell apex-build of all modules. `obstacle` is why the fast engine cannot have them."""
        if is_opaque:
            prepare_other_build_systems(self.settings)
        if command.extensions and not obstacle:
            obstacle = self.obstacle(command)
        for extension in command.extensions or []:
            can_rehearse = not obstacle and self.settings["rehearse"]
            self.told[extension.name] = self.facts(command, extension, can_rehearse)
        before = files_of(command, self.settings["tree"])
        is_subclassed = type(command).build_extension is not build_ext.build_extension
        self.answer = self.ask(
            modules=list(self.told.values()),
            obstacle=obstacle,
            is_opaque=is_opaque,
            may_generate_more=is_subclassed and len(self.told) > 1,
            distribution=command.distribution,
        )
        # Meanwhile apex-build may have filled a submodule, and given sources a fixed time.
        self.files = {
            path: now if now[1] == self.settings["fixed_time_ns"] else before.get(path, now)
            for path, now in files_of(command, self.settings["tree"]).items()
        }
        return self.answer

    def obstacle(self, command: Any) -> Optional[str]:
        if not (self.at_start and isinstance(command, cpp_extension.BuildExtension)):
            return "setup.py does not build with torch's BuildExtension"
        for name, value in compilers_variables().items():
            if value != self.variables[name]:
                return "setup.py sets {}, which the compilers read".format(name)
        now = files_of(command, self.settings["tree"]), flags_of(command)
        if len(command.extensions) > 1 and self.at_start != now:
            return "setup.py's {} prepares each module in turn".format(type(command).__name__)
        for extension in command.extensions:
            if extension.extra_objects:
                return "{} links objects that were built elsewhere".format(extension.name)
            for source in map(str, extension.sources):
                if not source.endswith(COMPILABLE):
                    return "{} is neither C++ nor CUDA".format(source)
        return None

    def facts(self, command: Any, original: Any, rehearse: bool) -> Facts:
        extension = self.adapted(original)
        flags = extension.extra_compile_args
        facts = {
            "name": extension.name,
            "file": os.path.relpath(command.get_ext_fullpath(extension.name), command.build_lib),
            "sources": extension.sources,
            "include_dirs": [
                *extension.include_dirs,
                *getattr(command.compiler, "include_dirs", []),
            ],
            "libraries": extension.libraries,
            "inputs": [*map(str, [*extension.extra_objects, *extension.depends])],
            "own_link": ["-L" + path for path in extension.library_dirs]
            + extension.extra_link_args,
        }
        for kind in ("cxx", "nvcc"):
            own = flags[kind] if isinstance(flags, dict) else flags
            facts["own_" + kind] = [flag for flag in own if not TORCHS_FLAG.match(flag)]
        facts["own_cxx"] += shlex.split(os.environ.get("CFLAGS", ""))
        facts["own_cxx"] += shlex.split(os.environ.get("CXXFLAGS", ""))
        return {**facts, **(commands_of(command, extension) if rehearse else {})}

    def take_or_compile(self, command: Any, extension: Any, built: Optional[str]) -> None:
        is_same = built and self.facts(command, extension, True) == self.told.get(extension.name)
        if built and is_same and files_of(command, self.settings["tree"]) == self.files:
            path = command.get_ext_fullpath(extension.name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.copy(built, path)
        else:
            self.ask(changed=self.facts(command, extension, False))
            self.compile(command, extension)

    def compile(self, command: Any, extension: Any) -> None:
        """Have torch compile a module. A subclass must not get to pass over a failure."""
        while True:
            with self.lock if self.jobs else ExitStack():
                jobs = self.jobs
                try:
                    real_build_extension(command, self.adapted(extension))
                    return
                except Exception:
                    traceback.print_exc()
            self.jobs = self.ask(failed=extension.name, jobs=jobs)["jobs"]
            os.environ["MAX_JOBS"] = str(self.jobs)

    def adapted(self, original: Any) -> Any:
        """Return a copy of an extension that uses the workspace's toolchain."""
        extension, settings = copy.copy(original), self.settings
        # glob's order depends on the file system.
        extension.sources = sorted(map(str, original.sources))
        # A CppExtension may name the toolkit's headers itself.
        cuda = {*map(os.path.realpath, settings["include_dirs"])}
        names_cuda = not cuda.isdisjoint(map(os.path.realpath, original.include_dirs))
        uses_cuda = names_cuda or "cudart" in original.libraries
        for kind in ("include_dirs", "library_dirs"):
            paths = [through_links(str(p), settings) for p in getattr(original, kind)]
            setattr(extension, kind, paths + settings[kind] * uses_cuda)
        extension.extra_link_args = [*original.extra_link_args, *settings["link_flags"]]
        flags = extension.extra_compile_args = raised_flags(original, STANDARD)
        if isinstance(flags, dict):
            # Before torch 1.7 or so, a missing key is a KeyError.
            flags.update(cxx=flags.get("cxx", []), nvcc=without_threads(flags.get("nvcc", [])))
        elif settings["nvcc_flags"] and any(s.endswith(".cu") for s in extension.sources):
            flags = extension.extra_compile_args = {"cxx": flags, "nvcc": [*flags]}
        if isinstance(flags, dict):
            flags["nvcc"] = [*settings["nvcc_flags"], *flags["nvcc"]]
        return extension


def commands_of(command: Any, extension: Any) -> Facts:
    """Go through building a module, and return the flags of its commands without running any."""
    found: Facts = {}

    def record_ninja(**call: Any) -> None:
        for kind, prefix in (("cxx_flags", ""), ("nvcc_flags", "cuda_")):
            quoted = (call[prefix + "cflags"] or []) + (call[prefix + "post_cflags"] or [])
            found[kind] = shlex.split(" ".join(quoted))
        found["device_link"] = bool(call.get("cuda_dlink_post_cflags"))

    def record_program(argv: List[Any], **options: Any) -> None:
        """Record the link command, and without ninja the compile commands too."""
        words = [str(word) for word in argv[1:]]
        del words[words.index("-o") : words.index("-o") + 2]
        source = next((word for word in words if word in extension.sources), "")
        kind = "nvcc" if source.endswith(".cu") else "cxx" if source else "link"
        found[kind + "_flags"] = [w for w in words if w != source and not w.endswith(".o")]

    compiler, ninja = command.compiler, "_write_ninja_file_and_compile_objects"
    real_ninja = getattr(cpp_extension, ninja, None)
    setattr(cpp_extension, ninja, record_ninja)
    compiler.spawn = compiler.call = record_program
    try:
        real_build_extension(command, extension)
    finally:
        setattr(cpp_extension, ninja, real_ninja)
        del compiler.spawn, compiler.call
    return found


def prepare_other_build_systems(settings: Facts) -> None:
    """Let CMake and make find a compiler for C, and the parts of CUDA outside the toolkit."""
    for kind, names in SEARCH_VARIABLES.items():
        for name in names:
            paths = [*filter(None, [os.environ.get(name)]), *settings[kind]]
            os.environ[name] = os.pathsep.join(paths)
    folder, name = os.path.split(os.environ.get("CXX", ""))
    name = name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc")
    if name and os.path.isfile(os.path.join(folder, name)):
        os.environ["CC"] = os.path.join(folder, name)


def compilers_variables() -> Dict[str, Optional[str]]:
    """Return the variables that change what a command does, and that no flag shows."""
    names = "CC CXX CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH NVCC_APPEND_FLAGS NVCC_PREPEND_FLAGS"
    return {name: os.environ.get(name) for name in names.split()}


def flags_of(command: Any) -> str:
    keys = ("sources", "extra_compile_args", "extra_link_args", "define_macros", "include_dirs")
    return repr([[getattr(each, key) for key in keys] for each in command.extensions])


def files_of(command: Any, tree: str) -> Dict[str, Any]:
    """Return the size and time of each file that a compiler could read in the tree."""
    found, skipped = {}, os.path.abspath(command.build_lib)
    # Links are passed over here, since os.walk's own test would count as the build's looking.
    for top, folders, files in os.walk(tree, followlinks=True):
        kept = (os.path.join(top, name) for name in folders if name not in (".git", "__pycache__"))
        folders[:] = [path for path in kept if path != skipped and S_ISDIR(lstat(path).st_mode)]
        for path in (os.path.join(top, name) for name in files):
            status = lstat(path)
            found[path] = status.st_size, status.st_mtime_ns
    return found


def through_links(path: str, settings: Facts) -> str:
    """Spell `path` by the workspace's link to the innermost folder that holds it."""
    real, links = os.path.realpath(path), settings["links"]
    holders = [folder for folder in links if (real + os.sep).startswith(folder + os.sep)]
    if not holders or os.path.abspath(path).startswith(os.path.dirname(settings["tree"]) + os.sep):
        return path
    folder = max(holders, key=len)
    return str(links[folder]) + real[len(folder) :]


def without_threads(flags: List[str]) -> List[str]:
    """Drop nvcc's `--threads N`, which would run more compilers than there is room for."""
    flags = [flag for flag in flags if not flag.startswith(("--threads=", "-t="))]
    counts = {n + 1 for n, flag in enumerate(flags) if flag in ("--threads", "-t")}
    return [flag for n, flag in enumerate(flags) if n not in counts and n + 1 not in counts]
