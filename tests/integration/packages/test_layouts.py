"""Packages with the habits of real extensions. Few include torch's headers, so they are quick."""

import subprocess
import zipfile

import pytest

from apex_build.builder.verification.elf import library_paths
from support.runs import User
from support.toolchains import write

HEAD = """\
import os, subprocess, sys, torch
from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
"""
MODULE = """\
#include <Python.h>
int run();
static PyObject* answer(PyObject*, PyObject*) { return PyLong_FromLong(run()); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, ""}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "core", "", -1, methods};
PyMODINIT_FUNC PyInit_core() { return PyModule_Create(&definition); }
"""
KERNEL = "__global__ void fill(int* p) { *p = 1; }\nint run() { fill<<<1, 1>>>(0); return 7; }\n"
EXTENSION = """
setup(name="odd", version="1.0", cmdclass={"build_ext": BuildExtension}, %s
      ext_modules=[CUDAExtension("odd.core", %r, %s)])
"""
DEMANDING = {
    "setup.py": HEAD
    + """
sys.argv.remove("--blas=open blas")
gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
seen = [gpu.major, torch.cuda.is_bf16_supported(), torch.cuda.get_device_name(0),
        subprocess.check_output(query, text=True), os.environ["TCNN_CUDA_ARCHITECTURES"]]
open("odd/seen.py", "w").write(repr(seen))
more = dict(libraries=["cuda"], extra_compile_args=[f"-std=c++{10 + 7}"])
"""
    + EXTENSION % ('packages=["odd", "layers"],', ["bind.cpp", "a.cu", "b.cu"], "**more"),
    "odd/__init__.py": "from . import core\n",
    "layers/__init__.py": "from ..elsewhere import scale\n",
    "bind.cpp": MODULE,
    "a.cu": """\
#include <c10/macros/Export.h>
#include <cuda.h>
static_assert(__cplusplus > 201703L, "torch's headers need C++20");
template <int N> __global__ void fill(int* p);
int run() { size_t free, all; fill<2><<<1, 1>>>(0); return cuMemGetInfo(&free, &all); }
""",
    "b.cu": """\
template <int N> __global__ void fill(int* p) { *p = N; }
template __global__ void fill<2>(int*);
""",
}
CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(odd C CXX CUDA)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import torch; print(torch.__path__[0], end='')"
                OUTPUT_VARIABLE TORCH)
Python_add_library(core MODULE WITH_SOABI bind.cpp a.cu)
target_link_libraries(core PRIVATE ${TORCH}/lib/libc10.so)
install(TARGETS core DESTINATION odd)
"""
BY_SETUP_PY = """
from setuptools.command.build_ext import build_ext
class CMakeBuild(build_ext):
    def build_extension(self, extension):
        out = os.path.abspath(os.path.dirname(self.get_ext_fullpath(extension.name)))
        options = ["-DPython_EXECUTABLE=" + sys.executable]
        options += ["-DCMAKE_LIBRARY_OUTPUT_DIRECTORY=" + out]
        subprocess.check_call(["cmake", "-GNinja", "-B", self.build_temp, *options])
        subprocess.check_call(["cmake", "--build", self.build_temp])
setup(name="odd", version="1.0", packages=["odd"], ext_modules=[Extension("odd.core", [])],
      cmdclass={"build_ext": CMakeBuild})
"""
BACKENDS = {
    "setuptools": {
        "setup.py": HEAD + BY_SETUP_PY,
        "pyproject.toml": '[build-system]\nrequires = ["setuptools", "cmake"]\n',
    },
    "scikit-build-core": {
        "pyproject.toml": '[build-system]\nrequires = ["scikit-build-core", "torch"]\n'
        'build-backend = "scikit_build_core.build"\n[project]\nname = "odd"\nversion = "1.0"\n'
    },
}


def build(folder, files, *options):
    for name, text in files.items():
        write(folder / "tree" / name, text)
    return User(folder).build(folder / "tree", "--package", "odd", "--arch", "8.0;9.0", *options)


def with_kernel(kernel):
    setup = HEAD + EXTENSION % ("packages=[],", ["bind.cpp", "a.cu"], "")
    return {"setup.py": setup, "bind.cpp": MODULE, "a.cu": kernel}


@pytest.fixture(scope="module")
def demanding(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demanding")
    run = build(folder, DEMANDING, "--setup-arg=--blas=open blas").succeeded()
    zipfile.ZipFile(run.wheel).extractall(folder / "site")
    return run, folder


def test_setup_py_sees_a_gpu_of_the_newest_architecture_and_its_own_variable(demanding):
    seen = (demanding[1] / "site/odd/seen.py").read_text()
    assert seen == repr([9, True, "NVIDIA GPU", "NVIDIA GPU, 9.0\n", "80;90"])


def test_a_module_that_links_the_driver_is_loaded_and_brings_no_stub(demanding):
    run, folder = demanding
    (module,) = (folder / "site").rglob("*.so*")
    assert "[libcuda.so.1]" in subprocess.check_output(["readelf", "-d", module], text=True)
    assert run.checks["imports"] == run.checks["device code"] == "passed"
    assert "1 that need the source's own folders" in run.json["checks"][1]["detail"]


def test_another_argument_is_another_wheel(demanding):
    again = [demanding[1], {}, "--cache-only"]
    assert build(*again, "--setup-arg=--blas=open blas").succeeded().wheel == demanding[0].wheel
    assert build(*again, "--setup-arg=--blas=mkl").status


@pytest.mark.exhaustive
@pytest.mark.parametrize("backend", BACKENDS)
def test_cmake_builds_with_our_compilers_and_architectures(backend, tmp_path):
    files = {"CMakeLists.txt": CMAKE, "bind.cpp": MODULE, "a.cu": KERNEL, "odd/__init__.py": ""}
    run = build(tmp_path, files | BACKENDS[backend]).succeeded()
    assert ".sm80.sm90." in run.wheel.name and run.checks["imports"] == "passed"
    with zipfile.ZipFile(run.wheel) as wheel:
        (module,) = (wheel.read(name) for name in wheel.namelist() if name.endswith(".so"))
    assert not [*library_paths(module)]
    assert build(tmp_path, {}, "--cache-only").succeeded().wheel == run.wheel


def test_a_missing_header_is_named_before_anything_is_compiled(tmp_path):
    source = "#include <vector>\n#include <absent/map.h>\n#if 0\n#include <aaa.h>\n#endif\n"
    run = build(tmp_path, with_kernel(source))
    assert "the header absent/map.h is neither in its source nor on this system" in run.stderr
    assert run.status == 3 and "Compiling" not in run.stderr


@pytest.mark.exhaustive
def test_a_kernel_gets_curands_headers_which_torch_does_not_install(tmp_path):
    files = with_kernel(f"#include <curand_kernel.h>\n{KERNEL}")
    run = build(tmp_path, files).succeeded()
    assert run.checks["imports"] == "passed"
    assert build(tmp_path, {}, "--cache-only").succeeded().wheel == run.wheel


@pytest.mark.exhaustive
def test_a_cpp_extension_that_names_the_toolkit_gets_the_headers_beside_torch(tmp_path):
    folders = 'include_dirs=[os.environ["CUDA_HOME"] + "/include"]'
    setup = HEAD + EXTENSION % ("packages=[],", ["bind.cpp"], folders)
    source = f"#include <cudnn.h>\n{MODULE}int run() {{ return CUDNN_MAJOR; }}\n"
    files = {"setup.py": setup.replace("CUDAExtension", "CppExtension"), "bind.cpp": source}
    assert build(tmp_path, files).succeeded().checks["imports"] == "passed"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("#if 1\n#include <absent.h>\n#endif\n", "The header absent.h was not found."),
        (
            '__attribute__((visibility("hidden"))) int lost();\nint run() { return lost(); }\n',
            "undefined reference to `lost()'",
        ),
    ],
)
def test_an_error_quotes_what_is_missing_and_advises_none_of_apexs_options(
    kernel, message, tmp_path
):
    run = build(tmp_path, with_kernel(kernel))
    assert run.status and message in run.stderr
    assert "--ref" not in run.stderr and "--ext" not in run.stderr


@pytest.mark.exhaustive
def test_a_setup_py_that_imports_pkg_resources_gets_a_setuptools_with_it(tmp_path):
    files = with_kernel(KERNEL)
    files |= {
        "helper.py": "import pkg_resources\n",
        "setup.py": f"import helper\n{files['setup.py']}",
    }
    assert build(tmp_path, files).succeeded().checks["imports"] == "passed"
