import pytest

from apex_build.builder.engines.fast.analysis.header_text import arch_list_use, header_calling
from support.toolchains import write


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("int x = f(1);", True),
        ("{ return f<T>(t); }", True),
        ("{ if (a) {} else f(t); }", True),
        ("{\n#endif\n  f(t); }", True),
        ("#define CALL f", True),
        ("#define CALL(x) \\\n  f(x)", True),
        ("APPLY(f)", True),
        ("inline bool f(int);", False),
        ("{ a.f(); b->f(); n::f(); ::f(); my_f(); }", False),
        ('#include <n/f.h>\n// f(x)\n/* \n f(x) */ auto s = "; f(x)";', False),
    ],
)
def test_a_call_by_name_alone(tmp_path, text, calls):
    write(tmp_path / "a.h", text)
    assert bool(header_calling(tmp_path, frozenset(["", "a.h"]), "f")) == calls


@pytest.mark.parametrize(
    ("text", "use"),
    [
        ("int archs[] = {LIST};", "code"),
        ("#define COPY LIST", "directive"),
        ("#if defined(LIST) && LIST > 800", "directive"),
        ("inline namespace v1 { int archs[] = {LIST}; }", "code"),
        ("#if !defined(LIST) || defined LIST\n#ifdef LIST\n#ifndef LIST", None),
        ("#define BEGIN \\\r\n inline namespace JOIN(sm, LIST) \\\r\n {", None),
        ('// LIST\nstatic_assert(true, "needs LIST");', None),
    ],
)
def test_the_list_of_architectures_reaches_code(tmp_path, text, use):
    write(tmp_path / "a.h", text.replace("LIST", "__CUDA_ARCH_LIST__"))
    assert arch_list_use(tmp_path, "a.h") == use
