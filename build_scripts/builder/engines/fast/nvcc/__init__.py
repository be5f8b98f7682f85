"""Calls the compilers, and splits nvcc into the programs that it would run."""
