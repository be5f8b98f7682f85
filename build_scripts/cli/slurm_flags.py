"""The flags that `build` and `matrix` take with `--executor slurm`."""

import argparse
import re

from apex_build.core.errors import InputError


def add_group(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    slurm = parser.add_argument_group("with --executor slurm")
    slurm.add_argument("--time", type=_time, metavar="LIMIT", help="of each job: 90, 2:00:00")
    slurm.add_argument("--mem", type=_size, dest="memory", metavar="SIZE", help="of each job: 16G")
    return slurm


def is_chosen(args: argparse.Namespace, flag: str, value: object, fix: str) -> bool:
    """Tell whether Slurm runs the jobs. If not, refuse these flags and the command's own `flag`."""
    if args.executor != "slurm" and (value is not None or args.time or args.memory):
        raise InputError("usage", f"{flag}, --time and --mem are for Slurm jobs.", fix)
    return bool(args.executor == "slurm")


def _time(text: str) -> str:
    """Check a time limit against https://slurm.schedmd.com/sbatch.html#OPT_time."""
    if not re.fullmatch(r"(?ai)(\d+-)?\d+(:\d+){0,2}|unlimited|infinite|-1", text):
        forms = "MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS"
        raise argparse.ArgumentTypeError(f"{text!r} is no time limit; Slurm takes {forms}")
    return text


def _size(text: str) -> str:
    if not re.fullmatch(r"(?ai)\d+([KMGT]B?)?", text):
        forms = "a whole number with K, M, G or T, such as 16G"
        raise argparse.ArgumentTypeError(f"{text!r} is no size; Slurm takes {forms}")
    return text
