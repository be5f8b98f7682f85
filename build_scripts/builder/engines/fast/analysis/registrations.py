"""Lets files with TORCH_LIBRARY share a unit, though each module must register only its own.

The macro defines a static object, whose constructor registers operators when the module is loaded.
In a joined file, that object moves into a function. Its own module calls the function from a
constructor, which is linked where the file's object would have been.
"""

import itertools
import re

from apex_build.builder.engines.fast.analysis.declarations import CppDeclaration
from apex_build.builder.engines.fast.analysis.expansion import Expansion
from apex_build.builder.engines.fast.units import SourceFile

_START = r"static\s+const\s+torch::[\w:]*TorchLibraryInit\s+\w*LIBRARY\w*_static_init_\w+\s*\("
# Its last arguments are __FILE__ and __LINE__.
_DEFINITION = re.compile(rf'{_START}.*?",\s*\d+\);', re.DOTALL)
_HIDDEN = 'extern "C" __attribute__((visibility("hidden"))) void'


def movable(each: Expansion) -> list[CppDeclaration]:
    """Return the objects that `deferred` moves. If it would miss one, return none."""
    found = [declared for declared in each.declarations if re.match(_START, declared.head)]
    return found if len(found) == len(_DEFINITION.findall(each.text)) else []


def deferred(file: SourceFile, each: Expansion) -> str:
    """Return the file's text, with each such object inside a function."""
    numbers = itertools.count()
    return _DEFINITION.sub(
        lambda found: f"{_HIDDEN} {_function(file, next(numbers))}() {{ {found[0]} }}", each.text
    )


def constructor(file: SourceFile, each: Expansion) -> str:
    """Return the source that calls those functions in order. It is empty if there are none."""
    names = [_function(file, number) for number in range(len(_DEFINITION.findall(each.text)))]
    declared = "".join(f"{_HIDDEN} {name}();\n" for name in names)
    calls = "".join(f" {name}();" for name in names)
    return declared and f"{declared}__attribute__((constructor)) static void load() {{{calls} }}\n"


def _function(file: SourceFile, number: int) -> str:
    return f"apex_build_operators_{file.namespace[-8:]}_{number}"
