"""A team whose index has torches of a few files, which serve for Python-only builds."""

import json

import pytest

from support.projects import Team
from support.toolchains import Registry

OLD, NEW, CU118 = "2.6.90+cu124", "2.7.90+cu126", "2.6.90+cu118"
PROJECT = """
[project]
name = "trainer"
version = "1"
requires-python = ">=3.10"
dependencies = ["torch==2.6.90", "apex"]
"""
REPORT = """
import importlib.metadata as m, json, torch
record = json.loads(m.distribution("apex").read_text("apex_build.json"))
print(json.dumps([torch.__version__, record["target"]["torch"]]))
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    registry = Registry(folder / "index")
    for version, index in ((OLD, "simple"), (NEW, "simple"), (CU118, "cu118")):
        cuda = f"{version[-3:-1]}.{version[-1]}"
        files = {
            "torch/__init__.py": "from unittest.mock import MagicMock\n"
            "from .version import __version__\ndistributed = MagicMock()\n",
            "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = None\n",
            "torch/lib/libc10.so": "_ZN3c10foo__cxx11" if version == NEW else "",
            "torch/utils/__init__.py": "",
            "torch/utils/cpp_extension.py": "CUDA_HOME = None\n"
            "from setuptools.command.build_ext import build_ext as BuildExtension\n"
            "from setuptools import Extension as CppExtension, Extension as CUDAExtension\n",
        }
        public = version if version == CU118 else version.partition("+")[0]
        registry.add_wheel("torch", public, files, index=index)
    yield Team(folder, registry)
    registry.close()


def uv_project(team):
    return f'{PROJECT}\n[[tool.uv.index]]\nurl = "{team.registry.index}"\n'


def has_apex_for(clone, version, python=None):
    report = clone.run(python or clone.python, "-c", REPORT).succeeded().stdout
    return json.loads(report) == [version, version]
