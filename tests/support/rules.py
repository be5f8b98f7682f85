"""Running rules on snippets, and the examples in tests/unit/patches/examples."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from apex_build.patcher.apply import rewrite
from apex_build.patches import rules

RULES = {rule.name: rule for rule in rules()}
EXAMPLES_FOLDER = Path(__file__).parents[1] / "unit/patches/examples"


def path_for(name):
    return next(path for path in ("setup.py", "kernel.cu") if RULES[name].covers(path))


def run_rule(name, content):
    return rewrite(path_for(name), content, [RULES[name]])


def patched(code, *names):
    """The code after these rules, each of which must have had something to do."""
    result = rewrite(path_for(names[0]), dedent(code).encode(), [RULES[name] for name in names])
    assert (result.applied, result.misses) == (names, ())
    return result.content.decode()


def write_tree(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def read_tree(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


@dataclass(frozen=True)
class Example:
    """`=== rewrites|keeps|reports: title`, the code, and after `---` what it becomes."""

    rule: str
    kind: str
    title: str
    before: str
    after: str

    def __str__(self):
        return f"{self.rule}: {self.title}"


def examples(kind=None):
    found = []
    for file in sorted(EXAMPLES_FOLDER.glob("*.txt")):
        parts = re.split(r"^=== (\w+): (.*)\n", file.read_text("utf-8"), flags=re.MULTILINE)[1:]
        for its_kind, title, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            before, _, after = body.partition("---\n")
            found.append(Example(file.stem, its_kind, title, before, after))
    return [example for example in found if kind in (None, example.kind)]
