"""apex's history: what each revision contains, and which one suits a target."""

from apex_build.packages.apex.revisions.choose_revision import check, choose, is_outgrown
from apex_build.packages.apex.revisions.history import extension_for, newest_with

__all__ = ["check", "choose", "extension_for", "is_outgrown", "newest_with"]
