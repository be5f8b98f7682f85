"""Reads a user's project: what it imports, what it declares, and the torch that it pins."""
