"""Remove secrets and the user's name from a report that will be shown to others."""

import getpass
import os
import re
from contextlib import suppress

from apex_build.core.secrets import mask
from apex_build.core.urls import TOKEN

_SECRET_NAME = r"TOKEN|SECRET|PASSW|CREDENTIAL|API_?KEY|ACCESS_?KEY|PRIVATE_?KEY"
_ASSIGNED = re.compile(
    rf"(?i)((?:{_SECRET_NAME})\w{{0,20}}['\"]?\s?[=:]\s?['\"]?|Bearer )[^\s'\"&,]+"
)
_HOME = re.compile(r"([/\\](?:homes?\d*|[Uu]sers)[/\\]+)[^/\\\s:;'\"`|)]+")
_COMMON_ACCOUNTS = ("root", "user", "apex", "torch", "python", "cuda", "nvidia", "build")


def without_secrets(text: str) -> str:
    named = [f"{k}={v}" for k, v in os.environ.items() if re.search(f"(?i){_SECRET_NAME}", k)]
    return re.sub(TOKEN, "REMOVED", _ASSIGNED.sub(r"\1REMOVED", mask(text, named)))


def without_user(text: str) -> str:
    """Hide the home folder and the user name, also in paths such as /scratch/NAME."""
    home = os.path.expanduser("~").rstrip("/\\")
    if len(home) > 3:
        text = re.sub(rf"(?<![\w./-]){re.escape(home)}(?![\w.-])", "~", text)
    for name in _user_names(home):
        text = re.sub(rf"(?i)(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", "USER", text)
    return _HOME.sub(r"\1USER", text)


def _user_names(home: str) -> list[str]:
    names = {os.path.basename(home), *(os.environ.get(v, "") for v in ("USER", "SUDO_USER"))}
    with suppress(OSError, KeyError):  # a container's uid may have no account
        names.add(getpass.getuser())
    return sorted((n for n in names if len(n) > 1 and n not in _COMMON_ACCOUNTS), key=len)[::-1]
