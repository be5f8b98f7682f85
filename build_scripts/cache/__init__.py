"""Stores built wheels and finds one for a request. docs/reference/cache.md has the format."""

from apex_build.cache.caches import Caches
from apex_build.cache.entries import Entry

__all__ = ["Caches", "Entry"]
