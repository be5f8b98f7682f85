"""Threads that run programs in the workspace. An interrupt or an error ends all of them."""

import shlex
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from apex_build.builder.workspace import HERE, Workspace
from apex_build.core import process
from apex_build.core.events import LISTENER
from apex_build.core.secrets import mask

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    def __init__(self, workspace: Workspace, count: int, parent: "Workers | None" = None) -> None:
        """The programs of a `parent` and its children count together, and end with it."""
        self.pool = ThreadPoolExecutor(count, initializer=LISTENER.set, initargs=(LISTENER.get(),))
        self._workspace = workspace
        self._parent = parent
        self._group: process.Group = parent._group if parent else process.Group()
        self._slots: threading.Semaphore = parent._slots if parent else threading.Semaphore(count)
        self._log_lock = threading.Lock()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *error: object) -> None:
        if not self._parent:
            self._group.end()
        self.pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(self.pool.map(function, items))

    def run(self, command: Sequence[str], env: Mapping[str, str] = {}) -> process.Completed:
        """Run a program in this thread. Its output is logged in one piece, when it has ended."""
        env = {**self._workspace.env, **env, "PWD": HERE}
        with self._slots:
            completed = process.run(command, cwd=self._workspace.root, env=env, group=self._group)
        self.log(f"$ {shlex.join(command)}\n{completed.output}")
        return completed

    def log(self, text: str) -> None:
        with self._log_lock, self._workspace.log.open("a", encoding="utf-8", errors="replace") as f:
            f.write(mask(text))
