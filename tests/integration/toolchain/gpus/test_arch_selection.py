import os
import subprocess
import sys
from pathlib import Path

from apex_build.toolchain.gpus import torch_archs


def test_torchs_architectures_are_those_that_it_reports():
    python = os.environ.get("APEX_BUILD_TEST_PYTHON", sys.executable)
    program = "import torch; print(torch.__path__[0]); print(torch._C._cuda_getArchFlags())"
    folder, flags = subprocess.check_output([python, "-c", program], text=True).splitlines()
    found = torch_archs(Path(folder))
    assert {arch.code for arch in found} == {flag.partition("_")[2] for flag in flags.split()}
