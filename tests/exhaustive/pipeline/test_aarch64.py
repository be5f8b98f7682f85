"""The whole tool as an aarch64 program under qemu-user, with torch and compilers for aarch64."""

import asyncio
import os
import shlex
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile
from rattler import Subdir, VirtualPackage, install, solve
from uv import find_uv_bin

import apex_build
from apex_build.builder.verification.unpacked import unpack
from apex_build.core.home import fill_once
from support.debian import unpack_packages
from support.downloading import record_of, tree, user  # noqa: F401
from support.project import ROOT
from support.toolchains import downloads_home, script, write

# The first 20 bytes of an aarch64 executable or shared object.
MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
MASK = r"\xff" * 7 + r"\x00" * 9 + r"\xfe\xff\xff\xff"
# Importing torch crashes on the x86 /proc/cpuinfo, which this qemu would pass through.
CPU = "processor\t: {}\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n\n"
NAMESPACE = ["unshare", "--map-root-user", "--mount"]


async def install_for_arm(prefix, *specs):
    platforms = [Subdir("linux-aarch64"), Subdir("noarch")]
    machine = VirtualPackage.detect()
    records = await solve(["conda-forge"], specs, platforms=platforms, virtual_packages=machine)
    await install(records, prefix, platform=platforms[0], show_progress=False)


def set_up(folder):
    system = (f"{name}-arm64-cross" for name in ("libc6", "libgcc-s1", "libstdc++6"))
    unpack_packages(folder, "qemu-user-static", *system)
    asyncio.run(install_for_arm(folder / "python", "python=3.11", "libstdcxx"))
    # Mirrors of conda-forge may carry few releases for Arm, and not the one that would be fetched.
    asyncio.run(install_for_arm(folder / "gxx", "gxx_impl_linux-aarch64=13"))
    for_arm = ["--python-platform=aarch64-manylinux_2_34", "--python-version=3.11", "--no-cache"]
    where = ["--python", sys.executable, "--target", folder / "python/lib/python3.11/site-packages"]
    wanted = ["torch==2.14.1", "-r", ROOT / "pyproject.toml"]
    subprocess.run([find_uv_bin(), "pip", "install", "-q", *for_arm, *where, *wanted], check=True)
    for program in (folder / "python/lib/python3.11/site-packages/bin").glob("*"):
        program.rename(folder / "python/bin" / program.name)


def test_the_sample_builds_with_kernels_and_imports(user, tree, tmp_path, pytestconfig):
    mount = f"mount -t binfmt_misc none {shlex.quote(str(tmp_path / 'binfmt'))}"
    (tmp_path / "binfmt").mkdir()
    if subprocess.run([*NAMESPACE, "sh", "-c", mount]).returncode:
        pytest.skip("a private binfmt_misc takes Linux 6.7 and user namespaces")
    arm = fill_once(downloads_home(pytestconfig) / "aarch64", set_up)
    system = arm / "usr/aarch64-linux-gnu"
    write(system / "proc/cpuinfo", "".join(map(CPU.format, range(os.cpu_count()))))
    qemu = f'exec "{arm}/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "{system}" "$@"'
    rule = f":arm:M::{MAGIC}:{MASK}:{script(tmp_path / 'qemu', qemu)}:"
    register = f"printf %s {shlex.quote(rule)} > {shlex.quote(str(tmp_path / 'binfmt/register'))}"
    start = [*NAMESPACE, "sh", "-c", f'{mount} && {register} && exec "$@"', "sh"]

    def emulated(command):
        return [*start, arm / "python/bin/python", *command[1:]]

    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/apex_build").symlink_to(apex_build.__path__[0])
    user.variables |= {"PYTHONPATH": tmp_path / "tool", "APEX_BUILD_PYTHON": arm / "python"}
    options = ("--arch", "GH200", "--toolchain", "managed", "--jobs", "2")
    options += ("--cxx", arm / "gxx/bin/aarch64-conda-linux-gnu-g++")
    run = user.build(tree, *options, wrap=emulated)
    record = record_of(run, tmp_path)
    assert (record.target.platform, record.engine) == ("linux_aarch64", "fast")
    modules = unpack(run.wheel, tmp_path / "again").modules
    assert {ELFFile.load_from_path(path).get_machine_arch() for path in modules.values()} == {
        "AArch64"
    }
