"""Publishes cached wheels as static package indexes (PEP 503), for pip and uv."""
