"""Keep `import amp_C` working where apex has moved its extension modules into its package.

https://github.com/NVIDIA/apex/pull/2009 compiles `_amp_C`, which only registers operators, and puts
the old functions into `apex._extensions.amp_C`. Megatron-LM and others import the top-level names,
so each such wrapper is installed under that name too.
"""

from collections.abc import Iterator

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Define, Edit, PythonFile, wrapped

WITH_TOP_LEVEL_NAMES = """
def _with_top_level_names(real_setup):
    import os

    def setup_with_names(**options):
        wrappers = "apex/_extensions"
        built = [each.name.lstrip("_") for each in options.get("ext_modules", [])]
        names = [n for n in ["apex_C", *built] if os.path.isfile("%s/%s.py" % (wrappers, n))]
        if names and not options.get("py_modules") and not options.get("package_dir"):
            folders = {name: name.replace(".", "/") for name in options["packages"]}
            options.update(py_modules=names, package_dir={"": wrappers, **folders})
        return real_setup(**options)

    return setup_with_names
"""


def edits(file: PythonFile) -> Iterator[Edit]:
    for call in file.calls("setup"):
        yield Define(call, WITH_TOP_LEVEL_NAMES)
        yield wrapped("_with_top_level_names", call.func)


RULE = PythonRule(
    name="top-level-names",
    summary="Keep amp_C and its kin importable where apex has moved them into apex._extensions",
    trigger=r"""["']_amp_C["']""",
    files=("setup.py",),
    edits=edits,
)
