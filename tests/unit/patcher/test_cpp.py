"""Where lines are inserted for the code that needs them."""

import pytest

from apex_build.patcher.cpp import CppRule, rewrite_cpp


def insert(file):
    if not any(file.find("HERE")):
        yield file.insert_above([user for [user] in file.find("use")], "HERE")


@pytest.mark.parametrize(
    "lines",
    [
        "// licence|HERE|int a = use;",
        "#include <a>|#include <b>|HERE|int a = use;|#include <c>",
        "#ifndef GUARD|#define GUARD|#include <a>|HERE|int a = use;|#endif",
        "#if A|#include <a>|#else|#include <b>|#endif|HERE|int a = use;",
        "#include <a>|HERE|#if A|#include <b>|int a = use;|#else|int b = use;|#endif",
        "#if A|#include <a>|HERE|#if B|int a = use;|#endif|int b = use;|#endif",
        "#include <a>|HERE|namespace n {|#include <b>|int a = use;|}",
        "#include <a>|HERE|#if A|__device__|#endif|int f() { return use; }",
    ],
)
def test_lines_go_after_the_last_include_that_all_their_users_see(lines):
    after = lines.replace("|", "\n") + "\n"
    rule = CppRule(name="insert", summary="", trigger="", edits=insert)
    assert rewrite_cpp(after.replace("HERE\n", "").encode(), [rule]).content.decode() == after
