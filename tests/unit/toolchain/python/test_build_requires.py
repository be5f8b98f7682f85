from dataclasses import replace

import pytest

from apex_build.core.errors import UnsupportedError
from apex_build.toolchain.python import build_requires


def test_offline_a_lacking_package_is_named(machine, log):
    target = machine.torch("2.6.0", "12.4")
    with pytest.raises(UnsupportedError, match=r"needs numpy for Python [\d.]+, which has not"):
        build_requires.provide(target, ["numpy<1"], offline=True, log=log)


@pytest.mark.parametrize(
    ("torch", "installed", "brought"),
    [
        (
            "2.1.2",
            {"setuptools": "80.9.0", "packaging": "25.0"},
            ["setuptools<70,>=40.8", "numpy<2"],
        ),
        ("2.1.0a0+git1", {"packaging": "25.0", "numpy": "2.2.6"}, ["setuptools<70,>=40.8"]),
        ("1.13.1", {"setuptools": "65.5.0", "packaging": "25.0", "numpy": "1.24.4"}, []),
        ("2.6.0", {"setuptools": "80.9.0", "packaging": "21.3"}, ["packaging>=24.2", "numpy"]),
    ],
)
def test_the_build_brings_what_suits_this_torch(torch, installed, brought, machine):
    target = replace(machine.torch(torch, "12.1"), packages=installed)
    lacking = build_requires.missing(target, [*build_requires.BUILD_NEEDS, "numpy"])
    assert [f"{each.name}{each.specifier}" for each in lacking] == brought
