"""Sources that are written as for pip. No URL here is opened."""

import pytest

from apex_build.core.errors import InputError
from apex_build.core.urls import is_mistyped
from apex_build.pipeline.matrix import expansion, schema
from apex_build.pipeline.options import Request
from apex_build.source.requirement import split_requirement

URL = "https://example.invalid/a/apex.git"


@pytest.mark.parametrize(
    "url",
    [
        URL,
        "https://me:pw@example.invalid/apex",
        "ssh://git@example.invalid:22/apex.git",
        "ssh://git@forge/apex.git",
        "git@example.invalid:a/apex.git",
        "file:///home/ada@corp.com/apex",
    ],
)
@pytest.mark.parametrize("ref", ["25.04", "release/1.0", "refs/pull/7/head"])
def test_the_ref_is_split_off(url, ref):
    for form in ("git+{}", "apex@git+{}", "-e git+{}#egg=apex", "apex[a] @ git+{} ; os_name=='a'"):
        request = Request.parse({"source": form.format(f"{url}@{ref}")})
        assert (request.source, request.ref) == (url, ref)


def test_an_at_sign_that_starts_no_ref(tmp_path):
    (tmp_path / "job@2").mkdir()
    for url in ("ssh://git@host.org/apex", "https://a.org/a@v1/b.git", f"file://{tmp_path}/job@2"):
        assert split_requirement(f"git+{url}#egg=apex") == (url, None)
    for text in ("job@2", "./apex.git@2", "https://example.invalid/job@2", "git@host:apex", ""):
        assert split_requirement(text) == (text, None)
    assert split_requirement(f"{URL}@a%40b") == (URL, "a@b")


@pytest.mark.parametrize("password", ["12/34", "ab/cd", "12#34", "12?34", "1/2#egg=3", "1 ;2"])
@pytest.mark.parametrize("end", ["", ".git", "@v1", ".git@v1"])
def test_a_mistyped_login_stays_mistyped(password, end):
    url, _ = split_requirement(f"git+https://me:{password}@host/a{end}")
    assert is_mistyped(url)


@pytest.mark.parametrize(
    ("end", "ref", "id"),
    [
        ("@v1", "v2", "usage"),
        ("@", None, "unknown-ref"),
        ("#subdirectory=a/../..", None, "source-missing"),
    ],
)
def test_what_cannot_be_meant(end, ref, id):
    with pytest.raises(InputError) as raised:
        Request.parse({"source": f"git+{URL}{end}", "ref": ref})
    assert raised.value.finding.id == id


def test_in_a_matrix_the_ref_stays_with_its_source(tmp_path):
    (tmp_path / "m.toml").write_text(
        '[matrix]\narch = ["9.0"]\n'
        '[defaults]\nsource = "apex @ git+ssh://git@forge/apex.git@release/1"\n'
        f'[[include]]\nsource = "git+{URL}"\n'
    )
    cells = expansion.expand(schema.read(tmp_path / "m.toml"), {}, {})
    assert [(cell.settings["source"], cell.settings.get("ref")) for cell in cells] == [
        ("ssh://git@forge/apex.git", "release/1"),
        (URL, None),
    ]
