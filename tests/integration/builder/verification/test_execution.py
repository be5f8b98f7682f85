"""Who is blamed when `imports` or `numerics` goes wrong: the wheel, or the machine."""

import struct
from pathlib import Path

import pytest

from apex_build.builder.verification.contents import check_device_code
from apex_build.builder.verification.execution import check_numerics
from apex_build.builder.verification.runner import Runner
from apex_build.builder.verification.unpacked import Unpacked
from apex_build.builder.workspace import target_env
from apex_build.core.arch import Arch
from apex_build.packages.lookup import DEFAULT
from apex_build.toolchain.gpus import Gpu
from support.runs import TARGET
from support.toolchains import write

SEGFAULT = "os.kill(os.getpid(), signal.SIGSEGV)"
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
RAISE = "raise Exception('gone')"
AT_EXIT = "atexit.register(os.abort)"
BREAK_GPU = f"(here / 'kernel').write_text({RAISE!r})"
NO_GPU = "import torch\ntorch.cuda.is_available = bool\nif not torch.cuda.is_available(): "
OPTIMIZERS = """import amp_C, torch
def FusedAdam(*arguments, **options):
    torch.at("fused")
    return torch.optim.AdamW()
"""


def fatbin(*numbers, kind=2):
    """Kind 1 is PTX, and 2 machine code."""
    entries = b"".join(struct.pack("<H2xIQ12xI8xQ", kind, 48, 0, number, 0) for number in numbers)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


@pytest.fixture
def runner(tmp_path, monkeypatch):
    """Make a Runner. `places` holds code for hollow_torch.py, `code` each module's kernels."""
    gpus = (Gpu("H100", Arch(9, 0)), Gpu("A100", Arch(8, 0)))
    monkeypatch.setattr("apex_build.toolchain.gpus.visible_gpus", lambda: gpus)
    monkeypatch.setattr("apex_build.toolchain.gpus.driver_cuda", lambda: None)

    def make(places, code=None):
        site, folder, modules = tmp_path / "site", tmp_path / "wheel", {}
        write(site / "torch.py", Path(__file__).with_name("hollow_torch.py").read_text())
        for place, text in places.items():
            write(site / place, text)
        write(folder / "apex/__init__.py", "import torch\ntorch.at('apex')\n")
        write(folder / "apex/optimizers.py", OPTIMIZERS)
        for name, binary in (code or {"amp_C": fatbin(90)}).items():
            write(folder / f"{name}.py", "import torch\ntorch.at('module')\n")
            modules[name] = tmp_path / f"{name}.fatbin"
            modules[name].write_bytes(binary)
        wheel = Unpacked("apex.whl", folder, None, (), modules)
        return Runner(wheel, Path(TARGET), [site], tmp_path / "log", "13.0")

    return make


@pytest.mark.parametrize(
    ("places", "status", "words"),
    [
        ({}, "passed", "FusedAdam match torch on H100"),
        ({"fused": RAISE}, "failed", "FusedAdam raised Exception: gone"),
        ({"fused": SEGFAULT}, "failed", "crashed while running FusedAdam: Segmentation"),
        ({"fused": "os._exit(0)"}, "failed", "status 0 while running FusedAdam"),
        ({"fused": AT_EXIT}, "failed", "crashed while exiting"),
        ({"fused": KILL}, "skipped", "was killed while running FusedAdam"),
        ({"fused": "raise MemoryError"}, "skipped", "filled the memory"),
        ({"fused": f"{BREAK_GPU}; {RAISE}"}, "skipped", "torch alone fails too: torch's own"),
        ({"fused": f"{BREAK_GPU}; {SEGFAULT}"}, "skipped", "torch alone fails too"),
        ({"torch": AT_EXIT}, "skipped", "torch alone fails too: Python crashed while exiting"),
        ({"start": RAISE}, "skipped", "CUDA does not start: Exception: gone"),
        ({"select": RAISE}, "skipped", "torch cannot use the GPU"),
        ({"kernel": RAISE}, "skipped", "torch's own AdamW fails"),
        ({"kernel": SEGFAULT}, "skipped", "crashed while starting torch"),
    ],
)
def test_numerics(runner, places, status, words):
    check = check_numerics(runner(places))
    assert (check.status, words in check.detail) == (status, True), check


@pytest.mark.parametrize(
    "code",
    [
        {"amp_C": fatbin(70), "group_norm_v2_cuda": fatbin(90)},
        {"amp_C": fatbin(70) + fatbin(90), "syncbn": fatbin(90)},
    ],
)
def test_a_module_without_code_for_the_gpu_is_not_run(runner, code):
    check = check_numerics(runner({"fused": RAISE}, code))
    assert check.status == "skipped"
    assert "no comparison is written for a module that has code for" in check.detail


@pytest.mark.parametrize(
    ("driver", "device_code", "numerics"),
    [("13.0", "passed", "passed"), ("12.2", "failed", "skipped"), (None, "skipped", "passed")],
)
def test_ptx_is_held_against_the_driver(runner, monkeypatch, driver, device_code, numerics):
    monkeypatch.setattr("apex_build.toolchain.gpus.driver_cuda", lambda: driver)
    made = runner({}, {"amp_C": fatbin(80, kind=1)})
    assert check_device_code(made.wheel, [Arch(9, 0)], made.cuda, driver).status == device_code
    assert check_numerics(made).status == numerics


@pytest.mark.parametrize(("cuda", "status"), [("13.0", "failed"), ("13.2", "passed")])
def test_a_cards_code_on_a_jetson(runner, cuda, status):
    wheel = runner({}, {"amp_C": fatbin(80)}).wheel
    assert check_device_code(wheel, [Arch(8, 7)], cuda, cuda).status == status


def test_a_gpu_that_is_busy_is_passed_over_and_is_not_asked_again(runner):
    places = {"select": "assert index == 1", "fused": RAISE}
    check = check_numerics(runner(places, {"amp_C": fatbin(80, 90)}))
    assert (check.status, check.detail) == ("failed", "FusedAdam raised Exception: gone on A100")


@pytest.mark.parametrize(
    ("places", "status", "words"),
    [
        ({}, "passed", "apex, 1 compiled and 1 Python modules"),
        ({"module": RAISE}, "failed", "import amp_C: Exception: gone (and 1 more)"),
        ({"module": "os.abort()"}, "failed", "importing amp_C: Aborted"),
        ({"module": AT_EXIT}, "failed", "crashed while exiting"),
        ({"apex": RAISE, "module": KILL}, "failed", "import apex: Exception: gone"),
        ({"module": KILL}, "skipped", "was killed while importing amp_C"),
        ({"module": NO_GPU + RAISE}, "skipped", "import amp_C: Exception: gone"),
        ({"module": NO_GPU + "1 / 0"}, "failed", "ZeroDivisionError"),
        ({"module": f"import torch\nif torch.cuda.is_available(): {RAISE}"}, "failed", "gone"),
        ({"module": "os.kill(os.getpid(), signal.SIGTERM)"}, "skipped", "was killed"),
        ({"module": "raise OSError(24, 'files')"}, "skipped", "import amp_C: OSError"),
        ({"torch": RAISE}, "skipped", "while starting torch: Exception: gone"),
        ({"torch": SEGFAULT}, "skipped", "crashed while starting torch"),
        ({"torch": AT_EXIT}, "skipped", "torch alone fails too"),
    ],
)
def test_imports(runner, places, status, words):
    check, culprit = DEFAULT.verifier().check_imports(runner(places))
    assert (check.status, words in check.detail) == (status, True), check
    assert bool(culprit) == (status == "failed" and check.detail.startswith("import "))


def test_a_timeout_proves_nothing(runner, monkeypatch):
    monkeypatch.setattr("apex_build.builder.verification.runner._TIMEOUT_SECONDS", 1)
    hanging = runner({"module": "time.sleep(600)"})
    for check in (DEFAULT.verifier().check_imports(hanging)[0], check_numerics(hanging)):
        assert (check.status, "was stopped after" in check.detail) == ("skipped", True)


def test_what_reaches_the_gpu_is_kept_for_the_checks_and_not_for_the_build(runner, monkeypatch):
    kept = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_MPS_PIPE_DIRECTORY", "LD_PRELOAD"}
    dropped = {"CUDA_FORCE_PTX_JIT", "AWS_SECRET_ACCESS_KEY", "PYTHONWARNINGS"}
    for name in kept | dropped:
        monkeypatch.setenv(name, "")
    seen = f"assert os.environ.keys() & {kept | dropped} == {kept}"
    assert check_numerics(runner({"torch": seen})).status == "passed"
    assert kept.isdisjoint(target_env([]))
