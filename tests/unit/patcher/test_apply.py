"""`patch` on whole trees: what it touches, what it reports, and what it refuses."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from apex_build.core.errors import InputError
from apex_build.packages.apex.patching import patch
from apex_build.patcher.apply import MAX_FILE_BYTES
from support.rules import read_tree, write_tree

SIX = "from torch._six import inf\n"
FIXED = b'inf = float("inf")\n'
CHECK = """# offers --cuda_ext
if nvcc_version != torch_version:
    raise OSError("does not match the version used to compile")
"""
PACKAGE = {"apex/__init__.py": "", "apex/amp/a.py": SIX, "apex/amp/b.py": SIX}
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links and file modes")


@pytest.fixture
def tree(tmp_path):
    files = {**PACKAGE, "setup.py": CHECK, "csrc/k.cu": "AT_CHECK(ok);\n"}
    return write_tree(tmp_path / "my $apex ü", files)


def results(report):
    return {result.rule: result for result in report.results}


def refusal(tree, **options):
    before = read_tree(tree)
    with pytest.raises(InputError) as caught:
        patch(tree, **options)
    assert read_tree(tree) == before
    return caught.value.finding


def test_report_and_second_run(tree):
    first = results(patch(tree))
    assert first["torch-six"].files == ("apex/amp/a.py", "apex/amp/b.py")
    statuses = [first[name].status for name in ("legacy-macros", "lerp-clash", "cuda-minor-check")]
    assert statuses == ["applied", "not-needed", "skipped"]
    second = patch(tree)
    assert (second.changed, second.diff) == (False, "")


@pytest.mark.parametrize(
    ("options", "applied"),
    [
        ({"only": ["torch-six"]}, {"torch-six"}),
        ({"skip": ["torch-six"]}, {"legacy-macros"}),
        ({"only": ["cuda-minor-check"]}, {"cuda-minor-check"}),
        (
            {"allow_cuda_minor_mismatch": True, "skip": ["torch-six"]},
            {"cuda-minor-check", "legacy-macros"},
        ),
    ],
)
def test_choosing_rules(tree, options, applied):
    assert {r.rule for r in patch(tree, **options).results if r.status == "applied"} == applied


def test_unknown_rule_gets_a_suggestion(tree):
    assert "Did you mean torch-six?" in refusal(tree, skip=["torch_six"]).fix


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "--binary"]], ids=str)
def test_the_diff_does_what_writing_does(tree, tmp_path, tool):
    if not shutil.which(tool[0]):
        pytest.skip(f"no {tool[0]}")
    odd = {"apex/two wörds.py": "\f\n" + SIX[:-1], "csrc/dos.cu": b"// \xe9\r\nAT_CHECK(a);\r\n"}
    before = read_tree(write_tree(tree, odd))
    diff = patch(tree, write=False).diff.encode("utf-8", "surrogateescape")
    assert read_tree(tree) == before
    copy = write_tree(tmp_path / "copy", before)
    env = {**os.environ, "GIT_CEILING_DIRECTORIES": str(tmp_path)}
    subprocess.run(tool, input=diff, cwd=copy, env=env, check=True, capture_output=True)
    patch(tree)
    assert read_tree(copy) == read_tree(tree) != before


@pytest.mark.parametrize(("write", "line"), [(False, 3), (True, 4)])
def test_unmatched_names_the_line_on_disk(tree, write, line):
    code = "from torch._six import inf, nan\n\nfrom torch._six import PY37\n"
    result = results(patch(write_tree(tree, {"apex/c.py": code}), write=write))["torch-six"]
    assert result.status == "unmatched"
    assert [text.partition(": ")[0] for text in result.unmatched] == [f"apex/c.py:{line}"]


@pytest.mark.parametrize(("given", "first"), [(".", "apex/amp/a.py"), ("apex", "amp/a.py")])
def test_installed_package(tmp_path, given, first):
    write_tree(tmp_path, {**PACKAGE, "other/m.py": SIX, "setup.py": "print 2"})
    assert results(patch(tmp_path / given))["torch-six"].files[0] == first
    assert (tmp_path / "apex/amp/a.py").read_bytes() == FIXED
    assert (tmp_path / "other/m.py").read_text() == SIX


def test_examples_and_submodules_are_neither_checked_nor_changed(tree):
    foreign = {"examples/old.py": b"print 2\n", "apex/contrib/cutlass/x.h": b"AT_CHECK(a);"}
    patch(write_tree(tree, foreign))
    assert foreign.items() <= read_tree(tree).items()


@pytest.mark.parametrize("content", [b"\ndef (:\n", b"x = '\xe9'\n", b"\0", b"# coding: none\n"])
@pytest.mark.parametrize("path", ["setup.py", "apex/z.py"])
def test_a_syntax_error_changes_nothing(tree, path, content):
    finding = refusal(write_tree(tree, {path: content + b"# cpp_ext\n"}))
    assert finding.id == "syntax-error"
    assert finding.cause.startswith(f"{path}:")


def test_a_huge_file_is_refused(tree):
    write_tree(tree, {"csrc/table.h": b" " * (MAX_FILE_BYTES + 1)})
    assert refusal(tree).id == "file-too-large"


# root may write anywhere, so the refusals come from the system calls themselves.
@pytest.mark.parametrize(
    ("module", "name"), [(Path, "write_bytes"), (os, "fsync"), (os, "replace")]
)
def test_a_failure_halfway_changes_nothing(tree, monkeypatch, module, name):
    real, calls = getattr(module, name), []

    def fail_the_second(*args, **kwargs):
        calls.append(args)
        if len(calls) == 2:
            raise OSError(errno.EACCES, "Permission denied")
        return real(*args, **kwargs)

    monkeypatch.setattr(module, name, fail_the_second)
    assert refusal(tree).id == "tree-unwritable"


@posix_only
def test_modes_are_kept(tree):
    (tree / "apex/amp/a.py").chmod(0o555)
    patch(tree)
    assert (tree / "apex/amp/a.py").stat().st_mode & 0o777 == 0o555


@posix_only
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_shared_file_is_not_written_through(tree, tmp_path, link):
    shared = write_tree(tmp_path, {"shared.py": SIX}) / "shared.py"
    link(shared, tree / "apex/linked.py")
    patch(tree)
    assert (shared.read_text(), (tree / "apex/linked.py").read_bytes()) == (SIX, FIXED)


@posix_only
def test_links_within_the_tree_stay_links(tree):
    (tree / "apex/alias.py").symlink_to("amp/a.py")
    (tree / "apex/amp/loop").symlink_to("..")
    patch(tree)
    assert (tree / "apex/alias.py").is_symlink()
    assert (tree / "apex/alias.py").read_bytes() == FIXED


@posix_only
@pytest.mark.parametrize(
    ("link", "target", "code", "rule"),
    [
        ("csrc/alias.cu", "csrc/body.inl", "AT_CHECK(ok);", "legacy-macros"),
        (
            "csrc/alias.cu",
            "csrc/body.h",
            "template <class T> f(T x) { isnan(x); }",
            "msvc-isfinite",
        ),
        ("setup.py", "apex/setup_apex.py", "cuda_ext = ['-std=c++14']", "cxx-standard"),
    ],
)
def test_a_file_gets_the_rules_of_the_name_that_links_to_it(tree, link, target, code, rule):
    write_tree(tree, {target: code})
    (tree / link).unlink(missing_ok=True)
    (tree / link).symlink_to(os.path.relpath(tree / target, (tree / link).parent))
    assert results(patch(tree))[rule].files.count(target) == 1
    assert (tree / link).is_symlink() and (tree / link).read_text() != code


@posix_only
def test_the_diff_names_no_link_since_git_would_refuse_it(tree):
    write_tree(tree, {"shared/m.py": SIX})
    (tree / "apex/a_folder").symlink_to("amp")
    (tree / "apex/m.py").symlink_to("../shared/m.py")
    changed = [change.path for change in patch(tree, write=False).changes]
    assert changed == ["apex/amp/a.py", "apex/amp/b.py", "csrc/k.cu", "shared/m.py"]


@posix_only
def test_two_links_to_one_file_outside_both_become_patched_copies(tree, tmp_path):
    shared = write_tree(tmp_path, {"shared.py": SIX}) / "shared.py"
    for link in (links := [tree / "apex/x.py", tree / "apex/y.py"]):
        link.symlink_to(shared)
    patch(tree)
    assert [path.read_bytes() for path in (*links, shared)] == [FIXED, FIXED, SIX.encode()]


@posix_only
@pytest.mark.parametrize("is_cache", [False, True])
def test_a_link_to_a_file_elsewhere_in_the_tree_is_followed_unless_into_a_cache(tree, is_cache):
    write_tree(tree, {"shared/v1/m.py": SIX, **({"shared/CACHEDIR.TAG": ""} if is_cache else {})})
    (link := tree / "apex/m.py").symlink_to("../shared/v1/m.py")
    patch(tree)
    assert (link.is_symlink(), link.read_bytes()) == (not is_cache, FIXED)
    assert (tree / "shared/v1/m.py").read_bytes() == (SIX.encode() if is_cache else FIXED)


@posix_only
def test_a_failure_halfway_restores_a_link(tree, tmp_path, monkeypatch):
    (link := tree / "apex/z.py").symlink_to(write_tree(tmp_path, {"shared.py": SIX}) / "shared.py")
    real = os.replace

    def fail_for_one(source, destination):
        if destination.name == "a.py":
            assert not link.is_symlink()
            raise OSError(errno.EACCES, "Permission denied")
        real(source, destination)

    monkeypatch.setattr(os, "replace", fail_for_one)
    assert refusal(tree).id == "tree-unwritable"
    assert link.is_symlink()


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root can give files away")
def test_root_keeps_the_owner_and_group(tree):
    os.chown(file := tree / "apex/amp/a.py", 1234, 5678)
    patch(tree)
    assert (file.stat().st_uid, file.stat().st_gid, file.read_bytes()) == (1234, 5678, FIXED)


@posix_only
def test_a_folder_outside_the_tree_is_not_written_to(tree, tmp_path):
    outside = write_tree(tmp_path / "outside", {"m.py": SIX})
    (tree / "apex/extra").symlink_to(outside)
    assert "out of the tree" in refusal(tree).cause
    assert read_tree(outside) == {"m.py": SIX.encode()}
