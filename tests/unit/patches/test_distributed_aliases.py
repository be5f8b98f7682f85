"""The patched fallbacks, against a torch.distributed with each set of names."""

import sys
from types import ModuleType

import pytest

from support.rules import patched

OLD, NEW = "_all_gather_base", "all_gather_into_tensor"

ALIAS = """
import collectives
def prepare():
    if not hasattr(collectives, "all_gather_into_tensor"):
        collectives.all_gather_into_tensor = collectives._all_gather_base
prepare()
def gather():
    return collectives.all_gather_into_tensor()
"""
IMPORT = """
try:
    from collectives import all_gather_into_tensor as gather
except ImportError:
    from collectives import _all_gather_base
    gather = _all_gather_base
"""
both_forms = pytest.mark.parametrize("code", [ALIAS, IMPORT], ids=["alias", "import"])


def load(monkeypatch, code, names):
    collectives = ModuleType("collectives")
    vars(collectives).update({name: lambda name=name: name for name in names})
    monkeypatch.setitem(sys.modules, "collectives", collectives)
    exec(code, scope := {})
    return scope["gather"]


@both_forms
@pytest.mark.parametrize(("names", "used"), [([OLD], OLD), ([NEW], NEW), ([OLD, NEW], NEW)])
def test_the_newest_name_is_used(monkeypatch, code, names, used):
    assert load(monkeypatch, patched(code, "distributed-aliases"), names)() == used


@both_forms
def test_with_neither_name_only_a_call_fails(monkeypatch, code):
    with pytest.raises((AttributeError, ImportError), match=OLD):
        load(monkeypatch, code, [])
    gather = load(monkeypatch, patched(code, "distributed-aliases"), [])
    with pytest.raises((AttributeError, RuntimeError), match="all_gather"):
        gather()
