"""What a project asks of apex: the names that it imports, and what it declares."""

from dataclasses import dataclass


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
    """A dotted name in full: "apex.optimizers.FusedAdam", "amp_C"."""

    optional: bool = False  # the project goes on without it


@dataclass(frozen=True)
class Declaration:
    """A place where a project says where apex comes from. With no `url` or `path`, an index."""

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
    unread: tuple[str, ...] = ()  # "file: why", for each that mentions apex and was not understood
    declarations: tuple[Declaration, ...] = ()  # the most binding first
    flags: tuple[Mention, ...] = ()  # the extensions that its install commands switch on
    own_modules: tuple[Mention, ...] = ()  # those that it compiles under a name that apex has too

    @property
    def required(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if not use.optional)

    @property
    def optional(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if use.optional)
