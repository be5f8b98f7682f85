"""Proves that a wheel works with a target. A check that cannot run reads `skipped`."""
