"""Locate apex's package, installs and extensions in an environment, without importing them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from apex_build.builder.rebuild import Rebuild
from apex_build.core.record import Record
from apex_build.core.urls import without_secrets
from apex_build.diagnose.doctor.extensions import rebuild_of, record_of
from apex_build.packages.apex.installing import ApexInstall, ApexInstaller
from apex_build.packages.apex.revisions.history import is_upstream, modules
from apex_build.packages.apex.tree import is_pypi_apex
from apex_build.toolchain.python.interpreter import run_script


@dataclass(frozen=True)
class Location:
    """What `import apex` finds."""

    path: Path  # a folder, or a lone apex.py
    is_package: bool  # False for that file, and for a folder without __init__.py


class ApexFiles:
    def __init__(self, python: Path, seconds: float) -> None:
        request = {"modules": list(modules()), "cwd": Path.cwd()}
        facts = run_script(python, "inspect_files", request, timeout=seconds + 10)
        self.python_version: str = facts["version"]
        self.search_path = [*dict.fromkeys(map(Path, facts["path"]))]
        self.installs = [each for path in self.search_path for each in ApexInstaller().find(path)]
        self.apex = _location(facts["apex"])
        self.apex_from_cwd = _location(facts["apex_from_cwd"])
        self.modules = {name: Path(file) for name, file in facts["modules"].items()}

    @cached_property
    def managed(self) -> tuple[ApexInstall, ...]:
        """The installs that an installer made. A development install counts once."""
        made = [install for install in self.installs if install.kind != "folder"]
        return tuple(each for each in made if not any(_links_to(other, each) for other in made))

    @property
    def owners(self) -> tuple[ApexInstall, ...]:
        """The installs that claim the package which is imported."""
        found = self.apex.path if self.apex else None
        return tuple(install for install in self.installs if found and _provides(install, found))

    @property
    def is_pypi(self) -> bool:
        """Whether `import apex` gives PyPI's apex. The files decide between two installs."""
        version = self.owners[0].version if len(self.owners) == 1 else None
        return bool(self.apex and is_pypi_apex(self.apex.path, version))

    @property
    def has_apex(self) -> bool:
        return bool(self.apex and self.apex.is_package and not self.is_pypi)

    def has(self, package: str) -> bool:
        folder = self.apex.path if self.apex and self.has_apex else None
        return folder is not None and (folder / package.removeprefix("apex.")).is_dir()

    @cached_property
    def record(self) -> Record | None:
        """The build record, if apex-build built this apex."""
        return next(filter(None, map(record_of, self.owners)), None)

    @property
    def origin(self) -> Rebuild:
        """How this apex was built, as far as apex-build or its installer has recorded that."""
        for install in () if self.is_pypi else self.owners:
            if recorded := rebuild_of(install):
                return recorded
            if install.checkout and install.checkout.is_dir():
                return Rebuild(source=str(install.checkout))
            url, git = install.direct_url.get("url", ""), install.direct_url.get("vcs_info")
            if git and not is_upstream(url):
                return Rebuild(source=without_secrets(url), ref=git.get("commit_id"))
        return Rebuild()


def _links_to(install: ApexInstall, to: ApexInstall) -> bool:
    if to.kind != "egg-info" or not to.package:
        return False
    by_link = install.kind == "egg-link" and _provides(install, to.package)
    return by_link or _is_editable(install, to.package)


def _provides(install: ApexInstall, package: Path) -> bool:
    if install.package:
        return install.package.resolve() == package.resolve()
    return install.path in package.parents or _is_editable(install, package)


def _is_editable(install: ApexInstall, package: Path) -> bool:
    """Return whether `install` is a `pip install -e` of the checkout that holds `package`."""
    return bool(install.checkout and install.checkout.resolve() == package.parent.resolve())


def _location(found: dict[str, Any] | None) -> Location | None:
    if not found or not (found["folder"] or found["file"]):
        return None
    return Location(Path(found["folder"] or found["file"]), bool(found["folder"] and found["file"]))
