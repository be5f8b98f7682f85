"""The HTML of the indexes. Every value from a record passes through `escape`."""

import time
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from urllib.parse import quote

from apex_build.cache import Entry
from apex_build.cache.index.offer import Offer
from apex_build.core.record import Record

SIGNATURE = '<meta name="generator" content="apex-build">'


def file_url(folder: Path) -> str:
    return folder.resolve().as_uri()


def project_page(project: str, entries: Iterable[Entry]) -> str:
    links = [_link(f"{quote(e.filename)}#sha256={e.sha256}", e.filename) for e in entries]
    return _simple_page(f"Links for {project}", links)


def index_page(index: str, projects: Iterable[str]) -> str:
    return _simple_page(index, [_link(f"{project}/", project) for project in projects])


def front_page(offers: Sequence[Offer], url: str, *, guessed: bool) -> str:
    """A browser replaces a guessed `url` with the address at which it found the page."""
    template = files("apex_build.cache.index").joinpath("front.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        signature=SIGNATURE,
        guessed="true" if guessed else "false",
        rows="\n".join(_rows(offer, url) for offer in offers),
    )


def _simple_page(title: str, links: Iterable[str]) -> str:
    lines = [
        '<!DOCTYPE html>\n<html><head><meta charset="utf-8">',
        f'<meta name="pypi:repository-version" content="1.0">{SIGNATURE}',
        f"<title>{escape(title)}</title></head><body>",
        *(f"{link}<br>" for link in links),
        "</body></html>\n",
    ]
    return "\n".join(lines)


def _link(address: str, text: str) -> str:
    return f'<a href="{escape(address)}">{escape(text)}</a>'


def _rows(offer: Offer, url: str) -> str:
    entry = offer.entry
    cells = "".join(_cell(*pair) for pair in _facts(entry))
    download = _link(quote(offer.path), f"{entry.size / 2**20:.1f} MiB")
    line = f'<code data-index="{escape(offer.index)}">{escape(offer.install_line(url))}</code>'
    return (
        f"<tbody><tr>{cells}<td>{download}</td></tr>\n"
        f'<tr><td colspan="8"><div>{line}<button hidden>Copy</button></div></td></tr></tbody>'
    )


def _cell(text: str, detail: str) -> str:
    return f"<td>{escape(text)} <small>{escape(detail)}</small></td>\n"


def _facts(entry: Entry) -> list[tuple[str, str]]:
    """Each column's text, and the small print below it."""
    record, revision, target = entry.record, entry.record.revision, entry.record.target
    glibc = f", glibc {record.needs.glibc}+" if record.needs.glibc else ""
    skipped = [check.name for check in entry.checks if check.status == "skipped"]
    return [
        (revision.ref or revision.origin, (revision.commit or revision.digest)[:8]),
        (target.torch, f"CUDA {target.cuda}" if target.cuda else "no CUDA"),
        (target.python, target.platform + glibc),
        (", ".join(map(str, record.archs)) or "none", ""),
        (", ".join(record.extensions) or "none", ""),
        _patches(record),
        (
            time.strftime("%Y-%m-%d", time.gmtime(entry.built_at)),
            f"not checked: {', '.join(skipped)}" if skipped else "",
        ),
    ]


def _patches(record: Record) -> tuple[str, str]:
    rules = [rule.rule for rule in record.patches if rule.status == "applied"]
    own = ", ".join(f"--patch {digest[:8]}" for digest in record.user_patches)
    return ", ".join(rules) or "none", own
