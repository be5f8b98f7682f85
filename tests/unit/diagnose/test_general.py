from types import SimpleNamespace

import pytest

from apex_build.diagnose import explain_text
from support import logs

FRAME = '  File "/env/lib/python3.10/site-packages/apex/mlp/mlp.py", line 1, in {}\n'
CALL, IMPORT = FRAME.format("forward"), FRAME.format("<module>")
BUILD = logs.MINOR_MISMATCH.partition("  Traceback")[0] + logs.MISSING_HEADER.replace(
    "fatal error: cusparse.h: No such file or directory", "error: expected ';'"
)


def test_it_gives_the_first_error_the_versions_and_a_command():
    (finding,) = explain_text(BUILD)
    (evidence,) = (line for line in finding.evidence if "error" in line)
    assert finding.id == "compile-failed"
    assert evidence.endswith("Context.h:7:10: error: expected ';'")
    assert finding.cause.endswith("general. Python is 3.10. torch is 2.3. CUDA is 12.4.")
    assert finding.fix.endswith("apex-build --python /env/bin/python --install")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("Processing ./apex\nerror: could not create 'build': Permission denied", "setup-failed"),
        ("cwd: /src/apex/\nerror: metadata-generation-failed", "setup-failed"),
        ("ERROR: Failed building wheel for apex", "setup-failed"),
        (r"C:\apex\csrc\a.cpp(3): error C2065: 'x': undeclared identifier", "compile-failed"),
        ('1 error detected in the compilation of "/t/7_multi_tensor_adam.ii".', "compile-failed"),
        (
            "a.o: undefined reference to `f'\nerror: command 'g++' failed with exit code 1\n"
            "Running setup.py install for apex ... error",
            "link-failed",
        ),
        (IMPORT + "AttributeError: module 'torch' has no attribute 'x'", "load-failed"),
        (CALL + "ImportError: DLL load failed while importing mlp_cuda: denied", "load-failed"),
        (CALL + "RuntimeError: expected scalar type Half", "call-failed"),
        (CALL + "    assert x\nAssertionError", "call-failed"),
        (CALL + CALL.replace("apex", "torch") + "RuntimeError: sizes differ", "call-failed"),
        ("AttributeError: module 'apex.amp' has no attribute 'x'", "call-failed"),
        ("RuntimeError: CUDA error: bad address (at csrc/multi_tensor_apply.cuh:9)", "call-failed"),
        (f"Fatal Python error: Segmentation fault\nCurrent thread 0x1:\n{CALL}", "call-failed"),
        (CALL + "KeyError: 'lr'\n" + logs.PADDLE_LAUNCHER, "call-failed"),
    ],
    ids=range(15),
)
def test_the_first_error_tells_the_stage(log, expected):
    assert [finding.id for finding in explain_text(log)] == [expected]


def test_many_errors_of_others_do_not_hide_it():
    others = (CALL.replace("apex", "other") + "ValueError: bad sample\n") * 100
    (finding,) = explain_text(f"{others}{CALL}KeyError: 'lr'")
    assert finding.evidence == ("line 202: KeyError: 'lr'",)


@pytest.mark.parametrize("log", [BUILD, "csrc/mlp_cuda.cu(9): error: no such name"], ids=range(2))
def test_our_own_build_keeps_its_own_words(log):
    target = SimpleNamespace(python="3.10", torch_series="2.4", cuda="12.4")
    assert explain_text(log)
    assert explain_text(log, SimpleNamespace(executable="/env/bin/python", target=target)) == ()
