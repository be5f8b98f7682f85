import gzip
import io
import json
import random
import re
import textwrap

import pytest

from apex_build.core.errors import InputError
from apex_build.diagnose import explain, explain_text
from support import logs

ERROR = b"nvcc fatal   : Unsupported gpu architecture 'compute_70'"


def read(data):
    return explain(io.BytesIO(data))


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True))


def cut(text, width):
    return "".join(f"{piece}\n" for piece in re.findall(f".{{1,{width}}}", text))


def docker(pieces):
    """Write the json-file driver's records. Like Go, it escapes the characters of HTML."""
    records = (json.dumps({"log": piece, "stream": "stderr"}) + "\n" for piece in pieces)
    return "".join(records).replace("<", r"\u003c").replace(">", r"\u003e").encode()


SAVED = {
    "docker": lambda text: docker(text.splitlines(True)),
    "docker with split lines": lambda text: docker(re.findall(".{1,30}\n?|\n", text)),
    "docker cut short": lambda text: docker(text.splitlines(True)) + b'{"log":"epo',
    "docker rotated": lambda text: gzip.compress(docker(text.splitlines(True))),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "gbk": lambda text: text.encode("gbk"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip members": lambda text: b"".join(map(gzip.compress, text.encode().splitlines(True))),
    "gzip unfinished": lambda text: gzip.compress(text.encode())[:-8],
    "gzip utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "nfs hole inside": lambda text: text.encode().replace(b"\n", b"\n" + b"\0" * 999, 1),
    "nfs hole": lambda text: b"\0" * 5000 + text.encode(),
}
DECORATED = {
    "colours": lambda text: re.sub(r"\w+", "\x1b[01;31m\x1b[K\\g<0>\x1b[m", text),
    "progress": prefixed(" 10%|█  | 1/9\r"),
    "progress after": lambda text: text.replace("\n", "\rfit:  9%|#  | 1/9 [00:01<00:08, 1it/s]\n"),
    "progress before": prefixed("\rfit:  9%|#  | 1/9 [00:01<00:08, 1it/s]"),
    "progress of git": prefixed("Receiving objects:  9% (1/9)\rReceiving objects: 22% (2/9)\r"),
    "compose": prefixed("apex-1  | "),
    "gitlab": prefixed("2025-03-04T05:06:07.123456Z 01E "),
    "pdsh": prefixed("gpu-07: "),
    "pdsh by address": prefixed("10.0.0.7: [rank3]: "),
    "gh": prefixed("test (3.11)\tInstall apex\t2025-03-04T05:06:07.1234567Z "),
    "rank": prefixed("[rank3]: "),
    "docker": prefixed("#12 41.07 "),
    "ci": prefixed("2025-03-04T05:06:07.1234567Z [default0]:"),
    "jenkins": prefixed("[2025-03-04T05:06:07.123Z] "),
    "srun": prefixed("12: "),
    "ray": prefixed("(Worker pid=412) "),
    "markdown": prefixed("> > "),
    "quotes": lambda text: re.sub(r"'(\w+)'", "\u2018\\1\u2019", text),
}


@pytest.fixture(params=logs.WHOLE_FAILURES)
def log(request):
    text = logs.WHOLE_FAILURES[request.param]
    assert explain_text(text)[0].id == request.param
    return text


def verdict(findings):
    return [(finding.id, finding.cause, finding.fix) for finding in findings]


@pytest.mark.parametrize("way", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(log, way):
    assert read(SAVED[way](log)) == explain_text(log)


@pytest.mark.parametrize("way", DECORATED)
def test_decoration_changes_nothing_even_on_wrapped_lines(log, way):
    assert verdict(explain_text(DECORATED[way](log))) == verdict(explain_text(log))
    if way != "quotes":
        assert verdict(explain_text(DECORATED[way](cut(log, 61)))) == verdict(explain_text(log))


def test_the_name_of_a_step_blames_nobody():
    log = "  File \"/env/timm/layers.py\", line 6, in f\nNo module named 'torch._six'\n"
    assert explain_text(DECORATED["gh"](log)) == ()


@pytest.mark.parametrize("line", ["cc1plus: out of memory", "libc10.so: cannot open shared object"])
def test_a_programs_name_is_no_prefix(line):
    assert explain_text(line)[0].evidence == (f"line 1: {line}",)


def test_lines_may_be_wrapped_anywhere(log):
    for width in range(40, 130, 7):
        assert verdict(explain_text(cut(log, width))) == verdict(explain_text(log)), width


def test_lines_may_be_wrapped_between_words():
    wrapped = "\n".join(textwrap.fill(line, 50) for line in logs.MINOR_MISMATCH.splitlines())
    assert verdict(explain_text(wrapped)) == verdict(explain_text(logs.MINOR_MISMATCH))


def test_several_logs_are_one_failure(tmp_path):
    first, second = tmp_path / "out.log", tmp_path / "err.log"
    lines = logs.MINOR_MISMATCH.splitlines(True)
    first.write_text("".join(lines[:4]))
    second.write_text("".join(lines[4:]))
    (finding,) = explain(first, str(second))
    assert finding.id == "cuda-minor-mismatch"
    assert [line.split(": ")[0] for line in finding.evidence] == [
        f"{first}, line 4",
        f"{second}, line 3",
    ]


def test_evidence_holds_no_control_characters_or_credentials():
    line = b"\x1b]0;title\x07\x08\x1bc https://me:hunter2@host/x \xc2\x9b\xe2\x80\xae" + ERROR
    (evidence,) = read(line)[0].evidence
    assert evidence.isprintable()
    assert "hunter2" not in evidence


@pytest.mark.parametrize(
    ("data", "id"),
    [
        (b"", "log-empty"),
        (b"\xff\xfe \0\n\0", "log-empty"),
        (gzip.compress(b""), "log-empty"),
        (random.Random(0).randbytes(4000), "log-unreadable"),
        (b"PK\x03\x04 build.log", "log-unreadable"),
        (b"\x1f\x8b not gzip at all", "log-unreadable"),
    ],
    ids=range(6),
)
def test_what_is_no_log_is_refused(data, id):
    with pytest.raises(InputError) as refusal:
        read(data)
    assert refusal.value.finding.id == id
