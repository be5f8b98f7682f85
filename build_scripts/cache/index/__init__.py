"""Publishes cached wheels as static package indexes (PEP 503), for pip and uv."""

from apex_build.cache.index.offer import Offer
from apex_build.cache.index.pages import file_url
from apex_build.cache.index.publish import publish

__all__ = ["Offer", "file_url", "publish"]
