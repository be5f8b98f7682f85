"""Merges the index settings of pip and uv, which ignore each other's, and passes them to either.

They are passed in environment variables, since any user can read a command line.
"""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from apex_build.core import process
from apex_build.core.tables import tomllib
from apex_build.toolchain.download import ask_pip
from apex_build.toolchain.download.download_errors import settings_error

_UV_KEPT = re.compile(r"UV_(CACHE_DIR|NO_CACHE|HTTP_\w+|NATIVE_TLS|SYSTEM_CERTS|PYTHON_\w+_DIR)")


def uv_environment(settings: ask_pip.Settings) -> dict[str, str]:
    """Return the environment in which uv uses only `settings`. `no_index` needs its flag too."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("UV_") or _UV_KEPT.fullmatch(k)}
    ours = {
        "UV_NO_CONFIG": "1",
        "UV_DEFAULT_INDEX": settings["index_url"],
        "UV_INDEX": settings["extra_index_url"],
        "UV_FIND_LINKS": settings["find_links"].replace(" ", ","),
        "UV_INSECURE_HOST": settings["trusted_host"],
        "UV_KEYRING_PROVIDER": "subprocess" if settings["keyring_provider"] == "subprocess" else "",
        "UV_SYSTEM_CERTS": settings["system_certs"],
        "SSL_CERT_FILE": settings["cert"],
        "SSL_CLIENT_CERT": settings["client_cert"],
        "HTTP_PROXY": settings["proxy"],
        "HTTPS_PROXY": settings["proxy"],
    }
    return kept | {name: value for name, value in ours.items() if value}


def read_settings() -> dict[str, str]:
    """Merge both tools' settings. For the main index, variables beat files, then pip beats uv."""
    pip, uv = _pip_settings(), _uv_settings()
    uv_default, uv_extra = _uv_indexes(uv)
    index = _variable("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL") or pip["index_url"]
    links = [*uv.get("find-links", []), *_variable("UV_FIND_LINKS").split(",")]
    links = [*pip["find_links"].split(), *filter(None, links)]
    insecure = [*uv.get("allow-insecure-host", []), *_variable("UV_INSECURE_HOST").split()]
    hosts = (url.rpartition("://")[2].rstrip("/") for url in insecure)
    keyring = pip["keyring_provider"] or _variable("UV_KEYRING_PROVIDER")
    return pip | {
        "index_url": _index_url(index or uv_default),
        "extra_index_url": " ".join(dict.fromkeys([*pip["extra_index_url"].split(), *uv_extra])),
        "find_links": " ".join(dict.fromkeys(map(_as_url, links))),
        "no_index": "1" if pip["no_index"] or uv.get("no-index") else "",
        "trusted_host": " ".join([*pip["trusted_host"].split(), *hosts]),
        "cert": _absolute(pip["cert"] or _variable("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")),
        "client_cert": _absolute(pip["client_cert"] or _variable("SSL_CLIENT_CERT")),
        "proxy": pip["proxy"] or uv.get("https-proxy") or uv.get("http-proxy", ""),
        "keyring_provider": keyring or uv.get("keyring-provider", ""),
        "system_certs": "1" if uv.get("native-tls") or uv.get("system-certs") else "",  # uv's own
    }


def _pip_settings() -> dict[str, str]:
    answer = process.run([sys.executable, ask_pip.__file__, "settings"])
    if not answer.ok:
        raise settings_error("pip's files or variables", "Correct them: `pip install` says where.")
    return dict(json.loads(answer.tail(1)[0]))


def _uv_settings() -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for file in filter(os.path.isfile, _uv_files()):
        try:
            found = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError):
            raise settings_error(file) from None
        for name, value in (found | found.get("pip", {})).items():
            settings[name] = value + settings.get(name, []) if isinstance(value, list) else value
    return settings


def _uv_files() -> list[Path]:
    """Return the system's and the user's uv.toml, lowest precedence first."""
    if named := _variable("UV_CONFIG_FILE"):
        return [Path(named)]
    if _variable("UV_NO_CONFIG").lower() not in ("", "0", "false"):
        return []
    if sys.platform == "win32":
        folders = [_variable("PROGRAMDATA"), _variable("APPDATA")]
    else:
        system = (_variable("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
        folders = ["/etc", *system, _variable("XDG_CONFIG_HOME") or str(Path.home() / ".config")]
    return [Path(folder, "uv", "uv.toml") for folder in dict.fromkeys(folders) if folder]


def _uv_indexes(uv: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Return the URL of uv's default index, and those of the others."""
    entries = [entry for entry in uv.get("index", []) if not entry.get("explicit")]
    defaults = (_with_credentials(entry) for entry in entries if entry.get("default"))
    named = f"{_variable('UV_INDEX')} {_variable('UV_EXTRA_INDEX_URL')}".split()
    others = (_with_credentials(entry) for entry in entries if not entry.get("default"))
    extra = [*map(_index_url, named), *others, *uv.get("extra-index-url", [])]
    return next(defaults, uv.get("index-url", "")), extra


def _index_url(index: str) -> str:
    """Return the URL of an index, which uv also accepts as `name=url`."""
    named = re.fullmatch(r"(?P<name>[\w.-]+)=(?P<url>.+)", index)
    return _with_credentials(named.groupdict()) if named else index


def _with_credentials(index: Mapping[str, str]) -> str:
    """Return the index's URL with UV_INDEX_<NAME>_USERNAME and _PASSWORD put into it."""
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
    login = [quote(_variable(f"{prefix}_{part}"), "") for part in ("USERNAME", "PASSWORD")]
    url = index.get("url", "")
    return url.replace("://", f"://{':'.join(login)}@", 1) if any(login) else url


def _variable(*names: str) -> str:
    """Return the value of the first of these environment variables that has one."""
    return next(filter(None, map(os.environ.get, names)), "")


def _as_url(link: str) -> str:
    return link if "://" in link else Path(_absolute(link)).as_uri()


def _absolute(path: str) -> str:
    return path and os.path.abspath(os.path.expanduser(path))
