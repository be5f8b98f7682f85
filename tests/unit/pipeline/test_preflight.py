"""A revision that is known not to suit the target."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution
from apex_build.core.spec import Revision
from apex_build.core.target import Target
from apex_build.packages.apex.revisions.history import candidates
from apex_build.packages.lookup import DEFAULT
from apex_build.pipeline.preflight import check_revision
from apex_build.source.checkout import Checkout
from apex_build.source.locate import Source
from support.events import listen


def test_a_ref_that_cannot_work_is_refused_and_a_working_tree_gets_a_warning():
    def judge(ref, notify):
        revision = Revision("digest", "folder", ref, candidates()[0].commit)
        target = Target("3.10", "cp310", "linux_x86_64", "2.4.1+cu121", "12.1", False)
        spec = SimpleNamespace(revision=revision, target=target, extensions=("cuda_ext",))
        source = Source(revision, lambda: Checkout(revision, Path()))
        listen(notify)
        check_revision(DEFAULT, SimpleNamespace(spec=spec, patches=(), source=source))

    events = []
    judge(None, events.append)
    (warning,) = events
    assert isinstance(warning, Caution)
    assert "needs torch 2.6" in warning.text
    assert "--ref 25.09" in warning.text
    with pytest.raises(UnsupportedError, match=r"needs torch 2\.6"):
        judge("master", events.append)
