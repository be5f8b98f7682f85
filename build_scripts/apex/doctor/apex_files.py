"""Which files are apex in an environment, found without running any of them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from apex_build.apex.installed import Install, find_installs
from apex_build.apex.revisions.history import modules
from apex_build.core.record import RECORD_NAME, Record
from apex_build.toolchain.python.interpreter import run_script


@dataclass(frozen=True)
class Location:
    """What `import apex` finds."""

    path: Path  # a folder, or a lone apex.py
    is_package: bool  # False for that file, and for a folder without __init__.py


@dataclass(frozen=True)
class Layout:
    python_version: str
    installs: tuple[Install, ...]
    apex: Location | None
    apex_from_cwd: Location | None
    modules: dict[str, Path]  # the extensions that can be found

    @cached_property
    def managed(self) -> tuple[Install, ...]:
        """Those that an installer made. A development install has a link and metadata: one."""
        made = [install for install in self.installs if install.kind != "folder"]
        return tuple(each for each in made if not any(_links(other, each) for other in made))

    @property
    def owners(self) -> tuple[Install, ...]:
        """The installs that claim the package which is imported."""
        found = self.apex.path if self.apex else None
        return tuple(install for install in self.installs if found and _holds(install, found))

    @property
    def is_pyramid(self) -> bool:
        """One install may have overwritten the other's files, and then __init__.py decides."""
        claims = {install.pyramid for install in self.owners}
        if len(claims) < 2 or not self.apex:
            return True in claims
        return b"pyramid" in (self.apex.path / "__init__.py").read_bytes()

    @property
    def has_apex(self) -> bool:
        return bool(self.apex and self.apex.is_package and not self.is_pyramid)

    def has(self, package: str) -> bool:
        folder = self.apex.path if self.apex and self.has_apex else None
        return folder is not None and (folder / package.removeprefix("apex.")).is_dir()

    @cached_property
    def record(self) -> Record | None:
        """What apex-build wrote down, if it built this apex."""
        for install in self.owners:
            try:
                return Record.from_json(json.loads((install.path / RECORD_NAME).read_bytes()))
            except (OSError, ValueError):
                continue
        return None


def _links(install: Install, to: Install) -> bool:
    if to.kind != "egg-info" or not to.package:
        return False
    by_link = install.kind == "egg-link" and _holds(install, to.package)
    return by_link or _is_editable(install, to.package)


def _holds(install: Install, package: Path) -> bool:
    if install.package:
        return install.package.resolve() == package.resolve()
    return install.path in package.parents or _is_editable(install, package)


def _is_editable(install: Install, package: Path) -> bool:
    """`pip install -e` leaves only the address of the checkout in site-packages."""
    try:
        url = json.loads((install.path / "direct_url.json").read_bytes())["url"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return url in (package.parent.as_uri(), package.parent.resolve().as_uri())


def find_layout(python: Path, seconds: float) -> Layout:
    request = {"modules": list(modules()), "cwd": Path.cwd()}
    facts = run_script(python, "inspect_files", request, timeout=seconds + 10)
    return Layout(
        python_version=facts["version"],
        installs=find_installs(map(Path, facts["path"])),
        apex=_location(facts["apex"]),
        apex_from_cwd=_location(facts["apex_from_cwd"]),
        modules=dict(_modules(facts["modules"])),
    )


def _location(found: dict[str, Any] | None) -> Location | None:
    if not found or not (found["folder"] or found["file"]):
        return None
    return Location(Path(found["folder"] or found["file"]), bool(found["folder"] and found["file"]))


def _modules(found: dict[str, Any]) -> Iterator[tuple[str, Path]]:
    """A package that shares a name with an extension, such as `bnp`, is somebody else's."""
    for name, place in found.items():
        if place and place["file"] and not place["folder"]:
            yield name, Path(place["file"])
