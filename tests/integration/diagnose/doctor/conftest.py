import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from apex_build.cli import main
from apex_build.toolchain.python.interpreter import find_interpreter

CORE = ("amp_C", "fused_layer_norm_cuda")


@pytest.fixture(scope="session")
def real():
    return find_interpreter(os.environ.get("APEX_BUILD_TEST_PYTHON", sys.executable))


@dataclass
class Environment:
    python: Path
    site: Path
    capsys: pytest.CaptureFixture

    def write(self, files, root=None):
        for name, text in files.items():
            path = (root or self.site) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def install_apex(self, code="", modules=CORE, version="0.1"):
        metadata = f"Name: apex\nVersion: {version}\n"
        self.write({"apex/__init__.py": code, f"apex-{version}.dist-info/METADATA": metadata})
        self.write({f"{name}.py": "" for name in modules})

    def install_torch(self, code="", cuda="13.0", hip=None, distributed=True, version="2.9.0"):
        """A torch of a kind that cannot be had here, in front of the real one."""
        version = f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = {hip!r}\n"
        self.write(
            {
                "torch/__init__.py": f"from . import distributed\n{code}",
                "torch/distributed.py": f"def is_available(): return {distributed}",
                "torch/version.py": version,
            }
        )

    def text(self, *options):
        self.status = main(["doctor", "--python", str(self.python), *options])
        return self.capsys.readouterr().out

    def findings(self, *options):
        found = json.loads(self.text("--json", *options))["findings"]
        assert self.status == (1 if found else 0)
        return {finding["id"]: finding for finding in found}


@pytest.fixture
def env(real, tmp_path, monkeypatch, capsys):
    """A new virtual environment that sees the real torch, on a machine without GPUs."""
    subprocess.run([real.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (site / "torch.pth").write_text(f"{real.torch_dir.parent}\n")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("apex_build.toolchain.gpus.visible_gpus", tuple)
    monkeypatch.setattr("apex_build.toolchain.gpus.driver_version", lambda: None)
    monkeypatch.setattr("apex_build.toolchain.gpus.driver_cuda", lambda: None)
    for name in ("PYTHONPATH", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    return Environment(tmp_path / "env/bin/python", site, capsys)
