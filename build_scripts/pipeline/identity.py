"""Digests of the parts of apex-build that decide what goes into a wheel.

They change with the code, and not with its comments or docstrings. The files are read, not
imported: some take long to load, and a cache hit needs the digests too.
"""

import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

RULES = (
    *("patcher/*.py", "patches/*.py"),
    *("packages/apex/patching.py", "packages/patching.py", "packages/tree.py"),
    *("pipeline/patched_copy.py", "source/user_patches.py"),
)
EVERY_BUILD = (
    *("packages/apex/profile.py", "builder/engines/reference.py", "builder/introspect.py"),
    *("core/arch.py", "pipeline/prepare.py"),
    *("builder/submodules.py", "builder/wheel_writer.py", "builder/workspace.py"),
    *("resources/libraries.toml", "resources/scripts/built_for.py"),
    *("resources/scripts/describe.py", "resources/scripts/setup_driver.py"),
    *("toolchain/compilers/portability.py", "toolchain/compilers/provision.py"),
    "toolchain/compilers/msvc.py",
)
FAST_ENGINE = ("builder/engines/fast/**/*.py", "builder/includes.py")

# Not `ast`, which is ten times slower, and whose dumps differ between versions of Python.
_STRING_OR_PROSE = re.compile(
    r"""(?:\A|(?<=:)\n\s*) "{3}.*?"{3}                     # a docstring
      | \s*\#[^\n]* | \n(?=\n)                             # a comment, a blank line
      | ( "{3}.*?"{3} | '{3}.*?'{3} | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
        | [^\n"'\#]*[^\s"'\#] )                            # strings and other code, which stay
    """,
    re.DOTALL | re.VERBOSE,
)


def rules_digest() -> str:
    return _digest(RULES)


def builder_digest(*, fast_engine: bool) -> str:
    """Identify the code that compiles and packs. The fast engine counts only where it is used."""
    return _digest((*EVERY_BUILD, *FAST_ENGINE) if fast_engine else EVERY_BUILD)


def builder_digests() -> tuple[str, ...]:
    return builder_digest(fast_engine=True), builder_digest(fast_engine=False)


def without_prose(code: str) -> str:
    """Remove comments, docstrings and blank lines."""
    return _STRING_OR_PROSE.sub(r"\1", code).strip()


def files_matching(pattern: str) -> list[Path]:
    """Find files of the installed tool. In a checkout, patcher/ and patches/ lie elsewhere."""
    package, _, rest = pattern.partition("/")
    spec = find_spec(f"apex_build.{package}")
    assert spec and spec.origin
    return sorted(Path(spec.origin).parent.glob(rest), key=lambda file: file.name)


@cache
def _digest(patterns: tuple[str, ...]) -> str:
    files = (file for pattern in patterns for file in files_matching(pattern))
    return hashlib.sha256("\0".join(map(_code_of, files)).encode()).hexdigest()


@cache
def _code_of(file: Path) -> str:
    return without_prose(file.read_text(encoding="utf-8"))
