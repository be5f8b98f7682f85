"""Turns a patched source tree into a verified wheel."""
