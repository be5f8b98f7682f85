"""One of the equal shares into which a build's compiling is divided."""

import re
from typing import NamedTuple

from apex_build.core.errors import InputError

MOST_SHARDS = 1000  # Slurm's default limit for a job array


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


def parse_shard(text: str) -> Shard:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text, re.ASCII)
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS):
        fix = f"Give I/N, such as 1/4, with I from 1 to N, and N up to {MOST_SHARDS}."
        raise InputError("usage", f"--shard is {text!r}.", fix)
    return Shard(int(found[1]), int(found[2]))
