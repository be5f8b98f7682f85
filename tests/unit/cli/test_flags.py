"""Repeated options, and apex's own flags and variables."""

import os
import shlex

import pytest

from apex_build import cli
from apex_build.cli.flags import build_request
from apex_build.cli.repeats import warn_of_replaced
from support.events import listen

CORE = ("cpp_ext", "cuda_ext")


@pytest.fixture
def typed(monkeypatch):
    """Parse a line as a shell would, and return the Request with all that was said about it."""

    def parse(line):
        words = shlex.split(line)
        variables = [word for word in words if word.startswith(("APEX_", "MAX_JOBS"))]
        monkeypatch.setattr(os, "environ", dict(word.split("=") for word in variables))
        args, events = cli._parse(words[len(variables) :]), []
        listen(events.append)
        warn_of_replaced(args)
        listen(events.append)
        return build_request(args), " ".join(event.text for event in events)

    return parse


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("--ext cpp_ext --ext cuda_ext,bnp", "--ext bnp,cpp_ext,cuda_ext"),
        ("download --arch 8.0 --arch=H100 --arch 8.0", "--arch 8.0,9.0"),
        ("--ext all --ext bnp", "--ext all"),
        ("--ref v1 --ref v1 --arch auto --arch auto", "--ref v1 --arch auto"),
        ("--cpp_ext --cuda_ext --fast_layer_norm", "--ext cpp_ext,cuda_ext,fast_layer_norm"),
        ("--xentropy --ext cpp_ext --parallel 3", "--ext cpp_ext,xentropy --jobs 3"),
        ("--global-option=--cpp_ext --global-option --fmha", "--ext cpp_ext,fmha"),
        ("--config-settings '--build-option=--bnp --parallel 2'", "--ext bnp --jobs 2"),
        ("--config-settings=--build-option=--bnp -C--global-option=--fmha", "--ext bnp,fmha"),
        ("--install-option=--bnp --out 'a b'", "--ext bnp --out='a b'"),
    ],
)
def test_spellings_of_one_request(typed, line, meaning):
    assert typed(line) == (typed(meaning)[0], "")


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("--jobs 2", "--jobs 4"),
        ("--arch auto", "--arch 9.0"),
        ("--ext bnp", "--ext none"),
        ("--source https://me:secret@example.invalid/a", "--source b"),
    ],
)
def test_a_value_that_is_replaced_gets_a_warning(typed, earlier, later):
    request, said = typed(f"{earlier} {later}")
    assert request == typed(later)[0]
    assert said.startswith(later.split()[0]) and "secret" not in said


def test_every_command_treats_repeats_alike():
    args = cli._parse(shlex.split("verify a.whl --arch 8.0 --arch 9.0 --ext a --ext b"))
    assert (args.arch, args.ext) == ("8.0,9.0", "a,b")
    for line in (
        "doctor --timeout 60 --timeout 5",
        "cache prune --max-size 1G --max-size 2G",
        "matrix m.toml --executor local --executor slurm",
    ):
        events = []
        listen(events.append)
        warn_of_replaced(cli._parse(line.split()))
        assert [event.text.split()[0] for event in events] == [line.split()[-2]]


@pytest.mark.parametrize(
    ("line", "ext", "said"),
    [
        ("APEX_FAST_LAYER_NORM=1", (*CORE, "fast_layer_norm"), "for APEX_FAST_LAYER_NORM=1"),
        ("APEX_CPP_EXT=1 APEX_CUDA_EXT=1 APEX_BNP=0 APEX_HOME=1", None, ""),
        ("APEX_CPP_EXT=1", ("cpp_ext",), "Not building cuda_ext"),
        ("APEX_CUDA_EXT=0", ("cpp_ext",), "APEX_CUDA_EXT=0"),
        ("APEX_ALL_CONTRIB_EXT=1 APEX_BNP=1", ("all",), "APEX_ALL_CONTRIB_EXT=1"),
        ("APEX_BNP=true", None, "APEX_BNP is ignored"),
        ("APEX_BNP=1 --cpp_ext", ("bnp", "cpp_ext"), "APEX_BNP=1"),
        ("APEX_BNP=1 --for .", ("bnp",), "APEX_BNP=1"),
        ("APEX_BNP=1 --ext none", (), "--ext overrides APEX_BNP=1"),
        ("APEX_BNP=1 APEX_BUILD_EXT=cpp_ext", ("cpp_ext",), "overrides APEX_BNP=1"),
        ("APEX_BNP=1 --ext all", ("all",), ""),
    ],
)
def test_apexs_variables_choose_extensions(typed, line, ext, said):
    request, output = typed(line)
    assert request.ext == ext
    assert said in output and bool(said) == bool(output)


@pytest.mark.parametrize(
    ("line", "jobs", "is_mentioned"),
    [("8", 8, True), ("8 --jobs 2", 2, False), ("8 MAX_JOBS=2", None, False), ("x", None, True)],
)
def test_apexs_variable_for_jobs_comes_last(typed, line, jobs, is_mentioned):
    request, said = typed(f"APEX_PARALLEL_BUILD={line}")
    assert (request.jobs, "APEX_PARALLEL_BUILD" in said) == (jobs, is_mentioned)
