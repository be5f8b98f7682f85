"""`cache prune` removes only what apex-build made."""

import shutil

import pytest

from apex_build.cache.entries import entry_path, wheel_path
from apex_build.core import home
from support.cache_items import age, contents, keep, plant
from support.records import REVISION, make_record, open_caches, stock

KEY, SLURM = "a" * 64, "20260101-120000-slurm-k2_x9abc"
POLICIES = pytest.mark.parametrize("policy", ["--all", "--older-than=30d", "--max-size=0"])


@POLICIES
def test_the_users_files_in_the_home_stay(command, tmp_path, policy):
    root = home.root()
    for area in home.AREAS:
        plant(root / area, "notes.txt", "my-thesis/ch1.tex", f"{'c' * 40}/data", f"{KEY}/data.json")
    plant(root / "logs", "train.log", "20260101-120000-training.log", f"{SLURM}/notes")
    plant(tmp_path / "elsewhere", f"{'b' * 16}.o", "0.log")
    source = keep("sources", "d" * 40)
    shutil.copytree(source, root / "sources/my-fork")
    (root / "toolchains/gcc").symlink_to(shutil.move(keep("toolchains", "gcc"), tmp_path))
    for name in (f"objects/{'e' * 64}", f"logs/{SLURM[:-1]}d", "mirrors/link"):
        (root / name).symlink_to(tmp_path / "elsewhere")
    (root / f"objects/{'f' * 64}.form").symlink_to(tmp_path / "elsewhere/0.log")
    (root / "overlays/dangling").symlink_to("nowhere")
    before = {path: data for path, data in contents(tmp_path).items() if source not in path.parents}

    (source / "link").symlink_to(tmp_path / "elsewhere")
    plant(root / "objects", f"{KEY}/{'b' * 16}.o", f"{KEY}/{'b' * 16}.json", f"{KEY}.form")
    plant(root / "objects", f".{'0' * 32}.partial")
    plant(root / "logs", f"{SLURM}/0.log", f"{SLURM}/0.out")
    home.new_log()
    keep("logs", "a build's")
    plant(root / "mirrors", "of-the-first-release/HEAD")
    (root / "mirrors/of-the-first-release/.apex-build-complete").touch()
    age(40, *(path for path in root.rglob("*") if path.exists()))
    assert command("prune", policy, "--json")["left"] == 0
    assert contents(tmp_path) == before
    assert command("list", "--json")["kept"] == []


@POLICIES
def test_the_users_files_in_a_cache_stay(command, cache, tmp_path, policy):
    entry = stock(cache, tmp_path, make_record())
    open_caches(cache).save_ref("https://example.org/apex", "master", REVISION)
    bucket, (refs,) = (cache / wheel_path(entry)).parent, (cache / "v1/refs").iterdir()
    ours = set(contents(cache))
    theirs = "apex-0.1+mine-cp311-cp311-linux_x86_64"
    plant(bucket, f"{theirs}.whl", f"{theirs}.json", "other-1-py3-none-any.whl", "my-notes.json")
    plant(bucket, "movie.partial", "flat.lease", f"old/{entry.filename}")
    plant(cache / "v1", "refs/notes.txt", "refs/papers/listing.json", f"{'0' * 36}/data")
    plant(refs, "ref-letter.json")
    (bucket / entry.filename.replace("sm90", "sm80")).symlink_to(f"{theirs}.whl")
    (refs / "commit-abcd.json").symlink_to("ref-letter.json")
    before = {path: data for path, data in contents(cache).items() if path not in ours}
    assert command("verify", "--cache", cache) == "1 intact, 0 damaged.\n"
    age(40, *contents(cache))
    command("prune", policy, "--damaged", "--cache", cache)
    after = contents(cache)
    assert {path: data for path, data in after.items() if path not in ours} == before
    assert not {cache / entry_path(entry), cache / wheel_path(entry)} & set(after)
    assert (policy == "--all") != any(refs.glob(f"commit-{REVISION.commit}.json"))
