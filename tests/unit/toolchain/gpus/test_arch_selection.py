import pytest

from apex_build.core.arch import Arch, arch_list
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note
from apex_build.toolchain.gpus import ArchRequest, select_archs, torch_archs
from support.events import listen

NVCC = {
    "11.7.99": "3.5 3.7 5.0 5.2 5.3 6.0 6.1 6.2 7.0 7.2 7.5 8.0 8.6 8.7",
    "11.8.89": "7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0",
    "12.8.93": "7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.1 12.0",
    "13.0.88": "7.5 8.0 8.6 8.7 8.8 8.9 9.0 10.0 11.0 10.3 12.0 12.1",
}


def archs(text):
    return tuple(map(Arch.parse, text.split()))


@pytest.fixture
def fit(events):
    def fit(text, source, nvcc, torch="", driver=None):
        wanted = ArchRequest(text and archs(text), source, driver)
        toolkit = {"nvcc_archs": archs(NVCC[nvcc]), "nvcc_version": nvcc}
        listen(events.append)
        return arch_list(select_archs(wanted, **toolkit, torch_archs=archs(torch)))

    return fit


def test_a_typed_list_is_met_exactly_and_without_advice(fit, events):
    assert fit("8.0 9.0a 10.0f 12.0+PTX", "option", "13.0.88") == "8.0;9.0a;10.0f;12.0+PTX"
    assert events == []


@pytest.mark.parametrize(
    ("text", "nvcc", "fix"),
    [
        ("7.0", "13.0.88", "Leave 7.0 out"),
        ("9.0", "11.7.99", "Write 8.6+PTX in --arch"),
        ("9.0a", "11.8.89", "Write 9.0 in --arch"),
        ("10.0f+PTX", "12.8.93", "Write 10.0+PTX in --arch"),
        ("10.1", "13.0.88", "calls the same GPU 11.0"),
        ("11.0", "12.8.93", "calls the same GPU 10.1"),
    ],
)
def test_a_typed_architecture_that_nvcc_lacks(fit, text, nvcc, fix):
    with pytest.raises(UnsupportedError) as refusal:
        fit(f"8.0 {text}", "option", nvcc)
    assert refusal.value.finding.id == "arch-unsupported"
    assert fix in refusal.value.finding.fix


def test_all_that_nvcc_lacks_is_named_at_once(fit):
    with pytest.raises(UnsupportedError, match=r"for 5\.2;6\.0;9\.0a;12\.0, which") as refusal:
        fit("5.2 6.0 8.0+PTX 9.0a 12.0", "option", "11.8.89")
    for advice in ("Leave 5.2;6.0 out", "Write 9.0 in", "Write 9.0+PTX in"):
        assert advice in refusal.value.finding.fix


def test_leaving_out_everything_is_not_advised(fit):
    with pytest.raises(UnsupportedError) as refusal:
        fit("6.0 7.0", "option", "13.0.88")
    assert refusal.value.finding.fix.startswith("Install a torch built with an older CUDA")


def test_the_variable_is_blamed_for_its_own_list(fit):
    with pytest.raises(UnsupportedError, match="TORCH_CUDA_ARCH_LIST asks for"):
        fit("7.0 8.0", "environment", "13.0.88")


@pytest.mark.parametrize(
    ("gpu", "nvcc", "built"),
    [
        ("12.0", "11.8.89", "9.0+PTX"),
        ("8.9", "11.7.99", "8.6+PTX"),
        ("10.3", "12.8.93", "10.0+PTX"),
    ],
)
def test_a_gpu_newer_than_nvcc_gets_ptx(fit, events, gpu, nvcc, built):
    assert fit(gpu, "gpus", nvcc) == built
    assert Arch.parse(built).runs_on(Arch.parse(gpu), nvcc, None)
    assert [type(event) for event in events] == [Caution]


def test_a_driver_of_an_older_major_version_is_refused(fit):
    with pytest.raises(UnsupportedError, match=r"supports only CUDA 12\.9") as refusal:
        fit("9.0", "gpus", "13.0.88", driver="12.9")
    assert refusal.value.finding.id == "driver-too-old"
    assert "--arch 9.0" in refusal.value.finding.fix


def test_machine_code_needs_no_driver_of_nvccs_minor_version(fit):
    assert fit("9.0", "gpus", "12.8.93", driver="12.2") == "9.0"


@pytest.mark.parametrize(
    ("gpu", "nvcc", "built"), [("11.0", "12.8.93", "10.1"), ("10.1", "13.0.88", "11.0")]
)
def test_a_renumbered_gpu_gets_its_own_code(fit, events, gpu, nvcc, built):
    assert (fit(gpu, "gpus", nvcc), events) == (built, [])


def test_a_gpu_too_old_is_dropped(fit, events):
    assert fit("7.0 9.0", "slurm", "13.0.88", torch="9.0") == "9.0"
    [caution] = events
    assert "7.0 are too old" in caution.text


def test_only_too_old_gpus_are_an_error(fit):
    with pytest.raises(UnsupportedError, match="older CUDA"):
        fit("6.1 7.0", "gpus", "13.0.88")


def test_with_no_gpu_it_takes_what_both_support_and_says_how_to_narrow_it(fit, events):
    assert fit(None, "all", "13.0.88", "7.0 8.0 9.0 9.0a 12.0+PTX") == "8.0;9.0;12.0+PTX"
    [note] = events
    assert "8.0;9.0;12.0+PTX" in note.text and "--arch 9.0" in note.text


def test_where_torch_does_not_tell_it_takes_nvccs_cards(fit):
    assert fit(None, "all", "11.8.89") == "7.0;7.5;8.0;8.6;8.9;9.0"


def test_torch_and_nvcc_with_nothing_in_common(fit):
    with pytest.raises(UnsupportedError, match="any of torch's"):
        fit(None, "all", "13.0.88", "3.7 5.0")


def test_a_long_list_that_the_user_did_not_type_gets_a_hint(fit, events):
    fit("7.5 8.0 8.6 9.0", "environment", "13.0.88")
    assert [type(event) for event in events] == [Note]


@pytest.mark.parametrize(("gpu", "warned"), [("8.9", False), ("8.7", True), ("12.0", True)])
def test_a_gpu_that_torch_itself_cannot_use(fit, events, gpu, warned):
    assert fit(gpu, "gpus", "13.0.88", torch="8.6 9.0") == gpu
    assert any("torch itself" in event.text for event in events) == warned


def test_ptx_and_suffixes_in_torchs_header(tmp_path):
    header = tmp_path / "include/ATen/cuda/CUDAConfig.h"
    assert torch_archs(tmp_path) == ()
    header.parent.mkdir(parents=True)
    flags = [flag for arch in archs("8.6+PTX 9.0a") for flag in arch.gencode_flags()]
    header.write_text(f'#define NVCC_FLAGS_EXTRA "{";".join(flags)}"\n')
    assert arch_list(torch_archs(tmp_path)) == "8.6+PTX;9.0a"
