import pytest

from support.rules import patched

SETUP_PY = """
def read(text, default):
    exec(text)
    return locals().get("found", default)
"""


@pytest.mark.parametrize("forgets", [False, True], ids=["as this Python", "as Python 3.13"])
def test_each_call_reads_what_its_own_exec_defined(forgets):
    scope = {"locals": dict} if forgets else {}
    exec(patched(SETUP_PY, "exec-locals"), scope)
    assert scope["read"]("found = default + 1", 1) == 2
    assert scope["read"]("other = 3", 1) == 1
