"""Reads the docs' links and commands, and writes their generated tables. Run it to update those."""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

from apex_build.cli import COMMANDS
from apex_build.patches import rules
from apex_build.pipeline.options import OPTIONS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = [ROOT / "README.md", ROOT / "docs/first-build.md", *sorted(ROOT.glob("docs/guides/*.md"))]
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_PROMPT = re.compile(r"(?m)^(?:\$|RUN(?: --mount=\S+)*) (.*)")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def _tokens(page):
    for block in MarkdownIt("js-default").parse(page.read_text("utf-8")):
        yield from (block, *(block.children or ()))


def links(page):
    return [token.attrs["href"] for token in _tokens(page) if token.type == "link_open"]


def anchors(page):
    """The names that GitHub gives the page's headings."""
    tokens = list(_tokens(page))
    titles = (tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def commands(page):
    """The lines of its code blocks that follow a prompt, or a Dockerfile's RUN."""
    blocks = (t.content for t in _tokens(page) if t.info in ("console", "dockerfile"))
    return [line for block in blocks for line in _PROMPT.findall(block.replace("\\\n", ""))]


def quoted_commands(page):
    """The calls of apex-build in its running text."""
    quoted = (token.content for token in _tokens(page) if token.type == "code_inline")
    return [text for text in quoted if text.startswith("apex-build ")]


def arguments(command):
    """What the command gives apex-build, or None if it starts another program."""
    program, *words = shlex.split(re.split(r" (?:&&|>) ", command)[0], comments=True)
    return words if program == "apex-build" else None


def _table(head, rows):
    cells = ([cell.replace("|", "\\|") for cell in row] for row in (head, *rows))
    first, *rest = (f"| {' | '.join(row)} |\n" for row in cells)
    return "".join([first, "|---" * len(head) + "|\n", *rest])


def _tables():
    options = (
        (f"`{each.usage} {'|'.join(each.choices)}".strip() + "`", f"`{each.variable}`", each.help)
        for each in OPTIONS.values()
    )
    repairs = (
        (f"`{rule.name}`" + "\\*" * rule.general + " (opt-in)" * rule.opt_in, rule.summary)
        for rule in rules()
    )
    return {
        "commands": _table(
            ("command", "what it does"), ((f"`{n}`", t) for n, t in COMMANDS.items())
        ),
        "options": _table(("option", "variable", "meaning"), options),
        "rules": _table(("rule", "what it does"), repairs),
    }


def regenerated(page):
    return _GENERATED.sub(lambda m: m[1] + _tables()[m[2]] + m[3], page.read_text("utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(page), "utf-8")
