"""Finds or fetches an nvcc and a host compiler that work with the target's torch."""
