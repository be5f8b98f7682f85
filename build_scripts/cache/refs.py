"""Records the commit that a URL and ref pointed to, for machines without git or network."""

import hashlib
import re
import time
from dataclasses import asdict, dataclass, replace

from apex_build.cache.checked_json import dumps, loads
from apex_build.cache.storages.base import ROOT, Storage
from apex_build.core.record import load
from apex_build.core.spec import Revision

REFS = f"{ROOT}/refs"

_COMMIT = re.compile(r"[0-9a-f]{4,64}")
_COMMIT_FILE = re.compile(r"commit-[0-9a-f]+\.json")


@dataclass(frozen=True)
class SavedRef:
    revision: Revision
    seen_at: float
    is_branch: bool = False  # recorded only for a name that could be a commit

    def is_commit(self, ref: str) -> bool:
        """Tell whether `ref`, by which this was found, is the commit itself and so cannot move."""
        is_prefix = len(ref) >= 7 and (self.revision.commit or "").startswith(ref.lower())
        return is_prefix and not self.is_branch


def write(storage: Storage, url: str, ref: str, revision: Revision, after: float) -> None:
    """Save a ref with a time later than `after`, even if this machine's clock is behind.

    `refs/heads/NAME`, where NAME could be a commit, is also saved as NAME and marked as a branch.
    """
    folder = _folder(url)
    saved = {"revision": asdict(revision), "seen_at": max(time.time(), after + 0.001)}
    content = dumps(saved)
    if revision.commit and _COMMIT.fullmatch(revision.commit):
        storage.write(f"{folder}/commit-{revision.commit}.json", content)
    storage.write(f"{folder}/ref-{_hash(ref)}.json", content)
    if (name := ref.removeprefix("refs/heads/")) != ref and _COMMIT.fullmatch(name):
        storage.write(f"{folder}/ref-{_hash(name)}.json", dumps({**saved, "is_branch": True}))
    storage.write_listing(folder)


def read(storage: Storage, url: str, ref: str) -> SavedRef | None:
    """Read a saved ref. As in git, a branch or tag wins over a commit that is spelt the same."""
    folder = _folder(url)
    return _read(storage, f"{folder}/ref-{_hash(ref)}.json") or _read_commit(storage, folder, ref)


def _read_commit(storage: Storage, folder: str, ref: str) -> SavedRef | None:
    if not _COMMIT.fullmatch(ref.lower()):
        return None
    commits = filter(_COMMIT_FILE.fullmatch, storage.names(folder))
    matches = [name for name in commits if name.startswith(f"commit-{ref.lower()}")]
    found = _read(storage, f"{folder}/{matches[0]}") if len(matches) == 1 else None
    return found and replace(found, revision=replace(found.revision, ref=ref))


def _read(storage: Storage, path: str) -> SavedRef | None:
    try:
        data = loads(storage.read(path))
        revision = load(Revision, data["revision"])
        return SavedRef(revision, float(data["seen_at"]), bool(data.get("is_branch")))
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _folder(url: str) -> str:
    return f"{REFS}/{_hash(url.rstrip('/').removesuffix('.git'))}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
