import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.packages.package import Package
from apex_build.pipeline.options import Request
from apex_build.pipeline.validate import validate
from support.records import make_spec
from support.toolchains import write


def test_a_tree_without_setup_py(tmp_path):
    write(tmp_path / "ops/setup.py")
    with pytest.raises(ApexBuildError, match=r"has no setup\.py.*apex-build build FOLDER"):
        Package("a").require_tree(tmp_path, "it")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"package": "./folder"}, "goes in --source"),
        ({"package": "a[extra]"}, "Give a name"),
        ({"package": "apex==0.9.10"}, "not NVIDIA's"),
        ({"package": "a==1", "source": "."}, "of an sdist"),
        ({"package": "a", "ref": "v1"}, "NAME==VERSION"),
        ({"package": "a", "project": "."}, "--for reads"),
        ({"package": "a", "ext": "all"}, "no extensions to choose"),
        ({"env": "NO_SUCH_ONE"}, "NO_SUCH_ONE, which is not set"),
        ({"env": "A B"}, "NAME=VALUE"),
        ({"env": "TORCH_CUDA_ARCH_LIST=8.0"}, "Use --arch"),
    ],
)
def test_options_that_make_no_sense(options, words):
    with pytest.raises(ApexBuildError, match=words):
        validate(Request.parse(options))


def test_the_order_of_variables_does_not_count_and_the_last_value_does():
    assert Request.parse({"env": ["B=1", "A=x=y", "B=2"]}).variables == ("A=x=y", "B=2")


def test_an_error_names_no_option_that_the_package_lacks(tmp_path):
    extensions = Package("a").select_extensions(make_spec(), tmp_path)
    with pytest.raises(ApexBuildError, match=r"^a cannot be built: a file is missing\.") as raised:
        extensions.leave_out(None, {"cuda_ext": "a file is missing"})
    assert "--" not in str(raised.value)
