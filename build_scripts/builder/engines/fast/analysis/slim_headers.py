"""Stand-ins for torch's catch-all headers, which include only what one unit refers to.

They are made from the installed torch's own headers by dropping includes, and come first on the
include path. What to keep is only a guess: header_checks.py checks what the unit then read.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

MACRO = "AT_PER_OPERATOR_HEADERS"
_API = "torch/csrc/api/include"
_INCLUDE = re.compile(r"^#include <([^>]+)>\n", re.MULTILINE)
_CALL = re.compile(r"(?<![.>\w])(\w+?)(?:_symint)?(?:_outf?|_)?\s*[(<]")
_ADDRESS = re.compile(r"(?:[(,=]\s*&|\b(?:at|torch)::)\s*(\w+)")
# Operators that are always kept, since Functions.h itself defines overloads of them.
_ALWAYS = {"var", "var_mean", "std", "std_mean"}
_PYTHON = re.compile(r"\b(?:PYBIND11_\w+|py::|pybind11|_?Py[A-Z_]|THP[A-Z])")

# Costly headers, each with what shows that a unit needs it.
_OPTIONAL = {
    "ATen/core/ivalue.h": r"IValue|\bList<|\bDict<",
    "ATen/core/jit_type.h": r"IValue|TypePtr",
    "ATen/TensorIndexing.h": r"\bindexing\b|\bindex(_put_)?\s*\(\s*\{",
    "torch/library.h": r"TORCH_LIBRARY|RegisterOperators|torch::Library",
    "torch/csrc/autograd/variable.h": r"\bautograd\b",
    "torch/csrc/autograd/custom_function.h": r"\bautograd\b",
    "torch/csrc/jit/runtime/custom_operator.h": r"\bjit\b",
    "torch/csrc/jit/serialization/import.h": r"\bjit\b",
    "torch/csrc/jit/serialization/pickle.h": r"\bjit\b|pickle",
    "torch/custom_class.h": r"\bclass_\b|CustomClass",
}
# Included directly, since it prints std's containers and only a dropped header may lead to it.
LOGGING = "c10/util/Logging.h"
_LISTS = re.compile(r"ListRef\b|\bList<|IValue|\bindex(_put_)?\s*\(\s*\{")
_LIST_OVERLOAD = re.compile(r"^inline [^\n]*\(ITensorListRef .*?^}\n", re.MULTILINE | re.DOTALL)
_FACTORIES = "torch/csrc/autograd/generated/variable_factories.h"


def real_headers(read: Iterable[str], folder: str, paths: Mapping[str, str]) -> set[str]:
    """Return the library headers among the files that the unit in `folder` has read.

    A stand-in counts as its original, except the two that have none of the original's code.
    """
    stand_ins = {name.removeprefix(f"{folder}/include/") for name in read}
    stand_ins -= {"torch/python.h", "thrust/complex.h"}
    real = {name for name in read if not name.startswith((f"{folder}/", "src/"))}
    return real | {paths[name] for name in stand_ins if name in paths}


def slim_headers(torch_include: Path, code: str) -> dict[str, str]:
    """Return the stand-ins for a unit with this code, by the name that they are included as."""
    if not (torch_include / "ATen/ops").is_dir():  # per-operator headers came with torch 1.11
        return {}
    operators = {*_CALL.findall(code), *_ADDRESS.findall(code), *_ALWAYS}
    natives = set(re.findall(r"\bnative::(\w+?)(?:_out|_cuda|_cpu|_)?\b", code))
    unused = {header for header, sign in _OPTIONAL.items() if not re.search(sign, code)}
    if not _calls_a_factory(code, (torch_include / _FACTORIES).read_text("latin-1")):
        unused.add(_FACTORIES)

    def filtered(header: str, keep: Callable[[str], bool]) -> str:
        text = (torch_include / header).read_text("latin-1")
        return _INCLUDE.sub(lambda line: line[0] if keep(line[1]) else "\n", text)

    def only_operators(names: set[str]) -> Callable[[str], bool]:
        return lambda header: not header.startswith("ATen/ops/") or Path(header).stem in names

    def is_named(header: str) -> bool:
        namespace = Path(header).stem  # but torch::utils is not declared in torch/utils.h
        return namespace == "types" or (namespace != "utils" and f"torch::{namespace}::" in code)

    return {
        "ATen/DeviceGuard.h": _device_guard(torch_include, code, operators),
        "ATen/Functions.h": filtered("ATen/Functions.h", only_operators(operators)),
        "ATen/NativeFunctions.h": filtered(
            "ATen/NativeFunctions.h", only_operators({f"{name}_native" for name in natives})
        ),
        "ATen/ATen.h": filtered("ATen/ATen.h", lambda header: header not in unused),
        "torch/types.h": filtered(f"{_API}/torch/types.h", lambda header: header not in unused),
        "torch/script.h": filtered("torch/script.h", lambda header: header not in unused),
        f"{_API}/torch/types.h": "#include <torch/types.h>\n",
        "torch/all.h": filtered(f"{_API}/torch/all.h", is_named) + "\n#include <torch/version.h>\n",
        "torch/python.h": _bindings((torch_include / _API / "torch/python.h"), code),
    }


def _device_guard(torch_include: Path, code: str, operators: set[str]) -> str:
    """Drop an unused overload that brings in TorchScript's types: 40% of what is left to parse."""
    text = (torch_include / "ATen/DeviceGuard.h").read_text("latin-1")
    headers = (torch_include / f"ATen/ops/{name}.h" for name in operators)
    signatures = "".join(header.read_text("latin-1") for header in headers if header.is_file())
    if _LISTS.search(code + signatures):
        return text
    return _LIST_OVERLOAD.sub("", text.replace("#include <ATen/core/IListRef.h>\n", ""))


def _calls_a_factory(code: str, factories: str) -> bool:
    """Look for factories such as `torch::empty`, which without their header mean at's."""
    if re.search(r"\bnamespace\s+(\w+\s*=\s*)?torch\b", code):
        return True
    declared = set(re.findall(r"^inline at::Tensor (\w+)", factories, re.MULTILINE))
    return not declared.isdisjoint(re.findall(r"\btorch\s*::\s*(\w+)", code))


def _bindings(python_h: Path, code: str) -> str:
    """Slim torch/python.h. Kernels get none of it, so that their objects serve every Python.

    Bindings keep all of torch's type casters, since a missing one would show only when called.
    """
    if not _PYTHON.search(code):
        return ""
    text = python_h.read_text("latin-1")
    if "type_caster" in text or "torch::python" in code:
        return text
    kept = [header for header in _INCLUDE.findall(text) if header.startswith("torch/csrc/")]
    return "".join(f"#include <{header}>\n" for header in ["torch/types.h", *kept])
