"""Faults between pip and apex's setup.py."""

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
_NOT_IN_INDEX = ("satisfies the requirement", "distribution found for", "there is no version of")
_NEEDS = ("No module named 'packaging'", "No module named 'torch'")
_FLAG_ASKED = Pattern(
    "-option=--cuda_ext", "-option='--cuda_ext", "-option --cuda_ext", "APEX_CUDA_EXT=1"
)
_ABSENT = ("' failed: No such file", "': No such file", ": not found", ": command not found")
_NO_GCC = tuple(f"gcc{tail}" for tail in _ABSENT)
_BY_SETUPTOOLS = "command '|execute '"
_BY_SHELL = r"sh: \d*:?|line \d+:"

ENTRIES = (
    Diagnosis(
        "harmless",
        Pattern("Given no hashes to check", "discarding no candidates"),
        example="Given no hashes to check 0 links for project 'pip': discarding no candidates",
        note_only=True,
        cause='pip\'s line "Given no hashes to check ... discarding no candidates" is harmless.',
        fix="Ignore it: older versions of pip print it whenever they are given -v.",
    ),
    Diagnosis(
        "apex-not-on-pypi",
        Pattern(*_NOT_IN_INDEX, then=r"(?:nvidia-)?apex(?![_-])"),
        example="ERROR: No matching distribution found for apex==0.1",
        anywhere=True,
        cause="NVIDIA's apex is not on PyPI, where that name is an unrelated package's.",
        fix="Take apex out of the requirements and install the rest. Then, in the project's "
        "folder:\n  {build} --for . --install",
    ),
    Diagnosis(
        "build-isolation",
        Pattern(*_NEEDS, near=rf"{_ISOLATED}{_SAME_RUN}\Z"),
        Pattern(*_NEEDS, then=rf"(?!Collecting){_SAME_RUN}{_ISOLATED}"),
        example="Getting requirements to build wheel ... error\n"
        "ModuleNotFoundError: No module named 'packaging'",
        hides=("build-tools-missing", "torch-missing"),
        facts=lambda ctx: {"needed": ctx.first.phrase.split("'")[1]},
        cause="pip ran setup.py in an isolated environment, which lacks `{needed}` even if "
        "yours has it.",
        fix="apex-build runs setup.py in your own Python:\n  {build} --install",
    ),
    Diagnosis(
        "torch-missing",
        Pattern("No module named 'torch'", near=r"no-build-isolation|apex[\w/]*\.py'", vague=True),
        example="$ pip install --no-build-isolation ./apex\nNo module named 'torch'",
        cause="apex needs torch, which this Python does not have.",
        fix="Install it (https://pytorch.org/get-started/locally/), then:\n  {build} --install",
    ),
    Diagnosis(
        "flags-dropped",
        Pattern("option --cpp_ext not recognized", "option --cuda_ext not recognized"),
        Pattern(
            *("no such option:", "unexpected argument '", "unrecognized arguments:"),
            then=r"--(?:(?:global|build|install)-option|config-settings|cpp_ext|cuda_ext)",
        ),
        Pattern("Invalid requirement:", then=r"'[^']{0,30}(?:-option|--cpp_ext|--cuda_ext)"),
        Pattern("-option when building apex", after="Ignoring --(?:global|build)"),
        example="error: option --cuda_ext not recognized",
        cause="The installer ignored or refused the flags that ask for apex's extensions. How "
        "to pass them depends on the versions of pip, setuptools and apex.",
        fix="apex-build passes no flags through pip:\n  {build} --install",
    ),
    Diagnosis(
        "flags-dropped",
        Pattern("apex-0.1-py3-none-any.whl", warning=True),
        example='$ pip install --global-option="--cuda_ext" .\n'
        "Created wheel for apex: filename=apex-0.1-py3-none-any.whl",
        consults=(_FLAG_ASKED,),
        when=lambda ctx: ctx.has(_FLAG_ASKED),
        cause="Extensions were asked for, but pip built a Python-only wheel: the flags never "
        "reached setup.py.",
        fix="apex-build passes no flags through pip:\n  {build} --install",
    ),
    Diagnosis(
        "build-tools-missing",
        missing_header("Python.h", "pyconfig.h"),
        example="fatal error: Python.h: No such file or directory",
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
        example="error: command 'g++' failed: No such file or directory",
        cause="There is no C++ compiler.",
        fix="Have apex-build fetch one, which needs no root:\n"
        "  {build} --toolchain managed --install",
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
        example="error: invalid command 'bdist_wheel'",
        cause="A package that the build needs (setuptools, wheel, packaging or ninja) is missing, "
        "or too new for this torch.",
        fix="apex-build brings its own, and installs none of them:\n  {build} --install",
    ),
)
