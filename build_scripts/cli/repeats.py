"""What a repeated option means: lists add up, and a value that is replaced gets a warning."""

import argparse
from typing import Any

from apex_build.core.events import Caution, notify

_ALONE = {"auto", "native", "all", "none"}  # these cannot be part of a list


class Replace(argparse.Action):
    """Keeps the last value. That is no error, since scripts override their defaults this way."""

    def __call__(self, parser: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        given = vars(args).setdefault("given", {})
        if self.dest in given and given[self.dest] != value:
            if (joined := self.join(given[self.dest], value)) is None:
                vars(args).setdefault("replaced", []).append(flag)
            value = joined or value
        given[self.dest] = value
        setattr(args, self.dest, value)

    def join(self, earlier: Any, later: Any) -> str | None:
        """Return one value that means both, if there is one."""
        return None


class AddUp(Replace):
    """Joins the values of a list option."""

    def join(self, earlier: str, later: str) -> str | None:
        words = {earlier.strip().lower(), later.strip().lower()}
        if self.dest == "ext" and "all" in words and "none" not in words:
            return "all"
        return None if words & _ALONE else f"{earlier},{later}"


def warn_of_replaced(args: argparse.Namespace) -> None:
    """Name each option that lost a value. The values are not shown: one may hold a password."""
    for flag in dict.fromkeys(getattr(args, "replaced", ())):
        notify(Caution(f"{flag} is given values that exclude each other, so the later one counts."))
