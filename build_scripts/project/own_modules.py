"""Finds the modules that a project compiles itself, under names that a package uses too."""

import ast
import re
from collections.abc import Collection, Iterator

from apex_build.project.excerpt import syntax_tree
from apex_build.project.needs import Mention

# CUDAExtension, cpp_extension.load, and wrappers such as Megatron's _cpp_extention_load_helper.
_COMPILES = re.compile(r"(?i)exten[st]ion|load")


def compiled_modules(source: str, file: str, names: Collection[str]) -> Iterator[Mention]:
    """Yield those of `names` that a file hands to torch's cpp_extension, with their sources."""
    for call in ast.walk(syntax_tree(source)):
        if not (isinstance(call, ast.Call) and len(call.args) + len(call.keywords) > 1):
            continue
        for name in (*call.args[:1], *(k.value for k in call.keywords if k.arg == "name")):
            is_known = isinstance(name, ast.Constant) and name.value in names
            if is_known and _COMPILES.search(ast.unparse(call.func)):
                yield Mention(ast.literal_eval(name), file, name.lineno)
