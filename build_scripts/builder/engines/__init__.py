"""Two ways to turn a Recipe into the workspace's `built` folder."""

from dataclasses import dataclass, field
from typing import Literal

EngineName = Literal["fast", "reference"]


@dataclass(frozen=True)
class Compiled:
    runs: int  # of a compiler
    # With `--ext all`: the extensions that did not compile, each with its first error.
    failed: dict[str, str] = field(default_factory=dict)
