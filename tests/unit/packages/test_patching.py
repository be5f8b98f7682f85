"""The rules, on another package's tree."""

from apex_build.packages.patching import patch
from apex_build.patcher.apply import MAX_FILE_BYTES
from support.toolchains import write


def test_a_file_too_large_to_patch_is_left_alone(tmp_path):
    code = "uint32_t table[] = {0};\n"
    write(tmp_path / "small.h", code)
    write(tmp_path / "generated.h", code + " " * MAX_FILE_BYTES)
    assert [change.path for change in patch(tmp_path).changes] == ["small.h"]
