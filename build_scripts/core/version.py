"""The version of apex-build, and where this copy was installed from.

pipeline/identity.py leaves this file out, so that a new version alone makes no cache entry miss.
"""

import json
from typing import Any

__version__ = "0.2.0"


def installed_from() -> dict[str, Any]:
    """Return the origin that the installer recorded: https://peps.python.org/pep-0610/"""
    from importlib import metadata  # late, since a cache hit does not need it

    try:
        text = metadata.distribution("apex-build").read_text("direct_url.json")
    except metadata.PackageNotFoundError:  # a copy on PYTHONPATH
        return {}
    return dict(json.loads(text or "{}"))


def installed_commit() -> str | None:
    """Return the commit, if this copy was installed from a git URL."""
    commit: str | None = installed_from().get("vcs_info", {}).get("commit_id")
    return commit


def spell_version(version: str, commit: str | None) -> str:
    return f"{version} (commit {commit[:8]})" if commit else version
