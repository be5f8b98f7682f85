"""Import the package, its extension modules and their users from the wheel unpacked here."""

import ctypes
import dis
import errno
import faulthandler
import importlib.util
import json
import os
import sys
import traceback
from typing import Any, List, Optional

import torch  # extension modules find libtorch only once it is loaded

GPU = "a GPU"
MACHINE_ERRORS = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EIO, errno.ESTALE)


def report(**facts: Any) -> None:
    """Tell apex-build at once, since this process may die."""
    print("\nreport: " + json.dumps(facts), flush=True)


def is_machine_error(error: Exception) -> bool:
    return isinstance(error, MemoryError) or getattr(error, "errno", None) in MACHINE_ERRORS


def lacks_gpu(error: Exception) -> bool:
    """Tell whether CUDA failed to start, or has started on a GPU that torch cannot use."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("torch.cuda", "_lazy_init"):
            return True
    if isinstance(error, RuntimeError) and torch.cuda.is_initialized():
        try:
            torch.ones(1).to("cuda").sum().item()
        except Exception:
            return True
    return False


def demands_gpu(error: Exception) -> bool:
    """Recognise the likes of `if not torch.cuda.is_available(): raise ...`, with no GPU here."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last or error.__context__:
        return False
    code = last.tb_frame.f_code
    asks = "cuda" in code.co_names and {"is_available", "device_count"} & {*code.co_names}
    raises = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return bool(asks) and raises and not torch.cuda.is_available()


def unmet_need(error: Exception) -> Optional[str]:
    """Name what an import lacks, if that is nothing that a wheel could hold."""
    if lacks_gpu(error) or demands_gpu(error) or "libcuda.so.1: cannot open" in str(error):
        return GPU
    if str(error) == "attempted relative import beyond top-level package":
        return "the source's own folders"
    return missing_package(error, [name.partition(".")[0] for name in os.listdir(".")])


def load_driver(stub: str) -> None:
    """Load the real driver or else the stub, so that a module which links it finds its name."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        ctypes.CDLL(stub)


def missing_package(error: Exception, in_wheel: List[str]) -> Optional[str]:
    if isinstance(error, ModuleNotFoundError) and error.name:
        top = error.name.split(".")[0]
        return None if top in [*in_wheel, "torch"] else top
    return None


def load_file(path: str) -> None:
    """Load a compiled file without its package. One that only adds to torch.ops is no module."""
    name, path = path.partition(".")[0].replace("/", "."), os.path.abspath(path)
    spec = importlib.util.spec_from_file_location(name, path)
    if hasattr(ctypes.CDLL(path), "PyInit_" + name.rpartition(".")[2]) and spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def load(name: str) -> None:
    report(doing="importing " + name)
    if name.endswith((".so", ".pyd")):
        load_file(name)
        return
    origin = os.path.realpath(importlib.import_module(name).__file__ or "")
    if not origin.startswith(os.path.realpath(sys.path[0]) + os.sep):
        raise ImportError("it came from {}, not from the wheel".format(origin))


def check(required: List[str], users: List[str], compiled: int) -> None:
    """`required` is the package, then its extension modules. `users` may lack what they need."""
    faults: List[str] = []
    excused = {}
    for name in required + users:
        try:
            load(name)
        except Exception as error:
            fault = "import {}: {}: {}".format(name, type(error).__name__, error)
            need = unmet_need(error)
            if need and name not in required:
                excused[name] = need
            elif need != GPU and not is_machine_error(error):
                traceback.print_exc()
                if not faults:  # stands even if a later import hangs
                    report(status="failed", detail=fault, failed_import=name)
                faults.append(fault)
            elif not faults:
                report(status="skipped", detail=fault.splitlines()[0])
                return
    if len(faults) > 1:
        report(detail="{} (and {} more)".format(faults[0], len(faults) - 1))
    if not faults:
        counts = "{} compiled and {} Python modules".format(compiled, len(users) - len(excused))
        detail = ", ".join([*required[:1], counts])
        needs = ", ".join(sorted(set(excused.values())))
        rest = "; not {} that need {}".format(len(excused), needs) if excused else ""
        report(status="passed", detail=detail + rest)


def main() -> None:
    """Without modules to import, this only shows that torch imports."""
    faulthandler.enable()
    if hasattr(os, "RTLD_NOW"):
        sys.setdlopenflags(os.RTLD_NOW)  # bind every symbol now, not at its first call
    sys.path[0] = os.getcwd()
    modules = json.loads(sys.argv[1])
    if modules:
        stub = modules.pop("driver_stub")
        if stub and os.path.exists(stub):
            load_driver(stub)
        check(**modules)
    else:
        report(status="passed")


if __name__ == "__main__":
    main()
