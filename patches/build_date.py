"""Take the date that setup.py compiles into xentropy from SOURCE_DATE_EPOCH.

Otherwise each day's build differs. https://reproducible-builds.org/specs/source-date-epoch/
"""

import re
from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Define, Edit, PythonFile, dotted, wrapped

CLOCK = r"\b(datetime|date)\.(today|now|utcnow)\b"

SOURCE_DATE_OR = """
def _source_date_or(now):
    import datetime
    import os

    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    return datetime.datetime.fromtimestamp(int(epoch), datetime.timezone.utc) if epoch else now
"""


def edits(file: PythonFile) -> Iterator[Edit]:
    for call in file.find(cst.Call):
        use = file.parent(call)
        is_formatted = isinstance(use, cst.Attribute) and use.attr.value == "strftime"
        if is_formatted and re.search(CLOCK, dotted(call.func)):
            yield Define(call, SOURCE_DATE_OR)
            yield wrapped("_source_date_or", call)


RULE = PythonRule(
    name="build-date",
    summary="Take the date that is compiled into xentropy from SOURCE_DATE_EPOCH",
    trigger=CLOCK,
    files=("setup.py",),
    edits=edits,
)
