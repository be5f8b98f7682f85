"""Which other extensions an extension's Python side loads, read from the tree itself."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from apex_build.apex.extensions import offered_extensions
from apex_build.apex.revisions.history import modules, packages

# Text is enough for apex's own plain imports, and keeps a parser off the path of a cache hit.
_LOAD = re.compile(r"""\s*(?:import|from)\s+(\w+)|[^#]*\bimport_module\(\s*["'](\w+)""")


def with_dependencies(extensions: Sequence[str], tree: Path) -> dict[str, str]:
    """The extensions to add to these, each with its reason."""
    offered = offered_extensions(tree)
    added: dict[str, str] = {}
    queue = list(extensions)
    for extension in queue:
        for file, module in _loaded_by(extension, tree):
            needed = modules()[module].ext
            if needed and needed in offered and needed not in queue:
                added[needed] = f"{extension} needs it: {file} loads {module}"
                queue.append(needed)
    return added


def _loaded_by(extension: str, tree: Path) -> Iterator[tuple[str, str]]:
    for file in _python_side(extension, tree):
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        for index, line in enumerate(lines):
            match = _LOAD.match(line)
            name = (match[1] or match[2]) if match else ""
            if name in modules() and not _is_tried(lines[:index], line):
                yield file.relative_to(tree).as_posix(), name


def _python_side(extension: str, tree: Path) -> Iterator[Path]:
    """The core has none: it stands alone, and each package that uses it has its own needs."""
    if extension in ("cpp_ext", "cuda_ext"):
        return
    for package in packages().values():
        # Variants that were soon dropped do not speak for the extension that they borrow.
        if package.ext == extension and not re.search(r"_v\d$", package.name):
            path = tree.joinpath(*package.name.split("."))
            yield from filter(Path.is_file, [path.with_suffix(".py"), *sorted(path.glob("*.py"))])


def _is_tried(before: list[str], line: str) -> bool:
    """Is the line directly in a `try:` block?"""
    code = (text for text in reversed(before) if text.strip() and text.strip()[0] != "#")
    header = next((text for text in code if _indent(text) < _indent(line)), "")
    return header.strip().startswith("try:")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
