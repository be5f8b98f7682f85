"""Every rule against its before/after pairs in examples/."""

import re
from collections import Counter

import pytest

from support.rules import RULES, examples, run_rule


@pytest.mark.parametrize("example", examples("rewrites"), ids=str)
def test_rewrites(example):
    result = run_rule(example.rule, example.before.encode())
    # A line of `...` stands for inserted code, which the tests of behaviour run.
    parts = re.split(r"^\.\.\.\n", example.after, flags=re.MULTILINE)
    assert re.fullmatch("(?s:.*)".join(map(re.escape, parts)), result.content.decode())
    assert (result.applied, result.misses) == ((example.rule,), ())


@pytest.mark.parametrize("example", examples("keeps"), ids=str)
def test_keeps(example):
    result = run_rule(example.rule, example.before.encode())
    assert (result.content.decode(), result.applied, result.misses) == (example.before, (), ())


@pytest.mark.parametrize("example", examples("reports"), ids=str)
def test_reports(example):
    result = run_rule(example.rule, example.before.encode())
    assert result.content.decode() == example.before
    assert [miss.rule for miss in result.misses] == [example.rule]


@pytest.mark.parametrize("example", examples(), ids=str)
def test_crlf_changes_only_the_line_ends_of_the_result(example):
    unix = run_rule(example.rule, example.before.encode())
    dos = run_rule(example.rule, example.before.replace("\n", "\r\n").encode())
    assert dos.content == unix.content.replace(b"\n", b"\r\n")
    assert (dos.applied, dos.misses) == (unix.applied, unix.misses)


@pytest.mark.parametrize("rule", RULES)
def test_rule_has_as_many_examples_that_it_keeps_as_that_it_rewrites(rule):
    count = Counter(example.kind for example in examples() if example.rule == rule)
    assert count["keeps"] >= count["rewrites"] > 0
