"""Finds or fetches what a build runs on: Python and torch, the compilers, and the GPU list."""
