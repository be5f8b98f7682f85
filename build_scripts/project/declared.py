"""Reads where a project's files say that a package comes from, and with which extensions."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from apex_build.project.excerpt import syntax_tree
from apex_build.project.files import ProjectFile
from apex_build.project.install_steps import read_steps
from apex_build.project.needs import Declaration, Mention, Wanted
from apex_build.project.requirement import parse_location, parse_requirement, without_options
from apex_build.source.content import submodule_paths
from apex_build.source.git import RemoteUnavailableError, Repository

Found = Iterator[Declaration | Mention]  # a Mention is an extension that is switched on


def rank_of(name: str) -> int | None:
    """Rank a file, given by its path with /, by how binding it is. None if it is not read."""
    return next((rank for rank, kind in enumerate(_KINDS) if kind[0].search(name)), None)


def is_requirements_file(name: str) -> bool:
    """Tell whether an installer reads this file, as opposed to a shell or a person."""
    rank = rank_of(name)
    return rank is not None and _KINDS[rank][1] is not read_steps


def read(file: ProjectFile, wanted: Wanted) -> tuple[list[Declaration], list[Mention]]:
    """Return the declarations and the flags in a file that `rank_of` ranks."""
    path = file.path.absolute().as_posix()
    reader = next(reader for pattern, reader in _KINDS if pattern.search(path))
    found = list(reader(file, wanted)) if re.search(wanted.pattern, file.text) else []
    flags = [entry for entry in found if isinstance(entry, Mention)]
    return [entry for entry in found if isinstance(entry, Declaration)], flags


def _requirements(file: ProjectFile, wanted: Wanted) -> Found:
    for number, line in file.requirement_lines():
        if found := parse_requirement(without_options(line), wanted, file.name, number):
            yield found
            for at, part in enumerate(line.split("\r"), number):
                yield from (Mention(name, file.name, at) for name in wanted.extensions_in(part))


def _setup_cfg(file: ProjectFile, wanted: Wanted) -> Found:
    """Read only URLs: a bare name is as likely to be a linter's setting."""
    values = replace(file, data=re.sub(r"(?m)^[\w-]+ *=", "", file.text).encode())
    return (d for d in _requirements(values, wanted) if isinstance(d, Declaration) and d.url)


def _setup_py(file: ProjectFile, wanted: Wanted) -> Found:
    for _, text, line in listed_strings(file, r"(?i)req|dep|extra"):
        yield from filter(None, [parse_requirement(text, wanted, file.name, line)])


def listed_strings(file: ProjectFile, pattern: str) -> Iterator[tuple[str, str, int]]:
    """Yield the name, each string and its line, of the lists such as `install_requires`."""
    for node in ast.walk(syntax_tree(file.text)):
        if not isinstance(node, ast.keyword | ast.Assign | ast.AugAssign | ast.AnnAssign):
            continue
        if node.value and re.search(pattern, name := ast.unparse(node).partition("=")[0]):
            lists = (n for n in ast.walk(node.value) if isinstance(n, ast.List | ast.Tuple))
            for item in (item for found in lists for item in found.elts):
                if isinstance(item, ast.Constant) and isinstance(item.value, str):
                    yield name, item.value, item.lineno


def _pyproject(file: ProjectFile, wanted: Wanted) -> Found:
    """Read the dependencies of pyproject.toml or a Pipfile, in any tool's tables."""
    found = list(_toml_entries(file.tables(), ("",), file, wanted))
    has_source = any(isinstance(d, Declaration) and (d.url or d.path) for d in found)
    # A bare name gets its source from [tool.uv.sources] or [tool.poetry.dependencies].
    return (d for d in found if isinstance(d, Mention) or d.url or d.path or not has_source)


def _toml_entries(value: Any, keys: tuple[str, ...], file: ProjectFile, wanted: Wanted) -> Found:
    path = ".".join(keys)
    is_dependency = re.search(r"dependenc|packages\.", path) and "build-dependencies" not in path
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, str):
                yield from _toml_entries(item, keys, file, wanted)
            elif is_dependency and (named := parse_requirement(item, wanted, file.name, 0)):
                yield replace(named, line=file.line_of(rf"""["']{re.escape(item)}["']"""))
    elif re.fullmatch(wanted.pattern, keys[-1]):
        line = file.line_of(rf"""(^|[{{,.])[ \t]*["']?{wanted.pattern}["']?[ \t]*[=\]]""")
        table = value if isinstance(value, dict) else {"version": str(value)}
        found = _from_table(table, file, line)
        if is_dependency or found.url or found.path:
            yield found
        for name in wanted.extensions_in(re.sub(r'": "?', "=", json.dumps(table, default=str))):
            yield Mention(name, file.name, file.line_of(f"(?i){name}"))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _toml_entries(inner, (*keys, key), file, wanted)


def _lock(file: ProjectFile, wanted: Wanted) -> Found:
    heading = f'(?m)^name = "{wanted.pattern}"$'
    if not re.search(heading, file.text):  # parsing a lock file can take a second
        return
    line = file.line_of(heading)
    for entry in file.locked(wanted.name):
        source = entry.get("source", {})
        if kind := source.get("type"):  # poetry's
            source = {kind: source.get("url"), "rev": source.get("resolved_reference")}
        yield _from_table({**source, "version": entry.get("version", "")}, file, line)


def _from_table(table: dict[str, Any], file: ProjectFile, line: int) -> Declaration:
    def first(*keys: str) -> str | None:
        return next((table[key] for key in keys if isinstance(table.get(key), str)), None)

    if not (where := first("git", "url", "path", "directory", "editable", "file")):
        return Declaration(file.name, line, version=first("version") or "")
    found = parse_location(f"git+{where}" if "git" in table else where, file.name, line)
    if not (ref := found.url and (first("rev", "tag", "branch", "ref") or found.ref)):
        return found
    return replace(found, ref=ref, line=file.line_of(rf"""["'#@/]{re.escape(ref)}\b""", line))


def _submodules(file: ProjectFile, wanted: Wanted) -> Found:
    """Read the commit that the project's HEAD records for a submodule that is the package."""
    for path, url in submodule_paths(file.path.parent).items():
        found = parse_requirement(url, wanted, file.name, file.line_of(re.escape(url)))
        if found and found.url:
            with suppress(RemoteUnavailableError):
                if repository := Repository.of(file.path.parent):
                    found = replace(found, ref=repository.submodule_commits("HEAD").get(path))
            yield found


# The files that are read, the most binding first.
_KINDS: list[tuple[re.Pattern[str], Callable[[ProjectFile, Wanted], Found]]] = [
    (re.compile(rf"(?i)(^|/)({pattern})$"), reader)
    for pattern, reader in {
        r"(uv|poetry)\.lock": _lock,
        r"pyproject\.toml|pixi\.toml|Pipfile": _pyproject,
        r"[^/]*(requirements?|constraints|reqs)[^/]*(/[^/]+)?\.(txt|in)": _requirements,
        r"([^/]*[_.-])?(env|environment|conda)([_.-][^/]*)?\.ya?ml": _requirements,
        r"setup\.py": _setup_py,
        r"setup\.cfg": _setup_cfg,
        r"\.gitmodules": _submodules,
        r"[^/]*((docker|container)file|singularity)[^/]*(?<!\.py)(?<!\.md)(?<!\.rst)": read_steps,
        r"Makefile|[^/]*\.(sh|bash|zsh|sbatch|slurm|def|docker)": read_steps,
        r"[^/]*\.(md|rst)|(README|INSTALL)(\.txt)?": read_steps,
        r"(\.github/.*|\.circleci/.*|\.gitlab-ci)\.ya?ml": read_steps,
    }.items()
]
