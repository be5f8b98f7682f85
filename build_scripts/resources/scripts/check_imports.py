"""Import the package, its extension modules and their users from an unpacked wheel."""

import faulthandler
import importlib
import json
import os
import re
import sys
import traceback
from typing import Any, Dict, List, Optional

import torch  # extension modules find libtorch only once it is loaded

NO_GPU = re.compile(r"no NVIDIA driver|No CUDA GPUs|not compiled with CUDA|driver .* too old")


def excuse(error: BaseException, in_wheel: List[str]) -> Optional[str]:
    """Name the missing package or GPU that excuses a failed import, if there is one."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        top = error.name.split(".")[0]
        return None if top in [*in_wheel, "torch"] else top
    return "a GPU" if NO_GPU.search(str(error)) and not torch.cuda.is_available() else None


def load(name: str, folder: str) -> None:
    print("importing " + name, flush=True)  # names the culprit if the process dies
    origin = os.path.realpath(importlib.import_module(name).__file__ or "")
    if not origin.startswith(os.path.realpath(folder) + os.sep):
        raise ImportError("it came from {}, not from the wheel".format(origin))


def check(folder: str, required: List[str], users: List[str]) -> Dict[str, Any]:
    failed, excused = {}, {}
    for name in required + users:
        try:
            load(name, folder)
        except Exception as error:
            reason = None if name in required else excuse(error, required)
            if reason:
                excused[name] = reason
            else:
                traceback.print_exc()
                failed[name] = "{}: {}".format(type(error).__name__, error)
    return {"failed": failed, "excused": excused}


def main() -> None:
    faulthandler.enable()
    if hasattr(os, "RTLD_NOW"):
        sys.setdlopenflags(os.RTLD_NOW)  # bind every symbol now, not at its first call
    settings = json.loads(sys.argv[1])
    sys.path[0] = settings["folder"]
    print("\n" + json.dumps(check(**settings)))


if __name__ == "__main__":
    main()
