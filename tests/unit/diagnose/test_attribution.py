import io
from types import SimpleNamespace

import pytest

from apex_build.diagnose import examine, explain_text

SITE = "/env/lib/python3.10/site-packages"
OTHER_FRAME = f'  File "{SITE}/other/x.py", line 1, in f\n'
APEX_FRAME = OTHER_FRAME.replace("other", "apex/optimizers")
NO_HEADER = "a.c:1:10: fatal error: Python.h: No such file or directory\n"
OLD_RUNTIME = "libstdc++.so.6: version `GLIBCXX_3.4.30' not found"
TQDM = "Collecting tqdm\n  Using cached tqdm-4.66.1-py3-none-any.whl\n"
CHATTER = "copying a.py -> build/lib\n" * 200

# Each holds an error that would be a finding in a log of a torch extension.
FOREIGN = [
    "Building wheel for lxml (setup.py) ... error\n" + NO_HEADER,
    NO_HEADER + CHATTER + "ERROR: Failed building wheel for lxml",
    f"Successfully installed apex-0.1\n{NO_HEADER}ERROR: Failed building wheel for lxml",
    "Successfully installed apex-0.1\nbuilding 'lxml.etree' extension\n" + NO_HEADER,
    "[7/90] Building CXX object a.o\nc++: fatal error: Killed signal terminated program cc1plus",
    f"{APEX_FRAME}ImportError: {OLD_RUNTIME} (required by {SITE}/scipy/_lib.so)",
]


def report(log):
    return examine([io.BytesIO(log.encode())])


def ids(log):
    return [finding.id for finding in report(log).findings]


@pytest.mark.parametrize("log", FOREIGN, ids=range(len(FOREIGN)))
def test_an_error_of_no_torch_extension_is_a_note_unless_the_build_is_our_own(log):
    found = report(log)
    (note,) = found.notes
    assert found.findings == ()
    target = SimpleNamespace(python="3.10", torch_series="2.4", cuda="12.4")
    (ours,) = explain_text(log, SimpleNamespace(executable="/env/bin/python", target=target))
    assert f"({ours.id}) comes from" in note


@pytest.mark.parametrize(
    "log",
    [
        OTHER_FRAME + "ImportError: cannot import name 'UnencryptedCookieSessionFactoryConfig'",
        "Collecting cryptacular (from shop)\nERROR: Failed building wheel for cryptacular",
        OTHER_FRAME + "ImportError: cannot import name '_reduce_scatter_base'",
        OTHER_FRAME + "AttributeError: module 'torch.distributed' has no attribute 'deprecated'",
        OTHER_FRAME + "RuntimeError: Distributed package doesn't have NCCL built in",
        "pip install --global-option=--with-ssl pycurl\nno such option: --global-option",
        "Compiling Apex triggers\nbash: line 2: gcc: command not found",
    ],
)
def test_apex_is_not_blamed_for_words_that_others_use_too(log):
    assert ids(log) == []


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (APEX_FRAME + "ModuleNotFoundError: No module named 'syncbn'", "extension-missing"),
        (OTHER_FRAME + "ModuleNotFoundError: No module named 'amp_C'", "extension-missing"),
        (
            OTHER_FRAME
            + "DLL load failed while importing amp_C: The specified procedure could not",
            "abi-mismatch",
        ),
        (f"nvcc -c /w/apex/a.cu -I{SITE}/pybind11/include\n{NO_HEADER}", "build-tools-missing"),
        ("Collecting environment information...\n" + NO_HEADER, "build-tools-missing"),
        ("Processing ./apex\nsh: 1: gcc: not found", "build-tools-missing"),
        (f"{TQDM}{NO_HEADER}Failed building wheel for apex", "build-tools-missing"),
        (f"{TQDM}building 'mlp_cuda' extension\n{NO_HEADER}", "build-tools-missing"),
        (f"{OTHER_FRAME}{OLD_RUNTIME} (required by {SITE}/amp_C.so)", "libstdcxx-too-old"),
        (
            f"{NO_HEADER}Failed building wheel for lxml\nBuilding wheel for apex\n"
            "nvcc fatal : Unsupported gpu architecture 'compute_90'",
            "arch-unsupported",
        ),
    ],
)
def test_an_error_of_apex_counts_among_other_packages(log, expected):
    assert ids(log) == [expected]


@pytest.mark.parametrize(
    "noise",
    [
        f"{SITE}/other/x.py:9: UserWarning: {OLD_RUNTIME}",
        f"{SITE}/other/x.py:9: UserWarning: libcudart.so.12: cannot open shared object file",
        f"{OLD_RUNTIME} (required by {SITE}/other/libother.so)",
        "Could not load other native library: libcublas.so.11: cannot open shared object file",
    ],
)
def test_another_librarys_complaint_hides_nothing(noise):
    log = f"{noise}\n{APEX_FRAME}ModuleNotFoundError: No module named 'amp_C'"
    assert ids(log) == ["extension-missing"]


SOFTMAX = "scaled_masked_softmax_cuda"
RECOMMENDS = f"{SITE}/other/x.py:4: UserWarning: Install apex (https://github.com/NVIDIA/apex)\n"


@pytest.mark.parametrize(
    ("log", "owner"),
    [
        ("x.cpp:1:2: error: expected ';'\nERROR: Failed building wheel for lxml", "from lxml,"),
        (APEX_FRAME + OTHER_FRAME + "KeyError: 'label'", "from other,"),
        (OTHER_FRAME.replace("/env/", "/envs/apex/") + "KeyError: 'label'", "from other,"),
        (
            OTHER_FRAME
            + APEX_FRAME.replace("optimizers/x", "amp/wrap")
            + "    return orig_fn(*new_args, **kwargs)\nRuntimeError: size mismatch",
            "from other,",
        ),
        (OTHER_FRAME.replace("other", "torch/nn") + "RuntimeError: size mismatch", "from torch,"),
    ],
    ids=range(5),
)
def test_the_note_names_the_package_that_failed(log, owner):
    found = report(log)
    (note,) = found.notes
    assert found.findings == ()
    assert owner in note


@pytest.mark.parametrize(
    "log",
    [
        RECOMMENDS + "ModuleNotFoundError: No module named 'other.data'",
        "Successfully installed apex-0.1\nValueError: bad batch",
        ">>> import apex\n>>> x\nTraceback (most recent call last):\nNameError: name 'x'",
        APEX_FRAME + "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "fetching into /cache/apex-build-tests\nValueError: bad version",
    ],
    ids=range(5),
)
def test_apex_being_near_does_not_make_it_the_cause(log):
    assert ids(log) == []


def test_a_shared_module_is_apexs_only_where_a_frame_says_so():
    missing = f"ModuleNotFoundError: No module named '{SOFTMAX}'"
    (unsure,) = report(f'  File "/src/megatron/model/softmax.py", line 1, in f\n{missing}').findings
    assert unsure.id == "not-compiled"
    assert unsure.cause.endswith(f"apex has a {SOFTMAX} too.")
    for frame in (APEX_FRAME, OTHER_FRAME.replace("other", "megatron/core")):
        found = report(frame + missing)
        assert ([each.id for each in found.findings], found.notes) == (["extension-missing"], ())


def test_a_warning_of_apex_before_anothers_error_is_a_note():
    found = report(f"Warning: apex was installed without --cpp_ext.\n{OTHER_FRAME}KeyError: 1")
    assert found.findings == ()
    assert found.notes == (
        "The error at line 3 comes from other, not apex.",
        "The warning at line 1 is not what stopped this run.",
    )
