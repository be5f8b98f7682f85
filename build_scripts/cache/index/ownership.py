"""Tells the files that `index` wrote from the user's own, which may lie beside them.

A page is ours by its signature and title. A wheel is ours if such a page lists it with its hash.
"""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from apex_build.cache.index import pages
from apex_build.cache.inventory import BUILT_NAME
from apex_build.core.errors import InputError
from apex_build.core.files import file_sha256, is_real_file, is_real_folder

PAGE = "index.html"


def has_our_front_page(folder: Path) -> bool:
    return pages.SIGNATURE in _page_in(folder)


def has_our_page(folder: Path) -> bool:
    """Tell whether we wrote the page of an index or project folder."""
    return pages.is_page_of(folder.name, _page_in(folder))


def listed_wheels(project: Path) -> dict[Path, str]:
    """Return the wheels that we published in a project folder, with the hashes they then had."""
    links = pages.linked_files(_page_in(project)) if has_our_page(project) else {}
    return {
        project / name: sha256
        for name, sha256 in links.items()
        if BUILT_NAME.fullmatch(name) and is_real_file(project / name)
    }


def outdated_files(folder: Path, keep: Collection[Path]) -> Iterator[Path]:
    """Yield the files that an earlier run wrote and that are not in `keep`, innermost first."""
    for index in _our_folders(folder):
        for project in _our_folders(index):
            for wheel, sha256 in listed_wheels(project).items():
                if wheel not in keep and file_sha256(wheel) == sha256:
                    yield wheel
            if project / PAGE not in keep:
                yield project / PAGE
        if index / PAGE not in keep:
            yield index / PAGE


def require_page_writable(folder: Path, *, is_ours: bool) -> None:
    """Raise if writing a page in `folder` would replace something of the user's."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError("index-invalid", f"{folder} is not a folder.", "Name a new folder.")
    if os.path.lexists(folder / PAGE) and not is_ours:
        raise in_the_way(folder / PAGE)


def in_the_way(path: Path) -> InputError:
    cause = f"{path} was not written by apex-build, and would be lost."
    return InputError("index-invalid", cause, "Move it, or name a new folder for the index.")


def _our_folders(parent: Path) -> list[Path]:
    return [path for path in parent.iterdir() if is_real_folder(path) and has_our_page(path)]


def _page_in(folder: Path) -> str:
    page = folder / PAGE
    is_readable = is_real_file(page) and os.access(page, os.R_OK)
    return page.read_text("utf-8", "replace") if is_readable else ""
