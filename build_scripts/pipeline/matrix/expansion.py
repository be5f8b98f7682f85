"""Expands a matrix into its cells, in build order."""

import itertools
import math
import re
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any, cast

from apex_build.core.errors import InputError
from apex_build.core.events import Caution, notify
from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.packages.extensions import parse_extensions
from apex_build.packages.lookup import DEFAULT
from apex_build.pipeline.matrix.cell import KEYS, Cell, Settings, Value
from apex_build.pipeline.matrix.schema import Matrix, invalid
from apex_build.source.requirement import with_ref_apart
from apex_build.toolchain.python.torch_release import python_version, torch_release

MAX_CELLS = 1000
_MAX_COMBINATIONS = 10 * MAX_CELLS  # before [[exclude]]


def expand(matrix: Matrix, base: Mapping[str, Any], flags: Settings) -> list[Cell]:
    """Return the cells. `flags` override the file, and the file overrides `base`."""
    try:
        rows = [*_combinations(matrix), *(matrix.defaults | row for row in matrix.include)]
        cells = _distinct([Cell(_in_key_order(with_ref_apart(row | flags)), base) for row in rows])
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
    return _build_order(cells)


def _combinations(matrix: Matrix) -> list[Settings]:
    count = math.prod(map(len, matrix.axes.values()))
    if count > _MAX_COMBINATIONS:
        raise _too_large(f"[matrix] has {count:,} combinations")
    product = itertools.product(*matrix.axes.values()) if matrix.axes else ()
    rows = [matrix.defaults | dict(zip(matrix.axes, values, strict=True)) for values in product]
    items = [_normalised_items(row) for row in rows]
    excluded: set[int] = set()
    for number, rule in enumerate(matrix.exclude, 1):
        unwanted = _normalised_items(rule)
        if not (matching := [index for index, has in enumerate(items) if unwanted <= has]):
            notify(Caution(f"{matrix.file}: [[exclude]] number {number} matches no cell."))
        excluded.update(matching)
    return [row for index, row in enumerate(rows) if index not in excluded]


def _in_key_order(settings: Settings) -> Settings:
    return {key: settings[key] for key in KEYS if key in settings}


def _distinct(cells: list[Cell]) -> list[Cell]:
    first: dict[Hashable, Cell] = {}
    for cell in cells:
        first.setdefault(_normalised_items(cell.settings), cell)
    return list(first.values())


def _normalised_items(settings: Settings) -> frozenset[tuple[str, Hashable]]:
    return frozenset((key, _normalised(key, value)) for key, value in settings.items())


@cache
def _normalised(key: str, value: Value) -> Hashable:
    """Return a value that is equal for two spellings, as A100 and 8.0. Raise if it is invalid."""
    match key:
        case "arch" | "ext" | "package":
            return cast(Hashable, KEYS[key].convert(value))
        case "torch":
            return str(torch_release(KEYS[key].convert(value)))
        case "python":
            return python_version(str(value)) or value
    return value


def _require_torch_for_version(cell: Cell) -> None:
    python = cell.values.get("python", "")
    if "torch" not in cell.values and re.fullmatch(r"[\d.]+t?", python):
        raise invalid(
            f"python {python} is a version, which needs a torch to go with it.",
            'Add torch = ["2.8.0"] to [matrix], or give python as the path of an environment.',
        )


def _build_order(cells: list[Cell]) -> list[Cell]:
    """Sort cells that share object files next to each other, before the store evicts those.

    Torches share only ptxas's output, Pythons the kernels, architectures the host's code, revisions
    some of each, and sets of extensions all. Otherwise the file's order is kept.
    """
    ranks: dict[tuple[Hashable, ...], int] = {}

    def position(cell: Cell) -> tuple[int, ...]:
        path = [*map(cell.values.get, ("torch", "python", "package", "source", "ref", "arch"))]
        groups = (ranks.setdefault(tuple(path[:n]), len(ranks)) for n in range(1, len(path) + 1))
        ext = cell.values.get("ext")
        extensions = parse_extensions(ext) if ext else DEFAULT.default_extensions
        return *groups, ALL_EXTENSIONS in extensions, len(extensions)

    return sorted(cells, key=position)


def _too_large(what: str) -> InputError:
    cause = f"{what}, and at most {MAX_CELLS:,} cells are taken."
    fix = 'Split the file, or put architectures into one wheel: arch = ["8.0;9.0"].'
    return InputError("matrix-too-large", cause, fix)
