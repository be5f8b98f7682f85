"""Show a setup.py one GPU, through torch and nvidia-smi. Only its capability is the target's."""

import os
import shlex
import sys
from types import SimpleNamespace
from typing import Any, List

import torch

# The rest is modest, so that what setup.py derives from it suits any card.
PROPERTIES = {
    "name": "NVIDIA GPU",
    "total_memory": 8 * 2**30,
    "multi_processor_count": 40,
    "max_threads_per_multi_processor": 1024,
    "shared_memory_per_block": 48 * 1024,
    "warp_size": 32,
    "is_integrated": 0,
    "is_multi_gpu_board": 0,
}
NVIDIA_SMI = """\
#!/bin/sh
: > {mark}
case "$*" in *--query-gpu=*compute_cap*) ;; *) echo 'GPU 0: {name}'; exit ;; esac
fields=$(echo "$*" | sed 's/.*--query-gpu=\\([^ ]*\\).*/\\1/; s/,/, /g')
case "$*" in *noheader*) ;; *) echo "$fields" ;; esac
echo "$fields" | sed 's/compute_cap/{major}.{minor}/; s/[a-z_]*name/{name}/; s/index/0/'
"""


def install(capability: List[int], mark: str, programs: str) -> None:
    """The file `mark` is made when setup.py asks what the GPU is. `programs` is first on PATH."""
    gpu = SimpleNamespace(major=capability[0], minor=capability[1], **PROPERTIES)

    def properties(*device: Any, **options: Any) -> Any:
        open(mark, "w").close()
        return gpu

    # torch's other questions, such as is_bf16_supported, are made of these.
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: 1
    torch.cuda.current_device = lambda: 0
    torch.cuda.init = torch.cuda.set_device = torch.cuda.synchronize = lambda *device: None
    torch.cuda.get_device_properties = properties
    torch.cuda.mem_get_info = lambda *device: (gpu.total_memory, gpu.total_memory)
    torch.cuda._check_bf16_tensor_supported = lambda *device: True
    if sys.platform != "win32":
        program = os.path.join(programs, "nvidia-smi")
        with open(program, "w") as file:
            file.write(NVIDIA_SMI.format(mark=shlex.quote(mark), **vars(gpu)))
        os.chmod(program, 0o755)
