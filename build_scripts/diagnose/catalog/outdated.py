"""Sources that are older than their torch, CUDA or Python. The rules are asked about `code`."""

from apex_build.diagnose.attribution import APEX
from apex_build.diagnose.diagnosis import Diagnosis
from apex_build.diagnose.patterns import Pattern, missing_header

NO_SIX = ("named 'torch._six'", "named torch._six", "'torch._six' has no", "from 'torch._six'")
_UNDECLARED = "was not declared|is undefined|does not name a type|: identifier not found"

ENTRIES = (
    Diagnosis(
        "dispatch-type",
        Pattern("at::DeprecatedTypeProperties' to '", then=r"[\w:]+::ScalarType'"),
        cause="The code passes `tensor.type()` to AT_DISPATCH, which torch 2.6 and newer refuse.",
        code=("a.cu", 'AT_DISPATCH_FLOATING_TYPES(x.type(), "f", f);'),
    ),
    Diagnosis(
        "thc-removed",
        missing_header("THC/", "THC.h", "TH/"),
        Pattern("'AT_CHECK", "'THC", "'THError", then=rf"(?P<rest>\w*)' (?:{_UNDECLARED})"),
        facts=lambda ctx: {"start": ctx.first.phrase[1:] if ctx.first.phrase[0] == "'" else None},
        cause="The code is older than this torch, which no longer has the THC headers or AT_CHECK.",
        code=("a.cu", "[[#include <{header}>\n]][[{start}]][[{rest}]](state, n);"),
    ),
    Diagnosis(
        "torch-six",
        Pattern(*NO_SIX),
        when=lambda ctx: ctx.owner != APEX,  # which has an entry of its own
        cause="The code uses torch._six, which torch 1.9 trimmed and torch 2 removed.",
        code=("a.py", "from torch._six import inf\n"),
    ),
    Diagnosis(
        "cccl-removed",
        Pattern("has no member '", after="'(?P<space>cub|thrust)'", then=r"(?P<word>\w+)"),
        Pattern("' is not a member of '", after=r"'(?P<word>\w+)", then="(?P<space>cub|thrust)'"),
        cause="The code uses {space}::{word}, which this CUDA has removed, or moved to a header "
        "that the code does not include.",
        code=("a.cu", "auto x = {space}::{word}();"),
    ),
    Diagnosis(
        "template-kernel",
        Pattern("isn't defined", after=r"hidden symbol '[^']*'", near=r"nvcc|\.cu\b|[kK]ernel"),
        cause="Since CUDA 13, a template kernel is hidden from other files than its own.",
        fix="apex-build repairs this with -static-global-template-stub=false:\n  {build} --install",
    ),
    Diagnosis(
        "exec-locals",
        Pattern("KeyError: '", then=r"_*version_*'", near=r"locals\(\)|in \w*version"),
        cause="setup.py reads the results of exec() from locals(), which Python 3.13 ended.",
        code=("setup.py", "def f():\n    exec(text)\n    return locals()['__version__']\n"),
    ),
    Diagnosis(
        "imp-removed",
        Pattern("No module named 'imp'"),
        cause="The code imports imp, which Python 3.12 removed.",
        fix="Use Python 3.11 or older, or port the code to importlib.",
    ),
    Diagnosis(
        "numpy-distutils",
        Pattern("named 'numpy.distutils'", "named 'distutils.msvccompiler'"),
        cause="setup.py imports numpy.distutils, which needs an old setuptools and Python.",
        fix="On Python 3.11 or older, apex-build brings that setuptools:\n  {build} --install",
    ),
)
