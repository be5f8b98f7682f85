"""The patcher by itself, with rules made up for the purpose."""

import libcst as cst
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_build.patcher.cpp import CppFile, CppRule, Splice, rewrite_cpp
from apex_build.patcher.python import PythonRule, rewrite_python
from apex_build.patcher.rule import EndlessRuleError
from apex_build.patcher.syntax import Replace


def renaming(old, new):
    def python(file):
        return [Replace(name, cst.Name(new)) for name in file.find(cst.Name) if name.value == old]

    def cpp(file):
        return [Splice(token, token, new) for [token] in file.find(old)]

    common = {"name": "rename", "summary": "", "trigger": old}
    return PythonRule(**common, edits=python), CppRule(**common, edits=cpp)


def test_tokens():
    code = '#include "a b.h"\nx->y::z(1\'0, 1e-3f, L"\\"", \'"\', R"(")") /* c */ // d\\\ne\n;'
    texts = " ".join(token.text for token in CppFile(code).tokens)
    assert texts == '#include <a b.h> x -> y :: z ( 1\'0 , 1e-3f , L"\\"" , \'"\' , R"(")" ) ;'


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"\"'\\/*()R\n\r #1\xe9", " old ", "/*", "//"])))
def test_any_bytes_survive_a_cpp_rule_and_its_inverse(pieces):
    content = "".join(pieces).encode("latin-1")
    there = rewrite_cpp(content, [renaming("old", "new")[1]]).content
    assert rewrite_cpp(there, [renaming("new", "old")[1]]).content == content


def test_mixed_line_endings_are_kept():
    result = rewrite_python(b"old = 1\r\nb = 2\nif old:\r\n\tpass\n", [renaming("old", "new")[0]])
    assert result.content == b"new = 1\r\nb = 2\nif new:\r\n\tpass\n"


@pytest.mark.parametrize("layout", [b"try: pass\nexcept E :\n  pass\n", b"\\\n\n", b"\f\n \fx\n"])
def test_layout_is_kept_or_the_file_is_reported(layout):
    before = b"old\n" + layout
    result = rewrite_python(before, [renaming("old", "new")[0]])
    assert result.content == (before if result.misses else b"new\n" + layout)


def test_a_rule_that_never_settles_is_a_bug_not_a_hang():
    python, cpp = renaming("same", "same")
    with pytest.raises(EndlessRuleError):
        rewrite_python(b"same", [python])
    with pytest.raises(EndlessRuleError):
        rewrite_cpp(b"same", [cpp])
