import json

import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.toolchain.download import redistributables
from support.cuda_mirror import publish
from support.toolchains import script, write
from support.web import serving

WANTED = ("cuda_nvcc", "cuda_profiler_api|cuda_nvprof")


@pytest.fixture
def manifest(tmp_path):
    script(tmp_path / "nvcc/bin/nvcc", "true")
    write(tmp_path / "nvcc/include/crt/host_config.h")
    write(tmp_path / "nvprof/include/cuda_profiler_api.h")
    for name in ("libcublas_static.a", "libcudart_static.a", "libcublas.so.11"):
        write(tmp_path / "nvprof/lib" / name)
    (tmp_path / "nvprof/lib/libcublas.so").symlink_to("libcublas.so.11")
    parts = {"cuda_nvcc": tmp_path / "nvcc", "cuda_nvprof": tmp_path / "nvprof"}
    return publish(tmp_path / "my mirror", "11.7.1", parts)


def install(folder, release="11.7"):
    redistributables.install(folder, release, WANTED, purpose=f"nvcc {release}")


@pytest.mark.parametrize("kind", ["folder", "url"])
def test_the_archives_make_one_toolkit(kind, manifest, cuda_mirror, tmp_path):
    with serving(manifest.parent) as url:
        cuda_mirror(manifest.parent if kind == "folder" else f"{url}/")
        install(toolkit := tmp_path / "toolkit")
    assert sorted(str(p.relative_to(toolkit)) for p in toolkit.rglob("*") if p.is_file()) == [
        *("bin/nvcc", "include/crt/host_config.h", "include/cuda_profiler_api.h"),
        *("lib/libcublas.so", "lib/libcublas.so.11", "lib/libcudart_static.a"),
    ]
    assert (toolkit / "bin/nvcc").stat().st_mode & 0o100
    assert (toolkit / "lib/libcublas.so").is_symlink()


def alter_archive(manifest):
    with next(manifest.parent.rglob("cuda_nvcc*.xz")).open("ab") as archive:
        archive.write(b"\0")


def drop_component(manifest):
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"cuda_nvprof": {}}))


@pytest.mark.parametrize(
    ("damage", "id", "cause"),
    [
        (alter_archive, "hash-mismatch", "does not have the hash"),
        (drop_component, "package-missing", "does not list cuda_profiler_api for linux-"),
        (lambda file: file.unlink(), "package-missing", "redistrib_11.7.1.json: HTTP 404"),
        (lambda file: file.write_text("<html>Log in"), "download-failed", "is no manifest"),
        (lambda file: file.write_text("[]"), "download-failed", "is no manifest"),
    ],
)
def test_a_bad_mirror_is_named_without_its_password(
    damage, id, cause, manifest, cuda_mirror, tmp_path
):
    damage(manifest)
    with serving(manifest.parent) as url, pytest.raises(ApexBuildError) as caught:
        cuda_mirror(url.replace("//", "//me:secret@"))
        install(tmp_path / "toolkit")
    finding = caught.value.finding
    assert finding.id == id and cause in finding.cause and url in finding.cause
    assert "secret" not in str(finding) and "--cuda-home" in finding.fix
    assert not (tmp_path / "toolkit/bin").exists()
