"""What a project's files declare, in the forms that people write."""

import pytest

from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Progress
from apex_build.packages.apex.wanted import WANTED
from apex_build.project.needs import Wanted
from apex_build.project.scanner import scan
from support.apex_trees import write_files
from support.events import listen

URL = "https://github.com/NVIDIA/apex"
CLONE = f"git clone {URL}\n"
DOCKERFILE = f"""\
FROM base
ARG APEX_TAG=abc1234
# RUN git clone -b 22.03 {URL}
RUN git clone {URL}.git && \\
  # the one that we test with
  cd apex && \\ \n\
  git checkout ${{APEX_TAG}} && \\
  pip install --config-settings "--build-option=--cpp_ext --xentropy" ./
RUN git clone https://example.org/other && cd other && git checkout v2 && pip install --cuda_ext .
"""


@pytest.fixture
def read(tmp_path):
    def read(files):
        needs = scan(WANTED, write_files(tmp_path / "project", {"a.py": "import apex", **files}))
        assert needs.unread == ()
        return needs

    return read


def pins(needs):
    return [(entry.ref, entry.line) for entry in needs.declarations if entry.ref]


@pytest.mark.parametrize(
    ("file", "text", "line"),
    [
        ("requirements.txt", f"torch\napex @ git+{URL}.git@v1 ; os_name == 'posix'  # why", 2),
        ("requirements/gpu.txt", f"a \\\n --hash=x\n-e git+{URL}@v1#egg=apex", 3),
        ("dev-requirements.in", "git+ssh://git@github.com/NVIDIA/apex.git@v1", 1),
        ("requirements.txt", f"{URL}/archive/refs/tags/v1.tar.gz", 1),
        ("requirements.txt", "https://a.invalid/NVIDIA/apex/-/archive/v1/apex-v1.zip", 1),
        ("requirements.txt", "git+file:///home/ada@corp.com/NVIDIA/apex@v1", 1),
        ("environment.yml", f"prefix: /envs/apex\ndependencies:\n- pip:\n  - 'git+{URL}@v1'", 4),
        ("setup.py", f"setup(\n  extras_require={{'a': ['apex @ git+{URL}@v1']}})", 2),
        ("setup.cfg", f"[options]\ninstall_requires =\n  apex @ git+{URL}@v1", 3),
        ("pyproject.toml", f"[project]\ndependencies = [\n'apex@git+{URL}@v1']", 3),
        ("pyproject.toml", f"[tool.uv.sources]\napex = {{ git = '{URL}', tag = 'v1' }}", 2),
        ("pyproject.toml", f"[tool.poetry.dependencies.apex]\ngit = '{URL}'\nrev = 'v1'", 3),
        ("Pipfile", f"[packages]\napex = {{ git = '{URL}', ref = 'v1' }}", 2),
        ("uv.lock", f'[[package]]\nname = "apex"\nsource = {{ git = "{URL}?rev=x#v1" }}', 3),
        ("Dockerfile", f"RUN {CLONE}WORKDIR /src/apex\nRUN git reset --hard v1", 3),
        ("gpu.dockerfile", f"ENV REF v1\nRUN pip install git+{URL}@$REF", 1),
        ("Dockerfile", f"ARG R=v1\nFROM a\nARG R\nADD {URL}.git#${{R}} /apex", 1),
        ("install.sh", f"git clone --depth 1 --branch=v1 {URL} 2>/dev/null", 1),
        ("install.sh", f'R="${{R:-v1}}"\ngit clone {URL} /t/x\ngit -C /t/x checkout -q "$R"', 1),
        ("install.sh", f"{CLONE}(cd apex; git fetch origin v1; git checkout FETCH_HEAD)", 2),
        ("install.sh", f"{CLONE}pushd apex\ngit checkout -b mine tags/v1", 3),
        ("install.sh", f"python -m pip install apex@{URL}/tarball/v1", 1),
        ("Makefile", f"R ?= v1\napex:\n\tpip install git+{URL}@$(R)", 1),
        ("README.md", f"Don't skip it:\n```\n$ {CLONE}$ cd apex\n$ git checkout v1\n```", 5),
        (".github/workflows/a.yml", f"  R: v1\n- run: pip install git+{URL}@${{{{ env.R }}}}", 1),
    ],
)
def test_a_pin(read, file, text, line):
    needs = read({file: text.encode()})
    assert pins(needs) == [("v1", line)]
    [found] = needs.declarations
    assert found.file == file and found.url.removesuffix(".git").endswith("NVIDIA/apex")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", f"# git+{URL}@v1\napex-utils==1\ngit+{URL}-tools@v1\n-f {URL}"),
        ("install.sh", f"{CLONE}git checkout v1"),
        ("install.sh", f"{CLONE}cd apex\ngit checkout -- setup.py\ncd ..\ngit checkout v1"),
        ("README.md", f"{CLONE}cd apex\npip install .\n\nTo contribute:\n\ngit checkout dev"),
        ("install.sh", "git clone https://example.org/a\ncd a\npip install --cuda_ext ."),
        ("Dockerfile", "RUN git clone -b v1 https://github.com/ROCm/apex\nENV APEX_BNP=1"),
        ("install.sh", "export APEX_XENTROPY=0"),
        ("third_party/apex/requirements.txt", f"git+{URL}@v1"),
    ],
)
def test_what_is_neither_pin_nor_flag(read, file, text):
    needs = read({file: text, "third_party/apex/apex-build.toml": ""})
    assert (pins(needs), needs.flags) == ([], ())


@pytest.mark.parametrize(
    ("file", "text", "line"),
    [
        ("Dockerfile", 'ADD apex /apex/\nWORKDIR /apex/\nRUN pip install -C="--bnp" .', 3),
        ("INSTALL.md", f"{CLONE}cd apex\npython setup.py install --bnp --parallel 8", 3),
        ("install.sh", "APEX_BNP=1 APEX_PARALLEL_BUILD=1 pip install .", 1),
        ("install.sh", 'FLAGS="-v --bnp"\npip install $FLAGS ./vendor/apex', 1),
        ("requirements.txt", f"git+{URL} \\\n  --config-settings=--build-option=--bnp", 2),
        ("pyproject.toml", "[tool.uv.extra-build-variables]\napex = { APEX_BNP = '1' }", 2),
    ],
)
def test_a_flag(read, file, text, line):
    assert [*map(str, read({file: text}).flags)] == [f"bnp ({file}:{line})"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_means_the_same_however_it_is_saved(read, encoding, newline):
    files = {"Dockerfile": DOCKERFILE, "requirements.txt": f"git+{URL}@v1\n"}
    needs = read({f: text.replace("\n", newline).encode(encoding) for f, text in files.items()})
    assert pins(needs) == [("v1", 1), ("abc1234", 2)]
    assert [(flag.name, flag.line) for flag in needs.flags] == [("cpp_ext", 8), ("xentropy", 8)]


def test_a_value_from_outside_the_file_stays_unknown(read):
    script = f"pip install git+{URL}@$TAG\n{CLONE}cd apex && git checkout $(cat ../pin)"
    assert pins(read({"a.sh": script})) == [("$TAG", 1), ("$(...)", 3)]


def test_a_broken_file_is_reported(tmp_path):
    needs = scan(
        WANTED, write_files(tmp_path, {"a.py": "import apex", "pyproject.toml": "apex = ["})
    )
    assert [line.partition(":")[0] for line in needs.unread] == ["pyproject.toml"]


def test_a_module_that_the_project_compiles_is_not_imported_from_apex(read):
    setup = "from torch.utils.cpp_extension import *\nCUDAExtension(name='mlp_cuda', sources=[])"
    needs = read({"kernels/setup.py": setup, "b.py": "import mlp_cuda, amp_C"})
    assert [use.name for use in needs.imports] == ["apex", "amp_C"]
    assert [*map(str, needs.own_modules)] == ["mlp_cuda (kernels/setup.py:2)"]


def test_projects_add_up(tmp_path):
    files = {"a/x.py": "import amp_C", "b/Dockerfile": DOCKERFILE, "c/x.py": ""}
    a, b, c = (write_files(tmp_path, files) / name for name in "abc")
    events = []
    listen(events.append)
    needs = scan(WANTED, a, b / "Dockerfile", c, a)
    assert [entry.file for entry in (*needs.imports, *needs.declarations)] == [
        f"{a}/x.py",
        f"{b}/Dockerfile",
    ]
    assert Caution(f"Found no use of apex in {c}.") in events
    assert Progress(1, 1, "files read") in events
    with pytest.raises(InputError, match="no file or folder"):
        scan(WANTED, a, tmp_path / "d")


def test_another_package_is_looked_for_in_the_same_way(tmp_path):
    files = {
        "a.py": "import apex, mamba_ssm.ops, selective_scan_cuda",
        "requirements.txt": f"git+{URL}@v1\nMamba_SSM @ git+https://a.invalid/mamba@v2",
        "Dockerfile": DOCKERFILE + "RUN git clone -b v3 https://a.invalid/mamba-ssm",
    }
    needs = scan(Wanted("mamba-ssm", ["selective_scan_cuda"]), write_files(tmp_path, files))
    assert [use.name for use in needs.imports] == ["mamba_ssm.ops", "selective_scan_cuda"]
    assert (pins(needs), needs.flags) == ([("v2", 2), ("v3", 10)], ())
