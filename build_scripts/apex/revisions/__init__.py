"""What is known of apex's history: which revision suits a target, and what each has."""

from apex_build.apex.revisions.choice import Chosen, check, choose
from apex_build.apex.revisions.dependencies import with_dependencies
from apex_build.apex.revisions.history import extension_for, newest_with
from apex_build.apex.revisions.needs import Import, Needs

__all__ = [
    "Chosen",
    "Import",
    "Needs",
    "check",
    "choose",
    "extension_for",
    "newest_with",
    "with_dependencies",
]
