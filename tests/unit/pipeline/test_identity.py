"""The digests that identify the code which makes a wheel."""

import ast
import re

import pytest

from apex_build.pipeline import identity
from apex_build.pipeline.identity import files_matching, without_prose

PATTERNS = (*identity.RULES, *identity.EVERY_BUILD, *identity.FAST_ENGINE)
CODE = '''"""A rule."""

import re

TEXT = """
# kept

"""


def edit(line):
    """Edit it."""
    # Why.
    return re.sub("#", {"a": """b"""}["a"], line)  # How.
'''


def meaning(code):
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if hasattr(node, "body") and not isinstance(node, ast.Lambda | ast.IfExp):
            first = node.body[0] if node.body else None
            if isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant):
                del node.body[0]
    return ast.dump(tree)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A rule.", "Another.\n\nWith more.\n"),
        ('    """Edit it."""\n', ""),
        ("# Why.", '# It\'s "so".\n    # Indeed.'),
        ("  # How.", ""),
        ("import re\n", "# A remark.\n\nimport re\n\n\n"),
    ],
)
def test_prose_does_not_count(old, new):
    assert old in CODE
    assert without_prose(CODE.replace(old, new)) == without_prose(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# kept", "# other"),
        ("kept\n\n", "kept\n"),
        ('"#"', '"##"'),
        ('"b"', '"c"'),
        ("sub", "subn"),
    ],
)
def test_code_and_strings_count(old, new):
    assert without_prose(CODE.replace(old, new)) != without_prose(CODE)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_nothing_but_prose_is_removed_from_the_real_files(pattern):
    files = files_matching(pattern)
    assert files
    for code in (file.read_text() for file in files if file.suffix == ".py"):
        # A class may have had only a docstring.
        stripped = re.sub(r"(?m)^(class .*:)\n(?=\S)", r"\1 ...\n", without_prose(code))
        assert meaning(stripped) == meaning(code)
