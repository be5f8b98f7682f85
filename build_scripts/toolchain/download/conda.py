"""Installs conda-forge packages into a prefix, using the mirror and proxy in .condarc."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from apex_build.core import process
from apex_build.core.events import Notify, Progress
from apex_build.toolchain.download.download_errors import (
    download_error,
    offline_error,
    settings_error,
)
from apex_build.toolchain.download.wheels import scratch_in

_CHANNEL = "conda-forge"
_INSTALLER = Path(__file__).with_name("rattler_install.py")


def subdir() -> str | None:
    """Return conda's name for this platform, or None if we fetch nothing for it."""
    names = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
    return names.get(platform.machine()) if sys.platform == "linux" else None


def create_prefix(
    prefix: Path, specs: Sequence[str], *, offline: bool, notify: Notify, log: Path, purpose: str
) -> None:
    """Install `specs` into `prefix`. rattler checks hashes and runs no package's scripts."""
    if offline:
        raise offline_error(purpose)

    def report_progress(line: str) -> None:
        if fetched := re.fullmatch(r"fetched (\d+) of (\d+) MB", line):
            notify(Progress(int(fetched[1]), int(fetched[2]), "MB"))

    with scratch_in(prefix) as scratch:
        result = process.run(
            [sys.executable, _INSTALLER, prefix.absolute(), scratch, *specs],
            env=_environment(_condarc()) | {"TMPDIR": str(scratch)},
            log=log,
            on_line=report_progress,
        )
    if not result.ok:
        raise download_error(result, purpose, log)


def _environment(settings: dict[str, Any]) -> dict[str, str]:
    """Return the variables that give rattler its channel, proxies and certificates."""
    env = os.environ | {"CHANNEL_URL": os.path.expandvars(_channel_url(settings))}
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        if scheme in ("http", "https") and proxy:
            env[f"{scheme}_proxy"] = env[f"{scheme.upper()}_PROXY"] = os.path.expandvars(proxy)
    bundles = (settings.get("ssl_verify"), env.get("SSL_CERT_FILE"), env.get("REQUESTS_CA_BUNDLE"))
    for bundle in (os.path.expanduser(each) for each in bundles if isinstance(each, str)):
        if os.path.exists(bundle):
            return env | {"SSL_CERT_DIR" if os.path.isdir(bundle) else "SSL_CERT_FILE": bundle}
    return env


def _channel_url(settings: dict[str, Any]) -> str:
    """Return the conda-forge mirror that the settings name, else the channel's plain name."""
    urls = [
        *(settings.get("mirrored_channels") or {}).get(_CHANNEL, ()),
        *(settings.get("custom_multichannels") or {}).get(_CHANNEL, ()),
        *(c for c in settings.get("channels") or () if str(c).rstrip("/").endswith(f"/{_CHANNEL}")),
    ]
    base = (settings.get("custom_channels") or {}).get(_CHANNEL) or settings.get("channel_alias")
    if urls:
        return str(urls[0])
    return f"{str(base).rstrip('/')}/{_CHANNEL}" if base else _CHANNEL


def _condarc() -> dict[str, Any]:
    import yaml

    settings: dict[str, Any] = {}
    for file in filter(os.path.isfile, _condarc_files()):
        try:
            settings |= yaml.safe_load(file.read_bytes()) or {}
        except (OSError, TypeError, ValueError, yaml.YAMLError):
            raise settings_error(file) from None
    for name in ("channel_alias", "ssl_verify"):
        if value := os.environ.get(f"CONDA_{name.upper()}"):
            settings[name] = value
    return settings


def _condarc_files() -> list[Path]:
    """Return the settings files of conda and mamba, lowest precedence first."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    base = [Path(exe).parent.parent] if (exe := os.environ.get("CONDA_EXE")) else []
    active = [Path(prefix)] if (prefix := os.environ.get("CONDA_PREFIX")) else []
    shared = [Path("/etc/conda"), Path("/var/lib/conda"), *base, config / "conda"]
    files: list[Path] = []
    for folder in (*shared, Path.home() / ".conda", Path.home(), *active):
        files += [folder / ".condarc", folder / "condarc", folder / ".mambarc"]
        files += sorted(folder.glob("condarc.d/*.y*ml"))
    return files + [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if name in os.environ]
