"""Reads all that a project requires, or that a user names as for pip."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from apex_build.core.errors import InputError
from apex_build.core.urls import HOW_TO_WRITE, MISTYPED, is_mistyped, is_url
from apex_build.project.commands import commands
from apex_build.project.declared import listed_strings
from apex_build.project.files import ProjectFile, reading
from apex_build.project.requirement import parse_location, without_options
from apex_build.project.torch_pins import applies
from apex_build.source.requirement import split_requirement, split_subdirectory, with_subdirectory

_FILES = re.compile(r"requirements\.txt|environment\.ya?ml|pyproject\.toml|setup\.py")
_INSTRUCTIONS = re.compile(r"(?i)(README|INSTALL)(\.md|\.rst)?|Dockerfile|.*\.sh")
_MARKER = re.compile(r"\s*;\s*(?=[( ]*(?:python|sys|os|platform|implementation|extra))")
_PLACE = re.compile(r"^[.~]|[/\\@#]|\.(zip|tar|t?gz|bz2|xz|whl)$")
_SOURCE = re.compile(
    r"(?:(?P<name>\w[\w.-]*)(?:\[.*?\])?\s*@\s*(?=[\w+]+://|file:|git\+|\.\.?/))?"
    r"(?P<where>.*?)(?:\[(?P<extras>[\w, -]+)\])?"
)


@dataclass(frozen=True)
class Dependency:
    """A requirement. One with neither a name nor a source is for pip alone, as a wheel is."""

    text: str  # as written
    place: str
    name: str = ""  # normalised
    versions: str = ""
    source: str | None = None  # as for --source, with an absolute path
    ref: str | None = None
    extras: tuple[str, ...] = ()  # each as `optional` names it
    optional: str = ""  # why nothing installs it unasked


@dataclass(frozen=True)
class Reader:
    folder: Path  # from which paths start
    python: str  # its version, for markers

    def parse(self, line: str, place: str, optional: str = "") -> Iterator[Dependency]:
        """Yield the requirement in a line, unless its marker rules it out."""
        text, *marker = _MARKER.split(line.strip(), maxsplit=1)
        if not (parts := _SOURCE.fullmatch(text)) or not applies("".join(marker), self.python):
            return
        extras = tuple(map(_extra, re.findall(r"[\w-]+", parts["extras"] or "")))
        name, where = canonicalize_name(parts["name"] or ""), parts["where"]
        found = Dependency(text, place, name, extras=extras, optional=optional)
        # A bare word is a folder if there is one, and that is not the package's own Python.
        path = self.folder / where
        is_python = os.path.exists(path / "__init__.py") and not (path / ".git").exists()
        if _PLACE.search(where) or (where and os.path.isdir(path) and not is_python):
            yield self._with_source(found, where)
            return
        with suppress(InvalidRequirement):
            parsed = Requirement(text)
            name, versions = canonicalize_name(parsed.name), str(parsed.specifier)
            found = replace(found, name=name, versions=versions)
        yield found

    def project(self) -> Iterator[Dependency]:
        """Read the usual files at the folder's top."""
        for path in sorted(filter(Path.is_file, self.folder.glob("*"))):
            if _FILES.fullmatch(path.name):
                yield from self.file(path)
            elif _INSTRUCTIONS.fullmatch(path.name):
                with reading(path, path.name) as file:
                    yield from self._instructions(file)

    def file(self, path: Path, seen: tuple[Path, ...] = ()) -> Iterator[Dependency]:
        """Read one file. `seen` are those that include it."""
        with reading(path, Path(os.path.relpath(path, self.folder)).as_posix()) as file:
            if path.suffix == ".toml":
                yield from self._pyproject(file)
            elif path.suffix == ".py":
                for name, text, line in listed_strings(file, r"^(install|setup|extras)_require"):
                    why = "in extras_require" * name.startswith("extras")
                    yield from self.parse(text, f"{file.name}:{line}", why)
            else:
                yield from self._requirements(file, (*seen, path.resolve()))

    def _requirements(self, file: ProjectFile, seen: tuple[Path, ...]) -> Iterator[Dependency]:
        is_conda = file.path.suffix in (".yml", ".yaml")
        for number, line in _pip_section(file) if is_conda else file.requirement_lines():
            line = re.sub(r"\$\{([A-Z\d_]+)\}", lambda use: os.getenv(use[1], use[0]), line)
            if include := re.fullmatch(r"(?:-r|--requirement)[ =]*([^:]+)", line):
                if (path := (file.path.parent / include[1]).resolve()) not in seen:
                    yield from self.file(path, seen)
            elif not (text := without_options(line)).startswith("-"):
                reader = replace(self, folder=file.path.parent) if is_conda else self
                yield from reader.parse(text, f"{file.name}:{number}")

    def _pyproject(self, file: ProjectFile) -> Iterator[Dependency]:
        tables = file.tables()
        project, uv = tables.get("project", {}), tables.get("tool", {}).get("uv", {})
        sources = {canonicalize_name(name): it for name, it in uv.get("sources", {}).items()}
        extras = {**tables.get("dependency-groups", {}), **project.get("optional-dependencies", {})}
        groups = {
            "": project.get("dependencies", ()),
            **{_extra(name): texts for name, texts in extras.items()},
            "in [build-system]": tables.get("build-system", {}).get("requires", ()),
        }
        for why, text in ((key, t) for key in groups for t in groups[key] if isinstance(t, str)):
            line = file.line_of(rf"""["']{re.escape(text)}["']""")
            for found in self.parse(text, f"{file.name}:{line}", why):
                yield self._with_uv_source(found, sources.get(canonicalize_name(found.name), []))

    def _with_uv_source(self, found: Dependency, tables: Any) -> Dependency:
        for table in tables if isinstance(tables, list) else [tables]:
            where = f"git+{table['git']}" if "git" in table else table.get("url", table.get("path"))
            if where and applies(table.get("marker"), self.python):
                where = with_subdirectory(where, table.get("subdirectory", ""))
                ref = table.get("rev") or table.get("tag") or table.get("branch")
                return self._with_source(replace(found, ref=ref), where)
        return found

    def _instructions(self, file: ProjectFile) -> Iterator[Dependency]:
        """Read the git URLs that a manual or a script gives to pip."""
        for words in commands(file.text):
            for text, line in words if any(word.text == "install" for word in words) else ():
                with suppress(InputError):  # it is prose
                    if text.startswith("git+") and "$" not in text:
                        yield from self.parse(text, f"{file.name}:{line}", "only in instructions")

    def _with_source(self, found: Dependency, where: str) -> Dependency:
        address, subdirectory = split_subdirectory(where)
        if is_mistyped(split_requirement(address)[0], self.folder):
            raise InputError("source-missing", f"{found.place}: a source {MISTYPED}.", HOW_TO_WRITE)
        location = parse_location(address, "", 0)
        path = (location.path or "").partition("#egg=")[0]
        if is_url(path) or re.match(r"(hg|svn|bzr)\+|.*\.whl($|#)", address):
            return replace(found, name="")
        top = location.url or os.path.abspath(self.folder / os.path.expanduser(path))
        source, ref = with_subdirectory(top, subdirectory), found.ref or location.ref
        return replace(found, source=source, ref=ref, versions="")


def _extra(name: str) -> str:
    return f"in the extra [{canonicalize_name(name)}]"


def _pip_section(file: ProjectFile) -> Iterator[tuple[int, str]]:
    """Yield the items of an environment.yml that are indented under `pip:`. Others are conda's."""
    lines, depth = file.text.split("\n"), None
    for number, item in file.requirement_lines():
        indent = len(lines[number - 1]) - len(lines[number - 1].lstrip())
        if depth is not None and indent > depth:
            yield number, item
        else:
            depth = indent if re.fullmatch(r"pip *:", item) else None
