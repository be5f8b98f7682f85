import subprocess
import sys
from dataclasses import replace

import pytest

from apex_build.core.arch import arch_list
from apex_build.core.errors import InputError
from apex_build.core.events import Caution
from apex_build.toolchain.gpus import driver_version, visible_gpus
from support.events import listen
from support.gpus import A100, H100, T4, V100, FakeGpu, fake_smi, uuid_of, wanted


def detect(events, text="auto"):
    listen(events.append)
    found = wanted(text, partition=None)
    return found.archs and arch_list(found.archs), found.source


def test_a_machine_without_gpus(events):
    assert (visible_gpus(), driver_version()) == ((), None)
    assert detect(events) == (None, "all")
    assert "--arch" in events[0].text


def test_mixed_gpus_are_all_served_and_named(tmp_path, setenv, events):
    setenv(fake_smi(tmp_path, [H100, A100, A100], warning="WARNING: infoROM is corrupted, at 0:3"))
    assert detect(events) == ("8.0;9.0", "gpus")
    assert "2 x NVIDIA A100-SXM4-80GB" in events[0].text


def test_a_future_gpu_needs_no_table(tmp_path, setenv, events):
    setenv(fake_smi(tmp_path, [FakeGpu("NVIDIA X900", "14.2")]))
    assert detect(events) == ("14.2", "gpus")


def test_an_old_driver_is_read_by_name_and_never_guessed_at(tmp_path, setenv, events):
    setenv(fake_smi(tmp_path, [V100, FakeGpu("Graphics Device", "8.0")], knows_capability=False))
    assert detect(events) == ("7.0", "gpus")
    assert isinstance(events[0], Caution) and "Graphics Device" in events[0].text


def test_a_capability_that_is_not_available_is_read_by_name(tmp_path, setenv, events):
    setenv(fake_smi(tmp_path, [replace(T4, capability="[N/A]")]))
    assert detect(events) == ("7.5", "gpus")


@pytest.mark.parametrize(
    ("selection", "archs"),
    [
        ("1", "8.0"),
        ("2, 0", "7.5;9.0"),
        ("0,-1,2", "7.5"),
        ("1,7,2", "8.0"),
        (uuid_of(2), "9.0"),
        (f"{uuid_of(1)[:7]},{uuid_of(0)[:7]}", "7.5;8.0"),
        (f"MIG-{uuid_of(1)}/1/0", "8.0"),
        ("MIG-0f0e0d0c-0000-5000-8000-0123456789ab", "7.5;8.0;9.0"),
        ("GPU-", None),
        ("GPU-ffff", None),
        ("", None),
        ("-1", None),
        ("NoDevFiles", None),
    ],
)
def test_cuda_visible_devices(tmp_path, setenv, events, selection, archs):
    setenv(fake_smi(tmp_path, [T4, A100, H100]))
    setenv({"CUDA_VISIBLE_DEVICES": selection, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    assert detect(events)[0] == archs
    assert archs or repr(selection) in events[0].text


def test_in_cudas_default_order_an_index_may_be_any_of_mixed_gpus(tmp_path, setenv, events):
    setenv({**fake_smi(tmp_path, [T4, H100]), "CUDA_VISIBLE_DEVICES": "0"})
    assert detect(events) == ("7.5;9.0", "gpus")


def test_among_equal_gpus_an_index_is_one_gpu(tmp_path, setenv):
    setenv({**fake_smi(tmp_path, [A100] * 4), "CUDA_VISIBLE_DEVICES": "3"})
    assert len(visible_gpus()) == 1


@pytest.mark.parametrize(
    ("option", "variable", "gpus", "expected"),
    [
        (None, "8.6", [H100], ("8.6", "environment")),
        ("auto", "8.6", [H100], ("9.0", "gpus")),
        ("Native", "8.6", [], ("8.6", "environment")),
        ("7.5", "nonsense", [H100], ("7.5", "option")),
        (None, "native", [H100], ("9.0", "gpus")),
        (None, " ", [H100], ("9.0", "gpus")),
        ("all", "8.6", [H100], (None, "all")),
    ],
)
def test_what_counts_first(tmp_path, setenv, events, option, variable, gpus, expected):
    setenv({**fake_smi(tmp_path, gpus), "TORCH_CUDA_ARCH_LIST": variable})
    assert detect(events, option) == expected


def test_a_bad_variable_is_named(setenv, events):
    setenv({"TORCH_CUDA_ARCH_LIST": "8.5"})
    with pytest.raises(InputError, match=r"\$TORCH_CUDA_ARCH_LIST has '8\.5'"):
        detect(events, None)


def test_a_typed_list_loads_no_heavy_module():
    program = (
        "import sys, apex_build.toolchain.gpus as gpus, apex_build.project;"
        "gpus.resolve_archs(gpus.parse_arch_option('A100'), partition=None);"
        "print(*{'pynvml', 'libcst', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
