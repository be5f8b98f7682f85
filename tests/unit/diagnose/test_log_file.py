import io

import pytest

from apex_build.diagnose.log_file import BLOCK, read_blocks

BUILD = "copying apex/part.py -> build/lib/apex\n"


@pytest.mark.parametrize("lines_before", [0, 100])
@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("a.cu(3): fatal error C1083: 无法打开包括文件: cuda.h\n", "gbk"),
        ('  File "C:\\Users\\José\\conda\\fit.py", line 1\n', "utf-16"),
        ("error: \u2018AT_CHECK\u2019 was not declared\n", "utf-8"),
    ],
)
def test_one_line_that_is_not_ascii_is_decoded(lines_before, line, encoding):
    text = BUILD * lines_before + line
    assert "".join(read_blocks(io.BytesIO(text.encode(encoding)), "log")) == text


def test_a_block_may_end_inside_a_character():
    text = "█" * BLOCK
    assert "".join(read_blocks(io.BytesIO(text.encode()), "log")) == text
