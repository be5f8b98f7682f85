import re
import shlex

import pytest

from apex_build.diagnose import explain_text
from apex_build.patches import rules

SITE = "/env/lib/python3.10/site-packages"
NO_THC = "csrc/roi.cu:5:10: fatal error: THC/THC.h: No such file or directory\n"
FAILED = "ERROR: Failed building wheel for fast-ops\n"
SYMBOL = "undefined symbol: _ZN2at3fooEv"
NO_ARCH = "nvcc fatal : Unsupported gpu architecture 'compute_86'\n"
FRAME = f'  File "{SITE}/torch_ops/__init__.py", line 1, in <module>\n'
URL = "git+https://example.org/lab/kernels.git@v1#subdirectory=ops"
SDIST = "Collecting fast-ops\n  Downloading fast_ops-1.2.0.tar.gz (9 kB)\n"
OTHER_SDIST = (
    "Collecting six (from -r /a/requirements.txt (line 2))\n  Using cached six-1.0.tar.gz\n"
)


def command(finding):
    return shlex.split(re.search(r"(?m)^  apex-build (.*)", finding.fix)[1])


@pytest.mark.parametrize(
    ("start", "what"),
    [
        (SDIST, "fast-ops==1.2.0"),
        (OTHER_SDIST + SDIST + OTHER_SDIST, "fast-ops==1.2.0"),
        (SDIST.replace("ing fast_", "ing https://mirror.example/p/ab/fast_"), "fast-ops==1.2.0"),
        ("Failed to build `fast-ops==1.2.0`\n", "fast-ops==1.2.0"),
        (f"Collecting {URL}\n{OTHER_SDIST}", URL),
        (f"Collecting fast-ops@ {URL} (from -r r.txt (line 1))\n", URL),
        (f"Failed to build `fast-ops @ {URL}`\n", URL),
        (f"Collecting {URL.replace('//', '//me:hunter2@')}\n", URL),
        (
            "Processing ./submodules/knn\nProcessing ./submodules/fast-ops\n",
            "./submodules/fast-ops",
        ),
        ("Obtaining file:///home/me/my ops\n", "/home/me/my ops"),
        ("Failed to build `fast-ops @ file:///src/ops`\n", "/src/ops"),
        ('  File "/src/ops/setup.py", line 9, in <module>\n', "/src/ops"),
        # Nothing shows that an index has this package under that name.
        ("", "."),
        (OTHER_SDIST, "."),
        (SDIST.replace("ops\n", "ops@ https://example.org/fast_ops-1.2.0.tar.gz\n"), "."),
        ("Collecting https://example.org/fast_ops-1.2.0.tar.gz\n" + SDIST.split("\n")[1], "."),
        ('  File "/tmp/pip-install-x/fast-ops_0f/setup.py", line 9, in <module>\n', "."),
        ("Processing ./one\nProcessing ./two\n", "."),
        ("Processing ./dist/torch-2.0-py3-none-any.whl\n", "."),
        ("Processing ./$(reboot)\n", "."),
    ],
    ids=range(20),
)
def test_the_command_names_the_source_that_the_log_shows(start, what):
    (finding,) = explain_text(start + NO_THC + FAILED)
    assert finding.id == "thc-removed"
    assert command(finding) == ["install", what]
    assert ("does not show its source" in finding.fix) == (what == ".")
    assert "hunter2" not in str(finding)


@pytest.mark.parametrize(
    "log",
    [
        NO_THC,
        'nvcc -c src/a.cu -std=c++17\nsrc/a.cu(3): error: identifier "THCudaCheck" is undefined',
        '/src/ops/a.cu(1): error: no suitable conversion function from "const '
        'at::DeprecatedTypeProperties" to "c10::ScalarType" exists',
        "File \"/src/ops/setup.py\", line 3\nModuleNotFoundError: No module named 'torch._six'",
        'k.cu(6): error: namespace "cub" has no member "Max"',
        "k.cu:9:3: error: 'sort' is not a member of 'thrust'",
        f"{SDIST}File \"<string>\", in get_version\nKeyError: '__version__'\nsetup.py egg_info",
    ],
    ids=range(7),
)
def test_the_rule_that_repairs_it_is_named(log):
    (finding,) = explain_text(log)
    name = re.search("rule `(.*)` repairs this", finding.fix)[1]
    assert name in [rule.name for rule in rules() if rule.general]
    assert command(finding)[0] == "install"


@pytest.mark.parametrize(
    "log",
    [
        NO_THC.replace("THC.h", "THCUnheardOf.h"),
        'a.cu(3): error: identifier "THCNovel" is undefined',
    ],
)
def test_no_repair_is_promised_that_no_rule_makes(log):
    (finding,) = explain_text(log)
    assert finding.id == "thc-removed"
    assert finding.fix.startswith("No rule repairs this.")


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("ld: hidden symbol `_Z6kernelIfEv' isn't defined", "-static-global-template-stub=false"),
        ("No module named 'numpy.distutils'", "Python 3.11 or older"),
    ],
)
def test_a_repair_that_is_no_rule_is_told_too(log, words):
    (finding,) = explain_text(f"{SDIST}{log}\n{FAILED}")
    assert words in finding.fix
    assert command(finding) == ["install", "fast-ops==1.2.0"]


@pytest.mark.parametrize(
    ("log", "id", "name"),
    [
        (NO_ARCH, "arch-unsupported", None),
        (f"FAILED: multi_tensor_adam.cuda.o\n{NO_ARCH}", "arch-unsupported", None),
        ("/src/ops/csrc/nms.cu(4): error: expected a type", "compile-failed", "the extension"),
        (f"nms.cu(4): error: expected a type\n{FAILED}", "compile-failed", "fast-ops"),
        (f"{SDIST}Installing build dependencies\nNo module named 'torch'", "build-isolation", None),
        (f"ImportError: {SITE}/fast_cuda.cpython-310.so: {SYMBOL}", "abi-mismatch", "fast_cuda"),
        ("ImportError: cannot import name '_C' from 'fast_ops'", "not-compiled", None),
        ("ModuleNotFoundError: No module named 'fast_ops._ext'", "not-compiled", None),
        ("RuntimeError: Not compiled with GPU support", "no-kernels", "the extension"),
        (f"OSError: {SITE}/fast/libfast.so: {SYMBOL}", "abi-mismatch", "fast"),
        (f"{SITE}/torch_ops/a.so: undefined symbol: _ZNSt3fooEv", "libstdcxx-too-old", "torch_ops"),
        (
            f"{FRAME}AttributeError: 'NoneType' object has no attribute 'origin'",
            "not-compiled",
            None,
        ),
        ("/bin/sh: 1: :/opt/cuda:/opt/cuda/bin/nvcc: not found", "cuda-home-wrong", None),
        (
            f"cpp_extension.py\nrunning build_ext\nerror: [WinError 2]\n{FAILED}",
            "nvcc-missing",
            None,
        ),
    ],
    ids=range(14),
)
def test_another_package_or_an_unknown_one_is_not_taken_for_apex(log, id, name):
    (finding,) = explain_text(log)
    assert (finding.id, command(finding)[0]) == (id, "install")
    assert not re.search(r"apex(?!-build)|--install", finding.cause + finding.fix)
    assert not name or f" of {name} " in finding.cause


@pytest.mark.parametrize(
    ("log", "id"),
    [
        (f"{NO_ARCH}RuntimeError: Error building extension 'fused_adam'", "arch-unsupported"),
        ("in _import_module_from_library\nImportError: No module named 'op'", "not-compiled"),
    ],
    ids=range(2),
)
def test_what_torch_compiles_at_run_time_is_not_ours_to_build(log, id):
    (finding,) = explain_text(log)
    assert finding.id == id
    assert command(finding) == ["doctor"]
    assert "CUDA_HOME" in finding.fix
