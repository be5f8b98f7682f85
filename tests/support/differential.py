"""Small programs that lean on separate compilation, built by both engines and run.

A file of programs has this form:

    === name: what it prints [joined]
    --- a.cpp
    long run() { ... }
    --- second/b.cpp

Each program is one extension. Its sources make one module, and those under second/ another. Each
module's `run()` is called in turn, unless there is a run.py, which imports `first` and `second`.
A source that includes no header of torch's gets a cheap one at its top, so that the fast engine
tries its shortcuts. `joined` says that it must also take them, for every source.
"""

import json
import re
import subprocess
import zipfile
from dataclasses import dataclass

from support.project import ROOT
from support.runs import TARGET, User
from support.toolchains import write
from support.trees import light_tree

# Makes a module importable without Python.h, which would take most of the compile time.
MAIN = """\
#define JOIN(a, b) a##b
#define ENTRY(name) JOIN(PyInit_, name)
long run();
extern "C" long answer() { return run(); }
extern "C" void* PyModuleDef_Init(void*);
static struct { long head[5]; const char* name; long rest[7]; } definition = {{1}, "program", {}};
extern "C" void* ENTRY(TORCH_EXTENSION_NAME)() { return PyModuleDef_Init(&definition); }
"""
SETUP = """\
import os, sys
from setuptools import find_packages, setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

modules = []  # There is no cpp_ext.


def add(name, folder, sources, flags):
    kind = CUDAExtension if any(s.endswith(".cu") for s in sources) else CppExtension
    options = {"cxx": ["-g0", *flags], "nvcc": flags}
    modules.append(kind(name, sources, include_dirs=[folder], extra_compile_args=options))

%s
setup(name="apex", version="0.1", packages=find_packages(), ext_modules=modules,
      cmdclass={"build_ext": BuildExtension})
"""
RUNNER = """\
import ctypes, importlib, json, os, sys, torch
for name, modules, script in json.loads(sys.argv[1]):
    print(f"\\n{name}: ", end="", flush=True)
    if not os.fork():
        loaded = [importlib.import_module(module) for module in modules]
        if script:
            exec(script, {"torch": torch, **dict(zip(("first", "second"), loaded))})
        for module in () if script else loaded:
            answer = ctypes.CDLL(module.__file__).answer
            answer.restype = ctypes.c_long
            print(answer(), end=" ")
        sys.stdout.flush()
        os._exit(0)
    os.wait()
"""


@dataclass(frozen=True)
class Program:
    name: str
    expected: str
    is_joined: bool
    files: dict

    def __str__(self):
        return self.name

    @property
    def modules(self):
        """Each module's name, with its sources."""
        sources = [name for name in self.files if name.endswith((".cpp", ".cu"))]
        second = [name for name in sources if name.startswith("second/")]
        first = [name for name in sources if name not in second]
        return {self.name: first, **({f"{self.name}_2": second} if second else {})}


def read_programs(tier):
    programs = []
    for file in sorted((ROOT / "tests" / tier / "builder/engines/programs").glob("*.txt")):
        for block in re.split(r"(?m)^=== ", file.read_text())[1:]:
            title, *parts = re.split(r"(?m)^--- (\S+)\n", block)
            name, expected, joined = re.match(r"(\w+): (.*?)( joined)?\n", title).groups()
            files = dict(zip(parts[::2], parts[1::2], strict=True))
            programs.append(Program(name, expected, bool(joined), files))
    assert len({program.name for program in programs}) == len(programs)
    return programs


def write_tree(folder, programs):
    tree, blocks = light_tree(folder), []
    write(tree / "csrc/main.cpp", MAIN)
    for program in programs:
        home = f"csrc/{program.name}"
        for name, text in program.files.items():
            is_bare = name.endswith((".cpp", ".cu")) and not re.search("<(c10|ATen|torch)/", text)
            write(tree / home / name, "#include <c10/macros/Export.h>\n" * is_bare + text)
        blocks += [
            f'if "--{program.name}" in sys.argv:',
            f'    sys.argv.remove("--{program.name}")',
        ]
        main = [] if "run.py" in program.files else ["csrc/main.cpp"]
        flags = program.files.get("flags", "").split()
        for module, sources in program.modules.items():
            paths = [*(f"{home}/{name}" for name in sources), *main]
            blocks.append(f"    add({module!r}, os.path.abspath({home!r}), {paths!r}, {flags!r})")
    write(tree / "setup.py", SETUP % "\n".join(blocks))
    return tree


def build_and_run(folder, programs, engine):
    """Return the build's run, and what each program printed."""
    tree = write_tree(folder / "tree", programs)
    run = User(folder / "user").build(
        tree, "--ext", "all", "--arch", "9.0", "--engine", engine, "-v"
    )
    zipfile.ZipFile(run.succeeded().wheel).extractall(folder / "wheel")
    plan = json.dumps([(p.name, [*p.modules], p.files.get("run.py")) for p in programs])
    command = [TARGET, "-c", RUNNER, plan]
    output = subprocess.run(command, cwd=folder / "wheel", capture_output=True, text=True).stdout
    return run, {name: text.strip() for name, text in re.findall(r"(?m)^(\w+): (.*)", output)}


def check(program, run, printed):
    remarks = re.findall(rf".*csrc/{program.name}/.*", run.stderr)
    assert printed[program.name] == program.expected, remarks
    if program.is_joined:
        assert remarks == [], remarks
