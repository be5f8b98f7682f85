"""A stand-in for thrust/complex.h, which torch includes in every CUDA file for its complex numbers.

That header is a third of what nvcc parses, and since CUDA 13.2 it brings a kernel of CUB's and the
list of architectures. The stand-in only declares what torch names. If a unit does call one of those
functions, g++ or ptxas fails, and its files go the plain way.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from apex_build.builder.engines.fast.analysis.expansion import Expansion
from apex_build.builder.engines.fast.analysis.header_text import header_mentioning, read_header

HEADER = "thrust/complex.h"
_TORCHS_COMPLEX = re.compile(r"/(c10|headeronly)/util/complex\w*\.h$")
_MAY_NEED_IT = re.compile(r"\b(thrust|cub|complex|cuda\s*::\s*std)\b|Complex")
_UNUSED = '__attribute__((error("thrust/complex.h is needed"))) __host__ __device__'
_CLASS = f"""\
template <class T> struct complex {{
  template <class... A> {_UNUSED} complex(A...);
  {_UNUSED} T real() const;
  {_UNUSED} T imag() const;
}};
"""


def headers_needed(each: Expansion, root: Path) -> frozenset[str]:
    """Return the headers that the file reads alone, less Thrust's if the stand-in will do."""
    thrust = each.index.paths.get(HEADER, "")
    if thrust not in each.headers or not thrust or _MAY_NEED_IT.search(each.code):
        return each.headers
    rest = each.index.closure((name for name, _ in each.includes), without=thrust)
    others = frozenset(header for header in rest if not _TORCHS_COMPLEX.search(header))
    return each.headers if header_mentioning(root, others, "thrust") else rest


def stand_in(passes: Sequence[Expansion], root: Path) -> dict[str, str]:
    """Return the stand-in by its name, unless one of a unit's passes needs the real header."""
    having = [each for each in passes if each.index.paths.get(HEADER) in each.headers]
    if not having or any(headers_needed(each, root) == each.headers for each in having):
        return {}
    users = (read_header(root, h) for h in having[0].headers if _TORCHS_COMPLEX.search(h))
    names = {os.fsdecode(name) for text in users for name in re.findall(rb"thrust::(\w+)\(", text)}
    functions = "".join(
        f"template <class... A> {_UNUSED} {_result(name)} {name}(A...);\n"
        for name in sorted(names - {"complex"})
    )
    return {HEADER: f"#pragma once\nnamespace thrust {{\n{_CLASS}{functions}}}\n"}


def _result(function: str) -> str:
    return "float" if function in ("abs", "arg", "norm") else "complex<float>"
