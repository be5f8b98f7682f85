"""Makes a wheel's import check torch's version, before any module can fail to load."""

import ast
import codecs
import json
from collections.abc import Mapping
from contextlib import suppress

from apex_build.builder.rebuild import NOTES_NAME, Rebuild
from apex_build.core.record import Record
from apex_build.core.tables import SCRIPTS


def torch_check(name: str, files: Mapping[str, bytes], record: Record) -> dict[str, bytes]:
    """Return the files to add or replace in the wheel of the distribution `name`.

    The check goes into the outermost package around each module, else into the package that is
    named like the distribution. Where there is neither, a .pth file watches for the import.
    """
    added, bare = {}, []
    for module in record.modules:
        parts = (module.file or "").split("/")
        around = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
        package = next((p for p in (*around, name.lower()) if f"{p}/__init__.py" in files), None)
        if package and (init := _with_import(files[f"{package}/__init__.py"])):
            added[f"{package}/__init__.py"] = init
            added[f"{package}/_built_for.py"] = _script(name, record, [])
        else:
            bare.append(module.name)
    if bare:
        helper = f"_{name.lower().replace('.', '_')}_built_for"
        added[f"{helper}.py"] = _script(name, record, bare)
        added[f"{helper}.pth"] = f"import {helper}\n".encode()
    return added


def _script(name: str, record: Record, modules: list[str]) -> bytes:
    text = (SCRIPTS / "built_for.py").read_text(encoding="utf-8")
    values = {"NAME": name, "TORCH": record.target.torch, "MODULES": " ".join(modules)}
    values |= {"COMMAND": Rebuild.of(record).command(), "NOTES": f"{name}-*.dist-info/{NOTES_NAME}"}
    for key, value in values.items():
        text = text.replace(f'"@{key}@"', json.dumps(value))
    return text.encode()


def _with_import(init: bytes) -> bytes | None:
    """Make the check the first statement of an __init__.py. None if this Python cannot parse it."""
    with suppress(SyntaxError):
        code = init.removeprefix(codecs.BOM_UTF8)
        rest = b"".join(code.splitlines(keepends=True)[_first_free_line(init) :])
        before = init[: len(init) - len(rest)]
        gap = b"\n" * (code != rest and not before.endswith(b"\n"))
        return before + gap + b"from . import _built_for\n" + rest
    return None


def _first_free_line(code: bytes) -> int:
    """Find the first line after leading comments, the docstring and `__future__` imports."""
    module = ast.parse(code)
    for number, node in enumerate(module.body):
        is_docstring = number == 0 and ast.get_docstring(module) is not None
        if not (is_docstring or (isinstance(node, ast.ImportFrom) and node.module == "__future__")):
            return min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
    return len(code.splitlines())
