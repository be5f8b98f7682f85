"""The requirements that an offline install copies."""

from types import SimpleNamespace

import pytest

from apex_build.builder.install import requirements
from apex_build.core.errors import ApexBuildError
from support.installs import distribution, visible
from support.toolchains import write


def test_a_copied_requirement_overwrites_nothing(tmp_path):
    fetched, site = tmp_path / "fetched", tmp_path / "site"
    distribution(fetched, "scipy-1.dist-info", {"scipy/__init__.py": "", "bin/tool": ""})
    distribution(fetched, "numpy-2.dist-info", {"numpy/__init__.py": "2"})
    distribution(site, "numpy-1.dist-info", {"numpy/__init__.py": "1"})
    distribution(fetched, "torch-2.dist-info", {"torch/__init__.py": ""})
    distribution(fetched, "Fine.Widget-1.dist-info", {"widget/__init__.py": ""})
    target = SimpleNamespace(site_packages=site, packages={"numpy": "1"})

    requirements._copy("scipy>=1", fetched, "fine-widget", target, tmp_path / "staged")
    copied = {name.partition("/")[0] for name in visible(tmp_path / "staged")}
    assert copied == {"scipy", "scipy-1.dist-info"}

    write(site / "scipy/__init__.py", "older")
    with pytest.raises(ApexBuildError, match="would overwrite"):
        requirements._copy("scipy>=1", fetched, "fine-widget", target, tmp_path / "staged")
