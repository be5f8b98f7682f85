import pytest

from apex_build.project import layout
from support.odd_packages import write_all

EXTENSION = "from torch.utils.cpp_extension import CUDAExtension\n"
CMAKE = '[build-system]\nrequires = ["scikit-build-core", "torch"]\n'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": EXTENSION}, True),
        ({"setup.py": "from tools.ops import modules", "tools/ops.py": EXTENSION}, True),
        ({"pyproject.toml": CMAKE, "src/a.cu": ""}, True),
        ({"pyproject.toml": CMAKE}, False),
        ({"setup.py": "setup(install_requires=['torch'])", "ops/setup.py": EXTENSION}, False),
        ({"setup.py": "setup(ext_modules=[Extension()])", "jit/a.cu": ""}, False),
    ],
)
def test_what_is_an_extension(files, expected, tmp_path):
    assert layout.is_extension(write_all(tmp_path, files)) == expected


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"setup.py": "E(name='a._C')\nsetup(\n version='1',\n name = 'A_b')"}, "A_b"),
        ({"setup.py": "setup(ext_modules=[E(name='a._C')], name=NAME)"}, None),
        ({"pyproject.toml": '[project]\nname = "a"\n', "setup.py": "setup(name='b')"}, "a"),
        ({"pyproject.toml": '[project]\n[[tool.uv.index]]\nname = "a"\n'}, None),
        ({"setup.cfg": "[metadata]\r\nname = a\r\n"}, "a"),
        ({"PKG-INFO": "Metadata-Version: 2.1\nName: a\n"}, "a"),
    ],
)
def test_the_declared_name(files, name, tmp_path):
    assert layout.declared_name(write_all(tmp_path, files)) == name


def test_the_packages_below_a_folder(tmp_path):
    hidden = ("a/b/inner", "build/lib.linux/c", "env/lib/c", ".hidden")
    files = {f"{folder}/setup.py": EXTENSION for folder in (".", "a/b", "pure/ops", *hidden)}
    others = {"env/pyvenv.cfg": "", "pure/setup.py": "setup(name='a')", "lint/pyproject.toml": ""}
    found = layout.packages_below(write_all(tmp_path, files | others))
    assert [path.relative_to(tmp_path).as_posix() for path in found] == ["pure", "a/b", "pure/ops"]
