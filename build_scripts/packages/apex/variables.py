"""apex's own variables, such as APEX_FAST_LAYER_NORM=1, as changes to a Request."""

import os
from contextlib import suppress
from dataclasses import replace

from apex_build.core.events import Caution, Note, notify
from apex_build.core.profile import ALL_EXTENSIONS
from apex_build.packages.apex.extensions import known_extensions, offered_extensions
from apex_build.packages.apex.profile import APEX
from apex_build.pipeline.options import Request
from apex_build.source.git import RemoteUnavailableError
from apex_build.source.locate import Source

_ALL_CONTRIB = "APEX_ALL_CONTRIB_EXT"


def with_variables(request: Request, *, add_to_ext: bool = False) -> Request:
    """Apply the variables, and say what they change. --ext overrides them unless `add_to_ext`."""
    if request.profile.is_generic:
        return request
    return _with_jobs(_with_extensions(request, add_to_ext))


def _with_extensions(request: Request, add_to_ext: bool) -> Request:
    names = (*known_extensions(), ALL_EXTENSIONS)
    values = {name: os.environ.get(_variable(name), "") for name in names}
    on = {name for name, value in values.items() if value == "1"}
    off = {name for name, value in values.items() if value == "0"}
    for name, value in values.items():
        if value not in ("", "0", "1"):
            notify(Caution(f"{_variable(name)} is ignored: as in apex, only 1 turns it on."))

    if ALL_EXTENSIONS in (request.ext or ()):
        return request
    if request.ext is not None and not add_to_ext:
        if ignored := on - set(request.ext):
            notify(Note(f"--ext overrides {_settings(ignored)}."))
        return request

    core = set(APEX.default_extensions)
    is_default = request.ext is None and not request.project
    before = core if is_default else set(request.ext or ())
    # The core stays, unless its own variables say which part of it is wanted.
    dropped = (core - on if core & on else core & off) if is_default else set()
    added = on - before
    if ALL_EXTENSIONS in added:
        notify(Note(f"{_ALL_CONTRIB}=1 stands for --ext all."))
        return replace(request, ext=(ALL_EXTENSIONS,))
    if added:
        notify(Note(f"Adding {', '.join(sorted(added))}, for {_settings(added)}."))
    for name in sorted(dropped):
        reason = f"{_variable(name)}=0" if name in off else f"{_settings(core & on)} comes alone"
        notify(Caution(f"Not building {name}, as {reason}. {_settings({name})} adds it."))
    if not (added or dropped):
        return request
    return replace(
        request, ext=tuple(sorted(before - dropped | added)), if_offered=frozenset(added)
    )


def _with_jobs(request: Request) -> Request:
    variable = APEX.parallel_variable
    if not (value := os.environ.get(variable, "").strip()) or request.jobs or os.getenv("MAX_JOBS"):
        return request
    if not (value.isdecimal() and int(value)):
        notify(Caution(f"{variable} is ignored: it is not a number above 0."))
        return request
    notify(Note(f"{variable}={value} stands for --jobs {value}."))
    return replace(request, jobs=int(value))


def without_unoffered(names: tuple[str, ...], request: Request, source: Source) -> tuple[str, ...]:
    """Drop what only a variable asks for and this revision lacks, as its setup.py would."""
    absent: frozenset[str] = frozenset()
    if request.if_offered:
        with suppress(RemoteUnavailableError):  # a cached wheel may serve without the tree
            absent = request.if_offered - set(offered_extensions(source.check_out().tree))
    for name in sorted(absent):
        notify(Caution(f"{_settings({name})} is ignored: this apex has no {name}."))
    return tuple(name for name in names if name not in absent)


def _variable(extension: str) -> str:
    return _ALL_CONTRIB if extension == ALL_EXTENSIONS else f"APEX_{extension.upper()}"


def _settings(extensions: set[str]) -> str:
    return " ".join(f"{_variable(name)}=1" for name in sorted(extensions))
