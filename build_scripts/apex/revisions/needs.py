"""What a project asks of apex."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Import:
    name: str  # dotted and in full: "apex.optimizers.FusedAdam", "amp_C"
    file: str  # relative to the project
    line: int
    optional: bool = False  # the project goes on without it

    def __str__(self) -> str:
        return f"{self.name} ({self.file}:{self.line})"


@dataclass(frozen=True)
class Needs:
    imports: tuple[Import, ...] = ()
    unread: tuple[str, ...] = ()  # "file: why", for each that mentions apex and was not understood

    @property
    def required(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if not use.optional)

    @property
    def optional(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if use.optional)
