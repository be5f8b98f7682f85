"""A failed build of any package gets the cause that `explain` knows."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from apex_build.core.errors import Finding
from apex_build.packages.lookup import package_named
from apex_build.pipeline.failures import diagnosed

FAILURE = Finding("compile-failed", "k.cu did not compile.", "Correct it.")
TARGET = SimpleNamespace(python="3.11", torch_series="2.16", cuda="13.2")


def finding(output):
    interpreter = SimpleNamespace(target=TARGET, executable=Path("/env/bin/python"))
    return diagnosed(FAILURE, output, package_named("widget"), interpreter, Path("a.log")).finding


@pytest.mark.parametrize(
    ("output", "id", "fix"),
    [
        ("g++: fatal error: Killed signal terminated program cc1plus", "out-of-memory", "--jobs 1"),
        ('k.cu(3): error: namespace "cub" has no member "Gone"', "cccl-removed", "Correct it."),
        ('k.cu(3): error: identifier "typo" is undefined', "compile-failed", "Correct it."),
    ],
)
def test_another_packages_failure_gets_its_cause_and_no_advice_on_apex(output, id, fix):
    found = finding(output)
    assert found.id == id
    assert found.cause.startswith(FAILURE.cause)
    assert fix in found.fix
    assert not any(word in found.cause + found.fix for word in ("apex", "--ref", "--ext"))
