"""What a project asks of a package: the names that it imports, and what it declares."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Wanted:
    """The package to look for in a project, and how to recognise it."""

    name: str
    modules: Collection[str] = ()  # the top-level modules that it compiles
    subpackages: Collection[str] = ()  # by their dotted names
    tree_markers: Collection[str] = ()  # files that show a folder to be a copy of it
    # The extensions that a word of an install command switches on.
    extensions_in: Callable[[str], list[str]] = lambda word: []
    # Whether an install from this URL is for other machines, and so does not count.
    ignores: Callable[[str], bool] = lambda url: False

    @cached_property
    def pattern(self) -> str:
        """A regular expression for every spelling that pip takes for the name."""
        return f"(?i:{'[-_.]+'.join(map(re.escape, re.split(r'[-_.]+', self.name)))})"


@dataclass(frozen=True)
class Mention:
    """A name, and where a project has it."""

    name: str
    file: str  # relative to the project
    line: int

    def __str__(self) -> str:
        return f"{self.name} ({self.file}:{self.line})"


@dataclass(frozen=True)
class Import(Mention):
    """A dotted name in full, such as `package.optimizers.Adam`."""

    optional: bool = False  # the project goes on without it


@dataclass(frozen=True)
class Declaration:
    """A place that says where the package comes from. With no `url` or `path`, an index."""

    file: str
    line: int  # that of the ref, if there is one
    url: str | None = None  # of a git repository
    ref: str | None = None
    path: str | None = None  # a folder, a file, or a file's URL
    version: str = ""  # as written, such as "==0.1"

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Needs:
    imports: tuple[Import, ...] = ()
    unread: tuple[str, ...] = ()  # "file: why", for each that mentions it and was not understood
    declarations: tuple[Declaration, ...] = ()  # the most binding first
    flags: tuple[Mention, ...] = ()  # the extensions that its install commands switch on
    own_modules: tuple[Mention, ...] = ()  # what it compiles under names that the package has too

    @property
    def required(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if not use.optional)

    @property
    def optional(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if use.optional)
