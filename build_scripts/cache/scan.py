"""Looks at whole caches, where a build looks at one bucket."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TypeVar

from apex_build.cache import entries
from apex_build.cache.entries import Damage, Entry
from apex_build.cache.storages.base import Storage, reason

_REQUESTS_AT_ONCE = 8

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Scan:
    entries: list[Entry] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # caches that could not be read to the end

    @property
    def problems(self) -> list[str]:
        return [*self.failures, *(f"{damage}." for damage in self.damage)]


def scan(storages: Sequence[Storage], *, read_wheels: bool = False) -> Scan:
    """Every entry, in the order of the caches."""
    result = Scan()
    for storage in storages:
        try:
            storage.require_present()
            items = _read_all(storage, read_wheels)
        except OSError as error:
            result.failures.append(f"Cannot read the cache {storage.location}: {reason(error)}.")
        else:
            result.entries += [item for item in items if isinstance(item, Entry)]
            result.damage += [item for item in items if isinstance(item, Damage)]
    return result


def _read_all(storage: Storage, read_wheels: bool) -> Sequence[Entry | Damage | None]:
    buckets = map_over(storage, partial(entries.entry_paths, storage), entries.buckets(storage))
    items = map_over(storage, partial(entries.read_entry, storage), chain.from_iterable(buckets))
    return map_over(storage, partial(examine, storage), items) if read_wheels else items


def examine(storage: Storage, item: Entry | Damage | None) -> Entry | Damage | None:
    """Hash an entry's wheel. None if the entry has gone; an OSError if it cannot be reached."""
    if not isinstance(item, Entry):
        return item
    path = entries.entry_path(item)
    try:
        entries.check(storage, item)
    except entries.DamagedError as error:
        if (current := entries.read_entry(storage, path)) != item:  # pruned or rebuilt just now
            return examine(storage, current)
        return Damage(storage.location, path, str(error))
    except entries.UnusableError as error:
        raise OSError(f"{path}: {error}") from error
    return item


def map_over(storage: Storage, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """A server is slow for its round trips, so make several at a time."""
    if not storage.remote:
        return list(map(function, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, items))
