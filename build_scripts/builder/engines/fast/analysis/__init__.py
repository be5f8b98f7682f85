"""Reads each file as the compiler sees it, and checks which shortcuts are safe for it."""
