"""Faults of torch.distributed and of launchers, which people take for an extension's."""

from apex_build.diagnose.catalog.general import exception
from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import Diagnosis, Facts
from apex_build.diagnose.patterns import OUTSIDE_APEX, Pattern

_WORKER_LOGS = {
    "paddle/distributed/": "Paddle writes each worker's output to workerlog.N in its --log_dir "
    "(often ./log or ./mylog): give --log_dir if you did not, and read those files.",
    "oneflow/distributed/": "With --redirect_stdout_and_stderr, OneFlow writes each worker's "
    "output under --logdir (./log).",
    "deepspeed/launcher/": "DeepSpeed writes each worker's output to a file with "
    "--enable_each_rank_log DIR.",
    "torch/distributed/elastic/": "torchrun writes each worker's output to a file with "
    "--tee 3 --log_dir DIR.",
}
_KNOWN_LAUNCHER = Pattern(*_WORKER_LOGS)
_LAUNCHER = r"launch(?:er)?(?:\.py|/)|multiproc\.py|--local.rank|torchrun|distributed[./]"
_COMMAND_FAILED = "CalledProcessError: Command"
_NO_BUILD_TOOL = r"(?!'?\[?'?[^']*(?:ninja|nvcc|make|git|which|gcc|\+\+)'|.*'(?:pip|setup\.py)')"
_UNIX_FRAME = r"File '/[^']*', line(?:(?!File).)*"
_WORKER_ERROR = (
    exception(),
    Pattern("apex/", then=r"[\w/]+\.py', line", hint=True),
    Pattern("error:", not_after="srun:"),  # srun, like a launcher, only reports the exit
    Pattern("AssertionError", "NotImplementedError", "KeyboardInterrupt", "StopIteration"),
    Pattern("can't open file '", ": No module named", "terminate called", "CUDA out of memory"),
    # Native code dies without a Python exception.
    Pattern("Segmentation fault", "Bus error", "Illegal instruction", "Floating point exception"),
    Pattern("core dumped", "Caught signal", "double free", "free(): invalid", "malloc(): "),
    Pattern("Watchdog caught", "NCCL WARN", "NCCL error", "entire process down", "Check failed:"),
    Pattern("' failed.", "Out of memory", "oom-kill", "oom_kill", "DUE TO TIME LIMIT"),
)


def _worker_logs(ctx: MatchContext) -> Facts:
    seen = {match.phrase for match in ctx.matches}
    return {"where": next((text for path, text in _WORKER_LOGS.items() if path in seen), None)}


ENTRIES = (
    Diagnosis(
        "distributed-unavailable",
        Pattern(
            "'torch.distributed' has no attribute '",
            then=r"(?:init_process_group|is_initialized|get_rank|get_world_size|"
            r"ReduceOp|group|all_reduce|barrier|ProcessGroup|Backend|new_group)'",
        ),
        # Only old torch has it. apex asks for it only if ReduceOp is missing too.
        Pattern("'torch.distributed' has no attribute 'deprecated'", not_after=OUTSIDE_APEX),
        Pattern("torch._C._distributed_c10d", after="No module named '"),
        Pattern("PyTorch built without distributed support", "no attribute '_c10d_init'"),
        hides=("distributed-alias",),
        anywhere=True,
        cause="This torch is built without torch.distributed, as all Windows builds were before "
        "1.7.",
        fix="Upgrade torch until this prints True, or run on one GPU without a launcher:\n  {py} "
        '-c "import torch; print(torch.distributed.is_available())"\n'
        "If only apex's amp.initialize fails, apex-build gives an apex that does without.",
    ),
    Diagnosis(
        "windows-rendezvous",
        Pattern("No rendezvous handler for env:", "No rendezvous handler for tcp:"),
        Pattern("Distributed package doesn't have NCCL built in", not_after=_UNIX_FRAME),
        anywhere=True,
        cause="This torch lacks the backend or rendezvous that the script asks for: on Windows "
        "there is no NCCL, and before torch 1.8 no env:// or tcp://.",
        fix="Use the gloo backend and a shared file:\n  torch.distributed.init_process_group("
        '"gloo", init_method="file:///C:/tmp/rendezvous", rank=rank, world_size=size)',
    ),
    Diagnosis(
        "launcher-only",
        Pattern("errors.ChildFailedError", "failed (exitcode:"),
        Pattern(_COMMAND_FAILED, then=_NO_BUILD_TOOL, near=_LAUNCHER),
        Pattern(_COMMAND_FAILED, then=_NO_BUILD_TOOL + r".*?(?:'-u', '|--local.rank|--launcher)"),
        Pattern("exits with return code ="),
        Pattern("ABORT!!! Out of all", then=r"\d"),
        when=lambda ctx: not ctx.has(*_WORKER_ERROR),
        facts=_worker_logs,
        anywhere=True,
        cause="This is only the launcher saying that a worker failed. The worker's own error is "
        "not in this log.",
        fix="Find the worker's log: its error is printed above the launcher's traceback, or is "
        "in the job's stderr file or the launcher's log folder.[[ {where}]] Or run the script "
        "once without the launcher. Then:\n  apex-build explain WORKER_LOG",
    ),
)
