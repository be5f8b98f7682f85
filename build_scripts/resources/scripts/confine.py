"""Keep a build from changing the user's environment, and from downloading a ready wheel."""

import http.client
import os
import re
import shlex
import sys
import urllib.error
import urllib.request
import venv
from typing import Any, Callable

WHEEL_URL = re.compile(r"\.whl($|[?#])")


def redirect_installers(folder: str) -> None:
    """Have pip and uv work on a throwaway environment that sees this one's packages."""
    is_windows = os.name == "nt"
    venv.create(folder, symlinks=not is_windows)
    scripts = os.path.join(folder, "Scripts" if is_windows else "bin")
    python = os.path.join(scripts, "python.exe" if is_windows else "python")
    version = "python{}.{}{}".format(
        *sys.version_info[:2], "t" * ("t" in getattr(sys, "abiflags", ""))
    )
    site = os.path.join(folder, *(["Lib"] if is_windows else ["lib", version]), "site-packages")
    with open(os.path.join(site, "target.pth"), "w") as file:
        for path in filter(os.path.isdir, sys.path[1:]):
            file.write("import site; site.addsitedir({!a})\n".format(path))
    for name in ("pip", "pip3", "pip{}.{}".format(*sys.version_info)):
        with open(os.path.join(scripts, name), "w") as file:
            file.write('#!/bin/sh\nexec {} -m pip "$@"\n'.format(shlex.quote(python)))
        os.chmod(file.name, 0o755)
    # PIP_PYTHON is for a pip that is named by its path, or runs in this process.
    os.environ.update(PIP_PYTHON=python, PIP_USER="0", VIRTUAL_ENV=folder)
    os.environ["PATH"] = scripts + os.pathsep + os.environ["PATH"]
    sys.executable = python
    sys.path.insert(1, site)


def refuse_wheels(on_refusal: Callable[[], None]) -> None:
    """Answer each request for a wheel with a 404, on which a setup.py compiles instead."""

    def check(url: str) -> None:
        if WHEEL_URL.search(url):
            on_refusal()
            raise urllib.error.HTTPError(url, 404, "apex-build compiles it", None, None)  # type: ignore[arg-type]

    def open_url(opener: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        check(getattr(request, "full_url", request))
        return real_open(opener, request, *arguments, **options)

    def put_request(connection: Any, method: str, url: str, *arguments: Any, **options: Any) -> Any:
        check(url)
        return real_put(connection, method, url, *arguments, **options)

    opener: Any = urllib.request.OpenerDirector
    connection: Any = http.client.HTTPConnection  # which `requests` uses too
    real_open, opener.open = opener.open, open_url
    real_put, connection.putrequest = connection.putrequest, put_request
