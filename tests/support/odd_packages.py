"""Small packages, each odd in its own way. Their modules compile in a second."""

import os
import textwrap
from dataclasses import dataclass

from support.builds import commit, git
from support.trees import KERNEL, MODULE

HEADER = """\
import glob, os, shutil, subprocess, sys
from pathlib import Path
from setuptools import find_namespace_packages, find_packages, setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

def module(name="odd._C", source="csrc/a.cpp", **options):
    return CppExtension(name, [source], **options)

def odd(commands={}, **given):
    usual = dict(name="odd", version="1.0", packages=["odd"], ext_modules=[module()])
    usual.update(given, cmdclass={"build_ext": BuildExtension, **commands})
    setup(**{key: value for key, value in usual.items() if value is not None})

"""
ALL_DATA = 'odd(package_data={"odd": ["*", ".*", "*/*"]})'
CASES = {}


def answering(value, before=""):
    return MODULE % (before, value)


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Mode:
    bits: int
    text: str = "#!/bin/sh\n"


@dataclass(frozen=True)
class Old:
    text: str


@dataclass(frozen=True)
class Case:
    setup_py: str
    files: dict
    tag: str | None  # makes it a repository
    later: dict  # written after the commit
    engine: str
    answers: str  # of its modules, in the order of their paths

    def write(self, folder):
        setup_py = HEADER + textwrap.dedent(self.setup_py) + "\n"
        usual = {"setup.py": setup_py, "odd/__init__.py": "", "csrc/a.cpp": answering(1)}
        write_all(folder, usual | self.files)
        if self.tag:
            commit(folder)
            git(folder, "tag", "-a", "-m", "A release", self.tag)
        return write_all(folder, self.later)


def write_all(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink(missing_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content.target)
        elif isinstance(content, Mode):
            path.write_text(content.text)
            path.chmod(content.bits)
        elif isinstance(content, Old):
            path.write_text(content.text)
            os.utime(path, (10**9, 10**9))
        elif name.endswith("/"):
            path.mkdir()
        else:
            path.write_bytes(os.fsencode(content))
    return folder


def odd_tree(folder, setup_py, files=()):
    return Case(setup_py, dict(files), None, {}, "fast", "1").write(folder / "odd")


def case(name, setup_py="odd()", files=(), *, tag=None, later=(), engine="fast", answers="1"):
    CASES[name] = Case(setup_py, dict(files), tag, dict(later), engine, answers)


# Files

case(
    "data of every kind",
    ALL_DATA,
    {
        **{f"odd/{name}": name for name in ("a.so", "a.o", "a.whl", "a.log", ".hidden", "a~")},
        "odd/table.csv": b"a\r\nb\r\nc",
        "odd/weights.bin": b"\x80\r\n\xff",
        "odd/run.sh": Mode(0o755),
        "odd/private": Mode(0o600),
        "odd/frozen": Mode(0o444),
        "odd/empty": "",
        "odd/a b [1] $x é.txt": "text",
        "odd/build/kept.txt": "text",
    },
)
case(
    "links",
    ALL_DATA.replace("odd(", 'odd(packages=["odd", "odd.linked"], '),
    {
        "assets/a.txt": "text",
        "shared/__init__.py": "SHARED = 1\n",
        "odd/assets": Link("../assets"),
        "odd/linked": Link("../shared"),
        "odd/b.txt": Link("../assets/a.txt"),
        "dangling": Link("/nowhere/at/all"),
        "loop": Link("."),
    },
    tag="v1",
)
case(
    "top-level and hidden inputs",
    """
    value = Path("config.json").read_text() if os.path.exists("config.json") else "0"
    flags = ["-DVALUE=" + value, "-DHIDDEN=" + Path(".settings/value").read_text()]
    odd(ext_modules=[module(extra_compile_args=flags)], version=Path(".version").read_text())
    """,
    {
        "config.json": "20",
        ".settings/value": "100",
        ".version": "2.5",
        "top.inl": "#define TOP 3\n",
        "csrc/a.cpp": answering("VALUE + HIDDEN + TOP", '#include "../top.inl"'),
    },
    answers="123",
)
case(
    "CRLF everywhere",
    files={
        "csrc/a.cpp": answering("TWO", "#define TWO 1 + \\\n 1").replace("\n", "\r\n"),
        "odd/__init__.py": '\ufeff"""Text."""\r\nfrom __future__ import annotations\r\nA = 1\r\n',
    },
    answers="2",
)
case(
    "MANIFEST.in",
    "odd(include_package_data=True)",
    {
        "MANIFEST.in": "graft odd/models\nglobal-include *.log\nglobal-exclude *.tmp\n",
        ".gitignore": "models/\n*.log\n",
    },
    tag="v1",
    later={"odd/models/deep/er/m.pt": "m", "odd/models/m.tmp": "t", "odd/notes.log": "log"},
)
case(
    "ignored files that it reads and packs",
    """
    from generated_settings import VALUE
    extra = Path("local.cfg").read_text() if Path("local.cfg").exists() else "0"
    flags = [f"-DVALUE={VALUE}+{extra}"]
    odd(
        packages=find_packages(),
        package_data={"odd": ["*.so"]},
        ext_modules=[module(extra_compile_args=flags, include_dirs=[os.path.abspath("vendor")])],
    )
    """,
    {
        ".gitignore": "*.so\n*.cfg\ngenerated*\n/vendor\n/data\n",
        "csrc/a.cpp": answering("VALUE + NEAR + FAR", '#include "generated.h"\n#include <v/v.h>'),
    },
    tag="v1",
    later={
        "generated_settings.py": "VALUE = 1\n",
        "local.cfg": "10",
        "csrc/generated.h": '#include "generated2.h"\n',
        "csrc/generated2.h": "#define NEAR 100\n",
        "vendor/v/v.h": "#define FAR 1000\n",
        "odd/libprebuilt.so": "bytes",
        "odd/generated/__init__.py": "",
        "odd/generated_version.py": "",
        "data/set.bin": "unread",
    },
    answers="1111",
)
case(
    "a program that reads an ignored file",
    """
    subprocess.check_call("cat *.local > odd/made.py", shell=True)
    odd()
    """,
    {".gitignore": "*.local\n"},
    tag="v1",
    later={"a.local": "A = 1\n"},
)
case(
    "an empty folder that it writes to",
    """
    Path("odd/out/made.txt").write_text("made")
    odd(package_data={"odd": ["out/*"]})
    """,
    {"odd/out/": ""},
)
case(
    "an unpacked sdist",
    "odd(include_package_data=True)",
    {
        "PKG-INFO": "Metadata-Version: 2.1\nName: odd\nVersion: 1.0\n",
        "odd.egg-info/SOURCES.txt": "setup.py\nodd/listed.log\n",
        "odd/listed.log": "listed",
        "odd/unlisted.txt": "unlisted",
    },
)
case(
    "a src layout with namespace packages",
    """
    odd(
        package_dir={"": "src"},
        packages=find_namespace_packages("src"),
        ext_modules=[module("company.odd._C")],
    )
    """,
    {"odd/__init__.py": None, "src/company/odd/__init__.py": "", "src/company/plain/a.py": ""},
)
case(
    "only a bare module",
    'odd(packages=[], py_modules=["compiling"], ext_modules=[module("odd_cuda")])',
    {"compiling.py": "A = 1\n"},
)

# Metadata

case(
    "a version from git",
    """
    said = subprocess.check_output(["git", "describe", "--dirty"], text=True).strip()
    head = subprocess.check_output("git rev-parse HEAD --abbrev-ref HEAD", shell=True, text=True)
    Path("odd/commit.txt").write_text(head)
    flags = ["-std=c++17"]  # which a rule repairs, and that is no edit
    odd(
        version=said.replace("-", "+"),
        package_data={"odd": ["*.txt"]},
        ext_modules=[module(extra_compile_args=flags)],
    )
    """,
    {".gitignore": "commit.txt\n"},
    tag="v3.1",
)
case(
    "a version from git, with edits",
    """
    odd(version=subprocess.getoutput("git describe --dirty").replace("-", "+"))
    """,
    tag="v3.1",
    later={"odd/__init__.py": "EDITED = True\n"},
)
case(
    "setuptools_scm in setup_requires",
    """
    odd(
        version=None,
        use_scm_version={"write_to": "odd/_version.py"},
        setup_requires=["setuptools_scm"],
        include_package_data=True,
    )
    """,
    {".gitignore": "_version.py\n*.egg-info\nbuild\n", "odd/tracked.txt": "text"},
    tag="v4.2.0",
    later={"odd/untracked.log": "text"},
)
case("a local version with an epoch", 'odd(version="2!1.0rc1+acme.3")')
case(
    "rich metadata",
    r"""
    odd(
        name="Odd",
        author="Zoë",
        license="Line one\n\nLine three",
        long_description="Text\r\n\r\nVersion: 9\r\nRequires-Dist: no",
        install_requires=["torch>=1.8", "packaging; python_version > '3'"],
        extras_require={"plots": ["not-on-any-index"]},
        python_requires=">=3.8",
        license_files=["legal/*"],
    )
    """,
    {"legal/A.txt": "A", "legal/B": b"B\r\n"},
)
case(
    "scripts, headers and entry points",
    """
    odd(
        scripts=["bin/tool", "bin/shell"],
        headers=["csrc/api.h"],
        data_files=[("share/odd", ["notes.out"]), ("libexec", ["bin/shell"])],
        entry_points={"console_scripts": ["odd = odd:main"], "plugins": ["a = odd"]},
    )
    """,
    {
        "bin/tool": "#!/usr/bin/env python\n",
        "bin/shell": Mode(0o755),
        "csrc/api.h": "",
        "notes.out": "notes",
    },
)
case(
    "pyproject.toml has the metadata",
    'setup(ext_modules=[module()], cmdclass={"build_ext": BuildExtension})',
    {
        "pyproject.toml": """
            [project]
            name = "odd"
            dynamic = ["version"]
            dependencies = ["packaging"]
            scripts = { odd = "odd:main" }
            [tool.setuptools]
            packages = ["odd"]
            dynamic.version.attr = "odd.__version__"
            """,
        "odd/__init__.py": '__version__ = "7.0"\n',
    },
)
case(
    "setup.cfg tags the build",
    'odd(name=None, version=None, ext_package="odd", ext_modules=[module("_C")])',
    {
        "setup.cfg": "[metadata]\nname = odd\nversion = 1.1\n[egg_info]\ntag_build = .dev3\n"
        "[bdist_wheel]\nbuild_number = 7\n[build_ext]\ndefine = FROM_CFG\n",
        "csrc/a.cpp": answering("FROM_CFG + 4"),
    },
    answers="5",
)
case(
    "abi3",
    """
    odd(
        ext_modules=[module(py_limited_api=True)],
        options={"bdist_wheel": {"py_limited_api": "cp310"}},
    )
    """,
)
case(
    "a library without an ABI tag",
    """
    command = BuildExtension.with_options(no_python_abi_suffix=True, use_ninja=False)
    odd({"build_ext": command}, ext_modules=[module("odd.libodd")])
    """,
)

# Steps

case(
    "its own bdist_wheel and build_py",
    """
    from setuptools.command.bdist_wheel import bdist_wheel
    from setuptools.command.build_py import build_py

    class Wheel(bdist_wheel):
        def run(self):
            Path("odd/stamp.py").write_text("STAMP = 1")
            super().run()

        def write_wheelfile(self, folder, *arguments):
            super().write_wheelfile(folder, *arguments)
            Path(folder, "extra.txt").write_text("extra")

    class Python(build_py):
        def run(self):
            super().run()
            Path(self.build_lib, "odd/late.py").write_text("LATE = 1")

    odd({"bdist_wheel": Wheel, "build_py": Python})
    """,
)
case(
    "a build_ext that generates before and writes after",
    """
    class Build(BuildExtension):
        def run(self):
            with open("csrc/made.h", "a") as header:
                header.write("+ 3")
            super().run()
            built = self.get_ext_fullpath("odd._C")
            Path(built).with_suffix(".txt").write_bytes(Path(built).read_bytes()[:4])

    odd({"build_ext": Build})
    """,
    {"csrc/a.cpp": answering('0\n#include "made.h"\n')},
    answers="3",
)
case(
    "a build_ext that catches errors",
    """
    class Build(BuildExtension):
        def build_extensions(self):
            try:
                super().build_extensions()
            except Exception:
                self.extensions = []

    odd({"build_ext": Build})
    """,
)
case(
    "a build_ext that gives each module flags",
    """
    class Build(BuildExtension):
        def build_extension(self, extension):
            extension.define_macros.append(("VALUE", str(len(extension.name))))
            super().build_extension(extension)

    odd({"build_ext": Build}, ext_modules=[module("odd._A"), module("odd._BB")])
    """,
    {"csrc/a.cpp": answering("VALUE")},
    engine="reference",
    answers="6 7",
)
case(
    "a build_ext that changes a header for the second module",
    """
    class Build(BuildExtension):
        def build_extension(self, extension):
            if extension.name == "odd._B":
                Path("csrc/value.h").write_text("#define VALUE 22")
            super().build_extension(extension)

    odd({"build_ext": Build}, ext_modules=[module("odd._A"), module("odd._B")])
    """,
    {"csrc/value.h": "#define VALUE 1", "csrc/a.cpp": answering("VALUE", '#include "value.h"')},
    answers="1 22",
)
case(
    "a build_ext that generates the second module",
    """
    class Build(BuildExtension):
        def build_extension(self, extension):
            if extension.name == "odd._B":
                shutil.copy("csrc/b.in", "csrc/b.cpp")
            super().build_extension(extension)

    odd({"build_ext": Build}, ext_modules=[module("odd._A"), module("odd._B", "csrc/b.cpp")])
    """,
    {"csrc/b.in": answering(2)},
    engine="reference",
    answers="1 2",
)
case(
    "a build_ext that moves its module",
    """
    class Build(BuildExtension):
        def run(self):
            super().run()
            shutil.move(self.get_ext_fullpath("_C"), os.path.join(self.build_lib, "odd"))

    odd({"build_ext": Build}, ext_modules=[module("_C")])
    """,
)
case(
    "a build_ext that compiles by its own means",
    """
    import sysconfig
    from setuptools.command.build_ext import build_ext

    class Build(build_ext):
        def build_extension(self, extension):
            flags = ["-I" + sysconfig.get_path("include"), "-DTORCH_EXTENSION_NAME=_C"]
            output = ["-o", self.get_ext_fullpath(extension.name)]
            subprocess.check_call(["g++", "-shared", "-fPIC", *flags, *extension.sources, *output])

    odd({"build_ext": Build})
    """,
    engine="reference",
)
case(
    "an object that it compiles first",
    """
    subprocess.check_call(["gcc", "-fPIC", "-c", "csrc/helper.c", "-o", "csrc/helper.o"])
    odd(ext_modules=[module(extra_objects=["csrc/helper.o"])])
    """,
    {
        "csrc/helper.c": "int helper(void) { return 8; }\n",
        "csrc/a.cpp": answering("helper()", 'extern "C" int helper();'),
    },
    engine="reference",
    answers="8",
)
case(
    "a file that it writes after setup()",
    """
    odd()
    Path("odd/afterwards.py").write_text("A = 1")
    """,
)
case(
    "a backend of its own",
    files={
        "pyproject.toml": """
            [build-system]
            requires = ["setuptools"]
            build-backend = "own"
            backend-path = ["tools"]
            """,
        "tools/own.py": textwrap.dedent("""
            from setuptools import build_meta
            from setuptools.build_meta import *

            def build_wheel(*arguments, **options):
                open("odd/by_backend.py", "w").close()
                return build_meta.build_wheel(*arguments, **options)
            """),
    },
)
case(
    "it tries to download a wheel first",
    """
    import urllib.error, urllib.request
    from setuptools.command.bdist_wheel import bdist_wheel

    class Wheel(bdist_wheel):
        def run(self):
            try:
                urllib.request.urlretrieve(Path("absent.whl").absolute().as_uri(), "ready.whl")
            except urllib.error.URLError:
                Path("odd/compiled_here.py").touch()
                super().run()

    odd({"bdist_wheel": Wheel})
    """,
)
case(
    "kernels",
    """
    odd(ext_modules=[CUDAExtension("odd._C", ["csrc/a.cpp", "csrc/k.cu"])])
    """,
    {
        "csrc/a.cpp": answering("value()", "int value();"),
        "csrc/k.cu": KERNEL % {"name": "value", "value": 9},
    },
    answers="9",
)
case(
    "relative paths in flags",
    """
    # torch's ninja would compile in another folder, where they mean nothing.
    flags = ["-include", "csrc/forced.h", "-isystem", "vendor"]
    script = ["-Wl,--version-script=csrc/exports.map"]
    odd(
        {"build_ext": BuildExtension.with_options(use_ninja=False)},
        ext_modules=[module(extra_compile_args=flags, extra_link_args=script)],
    )
    """,
    {
        "csrc/forced.h": "#define FORCED 30\n",
        "vendor/v.h": "#define VENDOR 4\n",
        "csrc/exports.map": "{ global: PyInit_*; local: *; };\n",
        "csrc/a.cpp": answering("FORCED + VENDOR", "#include <v.h>"),
    },
    answers="34",
)
case(
    "a variable that it sets for the compilers",
    """
    os.environ["CPATH"] = os.path.abspath("vendor")
    odd()
    """,
    {"vendor/v.h": "#define VENDOR 4\n", "csrc/a.cpp": answering("VENDOR", "#include <v.h>")},
    engine="reference",
    answers="4",
)
case(
    "an ignored file that is out of date",
    """
    made = Path("csrc/made.h")
    if not made.exists() or made.stat().st_mtime < os.path.getmtime("in"):
        shutil.copy("in", made)
    odd()
    """,
    {".gitignore": "made.h\n", "in": "2", "csrc/a.cpp": answering('\n#include "made.h"\n')},
    tag="v1",
    later={"csrc/made.h": Old("1")},
    answers="2",
)
case(
    "ignored folders that setup() and a link name",
    """
    for library in glob.glob("build/lib/*.so"):
        shutil.copy(library, "odd")
    odd(include_dirs=[os.path.abspath("vendor")], package_data={"odd": ["*.so", "weights/*"]})
    """,
    {".gitignore": "vendor\nweights\nbuild\n", "csrc/a.cpp": answering("V", "#include <v.h>")},
    tag="v1",
    later={
        "vendor/v.h": "#define V 6\n",
        "build/lib/libmade.so": "bytes",
        "weights/w.bin": "bytes",
        "odd/weights": Link("../weights"),
    },
    answers="6",
)
