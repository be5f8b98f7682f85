import os

import pytest

from apex_build.core.errors import InputError
from apex_build.packages.apex.wanted import WANTED
from apex_build.project import scanner
from apex_build.project.files import MAX_PYTHON_BYTES
from apex_build.project.scanner import scan
from support.apex_trees import write_files


def guarded(body="import amp_C", handler="except ImportError:\n    pass"):
    return f"try:\n    {body}\n{handler}\n"


@pytest.fixture
def uses(tmp_path):
    """What one file uses, with ? after each optional name."""

    def uses(code):
        needs = scan(
            WANTED, write_files(tmp_path / "project", {"main.py": code, "other.py": "import apex"})
        )
        assert needs.unread == ()
        return [use.name + "?" * use.optional for use in needs.imports if use.file == "main.py"]

    return uses


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("from apex import amp, parallel as p", ["apex.amp", "apex.parallel"]),
        ("from apex.optimizers import (\n  FusedAdam,\n)", ["apex.optimizers.FusedAdam"]),
        ("from apex.fp16_utils import *", ["apex.fp16_utils"]),
        ("import os, fused_weight_gradient_mlp_cuda as k", ["fused_weight_gradient_mlp_cuda"]),
        ("k = importlib.import_module('amp_C')", ["amp_C"]),
        ("from importlib import import_module as im\nim('amp_C')", ["amp_C"]),
        ("def f(): load('amp_C')\nload = importlib.import_module", ["amp_C"]),
        ("importlib.import_module('.amp', package='apex')", ["apex.amp"]),
        ("import_module('..amp', 'apex.contrib')", ["apex.amp"]),
        ("import_module(package='apex', name='.amp')", ["apex.amp"]),
        ("__import__('apex', fromlist=['amp', 'mlp'])", ["apex.amp", "apex.mlp"]),
        ("__import__('apex.amp').amp.init()", ["apex.amp"]),
        ("import apex\napex.amp.initialize(net).train()", ["apex", "apex.amp.initialize"]),
        ("import apex as ax\ndef f():\n    return ax.RNN.GRU", ["apex", "apex.RNN.GRU"]),
        ("def f():\n    return apex.amp\nimport apex", ["apex.amp", "apex"]),
        ("from apex import contrib\ncontrib.xentropy", ["apex.contrib", "apex.contrib.xentropy"]),
        ("import apex\nprint(apex.__file__)", ["apex"]),
        ("class A:\n    @staticmethod\n    def a(): ...\n    def b(): import amp_C", ["amp_C"]),
        ("type Alias = int\nimport amp_C", ["amp_C"]),
        (b"\xef\xbb\xbfdef f():\r\n  pass\r\nimport amp_C\r\n", ["amp_C"]),
        (b"# coding: latin-1\n# caf\xe9\nimport amp_C", ["amp_C"]),
    ],
)
def test_required_imports(uses, code, names):
    assert uses(code) == names


@pytest.mark.parametrize(
    "code",
    [
        "# import apex\ntext = 'from apex import amp'",
        "from . import apex\nfrom .apex import amp",
        "import apex_tools, my.apex",
        "apex = Triangle().top\napex.amp",
        "import_module(name)\nimport_module(f'apex.{name}')\nprint('amp_C')",
        "import_module('.apex', 'mine')\nimport_module('.amp_C', __package__)",
        "import_module('...amp', 'apex')\nimport_module(name, 'apex')",
        "from mine import show as im\nim('amp_C')",
        "if typing.TYPE_CHECKING:\n    from apex import amp",
    ],
)
def test_what_is_no_import(uses, code):
    assert uses(code) == []


@pytest.mark.parametrize(
    ("code", "names"),
    [
        (guarded(), ["amp_C?"]),
        (guarded(handler="except:\n    pass"), ["amp_C?"]),
        (guarded(handler="except (OSError, ModuleNotFoundError): k = None"), ["amp_C?"]),
        (guarded("import other", "except ImportError:\n    import amp_C"), ["amp_C?"]),
        (guarded("import apex") + "apex.amp", ["apex?", "apex.amp?"]),
        ("with contextlib.suppress(ImportError):\n    import amp_C", ["amp_C?"]),
        ("importlib.util.find_spec('amp_C')", ["amp_C?"]),
        ("from importlib.util import find_spec as has\nhas('.amp', 'apex')", ["apex.amp?"]),
        ("safe_import_from('apex.optimizers', 'FusedAdam')", ["apex.optimizers.FusedAdam?"]),
        (guarded() + "import syncbn", ["amp_C?", "syncbn"]),
        (guarded(handler="except KeyError:\n    pass"), ["amp_C"]),
        (guarded(handler="except ImportError:\n    raise RuntimeError('install it')"), ["amp_C"]),
        (guarded(handler="except ImportError: print('no'); sys.exit(1)"), ["amp_C"]),
        (guarded(handler="finally:\n    pass"), ["amp_C"]),
        (guarded("def late(): import amp_C"), ["amp_C"]),
        ("with open(path):\n    import amp_C", ["amp_C"]),
    ],
)
def test_optional_imports(uses, code, names):
    assert uses(code) == names


def test_a_single_file_with_its_line_numbers(tmp_path):
    code = "@cache\ndef unrelated():\n    return '\f'\n\n\ndef build():\n    import amp_C\n"
    [use] = scan(WANTED, write_files(tmp_path / "project", {"train": code}) / "train").imports
    assert str(use) == "amp_C (train:7)"


def test_environments_and_copies_of_apex_are_not_the_project(tmp_path):
    foreign = ["env", "conda", ".git", "lib/site-packages", "vendor/apex", "third_party/fork"]
    marks = [
        "env/pyvenv.cfg",
        "conda/conda-meta/history",
        "vendor/apex/multi_tensor_apply/multi_tensor_apply.py",
        "third_party/fork/csrc/amp_C_frontend.cpp",
    ]
    code = {f"{folder}/a.py": "import amp_C" for folder in [*foreign, "plugins/apex"]}
    project = write_files(tmp_path / "project", {**code, **dict.fromkeys(marks, "")})
    (project / "loop").symlink_to(project)
    os.mkfifo(project / "pipe.py")
    assert [use.file for use in scan(WANTED, project).imports] == ["plugins/apex/a.py"]


def test_a_projects_own_module_of_the_same_name(tmp_path):
    project = write_files(
        tmp_path / "project", {"syncbn.py": "", "nets/a.py": "import syncbn, amp_C"}
    )
    assert [use.name for use in scan(WANTED, project).imports] == ["amp_C"]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("import apex\nprint 'old'", "invalid syntax"),
        (b"import apex # \xff\xfe", "encoding"),
        (b"import apex\n\n\n# \xff\xfe", "utf-8"),
        (b"import apex\0", ""),
        pytest.param("import apex\nx = " + "(" * 9000 + ")" * 9000, "nested", id="nested"),
        pytest.param("import apex\nx = 1" + " + 1" * 50_000, "", id="long sum"),
        pytest.param("import apex\n" + "#" * MAX_PYTHON_BYTES, "larger than 2 MiB", id="large"),
    ],
)
def test_a_file_that_cannot_be_read_is_reported(tmp_path, content, why):
    project = write_files(
        tmp_path / "project", {"bad.py": content, "good.py": "import amp_C", "idle.py": "(("}
    )
    needs = scan(WANTED, project)
    assert [use.name for use in needs.imports] == ["amp_C"]
    [report] = needs.unread
    assert report.startswith("bad.py: ") and why in report


def test_bad_projects(tmp_path, monkeypatch):
    project = write_files(tmp_path / "project", {"a.py": "import torch", "b.py": "import apex\n(("})
    with pytest.raises(InputError, match="no file or folder"):
        scan(WANTED, project / "absent")
    with pytest.raises(InputError, match="no import of apex") as refusal:
        scan(WANTED, project)
    assert refusal.value.finding.evidence[0].startswith("b.py: ")
    monkeypatch.setattr(scanner, "MAX_ENTRIES", 1)
    with pytest.raises(InputError, match="more than 1 files"):
        scan(WANTED, project)
