"""Tells the user which shortcuts were not taken, and what is tried again."""

from collections.abc import Iterable, Mapping

from apex_build.builder.engines.fast.units import CompileMode, ModeChoice, SourceFile
from apex_build.core.events import Caution, Detail, Note, notify

_HOW = {CompileMode.ALONE: "alone", CompileMode.PLAIN: "the plain way"}


def modes_chosen(choices: Mapping[SourceFile, ModeChoice]) -> None:
    lines = (
        f"{f.name} is compiled {_HOW[mode]}: {why}" for f, (mode, why) in choices.items() if why
    )
    for line in dict.fromkeys(lines):  # a file may be in several modules
        notify(Detail(line))


def falling_back(files: Iterable[SourceFile], choice: ModeChoice) -> None:
    for file in files:
        notify(Note(f"compiling {file.name} again, {_HOW[choice.mode]}"))
    notify(Detail(f"because: {choice.reason}"))


def restored(count: int, total: int) -> None:
    notify(Note(f"{count} of {total} files were compiled before"))


def stopped(kept: int, total: int) -> None:
    if total:
        done = f"{kept} of {total} steps are compiled and kept."
        notify(Caution(f"{done} Only the running ones are lost."))


def fewer_jobs(count: int) -> None:
    notify(Caution(f"A compiler was killed, likely for lack of memory. Going on with {count}."))


def calling_nvcc_whole(error: Exception) -> None:
    notify(Note(f"calling nvcc whole, as {error}"))
