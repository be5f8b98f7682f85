"""`apex-build extensions`: what --ext takes for a revision of apex."""

import argparse
from dataclasses import replace

from apex_build.cache import Caches
from apex_build.cli.flags import add_build_options, option_values
from apex_build.cli.outcome import Outcome, table
from apex_build.core.events import Note, notify
from apex_build.packages.apex.extensions import mentions_module, offered_extensions
from apex_build.packages.apex.revisions.history import CORE, modules
from apex_build.pipeline.dependency.init import likely_target
from apex_build.pipeline.options import OPTIONS, Request
from apex_build.pipeline.resolve import resolve_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    taken = {"source", "ref", "python", "torch", "offline"}
    add_build_options(parser, without=OPTIONS.keys() - taken)


def run(args: argparse.Namespace) -> Outcome:
    request = Request.parse(option_values(args))
    target, caches = likely_target(request, []), Caches.open((), offline=request.offline)
    source, _ = resolve_source(replace(request, ext=CORE if target.cuda else ()), target, caches)
    checkout = source.check_out()
    built = [part for part in modules().values() if mentions_module(checkout.folder, part.name)]
    offered = {
        name: [part.name for part in built if part.ext == name]
        for name in sorted(offered_extensions(checkout.folder), key=lambda name: name not in CORE)
    }
    notify(Note(f"source: {checkout.revision}"))
    data = [{"name": n, "default": n in CORE, "modules": names} for n, names in offered.items()]
    rows = ((n + " (default)" * (n in CORE), ", ".join(names)) for n, names in offered.items())
    return Outcome({"extensions": data}, table(("EXTENSION", "MODULES"), rows))
