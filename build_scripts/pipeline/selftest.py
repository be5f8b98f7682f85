"""Builds the bundled sample tree, which has apex's layout and its traps, and none of its code."""

from dataclasses import replace

from apex_build.core import home
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Note, Step, notify
from apex_build.core.tables import SAMPLE
from apex_build.pipeline.build import build
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import managed_environment
from apex_build.pipeline.results import BuildResult
from apex_build.toolchain.python.interpreter import find_interpreter
from apex_build.toolchain.python.torch_release import default_torch, own_python


def selftest(request: Request) -> BuildResult:
    request = replace(request, source=str(SAMPLE))
    if not request.torch and not request.python and not _has_torch():
        request = replace(request, torch=default_torch(own_python()))
        notify(Note(f"No torch was found, so this tests with torch {request.torch}."))
    result = build(request)
    if result.cache == "miss" or not result.wheel:
        return result
    # The checks that were recorded with a cached wheel say nothing about this machine.
    notify(Step("verify", "Verifying it here"))
    if environment := managed_environment(request):
        interpreter = environment.provide(offline=request.offline)
    else:
        interpreter = find_interpreter(request.python)
    verdict = request.package.verifier().verify(
        result.wheel, interpreter, offline=request.offline, log=home.new_log()
    )
    return replace(result, checks=verdict.checks)


def _has_torch() -> bool:
    try:
        find_interpreter(None)
    except UnsupportedError:
        return False
    return True
