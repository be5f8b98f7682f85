"""`apex-build index DIR`: publishes cached wheels as static package indexes."""

import argparse
import re
from pathlib import Path
from urllib.parse import quote

from apex_build.cache.index.publish import publish
from apex_build.cache.storages.locations import open_storages
from apex_build.cli.cache import add_cache_option
from apex_build.cli.outcome import Outcome
from apex_build.core.events import Note, notify
from apex_build.core.text import counted, redact
from apex_build.core.urls import MISTYPED, is_mistyped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="new, or from an earlier run")
    parser.add_argument("--url", type=_url, help="where DIR will be served, for the install lines")
    add_cache_option(parser)


def run(args: argparse.Namespace) -> Outcome:
    folder = args.folder.absolute()
    published = publish(open_storages(args.cache), folder, args.url)
    url = args.url or folder.resolve().as_uri()
    wheels = [
        {
            "filename": wheel.entry.filename,
            "sha256": wheel.entry.sha256,
            "version": wheel.entry.version,
            "index": wheel.index,
            "install": wheel.install_line(url),
        }
        for wheel in published
    ]
    count = counted(len(published), "wheel")
    notify(Note(f"Indexed {count}. The front page has the install line of each."))
    page = str(folder / "index.html")
    return Outcome({"page": page, "wheels": wheels}, page)


def _url(text: str) -> str:
    """Parse --url, dropping credentials because the page is public."""
    if not re.match(r"https?://[^/]|file:///", text):
        raise argparse.ArgumentTypeError("it must start with https://, http:// or file:///")
    if is_mistyped(text):
        raise argparse.ArgumentTypeError(f"it {MISTYPED}")
    return quote(redact(text).rstrip("/"), safe=":/%[]")
