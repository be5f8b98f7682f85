"""The fast engine changes nothing that runs."""

import re
from pathlib import Path

import pytest

from support.builds import Environment
from support.odd_packages import answering, odd_tree
from support.toolchains import write
from support.trees import answers

TORCH = "#include <c10/macros/Export.h>\n"
OPTIONS = ("--package", "odd", "--arch", "9.0", "--jobs", 1)
SETUP_PY = """
sources = sorted(glob.glob("csrc/*"))
flags = {"cxx": ["-O3", "-g"], "nvcc": []}
odd(ext_modules=[CUDAExtension("odd_C", sources, extra_compile_args=flags)])
"""


def test_each_file_keeps_a_librarys_state_and_its_own_flags(user, tmp_path):
    environment = Environment.make(tmp_path / "env")
    write(environment.folder / "include/level.h", "static int level;\n")
    write(environment.folder / "include/table.h", "static __constant__ int table[4];\n")
    level, table = f"{TORCH}#include <level.h>\n", f"{TORCH}#include <table.h>\n"
    declared = "void set(); int get(); void* one(); void* other(); // PYBIND11_MODULE"
    files = {
        "csrc/a.cpp": TORCH + answering("(set(), get()) + 10 * (one() == other())", declared),
        "csrc/set.cpp": level + "void set() { level = 3; }\n",
        "csrc/get.cpp": level + "int get() { return level; }\n",
        "csrc/one.cu": table + "void* one() { return table; }\n",
        "csrc/other.cu": table + "void* other() { return table; }\n",
    }
    tree = odd_tree(tmp_path, SETUP_PY, files)
    run = user.build(tree, *OPTIONS, "--python", environment.python).succeeded()
    assert answers(run, tmp_path / "unpacked", "odd_C") == ["0"]
    assert set(re.findall(r"csrc/(\w+)\.c\w+ again", run.stderr)) == {"set", "get", "one", "other"}
    commands = re.findall(
        r"(?m)^\$ \S*g\+\+ .* -c units/\S+/unit.cpp .*", Path(run.json["log"]).read_text()
    )
    assert commands
    assert all(" -g " in each and re.findall(r" -O\S", each)[-1] == " -O3" for each in commands)


@pytest.mark.exhaustive
def test_another_files_header_brings_no_overload_through_using_namespace(user, tmp_path):
    environment = Environment.make(tmp_path / "env")
    write(environment.folder / "include/wide.h", "inline int scale(double) { return 1; }\n")
    narrow = "namespace lib { inline int scale(float) { return 2; } }\nusing namespace lib;\n"
    write(environment.folder / "include/narrow.h", narrow)
    files = {
        "csrc/a.cpp": TORCH + answering("get()", "int get();"),
        "csrc/b.cpp": f"{TORCH}#include <narrow.h>\n",
        "csrc/get.cpp": f"{TORCH}#include <wide.h>\nint get() {{ return scale(1.f); }}\n",
    }
    run = user.build(odd_tree(tmp_path, SETUP_PY, files), *OPTIONS, "--python", environment.python)
    assert answers(run.succeeded(), tmp_path / "unpacked", "odd_C") == ["1"]
