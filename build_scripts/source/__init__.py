"""Reads the source tree from a folder, archive or git URL, and never writes to it."""
