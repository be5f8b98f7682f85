"""The names, install lines and HTML of the indexes. Every value from a record is escaped."""

import hashlib
import json
import re
import shlex
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name

from apex_build.cache import Entry
from apex_build.core.secrets import names_of

SIGNATURE = '<meta name="generator" content="apex-build">'
_MOST_ARCHS_NAMED = 3


@dataclass(frozen=True)
class IndexedWheel:
    entry: Entry

    @property
    def index(self) -> str:
        """Name the wheel's index, which it shares only with wheels that serve the same purpose.

        They may differ in Python, platform and build tools. Users' scripts contain this name, so
        the way it is made must never change.
        """
        record, target = self.entry.record, self.entry.record.target
        codes = ".".join(arch.code for arch in record.archs)
        gpus = (
            f"sm{codes}" if len(record.archs) <= _MOST_ARCHS_NAMED else f"{len(record.archs)}archs"
        )
        words = [
            (record.revision.commit or record.revision.digest)[:8],
            f"torch{target.torch.partition('+')[0][:24]}",
            f"cu{target.cuda[:8].replace('.', '')}" if target.cuda else "cpu",
            *([gpus] if record.archs else []),
            self._fingerprint(),
        ]
        return "-".join(re.sub(r"[^a-z0-9.]", "_", word.lower()) for word in words)

    @property
    def project(self) -> str:
        return canonicalize_name(self.entry.filename.partition("-")[0])

    @property
    def path(self) -> str:
        return f"{self.index}/{self.project}/{self.entry.filename}"

    def install_line(self, base_url: str) -> str:
        """Return a pip command that cannot fall back on a PyPI project of the same name."""
        index_url, pin = f"{base_url}/{self.index}/", f"{self.project}=={self.entry.version}"
        return shlex.join(["pip", "install", "--no-deps", "--index-url", index_url, pin])

    def _fingerprint(self) -> str:
        record, target = self.entry.record, self.entry.record.target
        identity = [
            record.revision.digest,
            [target.torch, target.cuda, target.hip, target.cxx11_abi, target.torch_commit],
            sorted(map(str, record.archs)),
            sorted(record.extensions),
            [record.rules, record.user_patches, record.cuda_check_relaxed, *record.env],
        ]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]


def project_page(project: str, entries: Iterable[Entry]) -> str:
    links = [_link(f"{quote(e.filename)}#sha256={e.sha256}", e.filename) for e in entries]
    return _simple_page(f"Links for {project}", links)


def index_page(index: str, projects: Iterable[str]) -> str:
    return _simple_page(index, [_link(f"{project}/", project) for project in projects])


def is_page_of(folder_name: str, html: str) -> bool:
    """Tell whether we wrote `html` for an index or project folder of this name."""
    titles = (f"<title>{start}{escape(folder_name)}</title>" for start in ("", "Links for "))
    return SIGNATURE in html and any(title in html for title in titles)


def linked_files(html: str) -> dict[str, str]:
    """Return the SHA-256 of each file that a project page links to, by name."""
    links = re.findall(r'href="([^"]+)#sha256=([0-9a-f]{64})"', html)
    return {unquote(address): sha256 for address, sha256 in links}


def front_page(wheels: Sequence[IndexedWheel], url: str, *, guessed: bool) -> str:
    """Render the table of wheels. A browser replaces a guessed `url` with the page's own."""
    template = files("apex_build.cache.index").joinpath("front.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        signature=SIGNATURE,
        projects=escape(", ".join(sorted({wheel.project for wheel in wheels}))),
        guessed="true" if guessed else "false",
        rows="\n".join(_rows(wheel, url) for wheel in wheels),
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


def _rows(wheel: IndexedWheel, url: str) -> str:
    entry = wheel.entry
    cells = "".join(
        f"<td>{escape(a)} <small>{escape(b)}</small></td>\n" for a, b in _columns(entry)
    )
    download = _link(quote(wheel.path), f"{entry.size / 2**20:.1f} MiB")
    line = f'<code data-index="{escape(wheel.index)}">{escape(wheel.install_line(url))}</code>'
    return (
        f"<tbody><tr>{cells}<td>{download}</td></tr>\n"
        f'<tr><td colspan="8"><div>{line}<button hidden>Copy</button></div></td></tr></tbody>'
    )


def _columns(entry: Entry) -> list[tuple[str, str]]:
    """Return each column's text and its small print."""
    record, revision, target = entry.record, entry.record.revision, entry.record.target
    source = " ".join(filter(None, [record.package, revision.ref or revision.origin]))
    glibc = f", glibc {record.needs.glibc}+" if record.needs.glibc else ""
    rules = [rule.rule for rule in record.patches if rule.status == "applied"]
    skipped = [check.name for check in entry.checks if check.status == "skipped"]
    return [
        (source, " ".join([(revision.commit or revision.digest)[:8], *names_of(record.env)])),
        (target.torch, f"CUDA {target.cuda}" if target.cuda else "no CUDA"),
        (target.python, target.platform + glibc),
        (", ".join(map(str, record.archs)) or "none", ""),
        (", ".join(record.extensions) or "none", ""),
        (", ".join(rules) or "none", ", ".join(f"--patch {d[:8]}" for d in record.user_patches)),
        (
            time.strftime("%Y-%m-%d", time.gmtime(entry.built_at)),
            f"not checked: {', '.join(skipped)}" if skipped else "",
        ),
    ]
