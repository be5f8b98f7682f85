"""Capture what a setup.py would compile, and with which commands, without compiling it.

Its Python files are really copied, so that only the extension modules are missing afterwards.
"""

import gc
import inspect
import json
import os
import shlex
import sys
import traceback
import warnings
from types import CodeType
from typing import TYPE_CHECKING, Any, Dict, Iterator, List, Optional

from torch.utils import cpp_extension

if TYPE_CHECKING:
    from apex_build.resources.scripts import setup_driver as driver
else:
    import setup_driver as driver

# A BuildExtension subclass that uses only these just gives each module its own build folder.
HARMLESS_NAMES = {
    *("super", "getattr", "parallel", "finalize_options", "build_extension", "name"),
    *("compiler", "compile", "os", "path", "join", "threading", "current_thread", "ident"),
}


def setup_arguments(settings: driver.Settings, extensions: List[str]) -> Dict[str, Any]:
    arguments: Dict[str, Any] = {}
    driver.run_setup(settings, extensions, arguments.update)
    if not arguments:
        raise RuntimeError("setup.py did not call setuptools.setup()")
    return arguments


def try_alone(settings: driver.Settings, extension: str) -> Dict[str, Any]:
    """Find the modules that one flag adds. setup.py may skip a flag with only a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            modules = setup_arguments(settings, [extension]).get("ext_modules") or []
        except Exception as error:
            traceback.print_exc()
            return {"modules": [], "reason": "{}: {}".format(type(error).__name__, error)}
    said = [str(warning.message) for warning in caught if extension in str(warning.message)]
    return {
        "modules": [module.name for module in modules],
        "reason": said[-1] if said else "setup.py builds nothing for it with this torch and CUDA",
    }


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def own_build_steps(commands: Dict[str, Any]) -> Optional[str]:
    """Say what this setup.py does besides having torch compile its extensions, if anything."""
    if any(name.startswith(("build", "install")) for name in set(commands) - {"build_ext"}):
        return "setup.py has commands of its own: " + ", ".join(sorted(commands))
    command = commands.get("build_ext", object)
    if not (inspect.isclass(command) and issubclass(command, cpp_extension.BuildExtension)):
        return "setup.py does not build with torch's BuildExtension"
    for subclass in command.__mro__[: command.__mro__.index(cpp_extension.BuildExtension)]:
        methods = [
            value
            for name, value in vars(subclass).items()
            if inspect.isfunction(value) and name != "__init__"
        ]
        used = {name for method in methods for name in names_in(method.__code__)}
        foreign = {name for name in used - HARMLESS_NAMES - set(vars(subclass)) if name[0] != "_"}
        if foreign and subclass.__module__ != cpp_extension.__name__:
            return "setup.py's {} has build steps of its own".format(subclass.__name__)
    return None


def record_commands(command: Any, modules: Dict[str, Dict[str, Any]]) -> Any:
    """Subclass a build_ext command to write its commands into `modules`, and run none."""

    class Recorder(command):  # type: ignore[misc]
        def build_extensions(self) -> None:
            self.parallel = None
            cpp_extension._write_ninja_file_and_compile_objects = self.record_ninja
            self.compiler.spawn = self.compiler.call = self.record_program
            super().build_extensions()

        def build_extension(self, extension: Any) -> None:
            self.module = modules[extension.name]
            self.module["file"] = os.path.relpath(
                self.get_ext_fullpath(extension.name), self.build_lib
            )
            super().build_extension(extension)

        def record_ninja(self, **call: Any) -> None:
            for kind, prefix in (("cxx_flags", ""), ("nvcc_flags", "cuda_")):
                quoted = (call[prefix + "cflags"] or []) + (call[prefix + "post_cflags"] or [])
                self.module[kind] = shlex.split(" ".join(quoted))
            self.module["device_link"] = bool(call.get("cuda_dlink_post_cflags"))

        def record_program(self, argv: List[Any], **options: Any) -> None:
            """Record the link command, and with a torch before 1.5 the compile commands too."""
            words = [str(word) for word in argv[1:]]
            del words[words.index("-o") : words.index("-o") + 2]
            source = next((word for word in words if word in self.module["sources"]), "")
            kind = "nvcc" if source.endswith(".cu") else "cxx" if source else "link"
            kept = [word for word in words if word != source and not word.endswith(".o")]
            self.module[kind + "_flags"] = kept

    return Recorder


def outline(extension: Any) -> Dict[str, Any]:
    flags = extension.extra_compile_args
    return {
        "name": extension.name,
        "sources": extension.sources,
        "include_dirs": list(extension.include_dirs),
        "libraries": extension.libraries,
        "extra_objects": extension.extra_objects,
        "own_cxx": list(flags["cxx"] if isinstance(flags, dict) else flags),
        "own_nvcc": list(flags["nvcc"] if isinstance(flags, dict) else flags),
    }


def describe(settings: driver.Settings) -> Dict[str, Any]:
    trials = {name: try_alone(settings, name) for name in settings["extensions"]}
    arguments = setup_arguments(settings, [name for name in trials if trials[name]["modules"]])
    modules = {module.name: outline(module) for module in arguments.get("ext_modules") or []}
    commands = arguments.get("cmdclass") or {}
    obstacle = own_build_steps(commands) if modules else None
    if not obstacle and settings["record_commands"]:
        if modules:
            commands["build_ext"] = record_commands(commands["build_ext"], modules)
        driver.real_setup(**arguments)
    return {
        "name": arguments.get("name") or "",
        "version": arguments.get("version") or "0.1",
        "requires": list(arguments.get("install_requires") or []),
        "trials": trials,
        "modules": list(modules.values()),
        "obstacle": obstacle,
    }


def main() -> None:
    settings = json.loads(sys.argv[1])
    driver.adapt_torch(settings)
    print("\n" + json.dumps(describe(settings)))
    gc.freeze()  # else Python goes through all of torch's objects as it exits


if __name__ == "__main__":
    main()
