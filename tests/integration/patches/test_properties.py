"""What holds for every rule, wherever its fault stands and however the file is saved."""

import ast
import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_build.patcher.apply import rewrite
from support.rules import RULES, examples, path_for, run_rule

seeded = settings(derandomize=True, max_examples=12, deadline=None, database=None)
each_rule = pytest.mark.parametrize("rule", RULES)

REWRITES = examples("rewrites")
# It edits the top of a file, not the fault's place, and another example's includes can settle it.
AT_THE_TOP = "missing-includes"
# These may insert lines above all other code.
INSERTING = ("cuda-removed", "legacy-macros", "lerp-clash", AT_THE_TOP)
PYTHON_FILLER = ["x=( 1,\n\t2 )  \n", "if a :\n    b ;c\n", "s = '''\n \\n'''\n", "y = 1 # é\n"]
CPP_FILLER = ["int  x=1'0;\t\n", "#define A \\\n 1\n", "char c = '\"';\n", "/* é\n ' */\n"]


def is_python(rule):
    return path_for(rule).endswith(".py")


def faults(rule):
    return st.sampled_from([example.before for example in REWRITES if example.rule == rule])


@st.composite
def surroundings(draw, rule):
    """Oddly laid out code, with the rule's own fault quoted in a comment and in a string."""
    fault = draw(faults(rule))
    lines = fault.replace("\\\n", "\n").splitlines(keepends=True)
    if is_python(rule):
        filler = [*PYTHON_FILLER, "".join(f"# {line}" for line in lines) + "pass\n"]
    else:
        filler = [*CPP_FILLER, "".join(f"// {line}" for line in lines), f'R"q({fault})q";\n']
    return "".join(draw(st.lists(st.sampled_from(filler), min_size=1, max_size=4)))


@each_rule
@seeded
@given(st.data())
def test_idempotent_and_other_bytes_are_kept(rule, data):
    head, tail = data.draw(surroundings(rule)), data.draw(surroundings(rule))
    before = (head + data.draw(faults(rule)) + tail).encode()
    after = run_rule(rule, before).content
    assert after != before
    if rule in INSERTING:
        lines = iter(after.splitlines())
        assert all(line in lines for line in head.encode().splitlines())  # in their order
        assert after.endswith(tail.encode())
    else:
        assert after.startswith(head.encode()) and after.endswith(tail.encode())
    assert run_rule(rule, after).content == after
    if is_python(rule):
        ast.parse(after, feature_version=(3, 6))


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "latin-1": lambda text: text.replace("coding: utf-8", "coding: latin-1").encode("latin-1"),
    "no final newline": lambda text: text.removesuffix("\n").encode(),
}


@each_rule
@seeded
@given(st.data(), st.sampled_from(list(SAVED_AS)))
def test_a_file_as_people_save_it_gives_the_clean_files_result(rule, data, style):
    head = "# coding: utf-8\nname = 'é'\n" if is_python(rule) else ""
    text = head + data.draw(faults(rule)) + data.draw(surroundings(rule))
    clean = run_rule(rule, text.encode()).content.decode()
    assert run_rule(rule, SAVED_AS[style](text)).content == SAVED_AS[style](clean)


@pytest.mark.parametrize("path", ["setup.py", "kernel.cu"])
@seeded
@given(st.data())
def test_rules_settle_together_in_any_order(path, data):
    pool = [e for e in REWRITES if path_for(e.rule) == path and e.rule != AT_THE_TOP]
    chosen = data.draw(st.lists(st.sampled_from(pool), min_size=2, unique_by=lambda e: e.rule))
    order = data.draw(st.permutations(list(RULES.values())))
    first = rewrite(path, "".join(example.before for example in chosen).encode(), order)
    assert set(first.applied) == {example.rule for example in chosen}
    assert rewrite(path, first.content, list(RULES.values())).content == first.content
