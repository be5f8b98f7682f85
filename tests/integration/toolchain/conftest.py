import os
import shutil
import sys
from dataclasses import replace

import pytest

from apex_build.toolchain.compilers import host, toolkits
from apex_build.toolchain.python.interpreter import find_interpreter
from support.toolchains import Registry, downloads_home, script, write

TOOLKIT_FILES = (
    *("include/cuda_runtime.h", "include/thrust/complex.h", "include/cuda_profiler_api.h"),
    *("include/cublas_v2.h", "include/cusparse.h", "include/cusolverDn.h", "lib64/libcudart.so"),
    *("bin/nvcc.profile", "nvvm/bin/cicc"),
)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    for name in (*toolkits._VARIABLES, "CXX", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def kept_home(own_home, pytestconfig, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", str(downloads_home(pytestconfig)))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture(scope="session")
def interpreter():
    return find_interpreter(os.environ.get("APEX_BUILD_TEST_PYTHON", sys.executable))


@pytest.fixture
def real_toolkit():
    found = [each for each in toolkits.find_toolkits() if isinstance(each, toolkits.Toolkit)]
    return found[0] if found else pytest.skip("this machine has no nvcc")


@pytest.fixture
def machine(tmp_path, monkeypatch, interpreter):
    """A machine with no compiler but those that the test lays out."""
    root = tmp_path / "machine"
    made = Machine(root, interpreter)
    monkeypatch.setenv("PATH", str(made.bin))
    monkeypatch.setattr(toolkits, "INSTALL_FOLDERS", (f"{root}/local/cuda*",))
    monkeypatch.setattr(host, "TOOLSET_FOLDERS", f"{root}/rh/*/bin")
    return made


class Machine:
    """Releases that cannot be installed here are played by scripts that answer as they do."""

    def __init__(self, root, interpreter):
        self.root, self.bin, self._interpreter = root, root / "bin", interpreter
        self.real_gxx = shutil.which("g++")
        self.bin.mkdir(parents=True)

    def toolkit(self, version, home=None, *, without=(), newest_gcc=None):
        release = version.rpartition(".")[0]
        home = home or self.root / f"local/cuda-{release}"
        answer = f"Cuda compilation tools, release {release}, V{version}"
        script(home / "bin/nvcc", f'[ "$1" = --version ] && echo "{answer}"')
        for name in TOOLKIT_FILES:
            if not name.endswith(without):
                write(home / name)
        if newest_gcc:
            write(home / "include/crt/host_config.h", f"#if __GNUC__ > {newest_gcc}\n\n#error no\n")
        return home

    def gcc(self, version, name="g++"):
        macros = zip(("_", "MINOR__", "PATCHLEVEL__"), version.split("."), strict=True)
        lines = [f'echo "#define __GNUC_{macro} {number}"' for macro, number in macros]
        return script(self.bin / name, "\n".join(lines))

    def torch(self, version, cuda):
        """A torch that came with no NVIDIA wheels."""
        target = replace(self._interpreter.target, torch=version, cuda=cuda)
        places = {"torch_dir": self.root / "torch", "prefix": self.root / "env"}
        return replace(self._interpreter, target=target, nvidia_dirs=(), **places)


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """The only index and channel that pip, uv and rattler know of."""
    served = Registry(tmp_path / "registry")
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CONDA", "MAMBA")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user/.config"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "etc"))
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    write(tmp_path / "user/.config/pip/pip.conf", f"[global]\nindex-url = {served.index}\n")
    write(tmp_path / "user/.condarc", f"channel_alias: {served.url}\n")
    yield served
    served.close()
