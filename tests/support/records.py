"""Records, specs and small real wheels, for tests that need a cache and no compiler."""

import base64
import hashlib
import json
import random
import zipfile
from dataclasses import replace

from apex_build.cache import Caches
from apex_build.core.arch import Arch
from apex_build.core.events import Caution, Note
from apex_build.core.record import RECORD_NAME, AppliedRule, BuiltModule, Check, Record
from apex_build.core.spec import Revision, Spec
from apex_build.core.target import Runtime, Target
from support.events import listen

TARGET = Target(
    *("3.11", "cp311", "linux_x86_64", "2.14.1+cu130", "13.0"),
    cxx11_abi=True,
    torch_git_version="5c4886908584029761b579af026dcfb627c84070",
    torch_debug=False,
)
REVISION = Revision("a" * 64, "https://example.org/apex", "master", "6424da3b" * 5, 1_783_400_000)
CHECKS = (Check("imports", "passed", "3 modules"), Check("numerics", "skipped", "no GPU"))


def archs(text):
    return tuple(map(Arch.parse, text.split()))


def make_spec(arch="9.0", **changes):
    spec = Spec(
        target=TARGET,
        runtime=Runtime("2.36", "3.4.30", "1.3.13"),
        revision=REVISION,
        rules="b" * 64,
        builder="d" * 64,
        user_patches=(),
        extensions=("cpp_ext", "cuda_ext"),
        archs=None if arch is None else archs(arch),
    )
    return replace(spec, **changes)


def make_record(arch="9.0", **changes):
    """With the same arguments, it serves `make_spec`."""
    record = Record(
        target=TARGET,
        revision=REVISION,
        rules="b" * 64,
        patches=(AppliedRule("gencode-flags", "applied", ("setup.py",)),),
        user_patches=(),
        extensions=("cpp_ext", "cuda_ext"),
        left_out={},
        all_extensions=False,
        archs=archs(arch),
        all_archs=False,
        modules=(BuiltModule("amp_C", "cuda_ext", archs(arch), ("-O3",)),),
        needs=Runtime("2.32", "3.4.29", "1.3.9"),
        engine="fast",
        nvcc="13.0.88",
        cxx="gcc 12.2.0",
        cuda_check_relaxed=False,
        builder="d" * 64,
    )
    return replace(record, **changes)


def make_wheel(folder, record, size=4096):
    """A wheel that pip can install, with `size` bytes in place of compiled code."""
    described = json.dumps(record.to_json(), sort_keys=True)
    digest = hashlib.sha256(f"{described}{size}".encode()).hexdigest()[:8]
    target = record.target
    gpus = "".join(f".sm{arch.code}" for arch in record.archs)
    version = f"0.1+20260707.g6424da3b.cu130.torch{target.torch_series}{gpus}.h{digest}"
    tag = f"cp{target.python.replace('.', '')}-{target.abi}-{target.platform}"
    info = f"apex-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: apex\nVersion: {version}\n"
    files = {
        "apex/__init__.py": f"BUILD = {digest!r}\n".encode(),
        "apex/kernels.bin": random.Random(digest).randbytes(size),
        f"{info}/METADATA": f"{metadata}Requires-Dist: torch=={target.torch_series}.*\n".encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        f"{info}/{RECORD_NAME}": described.encode(),
    }
    rows = [f"{name},sha256={_hash(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"apex-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return wheel


def _hash(content):
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def open_caches(*locations, notify=None, offline=False):
    if notify:
        listen(notify)
    return Caches.open([str(location) for location in locations], offline=offline)


def stock(cache, scratch, record, size=4096):
    """Make a wheel in `scratch`, store it in `cache`, and return its entry."""
    entry = open_caches(cache).store(make_wheel(scratch, record, size), record, CHECKS)
    assert entry
    return entry


class Events(list):
    """A `Notify` that keeps what it is told."""

    __call__ = list.append

    @property
    def cautions(self):
        return [event.text for event in self if isinstance(event, Caution)]

    @property
    def notes(self):
        return [event.text for event in self if isinstance(event, Note)]
