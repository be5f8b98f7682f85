"""`apex-build backend`"""

import argparse
import os
from pathlib import Path

from apex_build.cli.flags import option_values
from apex_build.cli.outcome import Outcome
from apex_build.cli.transcript import transcribed
from apex_build.pipeline.dependency import package
from apex_build.pipeline.dependency.hooks import Hooks
from apex_build.pipeline.options import OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hook", choices=("metadata", "wheel"))
    parser.add_argument("folder", type=Path, metavar="DIR", help="the package")
    parser.add_argument("--python", required=True, help="the Python that runs the hook")
    parser.add_argument("--out", required=True, type=Path, help="the folder for the result")
    installer = "the one that asks; any other is taken for uv"
    parser.add_argument("--installer", choices=("pip", "uv", "poetry"), help=installer)
    parser.add_argument("--poetry-command", default="", help="such as install, if it is known")
    parser.add_argument("--public-version", action="store_true", help="drop the version's +part")


def run(args: argparse.Namespace) -> Outcome:
    hooks = Hooks(package.read(args.folder), args.python, args.installer, args.poetry_command)
    if args.hook == "metadata":
        name = hooks.write_metadata(args.out)
    else:
        overrides = option_values(args, package.OVERRIDABLE)
        if os.environ.get(OPTIONS["cache"].variable):
            overrides["cache"] = ()  # the cache then reads that variable itself
        defaults = {name: overrides.pop(name) for name in args.from_files if name in overrides}
        with transcribed(hooks.package.name):
            name = hooks.build_wheel(
                args.out, overrides, defaults, keep_local=not args.public_version
            )
    return Outcome({"name": name}, name)
