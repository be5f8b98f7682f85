"""apex's history: what each revision contains, and which one suits a target."""

from apex_build.apex.revisions.choose_revision import Import, Needs, check, choose
from apex_build.apex.revisions.history import extension_for, newest_with

__all__ = ["Import", "Needs", "check", "choose", "extension_for", "newest_with"]
