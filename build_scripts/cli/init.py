"""`apex-build init`"""

import argparse
import os
from pathlib import Path
from textwrap import indent

from apex_build.cli.flags import add_build_options, option_values
from apex_build.cli.outcome import Outcome
from apex_build.core.events import Note, Step, notify
from apex_build.pipeline.dependency.init import init
from apex_build.pipeline.options import OPTIONS, Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="where it goes (default: third_party/apex, or that of --package)",
    )
    add_build_options(
        parser, without=("out", "install", "rebuild", "cache_only", "dry_run", "shard")
    )


def run(args: argparse.Namespace) -> Outcome:
    # A variable describes this machine. Only these two say how to look, and not what to store.
    given = option_values(args)
    for name in [name for name in given if getattr(args, name) is None]:
        if name not in ("python", "offline"):
            origin = args.from_files.get(name, OPTIONS[name].variable)
            notify(Note(f"{origin} is not stored. {OPTIONS[name].flag} would be."))
            del given[name]
    request = Request.parse(given).with_variables(add_to_ext="has_apex_flags" in args)
    done = init(args.folder or Path("third_party", request.package.name), request, given)
    wrote = f"Wrote {os.path.relpath(done.folder)}"
    notify(Step("done", f"{wrote}. Commit it, with the lines for your installer:"))
    data = {
        "folder": str(done.folder),
        "files": done.files,
        "settings": done.settings,
        "installers": [{"name": w.name, "file": w.file, "lines": w.lines} for w in done.installers],
    }
    blocks = (f"{w.name}, in {w.file}:\n\n{indent(w.lines, '    ')}" for w in done.installers)
    return Outcome(data, "\n\n".join(blocks))
