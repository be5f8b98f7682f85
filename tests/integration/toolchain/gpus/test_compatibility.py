"""Which machine code runs on which GPU, held against torch's own answer."""

import json
import subprocess

from apex_build.core.arch import Arch
from apex_build.toolchain.gpus.models import known_archs
from support.runs import TARGET

ASK_TORCH = """
import json, sys, torch
answers = []
for torch.version.cuda in ("12.8", "13.0", "13.2", "13.4"):
    for code in torch.cuda.DEVICE_REQUIREMENT:
        for gpu in sys.argv[1:]:
            runs = torch.cuda._code_compatible_with_device(int(gpu), code)
            answers.append([str(code), gpu, torch.version.cuda, runs])
print(json.dumps(answers))
"""


def test_every_pair_that_torch_knows():
    gpus = [arch.code for arch in known_archs()]
    answers = json.loads(subprocess.check_output([TARGET, "-c", ASK_TORCH, *gpus]))
    assert len(answers) > 1000
    assert [
        (code, gpu, cuda)
        for code, gpu, cuda, runs in answers
        if Arch.parse(code).machine_code_runs_on(Arch.parse(gpu), cuda) != runs
    ] == []
