"""Where the user gets wheels from. pip and uv ignore each other's settings, so both are read.

Only the settings that say how to reach an index are passed on. Others (`user`, `constraint`,
`require-virtualenv`) are about the user's own environments, and would break a folder of ours.
They travel as variables, because a command line would show credentials to every user.
"""

import configparser
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from apex_build.core.errors import InputError
from apex_build.core.tables import tomllib

_PIP_ONLY = ("timeout", "default-timeout", "retries", "cache-dir", "no-cache-dir")
_UV_KEPT = re.compile(r"UV_(CACHE_DIR|NO_CACHE|HTTP_\w+|NATIVE_TLS|SYSTEM_CERTS|PYTHON_\w+_DIR)")


@dataclass(frozen=True)
class Indexes:
    index: str | None = None
    extra: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    keyring: str | None = None
    system_certs: bool = False
    pip_only: Mapping[str, str] = field(default_factory=dict)

    def pip_environment(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        settings = {
            **self.pip_only,
            "config-file": os.devnull,
            "index-url": self.index,
            "extra-index-url": " ".join(self.extra),
            "find-links": " ".join(self.find_links),
            "no-index": "1" if self.no_index else None,
            "trusted-host": " ".join(self.trusted_hosts),
            "cert": self.cert,
            "client-cert": self.client_cert,
            "proxy": self.proxy,
            "keyring-provider": self.keyring,
        }
        return kept | {
            f"PIP_{name.upper().replace('-', '_')}": value
            for name, value in settings.items()
            if value
        }

    def uv_environment(self) -> dict[str, str]:
        """uv has no variable for `no_index`: the caller passes the flag."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("UV_") or _UV_KEPT.fullmatch(name)
        }
        settings = {
            "UV_NO_CONFIG": "1",
            "UV_DEFAULT_INDEX": self.index,
            "UV_INDEX": " ".join(self.extra),
            "UV_FIND_LINKS": ",".join(self.find_links),
            "UV_INSECURE_HOST": " ".join(self.trusted_hosts),
            "UV_KEYRING_PROVIDER": "subprocess" if self.keyring == "subprocess" else None,
            "UV_SYSTEM_CERTS": "1" if self.system_certs else None,
            "SSL_CERT_FILE": self.cert,
            "SSL_CLIENT_CERT": self.client_cert,
            "HTTP_PROXY": self.proxy,
            "HTTPS_PROXY": self.proxy,
        }
        return kept | {name: value for name, value in settings.items() if value}


def configured() -> Indexes:
    """The settings of both tools. For the main index, a variable beats a file, and pip beats uv."""
    pip, uv = _pip_settings(), _uv_settings()
    uv_default, uv_extra = _uv_indexes(uv)
    links = [*pip.get("find-links", "").split(), *uv.get("find-links", [])]
    links += filter(None, os.environ.get("UV_FIND_LINKS", "").split(","))
    insecure = [*uv.get("allow-insecure-host", []), *os.environ.get("UV_INSECURE_HOST", "").split()]
    return Indexes(
        index=_variable("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
        or pip.get("index-url", uv_default),
        extra=tuple(dict.fromkeys([*pip.get("extra-index-url", "").split(), *uv_extra])),
        find_links=tuple(dict.fromkeys(map(_as_url, links))),
        no_index=pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
        or bool(uv.get("no-index")),
        trusted_hosts=(*pip.get("trusted-host", "").split(), *map(_host, insecure)),
        cert=_as_path(pip.get("cert") or _variable("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")),
        client_cert=_as_path(pip.get("client-cert") or _variable("SSL_CLIENT_CERT")),
        proxy=pip.get("proxy") or uv.get("https-proxy") or uv.get("http-proxy"),
        keyring=pip.get("keyring-provider")
        or _variable("UV_KEYRING_PROVIDER")
        or uv.get("keyring-provider"),
        system_certs=bool(uv.get("native-tls") or uv.get("system-certs")),
        pip_only={name: pip[name] for name in _PIP_ONLY if name in pip},
    )


def _pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files():
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            raise _unreadable(file) from None
    pairs = [
        pair for name in ("global", "install") if name in parser for pair in parser.items(name)
    ]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-").lstrip("-"): value for name, value in pairs if value}


def _pip_files() -> list[Path]:
    """Weakest first: https://pip.pypa.io/en/stable/topics/configuration/#loading-order"""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    name, legacy = ("pip.ini", "pip") if sys.platform == "win32" else ("pip.conf", ".pip")
    system = [*(folder / "pip" / name for folder in _system_folders()), Path("/etc", name)]
    user = [Path.home() / legacy / name, _user_folder() / "pip" / name]
    if named and os.path.exists(named):
        return [*system, Path(sys.prefix, name), Path(named)]
    return [*system, *user, Path(sys.prefix, name)]


def _uv_settings() -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for file in filter(os.path.isfile, _uv_files()):
        try:
            found = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError):
            raise _unreadable(file) from None
        for name, value in (found | found.get("pip", {})).items():
            settings[name] = value + settings.get(name, []) if isinstance(value, list) else value
    return settings


def _uv_files() -> list[Path]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if os.environ.get("UV_NO_CONFIG", "0").lower() not in ("", "0", "false"):
        return []
    folders = dict.fromkeys([Path("/etc"), *_system_folders(), _user_folder()])
    return [folder / "uv" / "uv.toml" for folder in folders]


def _uv_indexes(uv: Mapping[str, Any]) -> tuple[str | None, list[str]]:
    """The default index and the others."""
    entries = [entry for entry in uv.get("index", []) if not entry.get("explicit")]
    defaults = (_signed_in(entry) for entry in entries if entry.get("default"))
    extra = [*_uv_index_variables(), *(_signed_in(e) for e in entries if not e.get("default"))]
    return next(defaults, uv.get("index-url")), [*extra, *uv.get("extra-index-url", [])]


def _uv_index_variables() -> Iterator[str]:
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL"):
        yield from map(_without_name, os.environ.get(name, "").split())


def _without_name(index: str) -> str:
    """uv lets an index be given as `name=url`."""
    named = re.fullmatch(r"(?P<name>[\w.-]+)=(?P<url>.+)", index)
    return _signed_in(named.groupdict()) if named else index


def _signed_in(index: Mapping[str, str]) -> str:
    """The URL with the credentials that uv takes from UV_INDEX_<NAME>_USERNAME and _PASSWORD."""
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), "") for part in ("USERNAME", "PASSWORD")]
    url = index.get("url", "")
    return url.replace("://", f"://{':'.join(login)}@", 1) if any(login) else url


def _system_folders() -> list[Path]:
    if sys.platform == "win32":
        return [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"))]
    return [Path(each) for each in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]


def _user_folder() -> Path:
    moved = os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME")
    return Path(moved) if moved else Path.home() / ".config"


def _variable(*names: str) -> str | None:
    return next((_without_name(os.environ[name]) for name in names if os.environ.get(name)), None)


def _as_url(link: str) -> str:
    return link if "://" in link else Path(link).expanduser().absolute().as_uri()


def _as_path(path: str | None) -> str | None:
    return os.path.abspath(os.path.expanduser(path)) if path else None


def _host(address: str) -> str:
    return address.rpartition("://")[2].rstrip("/")


def _unreadable(file: Path) -> InputError:
    """The parser's own message is left out: it quotes the line, which may hold a password."""
    return InputError("settings-invalid", f"Cannot read the settings in {file}.", "Correct it.")
