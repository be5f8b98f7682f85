"""The types that all layers share, and plumbing: files, processes and text."""
