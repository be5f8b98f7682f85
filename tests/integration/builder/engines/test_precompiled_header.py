"""Many C++ files that cannot be joined share one precompiled header."""

from pathlib import Path

import pytest

from support.toolchains import write
from support.trees import MODULE, answers, edit

# Each names another operator. The last needs a header that slimming could lose.
VALUES = [
    "at::ones({2}).sum().item<long>()",
    "at::arange(5).sum().item<long>()",
    "at::eye(300).trace().item<long>()",
    '1000 * (c10::str(std::vector<int>{4, 5}) == "4 5")',
]


@pytest.mark.exhaustive
def test_the_header_is_precompiled_once_and_only_when_a_file_needs_it(user, tree, tmp_path):
    names = [f"part{number}" for number in range(len(VALUES))]
    for name, value in zip(names, VALUES, strict=True):
        code = f'#include <torch/script.h>\nextern "C" long {name}() {{ return {value}; }}\n'
        write(tree / f"csrc/{name}.cpp", code)
    declared = "".join(f'extern "C" long {name}();' for name in names)
    write(tree / "csrc/flatten.cpp", MODULE % (declared, "+".join(f"{name}()" for name in names)))
    sources = [f"csrc/{name}.cpp" for name in ("flatten", *names)]
    # With -H, g++ marks each precompiled header that it uses with `!`.
    edit(tree / "setup.py", '["csrc/flatten.cpp"]', f'{sources}, extra_compile_args=["-H"]')

    def rebuild():
        run = user.build(tree, "--ext", "cpp_ext", "--jobs", "1", "--rebuild").succeeded()
        log = Path(run.json["log"]).read_text()
        return run, (run.json["compiled"], log.count("-x c++-header"), log.count("\n! "))

    run, counts = rebuild()
    assert (counts, answers(run, tmp_path / "site", "apex_C")) == ((5, 1, 4), ["1312"])
    # Else another torch would find these objects.
    manifests = (user.home / "objects").glob("*/*.json")
    assert sum("ATen/ops/eye.h" in path.read_text() for path in manifests) >= len(names) + 1
    assert rebuild()[1] == (0, 0, 0)
