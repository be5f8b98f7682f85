"""`cache prune` on S3, and beside running builds."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from apex_build.cli.terminal import wrap
from apex_build.core import home
from support.cache_items import cached_archs, files, keep, plant
from support.records import (
    CHECKS,
    make_record,
    make_spec,
    make_wheel,
    open_caches,
    stock,
)


def test_a_named_cache_is_pruned_alone_and_a_remote_one_only_when_named(
    command, s3_cache, tmp_path, monkeypatch
):
    stock(s3_cache, tmp_path, make_record())
    monkeypatch.setenv("APEX_BUILD_CACHE", s3_cache)
    assert "only when it is named" in command("prune", "--all")
    assert command("verify") == "1 intact, 0 damaged.\n"
    toolchain = keep("toolchains", "nvcc")
    command("prune", "--older-than", "1d", "--cache", s3_cache)
    assert cached_archs(s3_cache) == ["9.0"]
    command("prune", "--all", "--cache", s3_cache)
    assert cached_archs(s3_cache) == [] and toolchain.exists()


def test_a_running_build_keeps_its_bucket_and_tools_until_it_is_killed(
    command, start_rank, tmp_path
):
    cache, toolchain = home.default_cache(), keep("toolchains", "nvcc")
    stock(cache, tmp_path, make_record("8.0"))
    stock(cache, tmp_path, make_record(rules="other"))
    builder = start_rank(cache, "--slow")
    assert builder.stdout.readline() == "compiling\n"
    assert "a running build may need" in command("prune", "--all")
    assert toolchain.exists() and cached_archs(cache) == ["8.0"]
    assert not open_caches().find(make_spec(rules="other"))
    builder.kill()
    builder.wait()
    command("prune", "--all")
    assert files(home.root()) == set()


@pytest.mark.parametrize("has_named_cache", [False, True])
def test_during_a_build_no_wheel_goes_in_place_of_what_is_in_use(
    command, start_rank, cache, tmp_path, has_named_cache
):
    toolchain = keep("toolchains", "nvcc")
    (toolchain / "file").write_bytes(bytes(1 << 20))
    stock(home.default_cache(), tmp_path, make_record(rules="other"))
    builder = start_rank(cache if has_named_cache else home.default_cache(), "--slow")
    assert builder.stdout.readline() == "compiling\n"
    listed = command("list")
    assert listed.endswith("Total: 1.0 MiB\n")
    rows = [line for row in listed.splitlines() if "/" not in row for line in wrap(row, 80)]
    assert max(map(len, rows)) <= 80 and rows[2].startswith(" " * rows[0].index("WHEEL"))
    said = command("prune", "--max-size", "300K")
    assert "Freed 0 B" in said and "Kept 1.0 MiB that a running build may need" in said
    builder.communicate("\n")
    command("prune", "--max-size", "300K" if has_named_cache else "3.5M")
    assert not toolchain.exists() and open_caches().find(make_spec(rules="other"))


WORK = """
from apex_build.core.scratch import scratch
with scratch(0) as folder:
    print(folder, flush=True)
    input()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whose pids it sees")
def test_a_scratch_folder_goes_once_its_process_is_killed(command, tmp_path, monkeypatch):
    place = tmp_path / "tmp"
    plant(place, "apex-build-checkout/README")
    monkeypatch.setenv("TMPDIR", str(place))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WORK], **pipes) as build:
        folder = Path(build.stdout.readline().strip())
        (folder / "torch").symlink_to(place / "apex-build-checkout")
        assert command("prune", "--all", "--json")["removed"] == []
        build.kill()
    with monkeypatch.context() as patched:
        patched.setenv("APEX_BUILD_HOME", str(tmp_path / "another home"))
        assert command("prune", "--all", "--json")["removed"] == []
    with monkeypatch.context() as patched:
        patched.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
        assert command("prune", "--all", "--json")["removed"] == []
    [removed] = command("prune", "--json")["removed"]
    assert (removed["kind"], removed["path"]) == ("scratch", str(folder))
    assert not folder.exists() and (place / "apex-build-checkout/README").exists()


def test_prune_beside_readers_and_builders_never_fails_them(command, cache, out, tmp_path):
    wheel, hits, errors = make_wheel(tmp_path, make_record()), [], []

    def work():
        try:
            for _ in range(40):
                caches = open_caches(cache)
                with caches.lease(make_spec()):
                    caches.store(wheel, make_record(), CHECKS)
                if hit := caches.fetch(make_spec(), out):
                    hits.append(hit[1].read_bytes())
        except Exception as error:
            errors.append(error)

    cache.mkdir(exist_ok=True)  # or the first prune may come before the first store
    workers = [threading.Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        command("prune", "--all", "--cache", cache)
    assert errors == [] and set(hits) == {wheel.read_bytes()}
