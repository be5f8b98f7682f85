"""What a tree's setup.py asks for, captured by running it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from apex_build.builder.includes import normalize
from apex_build.builder.workspace import Workspace
from apex_build.core.arch import Arch, normalise

FOLDER_OPTION = re.compile(r"(-[IL]|-i(?:system|quote|dirafter)=?)(.*)", re.DOTALL)
_GENERATED_CODE = re.compile(r"(?:code=|-arch[= ])\[?\"?((?:sm|compute)_\d+[af]?)")


@dataclass(frozen=True)
class Module:
    """One extension module. Paths are relative to the workspace wherever they can be."""

    name: str
    extension: str  # the --ext that brings it
    sources: tuple[str, ...]
    include_dirs: tuple[str, ...]
    libraries: tuple[str, ...]
    own_flags: tuple[str, ...]  # those that setup.py names itself
    archs: tuple[Arch, ...]  # empty without device code
    file: str = ""  # within the wheel
    inputs: tuple[str, ...] = ()  # the link flags, objects and `depends` that setup.py names
    # The commands as torch would run them. Empty if the Recipe is for the reference engine only.
    cxx_flags: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    name: str
    requires: tuple[str, ...]
    modules: tuple[Module, ...]
    left_out: dict[str, str]  # extension -> why this target cannot have it
    reference_only: str | None = None  # why the fast engine cannot stand in for this setup.py
    may_generate_more: bool = False  # its build_ext may yet write files for the later modules
    is_opaque: bool = False  # it may compile by other means, so only its wheel shows all modules

    @property
    def extensions(self) -> tuple[str, ...]:
        return tuple(sorted({module.extension for module in self.modules}))

    def without(self, reasons: dict[str, str]) -> "Recipe":
        kept = tuple(module for module in self.modules if module.extension not in reasons)
        left_out = dict(sorted({**self.left_out, **reasons}.items()))
        return replace(self, modules=kept, left_out=left_out)


def module_of(facts: dict[str, Any], extension: str, workspace: Workspace) -> Module:
    """Read what resources/scripts/compiling.py says of a module."""

    def path(text: str) -> str:
        return normalize(workspace.root, workspace.relative(str(workspace.package / text))).replace(
            os.sep, "/"
        )

    def spell(previous: str, flag: str) -> str:
        """Spell the paths in a flag from the workspace's root, where the fast engine works."""
        if (option := FOLDER_OPTION.fullmatch(flag)) and option[2]:
            return option[1] + path(option[2])
        if (option := FOLDER_OPTION.fullmatch(previous)) and not option[2]:
            return path(flag)
        # As in `-include config.h` and `-Wl,--version-script=exports.map`.
        words = [flag] if flag.startswith("-D") else re.split(r"([=,@])", flag)
        is_file = (re.search(r"[./]", w) and os.path.isfile(workspace.package / w) for w in words)
        return workspace.relative("".join(path(w) if next(is_file) else w for w in words))

    def flags(key: str) -> tuple[str, ...]:
        given = [flag for flag in facts.get(key, ()) if flag != "-c"]
        return tuple(map(spell, ["", *given], given))

    has_kernels = any(source.endswith(".cu") for source in facts["sources"])
    return Module(
        name=facts["name"],
        extension=extension,
        sources=tuple(map(path, facts["sources"])),
        include_dirs=tuple(map(path, facts["include_dirs"])),
        libraries=tuple(facts["libraries"]),
        own_flags=flags("own_cxx") + flags("own_nvcc"),
        archs=(_own_archs(facts["own_nvcc"]) or workspace.archs) if has_kernels else (),
        file=facts["file"].replace(os.sep, "/"),
        inputs=flags("own_link") + tuple(map(path, facts["inputs"])),
        cxx_flags=flags("cxx_flags"),
        nvcc_flags=flags("nvcc_flags"),
        link_flags=flags("link_flags"),
    )


def _own_archs(nvcc_flags: Sequence[str]) -> tuple[Arch, ...]:
    """Read the architectures that setup.py fixes for a module in its nvcc flags."""
    return normalise(map(Arch.parse, _GENERATED_CODE.findall(" ".join(nvcc_flags))))
