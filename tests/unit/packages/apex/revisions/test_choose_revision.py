from datetime import datetime, timezone

import pytest

from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.spec import Revision
from apex_build.core.tables import table
from apex_build.core.target import Target
from apex_build.packages.apex.revisions import check, choose, extension_for, newest_with
from apex_build.packages.apex.revisions.history import candidates, modules, packages
from apex_build.project.needs import Import, Mention, Needs

UPSTREAM = "https://github.com/NVIDIA/apex.git"
CORE = ("cpp_ext", "cuda_ext")


def target(torch="2.14.1+cu130", python="3.11", cuda="13.0"):
    return Target(python, "abi", "linux_x86_64", torch, cuda, cxx11_abi=True)


def needs(*names):
    """A name that ends in ? is optional."""
    return Needs(tuple(Import(n.rstrip("?"), "train.py", 7, n.endswith("?")) for n in names))


def known(name):
    return Revision("digest", "apex", name, table("revisions")["commits"][name]["commit"])


def dated(origin, *day):
    moment = datetime(*day, tzinfo=timezone.utc)
    return Revision("digest", origin, None, "f" * 40, int(moment.timestamp()))


@pytest.mark.parametrize(
    ("machine", "extensions", "name", "reason"),
    [
        (target(), CORE, "master", "suits torch 2.14 and Python 3.11"),
        (target("2.6.0a0+df5bbc0"), CORE, "master", "torch 2.6"),
        (target("2.5.1"), CORE, "25.09", "master needs torch 2.6"),
        (target("2.0.1"), CORE, "23.05", "needs torch 2.1 or newer for cuda_ext"),
        (target("1.12.1", "3.8", "10.2"), CORE, "22.03", "needs CUDA 11.0"),
        (target("1.9.0", "3.8", "10.2"), (), "bdac244e", "made for torch 1.10"),
        (target("1.4.0", "3.6", "10.1"), ["cpp_ext"], "bdac244e", "22.03 needs torch 1.6"),
        (target("1.4.0", "3.6", "10.1"), CORE, "e2083df5", "for cuda_ext"),
        (target("1.4.0", "3.6", "10.1"), ["all"], "e2083df5", "for cuda_ext"),
        (target("1.4.0", "3.6", None), ["all"], "bdac244e", "torch 1.4"),
        (target(), ["fast_multihead_attn"], "25.09", "master lacks --ext fast_multihead_attn"),
        (target(), ["mistyped"], "master", "newest"),
    ],
)
def test_the_revision_for_a_target(machine, extensions, name, reason):
    chosen = choose(machine, extensions)
    assert (chosen.name, chosen.ref) == (name, known(name).commit)
    assert reason in chosen.reason
    check(known(name), machine, extensions)


@pytest.mark.parametrize(
    ("imports", "name", "reason"),
    [
        (["apex.optimizers.FusedAdam"], "master", "newest"),
        (["apex.amp"], "25.04", "25.09 lacks apex.amp (train.py:7)"),
        (["apex.transformer.parallel_state"], "25.09", "master lacks"),
        (["apex.amp?", "apex.transformer"], "25.04", "lacks the optional apex.amp"),
        (["apex.pyprof?", "apex.contrib.group_norm"], "master", "newest"),
        (["apex.pyprof?", "apex.pyprof.nvtx?", "apex.contrib.group_norm?"], "master", "newest"),
        (["fast_self_multihead_attn?"], "master", "newest"),
        (["fast_self_multihead_attn"], "bdac244e", "not made for torch 2.14"),
    ],
)
def test_the_revision_for_a_project(imports, name, reason):
    chosen = choose(target(), needs=needs(*imports))
    assert chosen.name == name
    assert reason in chosen.reason


def test_needs_that_no_revision_meets_together():
    with pytest.raises(InputError) as refusal:
        choose(target(), ["group_norm"], needs("apex.pyprof"))
    assert "master lacks apex.pyprof (train.py:7)" in refusal.value.finding.evidence
    assert "22.03 lacks --ext group_norm" in refusal.value.finding.evidence


def test_group_norm_needs_torch_2_4_from_24_10_on():
    with pytest.raises(UnsupportedError, match=r"needs torch 2\.4 or newer for group_norm"):
        choose(target("2.3.1"), ["group_norm"])
    check(known("24.09"), target("2.3.1"), ["group_norm"])


def test_needs_that_are_newer_than_the_target():
    with pytest.raises(UnsupportedError, match=r"22\.03 needs torch 1\.6"):
        choose(target("1.4.0", "3.6"), needs=needs("apex.transformer"))


@pytest.mark.parametrize(
    ("name", "machine", "extensions", "id", "instead"),
    [
        ("master", target("2.5.1"), (), "torch-too-old", "25.09"),
        ("22.03", target("1.4.0", "3.6"), (), "torch-too-old", "bdac244e"),
        ("25.04", target("1.13.1", "3.7"), (), "python-too-old", "23.05"),
        ("24.05", target("2.0.1"), CORE, "torch-too-old", "23.05"),
        ("23.05", target("1.11.0", "3.8", "10.2"), CORE, "cuda-too-old", "22.03"),
    ],
)
def test_a_ref_that_cannot_work_names_one_that_can(name, machine, extensions, id, instead):
    with pytest.raises(UnsupportedError) as refusal:
        check(known(name), machine, extensions)
    assert refusal.value.finding.id == id
    assert f"--ref {instead}," in refusal.value.finding.fix


@pytest.mark.parametrize(
    ("revision", "machine"),
    [
        (known("23.05"), target("1.9.0", "3.8", "10.2")),
        (known("24.05"), target("2.0.1")),
        (known("4a1aa97e"), target()),
        (Revision("digest", "apex.zip"), target("1.4.0", "3.6")),
        (dated("https://github.com/lab/apex", 2030, 1, 1), target("1.4.0", "3.6")),
        (dated("apex", 2030, 1, 1), target("1.4.0", "3.6")),
        (dated(UPSTREAM, 2026, 1, 1), target("2.5.1")),
    ],
)
def test_what_may_work_is_let_through(revision, machine):
    assert check(revision, machine) is None


@pytest.mark.parametrize("origin", [UPSTREAM, "git@github.com:nvidia/apex"])
def test_an_unknown_upstream_commit_is_judged_by_its_date(origin):
    with pytest.raises(UnsupportedError, match=r"apex ffffffff needs torch 2\.6"):
        check(dated(origin, 2026, 10, 1), target("2.5.1"))


def test_what_explain_asks():
    assert extension_for("amp_C") == "cuda_ext"
    assert extension_for("fused_adam_cuda") == "deprecated_fused_adam"
    assert extension_for("apex.contrib.xentropy.SoftmaxCrossEntropyLoss") == "xentropy"
    assert extension_for("numpy") is None
    assert newest_with("apex.amp") == newest_with("apex.parallel.LARC") == "25.04"
    assert newest_with("apex.transformer") == "25.09"
    assert newest_with("apex.invented") is None


def test_the_table_agrees_with_itself():
    dates = [candidate.date for candidate in candidates()]
    assert dates == sorted(dates, reverse=True)
    for part in [*modules().values(), *packages().values()]:
        assert newest_with(part.name), part
        assert part.ext in {None, *(module.ext for module in modules().values())}, part


def test_a_projects_flag_counts_like_an_optional_import():
    flagged = Needs(flags=(Mention("fmha", "Dockerfile", 3),))
    chosen = choose(target(), CORE, flagged)
    assert chosen.name == "25.09" and "--fmha (Dockerfile:3)" in chosen.reason
