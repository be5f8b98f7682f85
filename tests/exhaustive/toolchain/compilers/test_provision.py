from dataclasses import replace

import pytest

from apex_build.core import home
from apex_build.core.target import Runtime
from apex_build.toolchain.compilers import managed
from support.fetched_compilers import (
    build_library_user,
    call,
    check_builds_a_kernel,
    link,
    needs,
    rpaths,
    toolchain_for,
)


@pytest.mark.parametrize("cuda", ["12.1", "12.6", "12.8", "12.9"])
def test_a_fetched_nvcc_and_gxx_build_a_kernel(cuda, kept_home, interpreter, tmp_path, log):
    check_builds_a_kernel(cuda, interpreter, tmp_path, log)


@pytest.mark.parametrize("major", [11, 14])
def test_the_users_own_conda_gxx_gives_a_portable_module(major, interpreter, tmp_path, log):
    (download,) = (d for d in managed.gcc_releases(Runtime()) if d.version == str(major))
    home.fill_once(download.folder, lambda _: download.install(offline=False, log=log))
    toolchain = toolchain_for(interpreter, log, cuda=False, cxx=str(managed.gcc_path(download)))
    module = build_library_user(toolchain, interpreter, tmp_path)
    assert rpaths(module) == []
    assert interpreter.runtime.shortfalls(needs(module)) == []
    assert call(module, 42, interpreter.executable) == "42 0.5\n0\n"
    assert rpaths(link(replace(toolchain, link_flags=()), tmp_path / "user.o"))
