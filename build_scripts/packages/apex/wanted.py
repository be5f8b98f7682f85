"""How --for recognises apex and its extensions in a project."""

import re

from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.packages.apex.revisions.history import modules, packages
from apex_build.project.needs import Wanted

_FLAG = re.compile(r"(?:^|\W)--(\w+)|\bAPEX_(\w+)=1\b")
# AMD's fork, which a project installs in place of NVIDIA's for other GPUs.
_ROCM = re.compile(r"(?i)[/:]rocm\w*/")


def _extensions_in(word: str) -> list[str]:
    """Return the extensions that a word such as `--cpp_ext` or `APEX_CPP_EXT=1` switches on."""
    known = {module.ext: module.ext for module in modules().values() if module.ext}
    known["all_contrib_ext"] = ALL_EXTENSIONS
    names = (flag or variable.lower() for flag, variable in _FLAG.findall(word))
    return [known[name] for name in names if name in known]


WANTED = Wanted(
    "apex",
    modules(),
    packages(),
    tree_markers=("csrc/amp_C_frontend.cpp", "multi_tensor_apply/multi_tensor_apply.py"),
    extensions_in=_extensions_in,
    ignores=lambda url: bool(_ROCM.search(url)),
)
