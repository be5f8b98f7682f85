"""`--for PATH`: finds what a project imports from apex, and the extensions that it needs."""

from apex_build.apex.project.needed_extensions import extensions_for
from apex_build.apex.project.python_files import scan

__all__ = ["extensions_for", "scan"]
