"""apex's own variables, such as APEX_FAST_LAYER_NORM=1, as changes to a Choice."""

import os
from contextlib import suppress
from dataclasses import replace

from apex_build.core.events import Caution, Note, notify
from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.packages.apex.extensions import known_extensions, offered_extensions
from apex_build.packages.apex.revisions.history import CORE
from apex_build.packages.package import Choice
from apex_build.source.git import RemoteUnavailableError
from apex_build.source.locate import Source

_ALL_CONTRIB = "APEX_ALL_CONTRIB_EXT"


def by_extension() -> dict[str, str]:
    return {name: _variable(name) for name in (*known_extensions(), ALL_EXTENSIONS)}


def with_variables(choice: Choice, add_to_ext: bool) -> Choice:
    """Apply the variables, and say what they change. --ext overrides them unless `add_to_ext`."""
    values = {name: os.environ.get(variable, "") for name, variable in by_extension().items()}
    on = {name for name, value in values.items() if value == "1"}
    off = {name for name, value in values.items() if value == "0"}
    for name, value in values.items():
        if value not in ("", "0", "1"):
            notify(Caution(f"{_variable(name)} is ignored: as in apex, only 1 turns it on."))

    if ALL_EXTENSIONS in (choice.ext or ()):
        return choice
    if choice.ext is not None and not add_to_ext:
        if ignored := on - set(choice.ext):
            notify(Note(f"--ext overrides {_settings(ignored)}."))
        return choice

    core = set(CORE)
    is_default = choice.ext is None and not choice.project
    before = core if is_default else set(choice.ext or ())
    # The core stays, unless its own variables say which part of it is wanted.
    dropped = (core - on if core & on else core & off) if is_default else set()
    added = on - before
    if ALL_EXTENSIONS in added:
        notify(Note(f"{_ALL_CONTRIB}=1 stands for --ext all."))
        return replace(choice, ext=(ALL_EXTENSIONS,))
    if added:
        notify(Note(f"Adding {', '.join(sorted(added))}, for {_settings(added)}."))
    for name in sorted(dropped):
        reason = f"{_variable(name)}=0" if name in off else f"{_settings(core & on)} comes alone"
        notify(Caution(f"Not building {name}, as {reason}. {_settings({name})} adds it."))
    if not (added or dropped):
        return choice
    return replace(choice, ext=tuple(sorted(before - dropped | added)), if_offered=frozenset(added))


def without_unoffered(names: tuple[str, ...], choice: Choice, source: Source) -> tuple[str, ...]:
    """Drop what only a variable asks for and this revision lacks, as its setup.py would."""
    absent: frozenset[str] = frozenset()
    if choice.if_offered:
        with suppress(RemoteUnavailableError):  # a cached wheel may serve without the tree
            absent = choice.if_offered - set(offered_extensions(source.check_out().folder))
    for name in sorted(absent):
        notify(Caution(f"{_settings({name})} is ignored: this apex has no {name}."))
    return tuple(name for name in names if name not in absent)


def _variable(extension: str) -> str:
    return _ALL_CONTRIB if extension == ALL_EXTENSIONS else f"APEX_{extension.upper()}"


def _settings(extensions: set[str]) -> str:
    return " ".join(f"{_variable(name)}=1" for name in sorted(extensions))
