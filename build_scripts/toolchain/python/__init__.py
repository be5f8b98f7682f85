"""The target's Python: finding it, making one for `--torch`, and its build requirements."""
