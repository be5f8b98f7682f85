"""Says where the backend gets this apex-build from. Its name on PyPI is not ours."""

import io
import os
from importlib import metadata
from pathlib import Path

from apex_build.builder.wheel_writer import write_wheel
from apex_build.core.urls import without_secrets
from apex_build.core.version import installed_from
from apex_build.pipeline.identity import RULES, folder_of

_HEADING = "# The apex-build that builds the wheel, as pip takes it. Never its bare name.\n"
_WHEEL = b"Wheel-Version: 1.0\nGenerator: apex-build\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def tool_files() -> dict[str, bytes]:
    """Return tool.txt with this copy's URL or, if colleagues could reach none, with a wheel."""
    own = metadata.distribution("apex-build")
    if url := _remote_url():
        return {"tool.txt": f"{_HEADING}apex-build @ {url}\n".encode()}
    name = f"apex_build-{own.version}"
    info = {
        ".dist-info/METADATA": (own.read_text("METADATA") or "").encode(),
        ".dist-info/WHEEL": _WHEEL,
    }
    write_wheel(wheel := io.BytesIO(), name, _own_files() | info)
    file = f"{name}-py3-none-any.whl"
    return {"tool.txt": f"{_HEADING}./{file}\n".encode(), file: wheel.getvalue()}


def _remote_url() -> str | None:
    origin = installed_from()
    if (url := without_secrets(origin.get("url", "file:"))).startswith("file:"):
        return None
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url


def _own_files() -> dict[str, bytes]:
    """Read the installed package. In a checkout, patcher/ and patches/ lie beside it."""
    found = {"apex_build": Path(__file__).parents[2]}
    for name in RULES:
        found[f"apex_build/{name}"] = folder_of(name)
    return {
        f"{name}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for name, folder in found.items()
        for top, _, files in os.walk(folder, followlinks=True)
        for path in (Path(top, file) for file in files)
        if path.suffix != ".pyc"
    }
