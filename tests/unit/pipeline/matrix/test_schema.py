"""From a matrix file to its cells: schema.py, with expansion.py."""

import json
from pathlib import Path

import pytest

from apex_build.core.arch import Arch
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.pipeline.matrix.cell import KEYS
from apex_build.pipeline.matrix.expansion import expand
from apex_build.pipeline.matrix.schema import read
from apex_build.pipeline.options import Request
from support.events import listen
from support.project import ROOT
from support.records import Events

EXAMPLE = (ROOT / "examples/matrix.toml").read_text()


@pytest.fixture
def cells(tmp_path):
    def cells(content, base=None, flags=None, notify=None):
        file = tmp_path / "matrix.toml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        if notify:
            listen(notify)
        return expand(read(file), base or {}, flags or {})

    return cells


def column(cells, *keys):
    return [" ".join(cell.shown(key) for key in keys) for cell in cells]


def refs(count):
    return f"ref = {json.dumps([f'r{n}' for n in range(count)])}\n"


def test_the_example_is_the_product_less_exclusions_plus_inclusions(cells):
    assert column(cells(EXAMPLE), "python", "torch", "arch", "ext") == [
        "3.11 2.8.0 8.0 cpp_ext,cuda_ext",
        "3.11 2.8.0 9.0+PTX cpp_ext,cuda_ext",
        "3.12 2.8.0 8.0 cpp_ext,cuda_ext",
        "3.12 2.8.0 9.0+PTX cpp_ext,cuda_ext",
        "3.12 2.14.1 8.0 cpp_ext,cuda_ext",
        "3.12 2.14.1 9.0+PTX cpp_ext,cuda_ext",
        "3.12 2.14.1 10.0 cpp_ext,cuda_ext,xentropy",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        EXAMPLE.encode("utf-8-sig"),
        EXAMPLE.replace("\n", "\r\n").encode("utf-16"),
        EXAMPLE.replace("\n", "\r").encode(),
        EXAMPLE.replace("version = 1", "").rstrip().encode(),
    ],
    ids=["bom", "powershell", "cr", "no version"],
)
def test_how_a_file_was_saved_changes_nothing(cells, saved):
    assert cells(saved) == cells(EXAMPLE)


def test_cells_that_share_objects_are_neighbours(cells):
    found = cells("""
        [matrix]
        ext = ["all", "cpp_ext,cuda_ext"]
        arch = ["9.0", "8.0"]
        torch = ["2.8.0", "2.6.0"]
        [[include]]
        torch = "2.8.0"
        arch = "9.0"
        ext = "cpp_ext"
    """)
    assert column(found, "torch", "arch", "ext")[:6] == [
        "2.8.0 9.0 cpp_ext",
        "2.8.0 9.0 cpp_ext,cuda_ext",
        "2.8.0 9.0 all",
        "2.8.0 8.0 cpp_ext,cuda_ext",
        "2.8.0 8.0 all",
        "2.6.0 9.0 cpp_ext,cuda_ext",
    ]


def test_two_spellings_are_one_value(cells):
    found = cells("""
        [matrix]
        torch = "2.6"
        arch = ["8.0", "A100", "sm_90", ["8.0", "9.0"]]
        [defaults]
        ext = ["cuda_ext", "cpp_ext"]
        [[exclude]]
        torch = "2.6.0+cu124"
        arch = "H100"
        ext = "cpp_ext cuda_ext"
    """)
    assert column(found, "arch") == ["8.0", "8.0,9.0"]


def test_an_exclusion_that_does_nothing_is_a_warning(cells):
    events = Events()
    listen(events.append)
    cells('[matrix]\narch = ["8.0"]\n[[exclude]]\narch = "9.0"')
    assert "[[exclude]] number 1 matches no cell" in events[0].text


def test_a_flag_beats_the_file_which_beats_a_variable(cells):
    text = '[defaults]\njobs = 2\nengine = "fast"\n[[include]]\narch = "8.0"'
    base = {"jobs": 1, "engine": "reference", "arch": "9.0", "ref": "main"}
    (cell,) = cells(text, base, {"jobs": 3})
    assert cell.request == Request(jobs=3, engine="fast", arch=(Arch(8, 0),), ref="main")


def test_paths_start_from_the_files_folder(cells, tmp_path):
    (cell,) = cells("""
        [[include]]
        source = "apex"
        patch = "fix.diff"
        python = "envs/one"
        cxx = "g++-12"
        cuda_home = "~/cuda"
        cache = ["wheels", "s3://bucket/apex"]
    """)
    assert cell.request == Request(
        source=str(tmp_path / "apex"),
        patches=(tmp_path / "fix.diff",),
        python=str(tmp_path / "envs/one"),
        cxx="g++-12",
        cuda_home=Path.home() / "cuda",
        cache=(str(tmp_path / "wheels"), "s3://bucket/apex"),
    )


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ("[matrix]\npython = [3.10]", "python 3.10 without quotes", 'Write "3.10"'),
        ("[[exclude]]\nref = 25.10", "[[exclude]] number 1 has ref 25.10", 'Write "25.10"'),
        ("[matrix]\narch = [90]", "arch 90 without quotes", 'Write "90"'),
        ("[matrix]\ntorch = [2.6.0]", "line 2", "straight quotes"),
        ("[matrix]\ntorch = [“2.6.0”]", "line 2", "straight quotes"),
        ('[matrix]\narch\xa0= ["8.0"]', "line 2", "no-break space"),
        ("```toml\n[matrix]", "line 1", "Markdown fences"),
        ('[matrix]\npyhton = ["3.10"]', "'pyhton'", "Did you mean 'python'?"),
        ('[default]\next = "all"', "'default'", "Did you mean 'defaults'?"),
        ('arch = ["8.0"]', "the top level", "Move it to [matrix]"),
        ('[matrix]\nsource = ["a"]', "'source'", "Move it to [defaults]"),
        ("[matrix]\nversion = 1", "'version'", "above the first table"),
        ('[exclude]\narch = "8.0"', "not a list of tables", "[[exclude]]"),
        ("[[exclude]]", "is empty", "Give it a setting"),
        ("[matrix]\narch = []", "empty list for arch", "leave it out"),
        ('[matrix]\nref = [" "]', "empty ref", "leave it out"),
        ('[defaults]\ntorch = ["2.6", "2.8"]', "several values", "belong in [matrix]"),
        ('[defaults]\njobs = "4"', "jobs = 4", "unquoted"),
        ('[defaults]\nallow-cuda-minor-mismatch = "no"', "= no", "true or false"),
        ('[defaults]\nengine = "quick"', "'quick'", "fast or reference"),
        ('[defaults]\nsource = "C:\\new"', "control character", "single quotes"),
        ('[defaults]\ncuda-home = "a"\ncuda_home = "b"', "cuda-home twice", "Leave one"),
        ('[matrix]\narch = ["ampre"]', "'ampre'", "Did you mean"),
        ('[matrix]\ntorch = ["latest"]', "not a version", "2.6.0"),
        ('[matrix]\npython = ["3.12"]', "needs a torch", "Add torch"),
        ('version = "1"', "format's number", "version = 1"),
        ("", "has no cells", "under [matrix]"),
        (b"\n# caf\xe9", "Line 2", "Save the file as UTF-8"),
        pytest.param("#" * 2**21, "larger than 1 MiB", "Check", id="huge"),
        ("[matrix]\narch = [1e" + "9" * 30 + "]", "not TOML", ""),
        pytest.param("a = " + "[" * 5000, "not TOML", "", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_fix(cells, text, cause, fix):
    with pytest.raises(InputError) as raised:
        cells(text)
    assert "matrix.toml" in raised.value.finding.cause
    assert cause in raised.value.finding.cause
    assert fix in raised.value.finding.fix


def test_a_newer_format_is_not_guessed_at(cells):
    with pytest.raises(UnsupportedError, match="Upgrade apex-build"):
        cells("version = 2\n[something]")


def test_a_thousand_cells_is_the_limit(cells):
    assert len(cells(f'[matrix]\n{refs(1001)}[[exclude]]\nref = "r0"')) == 1000
    with pytest.raises(InputError, match="1,001 cells"):
        cells(f"[matrix]\n{refs(1001)}")


def test_a_vast_product_is_refused_without_being_listed(cells):
    lists = "".join(refs(1000).replace("ref", key) for key in ("ref", "ext", "python"))
    with pytest.raises(InputError, match="1,000,000,000 combinations"):
        cells(f"[matrix]\n{lists}")


def test_each_key_is_a_build_option_and_documented():
    manual = (ROOT / "docs/reference/matrix.md").read_text()
    for name, option in KEYS.items():
        assert option.flag == f"--{name}"
        assert f"`{name}`" in manual
