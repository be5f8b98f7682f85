"""A variable's value is in nothing that is shown or stored."""

import json
import zipfile
from dataclasses import replace

import pytest

from apex_build.cache import entries
from apex_build.cache.checked_json import dumps
from apex_build.cache.storages.locations import open_storages
from apex_build.core.record import BuiltModule
from apex_build.core.secrets import digest, hide
from support.builds import files_in
from support.records import make_record
from support.toolchains import write

SECRET = "hf_s3cr3t"
BUILD = ("--ext", "none")


def assert_unshown(*runs):
    assert not any("s3cr3t" in run.stdout + run.stderr for run in runs)


def test_a_build_and_its_hits(user, tree):
    setup = tree / "setup.py"
    setup.write_text(f"import os; print('got', os.environ['HF_TOKEN'])\n{setup.read_text()}")
    built = user.build(tree, *BUILD, "-v", "--env", f"HF_TOKEN={SECRET}").succeeded()
    hit = user.build(tree, *BUILD, "--env", "HF_TOKEN", env={"HF_TOKEN": SECRET}).succeeded()
    assert hit.json["cache"] == "hit"
    miss = user.build(tree, *BUILD, "--env", "HF_TOKEN=x", "--cache-only").refused("cache-miss", 3)
    assert "another value of --env HF_TOKEN" in miss.stderr
    setup.write_text("import os, sys; sys.exit(os.environ['HF_TOKEN'])\n" + setup.read_text())
    failed = user.build(tree, *BUILD, "--env", f"HF_TOKEN={SECRET}").refused("setup-failed", 1)
    assert "${HF_TOKEN}" in failed.json["error"]["evidence"]
    assert_unshown(built, hit, miss, failed, user.run("index", "site").succeeded())
    with zipfile.ZipFile(built.wheel) as wheel:
        packed = b"".join(map(wheel.read, wheel.namelist()))
    assert digest(SECRET).encode() in packed
    kept = b"".join([packed, *files_in(user.folder).values()])
    assert b"got ${HF_TOKEN}" in kept and b"s3cr3t" not in kept


def test_an_entry_with_the_value_serves_and_does_not_show_it(python_only, tmp_path, tree):
    reader = python_only.visitor(tmp_path / "reader")
    (storage,) = open_storages([str(reader.home / "wheels")])
    (path,) = entries.entry_paths(storage, entries.buckets(storage)[0])
    entry = entries.read_entry(storage, path)
    old = replace(entry, record=replace(entry.record, env=(f"HF_TOKEN={SECRET}",), builder="old"))
    fields = old.to_json()
    module = {"name": "m", "extension": "cpp_ext", "archs": [], "flags": [f"-DT={SECRET}"]}
    fields["record"] |= {"env": old.record.env, "modules": [module]}
    cache = tmp_path / "old"
    write(cache / entries.entry_path(old)).write_bytes(dumps(fields))
    (cache / entries.wheel_path(old)).write_bytes(storage.read(entries.wheel_path(entry)))
    reader.run("cache", "prune", "--all").succeeded()  # or its own cache would serve
    asking = (*BUILD, "--cache", cache, "--cache-only")
    hit = reader.build(tree, *asking, "--env", f"HF_TOKEN={SECRET}").succeeded()
    miss = reader.build(tree, *asking).refused("cache-miss", 3)
    assert "with --env HF_TOKEN, which was not given" in miss.stderr
    listed = reader.run("cache", "list", "--json", "--cache", cache).succeeded()
    assert listed.json["entries"][0]["record"]["modules"][0]["flags"] == ["-DT=${HF_TOKEN}"]
    assert_unshown(hit, miss, listed, reader.run("index", "site", "--cache", cache).succeeded())
    page = (reader.folder / "site/index.html").read_text()
    assert "HF_TOKEN" in page and SECRET not in page


def test_the_record_has_no_value_that_setup_py_made_a_flag_of():
    hide("HF_TOKEN", SECRET)
    module = BuiltModule("m", "cuda_ext", (), ("-O3", f'-DT="{SECRET}"'))
    record = make_record(modules=(module,), left_out={"x": f"bad {SECRET}"}).to_json()
    assert record["modules"][0]["flags"] == ["-O3", '-DT="${HF_TOKEN}"']
    assert SECRET not in json.dumps(record)


@pytest.mark.parametrize(
    "words",
    [
        f"--env {SECRET}",
        f"--env HF-TOKEN={SECRET}",
        f"--env HF_TOKEN {SECRET}",
        f"--env HF_TOKEN= {SECRET}",
        f"--env A=1 HF_TOKEN={SECRET}",
        f"--evn HF_TOKEN={SECRET}",
        f"doctor --env=HF_TOKEN={SECRET}",
        f"HF_TOKEN={SECRET}",
    ],
)
def test_a_usage_error(user, words):
    assert_unshown(user.run(*words.split(), "--json").refused("usage", 2))


@pytest.mark.parametrize("value", [f'["T={SECRET}" x]', f"T={SECRET}", f'"T={SECRET}\\u0001"'])
def test_a_broken_matrix(user, tmp_path, value):
    file = write(tmp_path / "matrix.toml", f"[[include]]\nenv = {value}")
    assert_unshown(user.run("matrix", file, "--json").refused("matrix-invalid", 2))


def test_a_matrix_and_its_job_list(user, tree, tmp_path):
    cell = f'[[include]]\nsource = "{tree}"\next = "none"\nenv = ["A=1", "HF_TOKEN={SECRET}"]\n'
    file = write(tmp_path / "matrix.toml", cell + cell.replace("A=1", "A=2"))
    jobs = user.run("matrix", file, "--emit", "github", "--json").succeeded()
    assert [job["env"] for job in jobs.json["matrix"]["include"]] == [
        "A=1,HF_TOKEN",
        "A=2,HF_TOKEN",
    ]
    assert "lacks the value of HF_TOKEN" in jobs.stderr
    assert_unshown(jobs, user.run("matrix", file, "--dry-run").succeeded())
