"""pip and uv install from a published index."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

from support.records import TARGET, make_record, stock
from support.web import Page, serving

INSTALLERS = {
    "pip": ["pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir"],
    "uv": ["uv", "--no-config", "--no-cache", "pip"],
}


def for_this_python(arch="9.0", **changes):
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    target = replace(TARGET, python=python, abi="none", platform="any")
    return make_record(arch, target=replace(target, **changes))


def install(installer, line, target):
    """Run an install line, with no index or setting but its own."""
    kept = {k: v for k, v in os.environ.items() if not re.match("PIP_|UV_|.*_PROXY", k.upper())}
    python = ["--python", sys.executable] if installer == "uv" else []
    command = [*INSTALLERS[installer], *shlex.split(line)[1:], *python, "--target", target]
    return subprocess.run(
        [sys.executable, "-m", *command],
        env={**kept, "PIP_CONFIG_FILE": os.devnull},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("installer", INSTALLERS)
def test_the_line_on_the_page_installs_that_wheel_and_no_altered_one(
    index, cache, site, tmp_path, installer
):
    wanted = stock(cache, tmp_path, for_this_python("8.0"))
    for record in (for_this_python("9.0"), for_this_python("8.0", python="3.6")):
        stock(cache, tmp_path, record)
    with serving(site) as server:
        index("--url", server)
        line = Page(site / "index.html").install_line(wanted)
        done = install(installer, line, tmp_path / "env")
        assert done.returncode == 0, done.stderr
        assert wanted.version[-8:] in (tmp_path / "env/apex/__init__.py").read_text()

        [served] = site.rglob(wanted.filename)
        served.write_bytes(served.read_bytes()[:-2] + b"\x01\x00x")  # a zip comment
        done = install(installer, line, tmp_path / "second")
        assert done.returncode and "hash" in done.stderr.lower()


def test_without_a_url_the_line_installs_from_the_folder(index, cache, tmp_path):
    stock(cache, tmp_path, for_this_python())
    [wheel] = index()["wheels"]
    done = install("uv", wheel["install"], tmp_path / "env")
    assert (tmp_path / f"env/apex-{wheel['version']}.dist-info").is_dir(), done.stderr
