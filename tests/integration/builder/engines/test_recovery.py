"""What the engines do when things go wrong, on trees that compile in seconds."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from apex_build.core.toolchain import Toolkit
from apex_build.toolchain.compilers.toolkits import find_toolkits
from support.runs import User
from support.toolchains import script, toolkit_with, with_mounts, write
from support.trees import MODULE, answers, edit

OPTIONS = ("--arch", "9.0")
CHEAP_TORCH_HEADER = "#include <c10/macros/Macros.h>\n"


def compiler_that(action, folder):
    """The real g++, but for `action` when it is asked to compile flatten.cpp."""
    body = f'case "$*" in *flatten.cpp*) {action};; esac\nexec {shutil.which("g++")} "$@"'
    return script(folder / "bin/g++", body)


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_an_error_names_the_users_file_and_line(user, tree, engine):
    edit(tree / "csrc/multi_tensor_adam.cu", "{ return 2; }", "{ return undeclared; }")
    run = user.build(tree, *OPTIONS, "--ext", "cuda_ext", "--engine", engine)
    error = run.refused("compile-failed", 1).json["error"]
    assert error["evidence"][0].startswith(
        'csrc/multi_tensor_adam.cu(3): error: identifier "undecl'
    )
    assert "undeclared" in Path(error["fix"].rpartition("log: ")[2]).read_text()
    assert not list(user.folder.rglob("*.whl"))


def test_a_failed_build_is_explained_by_the_diagnoses(user, tree):
    edit(tree / "csrc/flatten.cpp", "#include <Python.h>", "#include <THC/THCUnheardOf.h>")
    user.build(tree, "--ext", "cpp_ext").refused("thc-removed", 1)


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_a_killed_compiler_is_retried_with_fewer_jobs(user, tree, tmp_path, engine):
    once = f'mkdir {tmp_path}/once 2>/dev/null && {{ echo "g++: fatal error: Killed"; exit 1; }}'
    cxx = compiler_that(once, tmp_path)
    run = user.build(tree, "--jobs", "2", "--ext", "cpp_ext", "--cxx", cxx, "--engine", engine)
    assert "Going on with 1" in run.succeeded().stderr


def test_a_compiler_that_is_killed_alone_is_out_of_memory(user, tree, tmp_path):
    cxx = compiler_that("kill -9 $$", tmp_path)
    user.build(tree, "--jobs", "2", "--ext", "cpp_ext", "--cxx", cxx).refused("out-of-memory", 3)


@pytest.mark.exhaustive
def test_an_interrupted_build_ends_its_compilers_and_goes_on_later(user, tree, tmp_path):
    stall = f"[ -e {tmp_path}/pid ] || {{ echo $$ > {tmp_path}/pid; exec sleep 600; }}"
    options = (*OPTIONS, "--jobs", "2", "--cxx", compiler_that(stall, tmp_path))
    (tmp_path / "scratch").mkdir()
    child = subprocess.Popen(
        user.command("--source", tree, *options),
        cwd=tmp_path,
        env={**user.env, "TMPDIR": str(tmp_path / "scratch")},
        stderr=subprocess.PIPE,
        text=True,
    )
    steps = (re.search(r"(\d+)/(\d+) steps", line) for line in child.stderr)
    assert any(found and int(found[1]) + 1 == int(found[2]) for found in steps)
    while not (tmp_path / "pid").exists():
        time.sleep(0.1)
    child.send_signal(signal.SIGTERM)
    child.communicate()
    assert child.returncode == 130
    status = Path(f"/proc/{(tmp_path / 'pid').read_text().strip()}/status")
    assert not status.exists() or "zombie" in status.read_text()
    assert not os.listdir(tmp_path / "scratch")
    assert user.build(tree, *options).succeeded().json["compiled"] == 1


def test_files_that_cannot_share_a_unit_are_compiled_apart_each_time(user, tree, tmp_path):
    """`next` must count for both files together, and no namespace may specialise for std."""
    (tree / "csrc/count.h").write_text("inline int next() { static int n = 0; return ++n; }\n")
    sources = {
        "a": "int b(); int c(); int d();\nint adam() { int n = b(); return 10 * c() + n + d(); }",
        "b": '#include "count.h"\nint b() { return next(); }',
        "c": '#include "count.h"\nint c() { return next(); }',
        "d": "#include <limits>\nstruct D;\ntemplate <> struct std::numeric_limits<D> {};\n"
        "int d() { return 100; }",
    }
    (tree / "csrc/multi_tensor_adam.cu").unlink()
    for name, text in sources.items():
        (tree / f"csrc/part_{name}.cpp").write_text(f"{CHEAP_TORCH_HEADER}{text}\n")
    edit(tree / "setup.py", "csrc/multi_tensor_*.cu", "csrc/part_*.cpp")
    first = user.build(tree, *OPTIONS, "--ext", "cuda_ext").succeeded()
    assert sorted(re.findall(r"csrc/part_(\w).cpp again, alone", first.stderr)) == ["b", "c", "d"]
    assert answers(first, tmp_path / "out", "amp_C") == ["121"]
    second = user.build(tree, *OPTIONS, "--ext", "cuda_ext", "--rebuild").succeeded()
    assert second.wheel.read_bytes() == first.wheel.read_bytes()


@pytest.mark.exhaustive
def test_a_file_that_is_gone_leaves_no_trace_in_the_next_wheel(user, tree, tmp_path):
    for path in tree.glob("csrc/multi_tensor_*.cu"):
        path.write_text(CHEAP_TORCH_HEADER + path.read_text())
    write(tree / "csrc/multi_tensor_more.cu", f"{CHEAP_TORCH_HEADER}int more() {{ return 1; }}\n")
    odd = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;\n"
    gone = write(tree / "csrc/multi_tensor_odd.cu", CHEAP_TORCH_HEADER + odd)
    options = (*OPTIONS, "--ext", "cuda_ext")
    user.build(tree, *options).succeeded()
    gone.unlink()
    after, fresh = (each.build(tree, *options) for each in (user, User(tmp_path / "fresh")))
    assert "alone" not in after.succeeded().stderr
    assert after.wheel.read_bytes() == fresh.succeeded().wheel.read_bytes()


def test_globals_are_constructed_in_the_order_of_the_sources(user, tree, tmp_path):
    (tree / "csrc/multi_tensor_adam.cu").write_text("int digits;\nint adam() { return digits; }\n")
    for n in range(1, 6):
        code = f"extern int digits;\nstatic int added = digits = 10 * digits + {n};\n"
        (tree / f"csrc/multi_tensor_{n}.cpp").write_text(code)
    edit(tree / "setup.py", "multi_tensor_*.cu", "multi_tensor_*")
    run = user.build(tree, *OPTIONS, "--ext", "cuda_ext").succeeded()
    assert answers(run, tmp_path / "out", "amp_C") == ["12345"]


def test_a_module_that_crashes_on_import_is_named(user, tree):
    crash = "static int never = (abort(), 0);"
    (tree / "csrc/flatten.cpp").write_text(MODULE % (crash, "never"))
    run = user.build(tree, "--ext", "cpp_ext").refused("verification-failed", 1)
    assert run.json["error"]["evidence"][0].endswith("importing apex_C: Aborted")


def test_flags_and_file_names_stay_text(user, tree, tmp_path):
    (tree / "csrc/flatten.cpp").unlink()
    (tree / "csrc/a $b ü.cpp").write_text(MODULE % ("", "sizeof(WORDS) - 1"))
    words = "$(touch x) `y`; 'z'"
    new = f'["csrc/a $b ü.cpp"], extra_compile_args=[{json.dumps(f"-DWORDS={json.dumps(words)}")}]'
    edit(tree / "setup.py", '["csrc/flatten.cpp"]', new)
    run = user.build(tree, "--ext", "cpp_ext").succeeded()
    assert answers(run, tmp_path / "out", "apex_C") == [str(len(words))]


@pytest.mark.exhaustive
def test_a_forks_own_build_steps_run_and_keep_the_fast_engine(user, tree):
    step = """class Fork(BuildExtension):
    def build_extensions(self):
        super().build_extensions()
        open(os.path.join(self.build_lib, "apex", "stamp.txt"), "w").close()

setup("""
    edit(tree / "setup.py", "\nsetup(", f"\n{step}")
    edit(tree / "setup.py", '"build_ext": BuildExtension', '"build_ext": Fork')
    run = user.build(tree, "--ext", "cpp_ext").succeeded()
    assert run.json["engine"] == "fast"
    assert "apex/stamp.txt" in zipfile.ZipFile(run.wheel).namelist()
    edit(tree / "setup.py", '["csrc/flatten.cpp"]', '["csrc/flatten.cpp"], extra_objects=["a.o"]')
    user.build(tree, "--ext", "cpp_ext", "--engine", "fast").refused("engine-unavailable", 3)


@pytest.mark.exhaustive
def test_a_tmpdir_from_which_no_code_may_run_is_passed_over(user, tree, tmp_path):
    (tmp_path / "noexec").mkdir()
    mounts = [["-t", "tmpfs", "-o", "noexec", "none", tmp_path / "noexec"]]
    user.variables["TMPDIR"] = tmp_path / "noexec"
    run = user.build(tree, "--ext", "cpp_ext", wrap=lambda command: with_mounts(mounts, command))
    assert run.succeeded().checks["imports"] == "passed"


@pytest.mark.exhaustive
def test_stray_variables_do_not_reach_the_build(user, tree):
    stray = {"APEX_XENTROPY": "1", "CC": "false", "CFLAGS": "--nonsense", "NVCC_APPEND_FLAGS": "-x"}
    run = user.build(tree, "--arch", "8.0;9.0a;10.0f+PTX", "--ext", "cuda_ext", env=stray)
    assert run.succeeded().json["ext"] == ["cuda_ext"]
    assert "hold sm_80, sm_90a, sm_100f, compute_100f" in run.stderr


@pytest.mark.parametrize("engine", ["fast", "reference"])
@pytest.mark.exhaustive
def test_a_compiler_that_stops_running_is_blamed_at_once(user, tree, tmp_path, engine):
    """This cicc passes the trial, as one does that breaks later."""
    real = next(each.home for each in find_toolkits() if isinstance(each, Toolkit))
    cicc = f'case "$*" in *\\ kernel.cu\\ *) exec {real}/nvvm/bin/cicc "$@";; esac'
    cicc += "\necho cicc: error while loading shared libraries: libnvvm.so.4; exit 127"
    cuda = toolkit_with(real, tmp_path / "cuda", cicc=cicc)
    for path in tree.glob("csrc/multi_tensor_*.cu"):
        path.write_text(CHEAP_TORCH_HEADER + path.read_text())
    run = user.build(tree, *OPTIONS, "--ext", "cuda_ext", "--cuda-home", cuda, "--engine", engine)
    error = run.refused("toolchain-broken", 3).json["error"]
    assert "cicc: error while loading shared libraries" in error["cause"]
    assert "again" not in run.stderr and "--patch" not in error["fix"]


@pytest.mark.parametrize(
    ("flag", "code", "id", "status"),
    [("-Dc10=1", "", "toolchain-broken", 3), ("", "struct c10;\n", "compile-failed", 1)],
)
def test_an_error_in_torchs_headers_is_the_compilers_if_it_needs_none_of_the_tree(
    user, tree, tmp_path, flag, code, id, status
):
    """Only Macros.h is read, as if it were all that torch/extension.h includes."""
    light = write(tmp_path / "include/torch/extension.h", CHEAP_TORCH_HEADER).parents[1]
    body = f'exec {shutil.which("g++")} -I{light} {flag} "$@"'
    edit(
        tree / "csrc/flatten.cpp",
        "#include <Python.h>",
        f"{code}{CHEAP_TORCH_HEADER}#include <Python.h>",
    )
    run = user.build(tree, "--ext", "cpp_ext", "--cxx", script(tmp_path / "bin/g++", body))
    assert "deps/torch/include/" in run.refused(id, status).json["error"]["evidence"][0]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("csrc/flatten.cpp", "#include <Python.h>", "#error -- unsupported platform"),
        ("setup.py", '"-lineinfo"', '"--no-such-flag"'),
        ("setup.py", '["csrc/flatten.cpp"]', '["csrc/flatten.cpp"], libraries=["absent"]'),
    ],
)
@pytest.mark.exhaustive
def test_the_trees_own_mistake_is_not_blamed_on_the_compilers(user, tree, file, old, new):
    edit(tree / file, old, new)
    user.build(tree, *OPTIONS).refused("compile-failed", 1)
