"""From a matrix's tables to its cells, in the order to build them."""

import itertools
import math
import re
from collections.abc import Hashable, Iterator
from functools import cache

from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Notify, ignore
from apex_build.core.request import ALL_EXTENSIONS, Request
from apex_build.pipeline.matrix.cell import Cell
from apex_build.pipeline.matrix.document import invalid
from apex_build.pipeline.matrix.file import Matrix
from apex_build.pipeline.matrix.keys import KEYS, Settings, Value
from apex_build.pipeline.validate import parse_extensions
from apex_build.toolchain import gpus
from apex_build.toolchain.python.torch_release import wanted_python, wanted_torch

MAX_CELLS = 1000
_MAX_COMBINATIONS = 10 * MAX_CELLS  # before [[exclude]]


def expand(matrix: Matrix, base: Request, flags: Settings, notify: Notify) -> list[Cell]:
    """`flags` override the file, and `base` has what both leave open."""
    try:
        rows = [*_combinations(matrix, notify), *(matrix.defaults | row for row in matrix.include)]
        cells = _distinct([Cell(_tidy(row | flags), base) for row in rows])
        for cell in cells:
            _require_torch_for_version(cell)
    except InputError as error:
        found = error.finding
        raise InputError(found.id, f"{matrix.file}: {found.cause}", found.fix) from None
    if len(cells) > MAX_CELLS:
        raise _too_large(f"{matrix.file} has {len(cells):,} cells")
    if not cells:
        fix = 'Add lists such as arch = ["8.0", "9.0"] under [matrix], or exclude less.'
        raise invalid(f"{matrix.file} has no cells.", fix)
    return _for_reuse(cells)


def _combinations(matrix: Matrix, notify: Notify) -> list[Settings]:
    count = math.prod(map(len, matrix.axes.values()))
    if count > _MAX_COMBINATIONS:
        raise _too_large(f"[matrix] has {count:,} combinations")
    product = itertools.product(*matrix.axes.values()) if matrix.axes else ()
    rows = [matrix.defaults | dict(zip(matrix.axes, values, strict=True)) for values in product]
    traits = [frozenset(_traits(row)) for row in rows]
    excluded: set[int] = set()
    for number, rule in enumerate(matrix.exclude, 1):
        unwanted = frozenset(_traits(rule))
        if not (matching := [index for index, has in enumerate(traits) if unwanted <= has]):
            notify(Caution(f"{matrix.file}: [[exclude]] number {number} matches no cell."))
        excluded.update(matching)
    return [row for index, row in enumerate(rows) if index not in excluded]


def _tidy(settings: Settings) -> Settings:
    return {key: settings[key] for key in KEYS if key in settings}


def _distinct(cells: list[Cell]) -> list[Cell]:
    first: dict[Hashable, Cell] = {}
    for cell in cells:
        first.setdefault(tuple(_traits(cell.settings)), cell)
    return list(first.values())


def _traits(settings: Settings) -> Iterator[tuple[str, Hashable]]:
    return ((key, _meaning(key, value)) for key, value in settings.items())


@cache
def _meaning(key: str, value: Value) -> Hashable:
    """Equal for two spellings of one thing, as A100 and 8.0. Raises for one that means nothing."""
    text = str(value)
    match key:
        case "arch" if not gpus.asks_to_detect(text):
            return gpus.wanted(text, partition=None, notify=ignore).archs
        case "ext":
            return parse_extensions(text)
        case "torch":
            return str(wanted_torch(Request(torch=text)))
        case "python":
            return wanted_python(Request(python=text)) or text
    return value


def _require_torch_for_version(cell: Cell) -> None:
    request = cell.request
    if not request.torch and re.fullmatch(r"[\d.]+t?", request.python or ""):
        raise invalid(
            f"python {request.python} is a version, which needs a torch to go with it.",
            'Add torch = ["2.8.0"] to [matrix], or give python as the path of an environment.',
        )


def _for_reuse(cells: list[Cell]) -> list[Cell]:
    """Cells that share objects go together, before the object store has to drop them.

    Nothing is shared between torches or Pythons, some between revisions, the C++ files between
    architectures, and all between sets of extensions. Otherwise the file's order is kept.
    """
    ranks: dict[tuple[Hashable, ...], int] = {}

    def place(cell: Cell) -> tuple[int, ...]:
        request = cell.request
        path = [request.torch, request.python, request.source, request.ref, request.arch]
        groups = (ranks.setdefault(tuple(path[:n]), len(ranks)) for n in range(1, len(path) + 1))
        extensions = parse_extensions(request.ext)
        return *groups, ALL_EXTENSIONS in extensions, len(extensions)

    return sorted(cells, key=place)


def _too_large(what: str) -> InputError:
    cause = f"{what}, and at most {MAX_CELLS:,} cells are taken."
    fix = 'Split the file, or put architectures into one wheel: arch = ["8.0;9.0"].'
    return InputError("matrix-too-large", cause, fix)
