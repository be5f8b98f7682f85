"""An object or a wheel is reused only if all that went into it is the same."""

import shutil
from pathlib import Path

import pytest

from support.builds import with_objects_of
from support.toolchains import script, write
from support.trees import MODULE, answers, edit


def test_the_store_goes_by_every_header_and_survives_damage(user, tree, tmp_path):
    header = tmp_path / "outside/value.h"
    header.parent.mkdir()
    header.write_text("#define VALUE 5\n")
    (tree / "csrc/flatten.cpp").write_text(MODULE % (f'#include "{header}"', "VALUE"))

    def rebuild(name):
        run = user.build(tree, "--ext", "cpp_ext", "--rebuild").succeeded()
        return run.json["compiled"], answers(run, tmp_path / name, "apex_C")

    assert rebuild("first") == (1, ["5"])
    header.write_text("#define VALUE 6\n")
    assert rebuild("changed") == (1, ["6"])
    for stored in (user.home / "objects").glob("*/*.o"):
        stored.write_bytes(stored.read_bytes()[:-1])
    user.variables["APEX_BUILD_OBJECTS_GB"] = "0"
    assert rebuild("damaged") == (1, ["6"])
    assert not list((user.home / "objects").glob("*/*.o"))


@pytest.mark.exhaustive
def test_a_header_above_a_linked_folder_is_the_one_that_counts(user, tree, tmp_path):
    """`csrc/linked/../value.h` is not `csrc/value.h`."""
    write(tree / "csrc/impl/inner/inner.h", '#include "../value.h"\r\n')
    write(tree / "csrc/value.h", "#define VALUE 0\n")
    (tree / "csrc/linked").symlink_to("impl/inner")
    write(tree / "csrc/flatten.cpp", MODULE % ('#include "linked/inner.h"', "VALUE"))
    for value in "12":
        write(tree / "csrc/impl/value.h", f"#define VALUE \\\r\n {value}\r\n")
        run = user.build(tree, "--ext", "cpp_ext").succeeded()
        assert answers(run, tmp_path / value, "apex_C") == [value]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "asking",
    ["#if __has_include", "#define FMT_HAS_INCLUDE(x) __has_include(x)\n#if FMT_HAS_INCLUDE"],
    ids=["directly", "through a macro"],
)
def test_a_header_that_appears_where_the_compiler_looked_in_vain(asking, user, tree, tmp_path):
    """One turns __has_include's answer, and one hides a header in a later folder."""
    asks = f'{asking}("new.h")\n#define ASKED 2\n#else\n#define ASKED 1\n#endif'
    write(tree / "csrc/flatten.cpp", MODULE % (f"{asks}\n#include <v.h>", "10 * ASKED + V"))
    write(tmp_path / "late/v.h", "#define V 1\n")
    folders = [str(tmp_path / "early"), str(tmp_path / "late")]
    edit(tree / "setup.py", '["csrc/flatten.cpp"]', f'["csrc/flatten.cpp"], include_dirs={folders}')

    def rebuild(name):
        run = user.build(tree, "--ext", "cpp_ext", "--rebuild").succeeded()
        return run.json["compiled"], answers(run, tmp_path / name, "apex_C")

    assert rebuild("first") == (1, ["11"])
    assert rebuild("same") == (0, ["11"])
    write(tree / "csrc/new.h")
    assert rebuild("asked") == (1, ["21"])
    write(tmp_path / "early/v.h", "#define V 2\n")
    assert rebuild("hidden") == (1, ["22"])


@pytest.mark.exhaustive
def test_an_edited_wrapper_makes_a_new_object_and_a_new_wheel(user, tree, tmp_path):
    write(tree / "csrc/flatten.cpp", MODULE % ("", "VALUE"))
    wrapper = f'exec {shutil.which("g++")} $(cat {tmp_path}/flags) "$@"'
    options = ("--ext", "cpp_ext", "--cxx", script(tmp_path / "bin/g++", wrapper))
    for value in "12":
        write(tmp_path / "flags", f"-DVALUE={value}")
        assert answers(user.build(tree, *options).succeeded(), tmp_path / value, "apex_C") == [
            value
        ]
    assert user.build(tree, *options, "--cache-only").succeeded().json["cache"] == "hit"
    script(tmp_path / "bin/g++", f"# Edited.\n{wrapper}")
    assert (
        "another program"
        in user.build(tree, *options, "--cache-only").refused("cache-miss", 3).stderr
    )


def test_an_edit_to_python_is_not_even_linked(compiled, tree, tmp_path):
    user = with_objects_of(compiled.user, tmp_path / "other")
    (tree / "apex/new.py").write_text("")
    run = user.build(tree, "--arch", "9.0", "--jobs", 1).succeeded()
    assert " -shared " not in Path(run.json["log"]).read_text()
    assert answers(run, tmp_path / "site", "apex_C", "amp_C") == ["1", "2"]
