import json
import shlex

import pytest

from apex_build.core import process
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Note, listening, notify
from apex_build.core.secrets import digest, hide, is_plain, mask, with_digests


@pytest.mark.parametrize(
    "value",
    ["", "1", "TRUE", "Release", "openblas", "80;90", "8.0 9.0+PTX", "-O3 -g", "-std=c++17 -DX=1"],
)
def test_plain_values(value):
    assert is_plain("TOKENIZERS_OPTION", value)
    assert not is_plain("HF_TOKEN", value) and not is_plain("db_pass", value)


@pytest.mark.parametrize(
    "value",
    [
        "hunter2",
        "aBcDeF",
        "12345678",
        "hf_abcdef",
        "open sesame",
        "/a/b",
        "-DAPI_KEY=abc",
        "-Dx=a1b2",
    ],
)
def test_values_that_may_be_secrets(value):
    assert not is_plain("OPTION", value)


@pytest.mark.parametrize("value", ["s3cr3t", "s3'c\"r$t\\x", "s3cr3t and s3cond", "s3cr3t\ns3cond"])
@pytest.mark.parametrize(
    "quote", [str, repr, json.dumps, shlex.quote, lambda v: v.replace("$", "$$")]
)
def test_a_value_is_masked_however_it_is_quoted(value, quote):
    hide("X", value)
    masked = mask(f"-DX={quote(value)}")
    assert "${X}" in masked and "s3" not in masked
    assert not any("s3" in mask(line) for line in value.splitlines())


def test_what_is_left_as_it_is():
    for name, value in [("A", "Release"), ("B", "-O3 -I/opt/x"), ("AUTH", "1"), ("KEYS", "KEYS")]:
        hide(name, value)
    assert mask(mask("Release 2.1 -O3 -I/opt/x2 KEYS")) == "Release 2.1 ${B}2 ${KEYS}"
    assert mask("-O3 -c -I/opt/x") == "-O3 -c ${B}"


def test_logs_events_and_errors_are_masked_and_a_programs_output_is_not(tmp_path):
    hide("X", "s3cr3t")
    assert process.run(["echo", "-DX=s3cr3t"], log=tmp_path / "log").output == "-DX=s3cr3t\n"
    assert (tmp_path / "log").read_text() == "$ echo -DX=${X}\n-DX=${X}\n"
    with listening((events := []).append):
        notify(Note("s3cr3t"))
    assert events == [Note("${X}")]
    assert "s3cr3t" not in repr(ApexBuildError("id", "s3cr3t", "s3cr3t", ("s3cr3t",)))


def test_digests():
    assert digest("abc").startswith("sha256:ba7816bf")
    assert with_digests(with_digests(["A=b=c"])) == (f"A={digest('b=c')}",)
