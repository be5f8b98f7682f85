"""Finds, or fetches, an nvcc and a host compiler that suit the target's torch and each other."""
