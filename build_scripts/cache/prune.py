"""Frees space, beside readers and builders."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from apex_build.cache.inventory import CacheItem, Inventory, home_items, is_long_silent
from apex_build.cache.storages.base import Storage, reason


@dataclass(frozen=True)
class Policy:
    older_than: float | None = None  # seconds since the last use
    max_size: int | None = None  # bytes, of everything together
    damaged: bool = False
    everything: bool = False

    def choose(self, holdings: Sequence[CacheItem]) -> list[CacheItem]:
        """What must go for its own sake, then the least recently used until the rest fits."""
        chosen = [holding for holding in holdings if self._condemns(holding)]
        rest = [holding for holding in holdings if not self._condemns(holding)]
        if self.max_size is None:
            return chosen
        excess = sum(h.size for h in [*rest, *(h for h in chosen if h.in_use)]) - self.max_size
        for holding in sorted(rest, key=lambda h: h.used_at):
            if excess > 0 and holding.kind != "refs":
                chosen.append(holding)
                excess -= 0 if holding.in_use else holding.size
        return chosen

    def _condemns(self, holding: CacheItem) -> bool:
        # Refs are tiny, and without them a node that has no network finds none of the wheels.
        if self.everything or holding.kind == "refs":
            return self.everything
        return (
            (self.older_than is not None and time.time() - holding.used_at > self.older_than)
            or (holding.kind == "damaged" and self.damaged)
            or (holding.kind == "leftovers" and is_long_silent(holding.used_at))
        )


@dataclass
class Pruning:
    removed: list[CacheItem] = field(default_factory=list)
    in_use: list[CacheItem] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    size_left: int = 0


def prune(
    storages: Sequence[Storage], policy: Policy, *, with_home: bool, dry_run: bool
) -> Pruning:
    result = Pruning()
    stocks, holdings = [], []
    for storage in storages:
        try:
            storage.require_present()
            stock = Inventory(storage)
            holdings += stock.holdings(read_wheels=policy.damaged)
            stocks.append(stock)
        except OSError as error:
            result.failures.append(f"Cannot prune the cache {storage.location}: {reason(error)}.")
    if with_home:
        # A running build does not lock the compilers and sources that it reads.
        holdings += home_items(in_use=any(stock.is_this_user_building() for stock in stocks))
    for holding in policy.choose(holdings):
        _remove(holding, result, dry_run)
    if not dry_run:
        for stock in stocks:
            stock.relist()
    result.size_left = sum(h.size for h in holdings) - sum(h.size for h in result.removed)
    return result


def _remove(holding: CacheItem, result: Pruning, dry_run: bool) -> None:
    try:
        gone = not holding.in_use and (dry_run or holding.remove())
    except OSError as error:
        result.failures.append(f"Cannot remove {holding.path}: {reason(error)}.")
    else:
        (result.removed if gone else result.in_use).append(holding)
