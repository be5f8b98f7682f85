"""apex-build's sample package. It is not NVIDIA's apex."""

from . import normalization, optimizers, transformer

__all__ = ["normalization", "optimizers", "transformer"]
