"""What the command line loads before it knows of a cache miss."""

import subprocess
import sys


def test_build_starts_without_the_downloader_or_the_parser_of_requirements():
    script = "import sys, apex_build.cli.build; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    slow = {"apex_build.toolchain.download", "packaging.requirements", "packaging.tags", "logging"}
    assert slow.isdisjoint(loaded)
