import re
import shlex

import pytest

from apex_build.diagnose import explain_text
from apex_build.diagnose.catalog import DIAGNOSES
from apex_build.packages.apex.revisions.history import UPSTREAM
from support import logs, troubleshooting

APEX_FRAME = '  File "/env/lib/python3.10/site-packages/apex/amp/x.py", line 1, in f\n'
OTHER_FRAME = '  File "/env/lib/python3.10/site-packages/other/x.py", line 1, in f\n'
FALLBACK = (
    "Warning:  multi_tensor_applier fused unscale kernel is unavailable, possibly because apex was "
    "installed without --cuda_ext --cpp_ext. Using Python fallback.  Original ImportError was: "
)
NO_NVCC = "RuntimeError: --cuda_ext was requested, but nvcc was not found."
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
EXAMPLES = troubleshooting.examples()
each_example = pytest.mark.parametrize(("log", "entry"), EXAMPLES, ids=[e.id for _, e in EXAMPLES])


def ids(text):
    return [finding.id for finding in explain_text(text)]


def commands(finding):
    return [line.strip() for line in finding.fix.splitlines() if line.startswith("  ")]


def test_the_troubleshooting_page_has_an_example_of_every_diagnosis():
    assert [entry.id for entry in {*DIAGNOSES} - {entry for _, entry in EXAMPLES}] == []


@each_example
def test_each_example_gets_its_diagnosis_with_every_blank_filled(log, entry):
    findings = explain_text(log)
    assert [finding.id for finding in findings] == ([] if entry.note_only else [entry.id])
    for finding in findings:
        assert finding.evidence
        assert not re.search(r"\?|\{\w*\}|\[\[", finding.cause + finding.fix)


def test_the_troubleshooting_page_is_in_step():
    assert troubleshooting.PAGE.read_text(encoding="utf-8") == troubleshooting.page()


def test_pyramid_apex_in_a_sites_python_36():
    (finding,) = explain_text(logs.PYRAMID_ON_FOUR_RANKS)
    python = "/sw/apps/ml-2020/bin/python"
    build = f"apex-build --python {python} --source {UPSTREAM} --ref e2083df5"
    assert finding.id == "wrong-pypi-apex"
    assert commands(finding) == [
        f"{python} -m pip uninstall -y apex",
        f"{build} --install",
        f'{python} -m pip install --no-deps --upgrade --target ~/apex-site "$({build})"',
        "export PYTHONPATH=~/apex-site${PYTHONPATH:+:$PYTHONPATH}",
    ]


def test_windows_is_given_no_export():
    log = logs.PYRAMID_ON_FOUR_RANKS.replace("/sw/apps", "C:/apps")
    assert len(commands(explain_text(log)[0])) == 2


@pytest.mark.parametrize(
    ("log", "ref"),
    [
        (APEX_FRAME + "AttributeError: module 'torch' has no attribute 'library'", ""),
        (APEX_FRAME + "TypeError: 'type' object is not subscriptable", ""),
        (
            f"torch.__version__ = 1.12.1\n{APEX_FRAME}No module named 'torch.compiler'",
            " --ref 23.05",
        ),
    ],
)
def test_another_revision_does_not_come_from_the_clone_that_one_is_in(log, ref):
    assert commands(explain_text(log)[0])[0].endswith(f"--source {UPSTREAM}{ref} --install")


def test_the_alias_is_patched_in_the_installed_package():
    (finding,) = explain_text(logs.ALIAS_AFTER_A_BUILD)
    package = "/opt/my env/lib/python3.8/site-packages/apex"
    assert shlex.split(commands(finding)[0]) == ["apex-build", "patch", package]
    assert finding.evidence[0].startswith("line 8: AttributeError")


def test_both_windows_faults_are_reported_in_order():
    findings = explain_text(logs.WINDOWS_DISTRIBUTED)
    assert [finding.id for finding in findings] == ["distributed-unavailable", "windows-rendezvous"]
    assert r'"D:\miniconda3\envs\seg\python.exe"' in findings[0].fix


def test_a_module_named_only_in_notes_and_the_harmless_line():
    (finding,) = explain_text(logs.CHINESE_NOTES)
    assert finding.id == "extension-missing"
    assert "is harmless" in finding.cause


def test_a_launcher_alone_says_where_the_workers_log_is():
    (finding,) = explain_text(logs.PADDLE_LAUNCHER)
    assert finding.id == "launcher-only"
    assert "workerlog" in finding.fix
    assert "--install" not in finding.fix


def test_a_mismatch_is_judged_by_its_own_attempt():
    earlier = "Cuda compilation tools, release 11.8, V11.8.89\n"
    (finding,) = explain_text(earlier + logs.MINOR_MISMATCH + earlier)
    assert finding.id == "cuda-minor-mismatch"
    assert "CUDA 12.4" in finding.cause
    assert "CUDA 12.1" in finding.cause
    assert finding.evidence[0] == "line 5: Cuda compilation tools, release 12.4, V12.4.131"


@pytest.mark.parametrize(
    ("log", "options"),
    [
        ("No module named 'xentropy_cuda'", "--ext cpp_ext,cuda_ext,xentropy"),
        ("No module named 'fmhalib'", "--ref 25.09 --ext cpp_ext,cuda_ext,fmha"),
        ("from apex import amp\nNo module named amp_C", "--ref 25.04 --ext cpp_ext,cuda_ext"),
        ("No module named 'apex.parallel'", "--ref 25.04"),
        ("torch.__version__ = 1.12.1\nNo module named 'apex.parallel'", "--ref 23.05"),
        ("No module named 'apex.transformer'", "--ref 25.09"),
    ],
)
def test_the_command_is_filled_in_from_the_log(log, options):
    options = options.replace("--ref", f"--source {UPSTREAM} --ref")
    assert commands(explain_text(log)[0])[0] == f"apex-build {options} --install"


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (logs.MINOR_MISMATCH.replace("Cuda 12.1", "Cuda 11.8"), "finds or fetches"),
        (logs.MINOR_MISMATCH.replace("Cuda 12.1", "Cuda 11.3"), "--allow-cuda-minor-mismatch"),
        (logs.MINOR_MISMATCH.replace("Cuda 12.1", "Cuda 10.1"), "torch's version, 10.1: "),
        (f"torch.__version__ = 1.7.1+cu101\n{NO_NVCC}", "torch's version, 10.1: "),
        (f"torch.__version__ = 1.4.0\n{NO_NVCC}", "Install the whole CUDA toolkit"),
        (f"torch.__version__ = 2.1.0+cu121\n{NO_NVCC}", "finds or fetches"),
        (f"Processing C:/src/apex\n{NO_NVCC}", "Install the whole CUDA toolkit"),
        ("/usr/local/cuda-10.1/bin/nvcc a.cu\nfatal error: cusparse.h: No", "Install the whole"),
    ],
    ids=range(8),
)
def test_a_toolkit_that_cannot_be_fetched_is_not_promised(log, words):
    (finding,) = explain_text(log)
    assert words in finding.fix


@pytest.mark.parametrize(
    ("torch", "arch", "first"),
    [
        ("1.7.1+cu101", 86, "install a torch for CUDA 11.1 or newer"),
        ("2.1.0+cu121", 86, None),
        ("2.9.0+cu130", 70, "install a torch for CUDA 12.9 or older"),
    ],
)
def test_a_gpu_that_torchs_cuda_does_not_know_needs_another_torch(torch, arch, first):
    log = f"torch.__version__ = {torch}\nnvcc fatal : Unsupported gpu architecture 'compute_{arch}'"
    (finding,) = explain_text(log)
    assert first in finding.fix if first else "install a torch" not in finding.fix


def test_a_revision_suits_the_cuda_of_the_log():
    log = "torch.__version__ = 1.12.1+cu102\nNo module named 'apex.parallel'"
    assert "--ref 22.03" in explain_text(log)[0].fix


@pytest.mark.parametrize(
    ("error", "id"),
    [("ImportError: cannot import name wrap", "python-too-old"), (NO_NVCC, "nvcc-missing")],
)
@pytest.mark.parametrize(
    "python",
    ["Python 2.7.18 (default, Jul 1 2022)", APEX_FRAME.replace("3.10", "2.7")],
    ids=["banner", "path"],
)
def test_python_2_is_told_to_make_a_newer_environment(python, error, id):
    (finding,) = explain_text(f'{python}\n  File "apex/amp/amp.py", line 1, in <module>\n{error}')
    assert finding.id == id
    assert "Make an environment with Python 3.8" in finding.fix
    assert "--python" not in finding.fix


def test_an_old_amp_gets_a_revision_with_the_new_api():
    (finding,) = explain_text("AttributeError: module 'apex.amp' has no attribute 'initialize'")
    assert finding.id == "apex-api-changed"
    assert "--ref 25.04" in finding.fix


@each_example
def test_windows_gets_no_posix_command_and_no_promise_of_a_download(log, entry):
    fixes = [each.fix for each in explain_text(f"Processing C:/src/apex\n{log}")]
    needs_glibc = "mathcalls.h" in log
    posix = r"\$\(|export |`unset |/usr/local|--toolchain managed|or fetches"
    assert needs_glibc or not re.search(posix, "".join(fixes))


def test_macos_is_not_told_to_get_cuda():
    log = 'File "/Users/me/apex/setup.py", line 9\n--cuda_ext was requested, but nvcc was not found'
    assert commands(explain_text(log)[0]) == ["apex-build --ext none --install"]


@pytest.mark.parametrize(
    "error",
    ["No module named 'fused_layer_norm_cuda'", "/e/amp_C.so: undefined symbol: _ZN2at1fEv"],
)
def test_an_optional_apex_may_be_uninstalled(error):
    uninstall = "/env/bin/python -m pip uninstall -y apex"
    t5 = OTHER_FRAME.replace("other", "transformers/models/t5")
    assert uninstall in commands(explain_text(f"{t5}{APEX_FRAME}ImportError: {error}")[0])
    assert uninstall not in commands(explain_text(f"{APEX_FRAME}ImportError: {error}")[0])


@pytest.mark.parametrize(
    ("versions", "file", "expected"),
    [
        ("", "update_scale_hysteresis.cu", "torch-too-old"),
        ("torch.__version__ = 2.0.1", "update_scale_hysteresis.cu", "torch-too-old"),
        ("torch.__version__ = 2.1.0", "update_scale_hysteresis.cu", "compile-failed"),
        ("/usr/local/cuda-10.2/bin/nvcc -O3", "fused_dense_cuda.cu", "cuda-too-old"),
        ("Cuda compilation tools, release 11.0", "fused_dense_cuda.cu", "compile-failed"),
        ("torch.__version__ = 2.1.0+cu121", "mlp_cuda.cu", "compile-failed"),
    ],
)
def test_the_table_of_revisions_explains_a_file_unless_the_log_has_the_version(
    versions, file, expected
):
    assert ids(f"{versions}\ncsrc/{file}(9): error: no such name") == [expected]


def test_a_path_that_a_shell_would_run_stays_out_of_commands():
    log = logs.ALIAS_AFTER_A_BUILD.replace("my env", "$HOME;x")
    assert "HOME" not in explain_text(log)[0].fix


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (FALLBACK + "ImportError('/e/amp_C.so: undefined symbol: _ZN2at3fooEv')", "abi-mismatch"),
        (FALLBACK + 'ImportError("version `CXXABI_1.3.13\' not found")', "libstdcxx-too-old"),
        (
            FALLBACK + "ImportError('libcudart.so.10.1: cannot open shared object",
            "cuda-runtime-missing",
        ),
        (APEX_FRAME + "No module named 'torch._six'\n" + logs.PADDLE_LAUNCHER, "torch-six"),
        (APEX_FRAME + "TypeError: 'type' object is not subscriptable", "python-too-old"),
        (
            "RuntimeError: ('The detected CUDA version (%s) mismatches the version that was used "
            "to compilePyTorch (%s). Please make sure to use the same CUDA versions.', "
            "'12.8', '13.0')",
            "cuda-major-mismatch",
        ),
        ("a.cu:1:10: 致命错误\uff1acublas_v2.h\uff1a没有那个文件或目录", "cuda-headers-missing"),
        ("a.cu(3): fatal error C1083: Cannot open include file: 'THC/THC.h': No", "thc-removed"),
        ("No such file or directory: '/opt/a:/opt/cuda/bin/nvcc'", "cuda-home-wrong"),
        ("No such file or directory: '/opt/cuda/bin/nvcc'", "nvcc-missing"),
        (r"No such file or directory: 'C:\CUDA\bin\nvcc.exe'", "nvcc-missing"),
        (
            "torch.__version__  = 2.1.0+cpu\n--cuda_ext was requested, but nvcc was not found",
            "cpu-torch",
        ),
        (
            "torch.__version__  = 2.1.0+rocm5.6\n--cuda_ext was requested, but nvcc was not found",
            "rocm",
        ),
        ("libstdc++.so.6: version GLIBCXX_3.4.20 not found", "libstdcxx-too-old"),
        ("node7: /e/amp_C.so: undefined\nnode7: symbol: _ZN2at3fooEv", "abi-mismatch"),
        ("/bin/sh: 1: c++: not found", "build-tools-missing"),
        ("nvcc -c a.cu -std=c++17\nKilled\nninja: build stopped", "out-of-memory"),
        (
            "Warning:  apex was installed without --cuda_ext.  FusedAdam is gone.",
            "extension-missing",
        ),
        (
            "error: #error C++17 or later compatible compiler is required to use ATen.",
            "gcc-too-old",
        ),
        ("Failed to build cryptacular\nMicrosoft Visual C++ 14.0 is required", "wrong-pypi-apex"),
        ("from apex import amp\nImportError: cannot import name 'amp'", "import-shadowed"),
        ("No module named 'apex.normalization'", "import-shadowed"),
        (APEX_FRAME + "No module named 'apex.parallel'", "import-shadowed"),
        ("/env/lib/python3.6/x.py\nmodule 'apex' has no attribute 'amp'", "import-shadowed"),
        (OTHER_FRAME + "AssertionError: the layer has to be apex's norm", "apex-not-installed"),
        (
            "(e) D:\\apex-master>python setup.py install\nin get_cuda_bare_metal_version\n"
            "FileNotFoundError: [WinError 2] x",
            "nvcc-missing",
        ),
        ("error: command '/usr/local/cuda/bin/nvcc' failed", "compile-failed"),
        (OTHER_FRAME + NO_KERNEL, "no-kernel-image"),
        ("NameError: name 'apex' is not defined", "apex-not-installed"),
        ("ImportError: Apex was not found.", "apex-not-installed"),
        ("ImportError: Please install apex to use fp16", "apex-not-installed"),
        ("Because there is no version of apex==0.1", "apex-not-on-pypi"),
        ("module 'torch.distributed' has no attribute 'deprecated'", "distributed-unavailable"),
        ("ImportError: libtorch_cuda_cu.so: cannot open shared object file", "abi-mismatch"),
        ("/e/amp_C.so: undefined symbol: _ZSt28__throw_bad_array_new_lengthv", "libstdcxx-too-old"),
        ("building 'apex_C'\ncloneable.h:57:59: error: invalid static_cast", "gcc-too-old"),
        ("in get_cuda_bare_metal_version\nFileNotFoundError: [WinError 2] x", "nvcc-missing"),
        ("a.obj : error LNK2001: unresolved external symbol cublasGemmEx", "windows-source"),
        ("(by setting the environment variable MAX_JOBS=N)\n1.11.1\nlink.exe", "ninja-edited"),
        (
            "TypeError: FusedAdam.zero_grad() got an unexpected keyword argument 'set_to_none'",
            "apex-too-old",
        ),
        ("Successfully installed apex-0.1\nbut amp_C is still missing", "extension-missing"),
        ("Successfully installed apex-0.1\n运行时无法 import amp_C", "extension-missing"),
        ("torch/utils/cpp_extension.py\nNo module named 'pkg_resources'", "build-tools-missing"),
        (
            "m.h(2): error: exception specification is incompatible with that of previous function "
            '"rsqrt"',
            "nvcc-gcc-bug",
        ),
        ("nvcc -c csrc/a.cu\nslurmstepd: error: Detected 2 oom_kill events", "out-of-memory"),
        ("Building wheel for apex: still running...\nERROR: exit code: 137", "out-of-memory"),
        ("No module named 'torch'\nGetting requirements to build wheel did not", "build-isolation"),
        (
            "pip install --no-build-isolation .\npip install .\nInstalling build dependencies\n"
            "Successfully installed setuptools-80.0 wheel-0.45\nNo module named 'torch'",
            "build-isolation",
        ),
        (
            "Installing build dependencies\npip install --no-build-isolation apex/\n"
            "No module named 'torch'",
            "torch-missing",
        ),
        ("CalledProcessError: Command '['x', '--launcher', 'pytorch']' returned", "launcher-only"),
    ],
)
def test_variants_get_their_one_cause(log, expected):
    assert ids(log) == [expected]


def test_an_error_outranks_an_earlier_warning_or_symptom():
    assert ids(FALLBACK + "\n" + APEX_FRAME + NO_KERNEL) == ["no-kernel-image", "extension-missing"]
    log = "No module named 'amp_C'\n" + logs.MISSING_HEADER
    assert ids(log) == ["cuda-headers-missing", "extension-missing"]


def test_the_last_attempt_comes_first():
    isolated = "Getting requirements to build wheel\nNo module named 'packaging'\n"
    log = f"$ pip install .\n{isolated}$ MAX_JOBS=4 python -m pip install .\n{logs.MISSING_HEADER}"
    assert ids(log) == ["cuda-headers-missing", "build-isolation"]
    assert ids(log.replace("$", "Try")) == ["build-isolation", "cuda-headers-missing"]


@pytest.mark.parametrize(
    "last_words",
    [
        "Fatal Python error: Aborted",
        "train.sh: line 3: 41 Bus error (core dumped)",
        "[E ProcessGroupNCCL.cpp:1] Watchdog caught collective operation timeout",
        "a.cu:9: void f(): block: [0,0,0] Assertion `t >= 0` failed.",
        "slurmstepd: Detected 1 oom_kill event",
        "fit.py: error: unrecognized arguments: --local-rank=0",
        APEX_FRAME,
    ],
)
def test_a_worker_may_die_without_an_exception(last_words):
    assert ids(f"{last_words}\n{logs.PADDLE_LAUNCHER}") == []


def test_a_scheduler_says_no_more_than_the_launcher():
    log = logs.PADDLE_LAUNCHER + "srun: error: n1: task 0: Exited with exit code 1"
    assert ids(log) == ["launcher-only"]


def test_a_fallback_is_no_cause_of_a_later_error_outside_apex():
    error = "\nTraceback (most recent call last):\n{}KeyError: 'label'"
    assert ids(FALLBACK + error.format(OTHER_FRAME)) == []
    assert ids(FALLBACK + error.format(APEX_FRAME)) == ["call-failed", "extension-missing"]


def test_a_message_counts_although_the_traceback_quotes_its_source_first():
    message = "apex.optimizers.FusedAdam requires cuda extensions"
    (finding,) = explain_text(f"    raise RuntimeError('{message}')\nRuntimeError: {message}")
    assert finding.evidence == (f"line 2: RuntimeError: {message}",)


def test_a_warning_is_not_passed_off_as_the_cause():
    (finding,) = explain_text(FALLBACK + "ModuleNotFoundError(\"No module named 'amp_C'\")")
    assert "only as a warning" in finding.cause


@pytest.mark.parametrize(
    "log",
    [
        logs.ALIAS_AFTER_A_BUILD.partition("Traceback")[0] + "python -c 'import amp_C'",
        "Given no hashes to check 1 links\nSuccessfully installed apex-0.1",
        "ValueError: bad batch\n" + logs.PADDLE_LAUNCHER,
        "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "slurmstepd: error: Detected 1 oom-kill event\nKilled",
        "The detected CUDA version (12.4) has a minor version mismatch with the version that was",
        'raise RuntimeError("--cuda_ext was requested, but nvcc was not found.")',
        "raise RuntimeError('apex.optimizers.FusedAdam requires cuda extensions')",
        'logger.error("ABORT!!! Out of all {} trainers")',
        "dlerror: libcudart.so.11.0: cannot open shared object file",
        "Failed to load image Python extension: /e/image.so: undefined symbol: _ZN3c103fooEv",
        "ImportError: /e/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommRegister",
        "Using cached apex-0.9.10dev.tar.gz\nSuccessfully uninstalled apex-0.9.10.dev0",
        "ModuleNotFoundError: No module named 'torch'",
        "WARNING: no fused kernels (No module named 'apex')",
        "Successfully installed apex-0.1\n>>> import torch, amp_C\n>>> print('amp_C loads')",
        "Successfully installed apex-0.1\n现在 import amp_C 没有问题了",
        "Installing build dependencies\nSuccessfully installed six-1.16\nNo module named 'torch'",
        "No module named 'torch'\n$ pip install six\nInstalling build dependencies",
        "nvcc -c a.cu\nSuccessfully installed apex-0.1\nepoch 1\nDetected 1 oom_kill event",
        OTHER_FRAME + "ImportError: cannot import name 'packaging' from 'pkg_resources'",
        "/env/site-packages/other/x.py in <module>\n--> 3 import x\nNo module named 'torch._six'",
        OTHER_FRAME + "ModuleNotFoundError: No module named 'torch._six'",
        OTHER_FRAME + "AttributeError: module 'torch' has no attribute 'library'",
        OTHER_FRAME + "IndexError: tuple index out of range",
        OTHER_FRAME + "AttributeError: 'NoneType' object has no attribute 'split'",
        OTHER_FRAME + "TypeError: unsupported operand type(s) for +: 'NoneType' and 'str'",
        OTHER_FRAME + "TypeError: Class advice impossible in Python3.",
        APEX_FRAME + OTHER_FRAME + "TypeError: 'type' object is not subscriptable",
    ],
)
def test_look_alikes_get_no_finding(log):
    assert ids(log) == []
