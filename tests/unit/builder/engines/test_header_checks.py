"""Which missing headers could change what a file means."""

import pytest

from apex_build.builder.engines.fast.analysis.header_checks import _clashes
from apex_build.builder.engines.fast.analysis.header_index import read_header_index

TEMPLATE = "namespace outer::inner { template <class T> struct Box {}; }"
DECLARED = "namespace outer::inner { template <class T> struct Box; }"
SAME_NAME = "namespace other { struct Box {}; }"
SPECIALISED = "namespace outer::inner { template <> struct Box<int> {}; }"
VARIABLE = "namespace outer::inner { template <class T> constexpr int size = 1; }"
OF_VARIABLE = "namespace outer::inner { template <class T> constexpr int size<T*> = 2; }"
QUALIFIED = "template <> struct outer::inner::Box<int> {};"


@pytest.mark.parametrize(
    ("kept", "dropped", "matters"),
    [
        (TEMPLATE, SPECIALISED, True),
        (TEMPLATE, QUALIFIED, True),
        (VARIABLE, OF_VARIABLE, True),
        (SAME_NAME, VARIABLE + OF_VARIABLE, False),  # as in <cuda/pipeline>
        (SAME_NAME, DECLARED + SPECIALISED, False),  # as c10 and <variant> have _Uninitialized
    ],
)
def test_a_specialisation_matters_where_its_own_template_is_seen(kept, dropped, matters, tmp_path):
    headers = {"kept.h": f"namespace outer::inner {{ struct Key {{}}; }} {kept}", "gone.h": dropped}
    output = ""
    for name, text in headers.items():
        (tmp_path / name).write_text(text)
        output += f'# 1 "{name}" 1\n{text}\n# 1 "main.cpp" 2\n'
    index = read_header_index(output, "main.cpp", tmp_path, str)
    assert bool(list(_clashes("int run();", index, {"gone.h"}, {"kept.h"}))) == matters
