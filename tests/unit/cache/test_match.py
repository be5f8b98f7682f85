from dataclasses import fields, replace

import pytest

from apex_build.cache.match import bucket_distance, bucket_of, differences, distance
from apex_build.core.record import Record
from apex_build.core.target import Runtime, Target
from support.records import REVISION, TARGET, make_record, make_spec


def other(**changes):
    return {"target": replace(TARGET, **changes)}


MUST_BE_EQUAL = [
    ({"revision": replace(REVISION, digest="c" * 64)}, "not master (content cccccccc)"),
    ({"rules": "c" * 64}, "rules"),
    ({"user_patches": ("d" * 64,)}, "has no --patch, not --patch dddddddd"),
    (other(python="3.12", abi="cp312"), "Python 3.11 (cp311), not 3.12 (cp312)"),
    (other(abi="cp311d"), "not 3.11 (cp311d)"),
    (other(platform="linux_aarch64"), "linux_x86_64, not linux_aarch64"),
    (other(torch="2.14.0+cu130"), "torch 2.14.1+cu130, not 2.14.0+cu130"),
    (other(cuda="13.1"), "not CUDA 13.1"),
    (other(cxx11_abi=False), "the old C++ ABI"),
    (other(torch_commit="e" * 40), "commit eeeeeeee"),
    (other(hip="6.2"), "ROCm 6.2"),
]


@pytest.mark.parametrize(("change", "words"), MUST_BE_EQUAL)
def test_what_must_be_equal_is_a_miss_in_another_bucket(change, words):
    [difference] = differences(make_record(), make_spec(**change))
    assert words in difference
    assert bucket_distance(bucket_of(make_record()), bucket_of(make_spec(**change))) == 1
    assert differences(make_record(**change), make_spec(**change)) == []
    assert bucket_of(make_record(**change)) == bucket_of(make_spec(**change))


OTHER_BUILDS = [
    (other(torch_git_version="e" * 40), "from commit 5c488690, not eeeeeeee"),
    (other(torch_debug=True), "a release build of torch 2.14.1+cu130, not a debug build"),
]


@pytest.mark.parametrize(("change", "words"), OTHER_BUILDS)
def test_another_build_of_torch_is_a_miss_in_the_same_bucket(change, words):
    [difference] = differences(make_record(), make_spec(**change))
    assert words in difference
    stored = Record.from_json(make_record(**change).to_json())
    assert differences(stored, make_spec())
    assert not differences(stored, make_spec(**change))
    assert bucket_of(stored) == bucket_of(make_spec())


def test_an_early_record_serves_every_build_of_its_torch():
    early = make_record().to_json()
    del early["target"]["torch_git_version"], early["target"]["torch_debug"]
    for change, _ in OTHER_BUILDS:
        assert not differences(Record.from_json(early), make_spec(**change))


def test_a_predicted_torch_is_served_by_any_wheel_for_a_release_build():
    predicted = make_spec(**other(torch_git_version=None, torch_debug=None))
    assert not differences(make_record(), predicted)
    assert differences(make_record(**other(torch_debug=True)), predicted)


def test_no_field_of_the_target_is_overlooked():
    for field in fields(Target):
        assert differences(make_record(), make_spec(**other(**{field.name: "1"}))), field.name


def test_the_name_of_a_bucket_never_changes():
    assert bucket_of(make_spec()) == "65918444ed4f4f53cdb57400105f273ddfb0"


def test_the_order_of_user_patches_matters():
    assert differences(make_record(user_patches=("a", "b")), make_spec(user_patches=("b", "a")))


def test_equal_content_serves_wherever_it_came_from():
    unpacked = replace(REVISION, origin="apex.zip", ref=None, commit=None, committed_at=None)
    assert differences(make_record(), make_spec(revision=unpacked)) == []
    assert bucket_of(make_record()) == bucket_of(make_spec(revision=unpacked))


def found(gpus, driver="13.0"):
    return make_spec(gpus, archs_detected=True, driver_cuda=driver)


@pytest.mark.parametrize(
    ("built", "wanted", "serves_typed", "serves_detected"),
    [
        ("8.0 9.0", "8.6", True, True),
        ("8.0 9.0", "8.0 9.0", True, True),
        ("8.6", "8.0", False, False),
        ("8.0", "8.0 9.0", False, False),
        ("9.0", "10.0", False, False),
        ("9.0+PTX", "10.0", False, True),
        ("9.0+PTX", "8.0", False, False),
        ("9.0a", "9.0", False, True),
        ("10.0a", "10.3", False, False),
        ("10.0f", "10.3", True, True),
        ("", "9.0", False, False),
        ("9.0", "", True, True),
        ("", "", True, True),
    ],
)
def test_architectures_must_cover_the_request(built, wanted, serves_typed, serves_detected):
    record = make_record(built)
    assert (not differences(record, make_spec(wanted))) == serves_typed
    assert (not differences(record, found(wanted))) == serves_detected


@pytest.mark.parametrize(
    ("built", "nvcc", "gpu", "driver", "why"),
    [
        ("8.0+PTX", "13.0.88", "9.0", "12.2", "has only PTX for 9.0, from nvcc 13.0.88, and the"),
        ("8.0+PTX", "12.8.93", "9.0", "12.2", "the driver supports only CUDA 12.2"),
        ("8.0+PTX", "12.8.93", "9.0", "12.8", None),
        ("8.0+PTX", "12.8.93", "8.6", "12.2", None),
        ("9.0", "13.0.88", "9.0", "12.2", "is built with nvcc 13.0.88, and the driver supports"),
        ("7.5", "10.2.89", "7.5", "10.1", "the driver supports only CUDA 10.1"),
        # With no driver to ask, as under Slurm: none older than CUDA 11.8 runs an H100.
        ("8.0+PTX", "12.1.105", "9.0", None, "the driver may be older"),
        ("8.0+PTX", "11.8.89", "9.0", None, None),
        ("12.0+PTX", "13.0.88", "14.2", None, None),
        ("9.0", "13.0.88", "9.0", None, None),
    ],
)
def test_the_driver_must_be_able_to_run_the_code(built, nvcc, gpu, driver, why):
    listed = differences(make_record(built, nvcc=nvcc), found(gpu, driver))
    assert [why in phrase for phrase in listed] == ([True] if why else [])


@pytest.mark.parametrize(
    ("built", "nvcc", "gpu", "serves"),
    [
        ("8.0", "13.0.88", "8.7", False),
        ("8.0", "13.2.51", "8.7", True),
        ("8.7", "13.2.51", "8.9", False),
        ("10.0f", "12.9.86", "10.1", False),
        ("10.1", "12.9.86", "11.0", True),
    ],
)
def test_jetsons_typed_or_found(built, nvcc, gpu, serves):
    for spec in (make_spec(gpu), found(gpu, "13.2")):
        assert (not differences(make_record(built, nvcc=nvcc), spec)) == serves


@pytest.mark.parametrize("wanted", ["9.0a", "9.0+PTX"])
def test_plain_code_does_not_serve_a_suffix_or_ptx(wanted):
    assert differences(make_record("9.0"), make_spec(wanted)) == [
        f"has code for 9.0, and {wanted} is wanted"
    ]


def test_every_architecture_is_served_only_by_a_build_for_every_one():
    assert differences(make_record("8.0 9.0"), make_spec(None))
    assert not differences(make_record("8.0 9.0", all_archs=True), make_spec(None))
    assert not differences(make_record("8.0 9.0", all_archs=True), make_spec("8.9"))


def test_extensions_must_cover_the_request():
    assert not differences(make_record(), make_spec(extensions=("cpp_ext",)))
    assert not differences(make_record(), make_spec("", extensions=()))
    assert differences(make_record(), make_spec(extensions=("cuda_ext", "xentropy"))) == [
        "lacks xentropy"
    ]


def test_all_extensions_stay_symbolic():
    everything = make_record(all_extensions=True, left_out={"nccl_p2p": "no NCCL"})
    assert differences(make_record(), make_spec(extensions=("all",)))
    assert not differences(everything, make_spec(extensions=("all",)))
    assert differences(everything, make_spec(extensions=("nccl_p2p",))) == [
        "lacks nccl_p2p (no NCCL)"
    ]


def test_the_machine_must_offer_the_symbol_versions():
    old = make_spec(runtime=Runtime("2.28", "3.4.9", "1.3.9"))
    assert differences(make_record(), old) == [
        "needs GLIBC_2.32, and the target has 2.28",
        "needs GLIBCXX_3.4.29, and the target has 3.4.9",
    ]
    assert not differences(make_record(), make_spec(runtime=Runtime()))


@pytest.mark.parametrize("tool", [{"engine": "reference"}, {"nvcc": "13.1.0"}, {"cxx": "gcc 13.1"}])
def test_tools_matter_only_when_the_request_names_one(tool):
    assert not differences(make_record(**tool), make_spec())
    assert not differences(make_record(**tool), make_spec(**tool))
    assert differences(make_record(), make_spec(**tool))


def test_naming_an_nvcc_that_the_build_has_no_use_for_still_hits():
    assert not differences(make_record("", nvcc=None), make_spec("", nvcc="13.0.88"))


def test_a_relaxed_cuda_check_must_be_allowed():
    relaxed = make_record(cuda_check_relaxed=True)
    assert differences(relaxed, make_spec())
    assert not differences(relaxed, make_spec(allow_cuda_minor_mismatch=True))
    assert not differences(make_record(), make_spec(allow_cuda_minor_mismatch=True))


def test_machine_code_is_closer_than_ptx_and_a_small_wheel_closer_than_a_large_one():
    spec = make_spec("8.6", archs_detected=True)
    closest_first = [
        make_record("8.6"),
        make_record("8.6+PTX"),
        make_record("8.0 8.6 9.0"),
        make_record("8.6", extensions=("cpp_ext", "cuda_ext", "xentropy")),
        make_record("8.0"),
        make_record("7.5+PTX"),
    ]
    distances = [distance(record, spec) for record in closest_first]
    assert distances == sorted(set(distances))
