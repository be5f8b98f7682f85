"""Run a package's own build as pip would, in dialogue with apex-build's builder/own_build.py."""

import gc
import importlib
import json
import os
import runpy
import sys
import threading
import time
import traceback
import warnings
from typing import TYPE_CHECKING, Any, Dict, List

import setuptools
from setuptools import build_meta

if TYPE_CHECKING:
    from apex_build.resources.scripts import compiling, confine, pretend_gpu, variables, watch
else:
    import compiling
    import confine
    import pretend_gpu
    import variables
    import watch

Facts = Dict[str, Any]


class Dialogue:
    """Questions and answers are files. A line of output says that there is a question."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.output = os.dup(1)  # setup.py may redirect the original
        self.lock = threading.Lock()

    def ask(self, **question: Any) -> Facts:
        answer, parent = os.path.join(self.folder, "answer"), os.getppid()
        with self.lock:
            with open(os.path.join(self.folder, "question"), "w") as file:
                json.dump(question, file, default=about)
            os.write(self.output, b"\n(waiting for apex-build)\n")
            while not os.path.exists(answer):
                if os.getppid() != parent:
                    os._exit(1)
                time.sleep(0.002 if "variable" in question else 0.02)
            with open(answer) as file:
                facts: Facts = json.load(file)
            os.remove(answer)
        return facts

    def leave_mark(self, name: str) -> None:
        open(os.path.join(self.folder, name), "w").close()


def about(distribution: Any) -> Any:
    if isinstance(distribution, os.PathLike):
        return os.fspath(distribution)
    requires = distribution.install_requires or []
    return {"name": distribution.get_name(), "requires": [*map(str, requires)]}


def try_alone(extension: str, flag: str) -> Facts:
    """Find the modules that one flag adds. setup.py may skip a flag with only a warning."""
    arguments: Facts = {}
    real_setup, setuptools.setup = setuptools.setup, arguments.update
    sys.argv = ["setup.py", "build", flag]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")
        except Exception as error:
            traceback.print_exc()
            return {"modules": [], "reason": "{}: {}".format(type(error).__name__, error)}
        finally:
            setuptools.setup = real_setup
    said = [str(warning.message) for warning in caught if extension in str(warning.message)]
    return {
        "modules": [module.name for module in arguments.get("ext_modules") or []],
        "reason": said[-1] if said else "setup.py builds nothing for it with this torch and CUDA",
    }


def requirements(backend: Any, dialogue: Dialogue) -> List[str]:
    """Ask the backend what it needs, which runs setup.py: as with pip, in another process."""
    path = os.path.join(dialogue.folder, "requirements")
    child = os.fork() if hasattr(os, "fork") else None
    if child:
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            os.kill(os.getpid(), os.WTERMSIG(status))
        if status:
            sys.exit(1)
    else:
        needs: List[Any] = getattr(backend, "get_requires_for_build_wheel", list)()
        with open(path, "w") as file:
            json.dump([*map(str, needs)], file)
        if child == 0:
            os._exit(0)
    with open(path) as file:
        return [*json.load(file)]


def load_backend(settings: Facts, flags: List[str]) -> Any:
    """Import the PEP 517 backend. setuptools' own has no way to pass flags in every version."""

    def run_setup(backend: Any, *arguments: Any, **options: Any) -> None:
        sys.argv = ["setup.py", *sys.argv[1:], *flags, *settings["arguments"]]
        real_run_setup(backend, *arguments, **options)

    real_run_setup = build_meta._BuildMetaBackend.run_setup
    build_meta._BuildMetaBackend.run_setup = run_setup
    sys.path[:0] = map(os.path.abspath, settings["backend_path"])
    module, _, names = settings["backend"].partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, names.split(".")):
        backend = getattr(backend, name)
    return backend


def follow_commands(compiler: compiling.Compiler, settings: Facts) -> None:
    """Describe the modules to apex-build even if none reaches torch's way of compiling."""

    def run_command(distribution: Any, name: str) -> None:
        is_due = compiler.answer is None
        sources = [each.sources for each in distribution.ext_modules or []]
        if is_due and name == "bdist_wheel" and not (sources and all(sources)):
            command = distribution.get_command_obj("build_ext")
            command.ensure_finalized()
            is_opaque = not settings["flags"] and bool(settings["extension"])
            compiler.describe(
                command, "it does not compile through torch" if is_opaque else None, is_opaque
            )
        real_run_command(distribution, name)
        if compiler.answer is None and name == "build_ext":
            obstacle = "setup.py's build_ext compiles by its own means"
            compiler.describe(distribution.get_command_obj(name), obstacle)

    def get_command_class(distribution: Any, name: str) -> Any:
        if name == "bdist_wheel" and settings["plain_bdist_wheel"]:
            distribution.cmdclass.pop(name, None)
        return real_get_command_class(distribution, name)

    kind = setuptools.Distribution
    real_run_command, kind.run_command = kind.run_command, run_command
    real_get_command_class, kind.get_command_class = kind.get_command_class, get_command_class


def main() -> None:
    settings = json.loads(sys.argv[1])
    dialogue = Dialogue(settings["folder"])
    confine.redirect_installers(os.path.join(dialogue.folder, "environment"))
    confine.refuse_wheels(lambda: dialogue.leave_mark("wanted-wheel"))
    sys.path[0] = os.getcwd()
    # The tree may have modules of these names.
    for name in ("compiling", "confine", "cxx_standard", "pretend_gpu", "variables", "watch"):
        del sys.modules[name]
    compiler = compiling.Compiler(settings, dialogue.ask)
    compiler.install()
    if settings["pretended_gpu"]:
        mark = os.path.join(dialogue.folder, "asked-gpu")
        pretend_gpu.install(settings["pretended_gpu"], mark, settings["programs"])
    settings.update(dialogue.ask(ready=True))  # the tree was being patched
    watch.Watcher(os.path.join(dialogue.folder, "looked-for"), settings["tree"]).start()
    variables.follow(dialogue.ask)

    trials = {name: try_alone(name, flag) for name, flag in settings["flags"].items()}
    backend = load_backend(settings, [settings["flags"][n] for n in trials if trials[n]["modules"]])
    dialogue.ask(requirements=requirements(backend, dialogue), trials=trials)
    follow_commands(compiler, settings)
    may_be_setuptools = settings["backend_path"] and os.path.exists("setup.py")
    if not (settings["backend"].startswith("setuptools") or may_be_setuptools):
        command = setuptools.Distribution().get_command_obj("build_ext")
        command.ensure_finalized()
        compiler.describe(command, "its backend is " + settings["backend"], is_opaque=True)
    backend.build_wheel(dialogue.folder)
    if hasattr(gc, "freeze"):
        gc.freeze()  # else Python goes through all of torch's objects as it exits


if __name__ == "__main__":
    main()
