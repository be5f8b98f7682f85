"""Faults between pip and setup.py."""

from apex_build.diagnose.catalog.host_compiler import GET_MSVC
from apex_build.diagnose.diagnosis import Diagnosis
from apex_build.diagnose.patterns import Pattern, missing_header

_ISOLATED = (
    r"(?:pip-build-env-|Getting requirements to build|get_requires_for_build_|"
    r"install build dependencies|Installing build dependencies|"
    r"/builds-v0/\.tmp|doesn't declare it as a build dependency)"  # these two are uv's
)
# Text within one run of pip. Filling the isolated environment is a run inside that run.
_SAME_RUN = (
    r"(?:(?!Successfully (?:built|installed (?!setuptools|wheel|packaging))|no-build-isolation|"
    r"pip3? install|Processing|\$ python).)*"
)
_NEEDS = ("No module named 'packaging'", "No module named 'torch'")
_ABSENT = ("' failed: No such file", "': No such file", ": not found", ": command not found")
_NO_GCC = tuple(f"gcc{tail}" for tail in _ABSENT)
_BY_SETUPTOOLS = "command '|execute '"
_BY_SHELL = r"sh: \d*:?|line \d+:"

ENTRIES = (
    Diagnosis(
        "harmless",
        Pattern("Given no hashes to check", "discarding no candidates"),
        note_only=True,
        cause='pip\'s line "Given no hashes to check ... discarding no candidates" is harmless.',
        fix="Ignore it: older versions of pip print it whenever they are given -v.",
    ),
    Diagnosis(
        "build-isolation",
        Pattern(*_NEEDS, near=rf"{_ISOLATED}{_SAME_RUN}\Z"),
        Pattern(*_NEEDS, then=rf"(?!Collecting){_SAME_RUN}{_ISOLATED}"),
        hides=("build-tools-missing", "torch-missing"),
        facts=lambda ctx: {"needed": ctx.first.phrase.split("'")[1]},
        cause="pip ran setup.py in an isolated environment, which lacks your `{needed}`.",
        fix="apex-build runs setup.py in your own Python:\n  {build} --install",
    ),
    Diagnosis(
        "torch-missing",
        Pattern("No module named 'torch'", near=r"no-build-isolation|apex[\w/]*\.py'", vague=True),
        cause="This Python has no torch, which {name} needs.",
        fix="Install it (https://pytorch.org/get-started/locally/), then:\n  {build} --install",
    ),
    Diagnosis(
        "build-tools-missing",
        missing_header("Python.h", "pyconfig.h"),
        facts=lambda ctx: {"series": ctx.fact("python") or "3"},
        cause="Python's own headers are not installed.",
        fix="Install them (python{series}-dev on Debian and Ubuntu, python3-devel on Red "
        "Hat), or use a conda or uv Python, which has them. Then:\n  {build} --install",
    ),
    Diagnosis(
        "build-tools-missing",
        Pattern(
            *(compiler + tail for compiler in ("g++", "c++") for tail in _ABSENT),
            after=rf"(?:{_BY_SETUPTOOLS}|{_BY_SHELL})[\w/.-]*",
        ),
        Pattern(*_NO_GCC, after=rf"(?:{_BY_SETUPTOOLS})[\w/.-]*"),
        Pattern(*_NO_GCC, after=rf"(?:{_BY_SHELL})[\w/.-]*", vague=True),  # ninja asks for c++
        Pattern("cannot execute 'cc1plus'", "error trying to exec 'cc1plus'"),
        Pattern("Command '['which', '", then=r"[\w-]*[cg]\+\+'\]' returned non-zero"),
        Pattern("No such file or directory: '", then=r"(?:[cg]\+\+|gcc)'"),
        Pattern("Failed to preprocess host compiler properties", after=r"directory nvcc fatal :"),
        cause="There is no C++ compiler.",
        fix="Fetch one, which needs no root:\n  {build} --toolchain managed --install",
        fix_on={"Windows": GET_MSVC},
    ),
    Diagnosis(
        "build-tools-missing",
        Pattern("invalid command 'bdist_wheel'", "Ninja is required to load C++ extensions"),
        Pattern("'pkg_resources'", after=r"cpp_extension\.py(?:(?!File).)*(?:from|named)"),
        Pattern("Cannot import 'setuptools.build_meta'", "No module named 'setuptools'"),
        Pattern(
            *("No module named 'packaging'", "No module named 'wheel'"),
            after=r"(?:setup\.py|<string>)', line \d+, in <module> [^/]{0,150}",
        ),
        cause="setuptools, wheel, packaging or ninja is missing, or too new for this torch.",
        fix="apex-build brings its own, and installs none of them:\n  {build} --install",
        fix_on={"JIT": "Activate the environment, and run `pip install ninja setuptools` in it."},
    ),
)
