"""What verification knows of apex: its Python modules, and its numerics."""

import re
from collections.abc import Sequence
from pathlib import Path

from apex_build.builder.verification import execution
from apex_build.builder.verification.checks import NOT_LIBRARY, Verifier
from apex_build.builder.verification.runner import Runner
from apex_build.builder.verification.unpacked import Unpacked
from apex_build.core.record import Check
from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.packages.apex.extensions import wrapper_of
from apex_build.packages.apex.revisions.history import (
    CORE,
    extension_for,
    public_name,
    with_public_names,
)

# Imported even if they load no extension: projects pin old revisions for the sake of these.
_ALWAYS_IMPORTED = ("apex.amp", "apex.parallel", "apex.transformer")


class ApexVerifier(Verifier):
    def requirements(self, declared: Sequence[str]) -> Sequence[str]:
        return declared

    def lacking(self, wheel: Unpacked, extensions: Sequence[str] | None) -> list[str]:
        """Hold a wheel without a record to the core, since only a record tells what `all` was."""
        wanted = CORE if extensions is None or ALL_EXTENSIONS in extensions else extensions
        built = set(map(extension_for, [*wheel.modules, wrapper_of("apex_C", wheel.folder) or ""]))
        absent = [] if wheel.record else [name for name in wanted if name not in built]
        return absent + ["the apex package"] * (not (wheel.folder / "apex/__init__.py").is_file())

    def check_imports(self, runner: Runner) -> tuple[Check, str | None]:
        wheel = runner.wheel
        wrappers = [wrapper_of(module, wheel.folder) or module for module in wheel.modules]
        top_level = sorted({path.stem for path in wheel.folder.glob("*.py")} - {*wheel.modules})
        users = [*filter(extension_for, top_level), *_importers(wheel)]
        return execution.check_imports(runner, ["apex", *wrappers], users)

    def check_numerics(self, runner: Runner) -> Check:
        return execution.check_numerics(runner)


def _importers(wheel: Unpacked) -> list[str]:
    """List the Python modules that load one of the wheel's extensions.

    An optional package that uses only default extensions may need much else, and does not count.
    """
    built = [*map(public_name, wheel.modules)]
    extra = [name for name in built if extension_for(name) not in CORE]
    users = []
    for path in sorted((wheel.folder / "apex").rglob("*.py")):
        parts = path.relative_to(wheel.folder).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        modules = extra if "contrib" in parts else built
        if name in _ALWAYS_IMPORTED or (NOT_LIBRARY.isdisjoint(parts) and _loads(path, modules)):
            users.append(name)
    return users


def _loads(path: Path, modules: Sequence[str]) -> bool:
    text = with_public_names(path.read_text(errors="replace"))
    loaded = re.findall(r"""(?m)(?:^\s*import |^\s*from |import_module\(\s*["'])([\w.]+)""", text)
    return not set(modules).isdisjoint(loaded)
