import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

# Importing torch takes seconds, so one interpreter serves all tests, and tidies up after each.
SERVER = """
import contextlib, io, json, os, sys, traceback, warnings
import torch.utils.cpp_extension

for line in sys.stdin:
    request, environment = json.loads(line), dict(os.environ)
    scope = {"__name__": "snippet", **request["given"]}
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(request["code"], scope)
            reply = {"result": scope.get("result")}
        except Exception:
            reply = {"error": traceback.format_exc()}
    os.environ.clear()
    os.environ.update(environment)
    print(json.dumps({**reply, "warnings": [str(w.message) for w in caught]}), flush=True)
"""


class RealTorch:
    def __init__(self, process):
        self.process = process
        self.warnings = []

    def run(self, code, **given):
        """Run code beside real torch, and return its `result`. Its errors become RuntimeError."""
        request = json.dumps({"code": dedent(code), "given": given})
        print(request, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, "no torch here: set APEX_BUILD_TEST_PYTHON to a Python that has it"
        reply = json.loads(line)
        self.warnings = reply["warnings"]
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["result"]


@pytest.fixture(scope="session")
def real_torch():
    python = os.environ.get("APEX_BUILD_TEST_PYTHON", sys.executable)
    stray = ("APEX_", "TORCH_CUDA_ARCH_LIST", "SOURCE_DATE_EPOCH", "CPATH")
    env = {name: value for name, value in os.environ.items() if not name.startswith(stray)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "-c", SERVER], env=env, text=True, **pipes) as process:
        yield RealTorch(process)
