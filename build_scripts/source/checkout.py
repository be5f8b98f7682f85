"""A source's files on this machine, and the history that they came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

from apex_build.core.spec import Revision
from apex_build.source.content import Tree
from apex_build.source.git import Repository


@dataclass(frozen=True)
class Checkout:
    revision: Revision
    tree: Tree
    repository: Repository | None = None  # that has the revision's commit
    pins: dict[str, str] = field(default_factory=dict)  # each submodule's commit, by path
    # Where submodules come from: their servers for a URL, and a clone's own for a local --ref.
    url: str | None = None
    clone: Path | None = None
    fetch_history: Callable[[], None] | None = None  # a URL's commit comes without it

    def submodule_url(self, path: str) -> str:
        url = self.tree.submodules[path]
        return urljoin(f"{self.url}/", url) if self.url and url.startswith(("./", "../")) else url

    @property
    def folder(self) -> Path:
        return self.tree.folder / self.revision.subdirectory  # the package's own
