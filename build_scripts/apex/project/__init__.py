"""`--for PATH`: what a project imports from apex, and the extensions that this takes."""

from apex_build.apex.project.python_files import scan
from apex_build.apex.project.needed_extensions import Selection, extensions_for
from apex_build.apex.revisions import Import, Needs

__all__ = ["Import", "Needs", "Selection", "extensions_for", "scan"]
