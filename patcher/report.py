"""What patching did, rule by rule and as a diff."""

import difflib
import io
from dataclasses import dataclass
from typing import Any, Literal

RuleStatus = Literal["applied", "not-needed", "skipped", "unmatched"]


@dataclass(frozen=True)
class RuleResult:
    rule: str
    status: RuleStatus
    files: tuple[str, ...] = ()
    """The files that it changed. It may have changed some and be `unmatched` in others."""
    unmatched: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        lists = {"files": [*self.files], "unmatched": [*self.unmatched]}
        return {"rule": self.rule, "status": self.status, **lists}


@dataclass(frozen=True)
class Change:
    path: str
    before: bytes
    after: bytes

    @property
    def diff(self) -> str:
        # A tab tells `patch` where a name with spaces ends.
        name = self.path + ("\t" if " " in self.path else "")
        lines = difflib.unified_diff(
            _lines(self.before), _lines(self.after), f"a/{name}", f"b/{name}"
        )
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
            for line in lines
        )

    def line_before(self, line_after: int) -> int:
        """Map a line number of the new file to the old one."""
        matcher = difflib.SequenceMatcher(None, _lines(self.before), _lines(self.after))
        for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            if new_start < line_after <= new_end:
                return max(min(old_start + line_after - new_start, old_end), 1)
        return line_after


@dataclass(frozen=True)
class PatchReport:
    results: tuple[RuleResult, ...]
    changes: tuple[Change, ...] = ()

    @property
    def changed(self) -> bool:
        return bool(self.changes)

    @property
    def diff(self) -> str:
        """Return a diff for `git apply` or `patch -p1`. Encode it as UTF-8, `surrogateescape`."""
        return "".join(change.diff for change in self.changes)


def _lines(content: bytes) -> list[str]:
    return [line.decode("utf-8", "surrogateescape") for line in io.BytesIO(content)]
