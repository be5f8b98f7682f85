"""A package with the habits of real CUDA extensions. It compiles in seconds."""

import hashlib
import os
import tarfile

from support.toolchains import write
from support.trees import KERNEL, MODULE

SETUP_PY = """\
import os
import torch
from urllib.error import HTTPError
from urllib.request import urlretrieve
from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

class DownloadsAWheel(bdist_wheel):
    def run(self):
        try:
            urlretrieve("file:///ready.whl", "ready.whl")
        except HTTPError:
            super().run()

flags = ["-std=c++17", "-DEXTRA=" + os.environ.get("WIDGET_EXTRA", "0")]
old = ["-gencode", "arch=compute_70,code=sm_70", "--threads", "4"]
modules = [CppExtension("widget._ops", ["ops.cpp"], extra_compile_args=flags)]
if torch.cuda.is_available() and not os.environ.get("WIDGET_SKIP_CUDA"):
    arguments = {"cxx": flags, "nvcc": flags + old}
    sources = ["csrc/binding.cpp", "csrc/kernel.cu"]
    modules.append(CUDAExtension("widget._C", sources, extra_compile_args=arguments))

setup(
    name="Fine.Widget",
    version=VERSION,
    packages=["widget"],
    package_data={"widget": ["*.json"]},
    data_files=[("share/widget", ["notes.txt"])],
    install_requires=["torch", "packaging>=20"],
    setup_requires=["ninja", "packaging"],
    extras_require={"plots": ["not-on-any-index"]},
    entry_points={"console_scripts": ["widget = widget:main"]},
    ext_modules=modules,
    cmdclass={"build_ext": BuildExtension, "bdist_wheel": DownloadsAWheel},
)
"""


def widget_tree(folder, version="1.2"):
    requires = 'torch\nRequires-Dist: packaging>=20\nRequires-Dist: none; extra == "plots"'
    files = {
        "setup.py": SETUP_PY.replace("VERSION", repr(version)),
        "PKG-INFO": f"Name: Fine.Widget\nVersion: {version}\nRequires-Dist: {requires}\n",
        "notes.txt": "notes\n",
        "ops.cpp": "int a_library_that_is_no_module;\n",
        "csrc/binding.cpp": MODULE % ("int value();", "value() + EXTRA"),
        "csrc/kernel.cu": KERNEL % {"name": "value", "value": 7},
        "widget/__init__.py": "def main():\n import torch, widget._C\n print(widget._C.answer())\n",
        "widget/table.json": "[]\n",
    }
    for name, text in files.items():
        write(folder / name, text)
    return folder


def publish(index, *trees):
    """Put these trees into an index as sdists. Return the variables that make pip use only it."""
    page, links = write(index / "fine-widget/index.html"), []
    for tree in trees:
        with tarfile.open(sdist := page.with_name(f"{tree.name}.tar.gz"), "w:gz") as tar:
            tar.add(tree, tree.name)
        digest = hashlib.sha256(sdist.read_bytes()).hexdigest()
        links.append(f'<a href="{sdist.name}#sha256={digest}">{sdist.name}</a>')
    page.write_text(f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>")
    return {"PIP_INDEX_URL": index.as_uri(), "PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": ""}
