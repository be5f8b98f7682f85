"""Reads a project: what it imports from apex, what it declares, and the extensions it needs."""

from apex_build.packages.apex.needed_extensions import clashes, extensions_for
from apex_build.project.scanner import scan
from apex_build.project.undoing import Undoing, what_undoes_install

__all__ = ["Undoing", "clashes", "extensions_for", "scan", "what_undoes_install"]
