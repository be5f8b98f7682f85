"""Hands a URL's login to git in variables, since any user can read a program's arguments.

A credential helper reads them: https://git-scm.com/docs/gitcredentials. `url.*.insteadOf` would
not do, as git passes the rewritten URL on to git-remote-http.
"""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

_HTTP_LOGIN = re.compile(r"(?i)(https?://)([^/:]*)(?::([^/]*))?@([^/@]*)")
_PASSWORD = re.compile(r"^(\w+://[^/:]*):[^/]*@")
_HELPER = """!f() { test "$1" != get || printf '%s\\n' "$APEX_BUILD_GIT_LOGIN"; }; f"""


def without_login(url: str) -> str:
    """Return the URL for git's arguments. ssh needs the user's name, and takes no password."""
    if login := _HTTP_LOGIN.match(url):
        return login[1] + url[login.start(4) :]
    return _PASSWORD.sub(r"\1@", url)


def login_attempts(url: str) -> Iterator[dict[str, str]]:
    """Yield the variables with which to run git, until the server lets it in.

    A name without a password is tried as a token, then with the user's own helpers, as git does.
    """
    if not (login := _HTTP_LOGIN.match(url)):
        yield {}
        return
    user, password = (_decoded(part or "") for part in login.group(2, 3))
    section = f"credential.{login[1]}{login[4]}"  # not for a host that this one redirects to
    # The empty helper turns off the user's own, which would answer first, or store this login.
    ours = _configured(f"{section}.helper=", f"{section}.helper={_HELPER}")
    yield ours | {"APEX_BUILD_GIT_LOGIN": f"username={user}\npassword={password}"}
    if login[3] is None:
        yield _configured(f"{section}.username={user}")


def _decoded(text: str) -> str:
    return re.sub(r"[\0\r\n]", "", unquote(text, errors="surrogateescape"))


def _configured(*settings: str) -> dict[str, str]:
    """Add settings as `git -c` does for its children. GIT_CONFIG_COUNT needs git 2.31."""
    quoted = ("'{}'".format(each.replace("'", r"'\''")) for each in settings)
    inherited = os.environ.get("GIT_CONFIG_PARAMETERS", "")
    return {"GIT_CONFIG_PARAMETERS": " ".join([inherited, *quoted]).strip()}
