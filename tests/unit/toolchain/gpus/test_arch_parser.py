import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_build.core.arch import arch_list, normalise
from apex_build.core.errors import InputError
from apex_build.core.tables import table
from apex_build.toolchain.gpus.models import arch_named, arch_of_device, known_archs, known_names
from support.gpus import wanted


def read(text):
    return arch_list(wanted(text, partition=None).archs)


@pytest.mark.parametrize(
    ("text", "archs"),
    [
        ("8.0", "8.0"),
        ("80", "8.0"),
        ("SM_80", "8.0"),
        ("sm_120", "12.0"),
        ("sm_140", "14.0"),  # newer than the table
        ("compute_90", "9.0+PTX"),
        ("9.0A", "9.0a"),
        ("10.0f", "10.0f"),
        ("8.0;9.0+PTX", "8.0;9.0+PTX"),
        ("9.0, 8.0 8.6;;", "8.0;8.6;9.0"),
        ("9.0 9.0 + ptx", "9.0+PTX"),
        ('"8.0 9.0"\r\n', "8.0;9.0"),
        ("a100", "8.0"),
        ("A100 80", "8.0"),
        ("H100 80", "8.0;9.0"),
        ("A100 H100+PTX", "8.0;9.0+PTX"),
        ("RTX 4090 T4", "7.5;8.9"),
        ("rtx3090,2080ti", "7.5;8.6"),
        ("NVIDIA H100 80GB HBM3", "9.0"),
        ("Tesla V100-SXM2-32GB", "7.0"),
        ("RTX A6000", "8.6"),
        ("Quadro RTX 6000", "7.5"),
        ("NVIDIA RTX 6000 Ada Generation", "8.9"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "12.0"),
        ("RTX A4000 RTX PRO 6000", "8.6;12.0"),
        ("A100 ada", "8.0;8.9+PTX"),
        ("AMPERE", "8.0;8.6+PTX"),
        ("Ampere+Tegra", "8.7"),
        ("Turing;Hopper", "7.5+PTX;9.0+PTX"),
        ("A100 blackwell", "8.0;10.0;12.0+PTX"),
    ],
)
def test_spellings(text, archs):
    assert read(text) == archs


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("8.5", "Did you mean 8.6?"),
        ("99.9", "Did you mean 12.1?"),
        ("12.4", "not the CUDA version"),
        ("8.0a", "Did you mean 8.0?"),
        ("9.0f", "Did you mean 9.0?"),
        ("hoper", "Did you mean Hopper?"),
        ("8.0 atuo", "Did you mean auto?"),
        ("RTX 6000", "Quadro RTX 6000 or RTX 6000 Ada"),
        ("tesla", "Write a list"),
        ("gfx90a", "ROCm/apex"),
        ("8.0 MI300X", "ROCm/apex"),
        ("Radeon RX 7900", "ROCm/apex"),
        ("A100; $(reboot)", "Write a list"),
        ("", "Write a list"),
        (" ;, ", "Write a list"),
        pytest.param("8.0 " * 1000, "Write a list", id="too long"),
    ],
)
def test_what_is_no_architecture_is_refused_with_a_hint(text, hint):
    with pytest.raises(InputError) as refusal:
        read(text)
    assert refusal.value.finding.id == "arch-list-invalid"
    assert hint in refusal.value.finding.fix


@pytest.mark.parametrize("word", ["auto", "native", "all"])
def test_a_keyword_in_a_list_is_told_to_stand_alone(word):
    with pytest.raises(InputError, match="alone"):
        read(f"8.0,{word}")


def test_no_two_models_share_a_name():
    for arch, names in table("gpus")["models"].items():
        assert {str(arch_named(name)) for name in names} <= {arch}, names


@pytest.mark.parametrize(
    ("arch", "names"),
    [
        ("6.1", "titanxp, gtx_titan_x_pascal, quadrop6000"),
        ("7.0", "titanv"),
        ("7.5", "titanrtx, quadrortx8000, GeForce RTX 2070 with Max-Q Design"),
        ("8.6", "a5000, rtx_a4000, NVIDIA RTX A400"),
        ("8.7", "Orin (nvgpu), agx_orin, jetsonorinnano"),
        ("8.9", "a5000ada, rtx_a4000_ada, ada6000, rtx_ada_4000, rtx4000sffada, RTX 2000E Ada"),
        ("9.0", "gh200_96gb, NVIDIA GH200 144G HBM3e, grace_hopper"),
        ("10.0", "nvidia_gb200"),
        ("11.0", "NVIDIA Thor, Jetson T5000"),
        ("12.0", "rtxpro6000, rtx6000pro, rtx_pro_4000_blackwell, NVIDIA RTX 6000D"),
        ("12.1", "NVIDIA GB10, dgxspark"),
    ],
)
def test_names_that_drivers_and_slurm_give(arch, names):
    for name in names.split(", "):
        assert (read(name), str(arch_of_device(name))) == (arch, arch), name


@pytest.mark.parametrize("name", ["", "tesla", "rtx", "titan", "rtx6000", "1g.10gb", "mi250", "a1"])
def test_vague_names_are_never_guessed(name):
    assert arch_of_device(name) is None


@settings(derandomize=True, max_examples=50, database=None)
@given(st.lists(st.sampled_from(known_archs()), min_size=1), st.sampled_from([";", ",", " ", ", "]))
def test_a_printed_list_reads_back(archs, separator):
    assert read(separator.join(map(str, archs))) == arch_list(normalise(archs))


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(st.lists(st.sampled_from([*known_names(), "+PTX", "9.0", ";", "."]) | st.text(max_size=4)))
def test_any_text_gives_known_architectures_or_a_clear_error(words):
    try:
        archs = wanted(" ".join(words), partition=None).archs
    except InputError as refusal:
        assert refusal.finding.id == "arch-list-invalid"
    else:
        assert {arch.capability for arch in archs} <= {arch.capability for arch in known_archs()}
