"""A wheel's place among the indexes, and the command that installs it from there."""

import hashlib
import json
import re
import shlex
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from apex_build.cache import Entry

INDEX_NAME = re.compile(r"[a-z0-9._-]+-[0-9a-f]{12}")
_MOST_ARCHS_NAMED = 3


@dataclass(frozen=True)
class Offer:
    entry: Entry

    @property
    def index(self) -> str:
        """Wheels share an index only if they differ in what pip can see, or in how they were made.

        People put this name into their scripts, so it must never change.
        """
        record, target = self.entry.record, self.entry.record.target
        codes = ".".join(arch.code for arch in record.archs)
        gpus = (
            f"sm{codes}" if len(record.archs) <= _MOST_ARCHS_NAMED else f"{len(record.archs)}archs"
        )
        words = [
            (record.revision.commit or record.revision.digest)[:8],
            f"torch{target.torch.partition('+')[0][:24]}",
            f"cu{target.cuda[:8].replace('.', '')}" if target.cuda else "cpu",
            *([gpus] if record.archs else []),
            self._fingerprint(),
        ]
        return "-".join(re.sub(r"[^a-z0-9.]", "_", word.lower()) for word in words)

    @property
    def project(self) -> str:
        return canonicalize_name(self.entry.filename.partition("-")[0])

    @property
    def path(self) -> str:
        return f"{self.index}/{self.project}/{self.entry.filename}"

    def install_line(self, base_url: str) -> str:
        """With the exact version and --no-deps, PyPI's unrelated `apex` can never stand in."""
        index_url, pin = f"{base_url}/{self.index}/", f"{self.project}=={self.entry.version}"
        return shlex.join(["pip", "install", "--no-deps", "--index-url", index_url, pin])

    def _fingerprint(self) -> str:
        record, target = self.entry.record, self.entry.record.target
        identity = [
            record.revision.digest,
            [target.torch, target.cuda, target.hip, target.cxx11_abi, target.torch_commit],
            sorted(map(str, record.archs)),
            sorted(record.extensions),
            [record.rules, record.user_patches, record.cuda_check_relaxed],
        ]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
