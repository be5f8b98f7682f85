"""`apex-build verify`: each check can fail."""

import shutil
import subprocess

import pytest
from wheel.wheelfile import WheelFile

from apex_build.core.record import RECORD_NAME
from support.builds import Environment, real_target
from support.gpus import A100, H100, fake_gpus


@pytest.fixture
def light(tmp_path):
    """A target with only the name of the right torch, for checks that do not import it."""
    target = real_target().target
    return "--python", Environment.with_torch(tmp_path / "env", target.torch, target.cuda).folder


def unpacked(wheel, folder):
    shutil.unpack_archive(wheel, folder, "zip")
    return folder


def record_in(folder):
    return next(folder.glob(f"*/{RECORD_NAME}"))


def altered(wheel, folder, alter):
    """With right hashes, as another tool would have packed it."""
    alter(unpacked(wheel, folder / "altered"))
    with WheelFile(folder / wheel.name, "w") as archive:
        archive.write_files(folder / "altered")
    return folder / wheel.name


def failures(user, wheel, *options, **settings):
    run = user.run("verify", wheel, "--json", *options, **settings)
    failed = {c["name"]: c["detail"] for c in run.json["checks"] if c["status"] == "failed"}
    assert run.status == bool(failed), run.stderr
    return failed


def test_a_good_wheel_passes_and_an_old_driver_is_a_warning(user, compiled, tmp_path):
    run = user.run("verify", compiled.run.wheel, env=fake_gpus(tmp_path, [H100], "470.57.02"))
    statuses = [line.split()[0] for line in run.succeeded().stdout.splitlines()]
    assert statuses == ["passed"] * 4 + ["skipped"]
    assert "this machine has 470.57.02" in run.stderr


def test_a_python_only_wheel_from_pip(user, python_only, tmp_path):
    wheel = altered(python_only.run.wheel, tmp_path, lambda folder: record_in(folder).unlink())
    assert failures(user, wheel) == {"complete": "it is Python-only: it lacks cpp_ext, cuda_ext"}


def test_a_python_only_wheel_is_not_all(user, python_only, light, tmp_path):
    ours = python_only.run.wheel
    foreign = altered(ours, tmp_path, lambda folder: record_in(folder).unlink())
    for wheel, detail in {ours: "--ext none, not all", foreign: "it is Python-only"}.items():
        assert detail in failures(user, wheel, "--ext", "all", *light)["complete"]


def test_9_0_on_an_8_0_gpu(user, compiled, tmp_path):
    failed = failures(user, compiled.run.wheel, env=fake_gpus(tmp_path, [A100]))
    assert failed == {"device code": "amp_C has sm_90, which does not serve 8.0"}


@pytest.mark.parametrize("arch", ["8.0", "9.0a", "9.0+PTX"])
def test_device_code_is_read_from_a_wheel_without_a_record(user, compiled, light, tmp_path, arch):
    wheel = altered(compiled.run.wheel, tmp_path, lambda folder: record_in(folder).unlink())
    assert failures(user, wheel, "--arch", arch, *light)["device code"].endswith(arch)


def test_another_torch(user, compiled, tmp_path):
    other = Environment.with_torch(tmp_path / "env", "2.6.0+cu124", "12.4")
    failed = failures(user, compiled.run.wheel, "--python", other.folder)
    assert "the target has 2.6.0+cu124" in failed["platform"]
    assert "imports" in failed


def test_another_build_of_the_same_torch(user, compiled, light):
    (version,) = light[1].glob("lib/*/site-packages/torch/version.py")
    version.write_text(f"{version.read_text()}git_version = 'e0e0'\n")
    (version.parent / "lib").symlink_to(real_target().torch_dir / "lib")  # tells the C++ ABI
    assert failures(user, compiled.run.wheel, *light)["platform"].endswith("not e0e0")


def test_a_torch_that_does_not_import_neither_fails_a_wheel_nor_proves_it(user, python_only, light):
    next(light[1].glob("lib/*/site-packages/torch/__init__.py")).write_text("import gone")
    run = user.run("verify", python_only.run.wheel, "--json", *light).succeeded()
    assert run.checks["imports"] == "skipped"
    assert "not shown to import" in run.stderr and "'gone'" in run.stderr


def test_cuda_that_does_not_start_excuses_an_import(user, python_only, tmp_path):
    def start_cuda(folder):
        (folder / "apex/__init__.py").write_text("import torch\ntorch.ones(1, device='cuda')\n")

    wheel = altered(python_only.run.wheel, tmp_path, start_cuda)
    run = user.run("verify", wheel, "--json", env={"CUDA_VISIBLE_DEVICES": ""}).succeeded()
    assert run.checks["imports"] == "skipped"


def test_another_python(user, compiled, tmp_path):
    name = compiled.run.wheel.name.partition("-cp")[0] + "-cp36-cp36m-linux_ppc64le.whl"
    failed = failures(user, shutil.copy(compiled.run.wheel, tmp_path / name))
    assert failed.keys() == {"platform"}


def test_a_module_that_is_missing(user, compiled, light, tmp_path):
    wheel = altered(compiled.run.wheel, tmp_path, lambda f: next(f.glob("amp_C*")).unlink())
    assert failures(user, wheel, *light)["complete"] == "it lacks amp_C"


def test_a_path_of_the_build_machine(user, compiled, light, tmp_path):
    def relink(folder):
        command = ["gcc", "-shared", "-xc", "/dev/null", "-Wl,-rpath,/opt/builder/lib", "-o"]
        subprocess.run([*command, next(folder.glob("apex_C*"))], check=True)

    wheel = altered(compiled.run.wheel, tmp_path, relink)
    assert "its RPATH has /opt/builder/lib" in failures(user, wheel, *light)["platform"]


@pytest.mark.parametrize("damage", ["truncated", "flipped"])
def test_a_damaged_wheel(user, compiled, tmp_path, damage):
    data, wheel = compiled.run.wheel.read_bytes(), tmp_path / compiled.run.wheel.name
    flipped = data[:500] + bytes([data[500] ^ 1]) + data[501:]
    wheel.write_bytes(data[:-100] if damage == "truncated" else flipped)
    run = user.run("verify", wheel, "--json")
    assert (run.status, [*run.checks.values()]) == (1, ["failed"] + ["skipped"] * 4)


def test_a_wheel_of_a_later_apex_build(user, compiled, tmp_path):
    wheel = altered(compiled.run.wheel, tmp_path, lambda f: record_in(f).write_text('{"schema":2}'))
    user.run("verify", wheel, "--json").refused("newer-format", 3)


def test_no_such_wheel(user):
    user.run("verify", "absent.whl", "--json").refused("wheel-missing", 2)
