"""The compiled files here are torch's own small libraries, so no compiler is needed."""

import json
import shlex
import shutil
from dataclasses import replace

import pytest

from apex_build.builder.verification.fatbin import DeviceCode
from apex_build.core.arch import Arch
from apex_build.diagnose.doctor import environment_info
from apex_build.toolchain.gpus import Gpu
from support import records

INFO = "fast_ops-1.2.dist-info"
BUILT_HERE = {"WHEEL": "Tag: cp311-cp311-linux_x86_64\n", "INSTALLER": "pip\n"}
GIT = {"url": "https://me:s3cret@example.org/k", "vcs_info": {"commit_id": "abc"}}


@pytest.fixture
def install(env, real):
    """Installs a package whose Python must not run. `old` and `new` edit its compiled file."""

    def install(metadata=BUILT_HERE, old=b"", new=b"", root=env.site, real_torch=False):
        if not real_torch:  # which takes seconds to import
            env.install_torch()
        env.write({"fast_ops/__init__.py": "import os; os.abort()"}, root)
        data = (real.torch_dir / "lib/libshm.so").read_bytes()
        assert old in data
        (root / "fast_ops/_C.so").write_bytes(data.replace(old, new) if old else data)
        files = {"RECORD": "fast_ops/__init__.py,,\nfast_ops/_C.so,,\n", **metadata}
        env.write({f"{INFO}/{name}": text for name, text in files.items()})

    return install


def for_another_torch(install, metadata=BUILT_HERE, **options):
    install(metadata, b"libtorch_cpu.so", b"libcaffe2.so\0\0\0", **options)


def command(finding):
    return shlex.split(finding["fix"].splitlines()[-1])[1:]


def with_gpu(monkeypatch, built_for, gpu):
    code = [DeviceCode(frozenset([Arch.parse(arch)]), frozenset()) for arch in built_for]
    monkeypatch.setattr(environment_info, "device_code", lambda _: code)
    monkeypatch.setattr("apex_build.toolchain.gpus.visible_gpus", lambda: (Gpu("G", gpu),))


def test_a_sound_extension_is_listed_and_apex_is_not_advertised(env, install):
    install(real_torch=True)
    text = env.text()
    assert env.status == 0
    assert "fast-ops 1.2: 1 of 1 files load" in text
    assert "--install" not in text


@pytest.mark.parametrize(
    ("metadata", "what"),
    [
        (BUILT_HERE, "fast-ops==1.2"),
        ({**BUILT_HERE, "INSTALLER": "conda"}, "."),
        (
            {**BUILT_HERE, "direct_url.json": json.dumps({**GIT, "subdirectory": "ops"})},
            "git+https://example.org/k@abc#subdirectory=ops",
        ),
    ],
    ids=["index", "conda", "git"],
)
def test_one_for_another_torch_is_built_again_from_its_source(env, install, metadata, what):
    for_another_torch(install, metadata)
    assert command(env.findings()["abi-mismatch"]) == ["install", what, "--python", str(env.python)]


def test_a_symbol_that_torch_lacks_is_found(env, install):
    install(old=b"_ZN2at22RefcountedMap", new=b"_ZN2at22RefcountedOld", real_torch=True)
    finding = env.findings()["abi-mismatch"]
    assert "fast-ops" in finding["cause"]
    assert "undefined symbol: _ZN2at22RefcountedOld" in finding["evidence"][0]


def test_an_editable_install_is_found_in_its_checkout(env, install, tmp_path):
    link = {"url": (tmp_path / "ops").as_uri(), "dir_info": {"editable": True}}
    metadata = {"RECORD": "", "top_level.txt": "fast_ops", "direct_url.json": json.dumps(link)}
    for_another_torch(install, metadata, root=tmp_path / "ops")
    assert command(env.findings()["abi-mismatch"])[:2] == ["install", str(tmp_path / "ops")]


def test_a_file_that_needs_its_package_to_load_is_no_finding(env, install):
    install(old=b"libtorch_cpu.so", new=b"libits_other.so")
    assert "0 of 1 files load" in env.text()
    assert env.status == 0


def test_a_file_for_another_python_is_passed_over(env, install):
    file = "fast_ops/_C.cpython-27-x86_64-linux-gnu.so"
    for_another_torch(install, {"RECORD": f"{file},,"})
    shutil.move(env.site / "fast_ops/_C.so", env.site / file)
    assert "fast-ops" not in env.text()


def test_its_record_tells_of_another_torch(env, install, real):
    record = records.make_record(target=replace(real.target, torch="2.1.0"), package="fast-ops")
    install({"apex_build.json": json.dumps(record.to_json())})
    finding = env.findings()["abi-mismatch"]
    assert finding["cause"].startswith("fast-ops was built for torch 2.1.0")
    assert "fast-ops" in command(finding)


def test_the_fix_on_an_h100_keeps_the_code_for_the_a100_nodes(env, install, monkeypatch):
    install()
    with_gpu(monkeypatch, ["8.0"], Arch(9, 0))
    assert command(env.findings()["no-kernel-image"])[-2:] == ["--arch", "8.0,9.0"]


def test_each_extension_gets_its_own_finding(env, install, monkeypatch):
    install({})
    shutil.copytree(env.site / INFO, env.site / "slow_ops-1.dist-info")
    with_gpu(monkeypatch, ["8.0"], Arch(9, 0))
    causes = [each["cause"] for each in json.loads(env.text("--json"))["findings"]]
    assert [cause.split()[0] for cause in causes] == ["fast-ops", "slow-ops"]


def test_a_package_may_have_files_for_other_gpus_too(env, install, monkeypatch):
    install()
    with_gpu(monkeypatch, ["8.0", "9.0"], Arch(9, 0))
    assert env.findings() == {}
