"""Import modules or load compiled files in turn, reporting after each: any may crash or hang."""

import ctypes
import faulthandler
import importlib
import json
import os
import signal
import sys
import traceback
from typing import Any, Dict


def report(mark: str, fields: Dict[str, Any]) -> None:
    """Write one result to descriptor 1, since a module may have replaced sys.stdout."""
    os.write(1, "\n{}{}\n".format(mark, json.dumps(fields)).encode())


def attempt(name: str) -> Dict[str, Any]:
    try:
        module = ctypes.CDLL(name) if os.path.isabs(name) else importlib.import_module(name)
    except BaseException:  # SystemExit too
        return {"name": name, "result": "raises", "output": traceback.format_exc()[-20000:]}
    if name != "torch":
        return {"name": name, "result": "imports"}
    is_available = getattr(getattr(module, "distributed", None), "is_available", bool)
    return {"name": name, "result": "imports", "distributed": bool(is_available())}


def load_alone(mark: str, path: str, seconds: float) -> None:
    """Load a file in a copy of this process: two of one package may register the same operator."""
    if sys.platform != "win32":
        faulthandler.cancel_dump_traceback_later()
        child = os.fork()
        if not child:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            report(mark, attempt(path))
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        if status:
            is_hung = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM
            report(mark, {"name": path, "result": "hangs" if is_hung else "crashes"})


def main() -> None:
    request = json.loads(sys.argv[1])
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # no core dump of a crash
    faulthandler.enable()
    for name in request["modules"]:
        # Its watchdog needs no GIL, so it also ends a hang in compiled code, and says where.
        faulthandler.dump_traceback_later(request["seconds"], exit=True)
        if os.path.isabs(name) and hasattr(os, "fork"):
            load_alone(request["mark"], name, request["seconds"])
        else:
            report(request["mark"], attempt(name))
    os._exit(0)  # threads and exit handlers of a module could hang as well


if __name__ == "__main__":
    main()
