"""Reads where a project's files say that apex comes from, and with which extensions."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from apex_build.core.tables import tomllib
from apex_build.project.commands import logical_lines
from apex_build.project.excerpt import statements
from apex_build.project.install_steps import read_steps
from apex_build.project.needs import Declaration, Mention
from apex_build.project.requirement import extensions_in, parse_location, parse_requirement
from apex_build.source.content import submodule_paths
from apex_build.source.git import RemoteUnavailableError, Repository

Found = Iterator[Declaration | Mention]  # a Mention is an extension that is switched on

SETTINGS_FILE = "apex-build.toml"  # marks the source package that `apex-build init` writes
# The last three are what a file of an unexpected shape leads to.
UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError, AttributeError, TypeError)
_MAX_BYTES = 20_000_000


def rank_of(name: str) -> int | None:
    """Rank a file, given by its path with /, by how binding it is. None if it is not read."""
    return next((rank for rank, kind in enumerate(_KINDS) if kind[0].search(name)), None)


def is_requirements_file(name: str) -> bool:
    """Tell whether an installer reads this file, as opposed to a shell or a person."""
    rank = rank_of(name)
    return rank is not None and _KINDS[rank][1] is not read_steps


def read(file: Path, name: str) -> list[Declaration | Mention]:
    """Read a file that `rank_of` ranks. Raises one of UNREADABLE."""
    if file.stat().st_size > _MAX_BYTES:
        raise OSError(f"larger than {_MAX_BYTES // 1_000_000} MB")
    data = file.read_bytes()
    if b"apex" not in data.replace(b"\0", b"").lower():
        return []
    # This goes by the byte order mark, as pip does, and spares a cache hit the import of chardet.
    text = re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data), "replace"))
    if file.name == ".gitmodules":
        return list(_submodules(text, name, file.parent))
    reader = next(
        reader for pattern, reader in _KINDS if pattern.search(file.absolute().as_posix())
    )
    return list(reader(text, name))


def _requirements(text: str, file: str) -> Found:
    """Read a requirements.txt, or the items of an environment.yml."""
    line = 1
    for entry in logical_lines(text).split("\n"):
        item = re.sub(r"""^\s*(- +)?["']?((-e|--editable)[ =]*)?""", "", entry)
        requirement = " ".join(re.split(r"\s-[-C]", item)[0].split()).rstrip("\"'")
        if found := parse_requirement(requirement, file, line):
            yield found
            for offset, part in enumerate(entry.split("\r")):
                yield from (Mention(name, file, line + offset) for name in extensions_in(part))
        line += 1 + entry.count("\r")


def _setup_cfg(text: str, file: str) -> Found:
    """Read only URLs: a bare `apex` is as likely to be a linter's setting."""
    values = re.sub(r"(?m)^[\w-]+ *=", "", text)
    return (d for d in _requirements(values, file) if isinstance(d, Declaration) and d.url)


def _setup_py(text: str, file: str) -> Found:
    """Read the strings in the lists that are given a name such as `install_requires`."""
    for node in (node for statement in statements(text) for node in ast.walk(statement)):
        if not isinstance(node, ast.keyword | ast.Assign | ast.AugAssign | ast.AnnAssign):
            continue
        if node.value and re.search(r"(?i)req|dep|extra", ast.unparse(node).partition("=")[0]):
            lists = (n for n in ast.walk(node.value) if isinstance(n, ast.List | ast.Tuple))
            for item in (item for found in lists for item in found.elts):
                if isinstance(item, ast.Constant) and isinstance(item.value, str):
                    yield from filter(None, [parse_requirement(item.value, file, item.lineno)])


def _pyproject(text: str, file: str) -> Found:
    """Read the dependencies of pyproject.toml or a Pipfile, in any tool's tables."""
    found = list(_toml_entries(tomllib.loads(text), "", text, file))
    has_source = any(isinstance(d, Declaration) and (d.url or d.path) for d in found)
    # A bare `apex` gets its source from [tool.uv.sources] or [tool.poetry.dependencies].
    return (d for d in found if isinstance(d, Mention) or d.url or d.path or not has_source)


def _toml_entries(value: Any, keys: str, text: str, file: str) -> Found:
    is_apex = keys.lower().endswith(".apex")
    is_dependency = re.search(r"dependenc|packages\.", keys) and "build-dependencies" not in keys
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, str):
                yield from _toml_entries(item, keys, text, file)
            elif is_dependency:
                line = _line_of(text, rf"""["']{re.escape(item)}["']""")
                yield from filter(None, [parse_requirement(item, file, line)])
    elif is_apex:
        line = _line_of(text, r"""(?im)(^|[{,.])[ \t]*["']?apex["']?[ \t]*[=\]]""")
        table = value if isinstance(value, dict) else {"version": str(value)}
        found = _from_table(table, text, file, line)
        if is_dependency or found.url or found.path:
            yield found
        for name in extensions_in(re.sub(r'": "?', "=", json.dumps(table, default=str))):
            yield Mention(name, file, _line_of(text, f"(?i){name}"))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _toml_entries(inner, f"{keys}.{key}", text, file)


def _lock(text: str, file: str) -> Found:
    """Read apex's entry in uv.lock or poetry.lock."""
    if not (entry := re.search(r'(?m)^name = "apex"$', text)):
        return
    line = _line_of(text, f"(?m)^{entry[0]}$")
    for package in tomllib.loads(text).get("package", ()):
        if package.get("name") == "apex":
            source = package.get("source", {})
            if kind := source.get("type"):  # poetry's
                source = {kind: source.get("url"), "rev": source.get("resolved_reference")}
            yield _from_table({**source, "version": package.get("version", "")}, text, file, line)


def _from_table(table: dict[str, Any], text: str, file: str, line: int) -> Declaration:
    def first(*keys: str) -> str | None:
        return next((table[key] for key in keys if isinstance(table.get(key), str)), None)

    if not (where := first("git", "url", "path", "directory", "editable", "file")):
        return Declaration(file, line, version=first("version") or "")
    found = parse_location(f"git+{where}" if "git" in table else where, file, line)
    if not (ref := found.url and (first("rev", "tag", "branch", "ref") or found.ref)):
        return found
    return replace(found, ref=ref, line=_line_of(text, rf"""["'#@/]{re.escape(ref)}\b""", line))


def _submodules(text: str, file: str, folder: Path) -> Found:
    """Read the commit that the project's HEAD records for a submodule that is apex."""
    for path, url in submodule_paths(folder).items():
        found = parse_requirement(url, file, _line_of(text, re.escape(url)))
        if found and found.url:
            with suppress(RemoteUnavailableError):
                if repository := Repository.of(folder):
                    found = replace(found, ref=repository.submodule_commits("HEAD").get(path))
            yield found


def _line_of(text: str, pattern: str, start: int = 1) -> int:
    """Return the first line from `start` on that matches, since tomllib keeps no positions."""
    lines = enumerate(text.split("\n")[start - 1 :], start)
    code = ((number, line) for number, line in lines if not line.lstrip().startswith("#"))
    return next((number for number, line in code if re.search(pattern, line)), start)


# The files that are read, the most binding first.
_KINDS: list[tuple[re.Pattern[str], Callable[[str, str], Found]]] = [
    (re.compile(rf"(?i)(^|/)({pattern})$"), reader)
    for pattern, reader in {
        r"(uv|poetry)\.lock": _lock,
        r"pyproject\.toml|pixi\.toml|Pipfile": _pyproject,
        r"[^/]*(requirements?|constraints|reqs)[^/]*(/[^/]+)?\.(txt|in)": _requirements,
        r"([^/]*[_.-])?(env|environment|conda)([_.-][^/]*)?\.ya?ml": _requirements,
        r"setup\.py": _setup_py,
        r"setup\.cfg": _setup_cfg,
        r"\.gitmodules": _requirements,
        r"[^/]*((docker|container)file|singularity)[^/]*(?<!\.py)(?<!\.md)(?<!\.rst)": read_steps,
        r"Makefile|[^/]*\.(sh|bash|zsh|sbatch|slurm|def|docker)": read_steps,
        r"[^/]*\.(md|rst)|(README|INSTALL)(\.txt)?": read_steps,
        r"(\.github/.*|\.circleci/.*|\.gitlab-ci)\.ya?ml": read_steps,
    }.items()
]
