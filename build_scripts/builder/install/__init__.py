"""`--install`: installs a wheel into the target, replacing any other version but never torch."""

import os
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex_build.builder.install import conflicts, requirements, staging, transaction
from apex_build.builder.install.installed import (
    Install,
    find_installs,
    import_path,
    is_complete,
    listed_paths,
)
from apex_build.builder.install.outgoing import dropped_packages, outgoing_paths
from apex_build.builder.rebuild import Inputs
from apex_build.core import locks
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.target import Interpreter
from apex_build.toolchain.python.installing import install_elsewhere

_LOCK = ".apex-build-lock"
_OLD_BACKUP = ".apex-build-replaced"


class Installer:
    """Installs wheels of one distribution. A subclass overrides what follows `note`."""

    # Folders of site-packages that are replaced whole, and that no other distribution may share.
    own_folders: tuple[str, ...] = ()

    def __init__(self, name: str) -> None:
        self.name = name  # normalised

    def require_installable(
        self, interpreter: Interpreter, module_names: Collection[str], source: str | None
    ) -> None:
        """Refuse, before a build, what `install` would refuse after it.

        `module_names` are the full import names of the compiled modules, as far as they are known.
        """
        site = interpreter.site_packages
        if not _is_writable(site):
            raise self._unwritable(interpreter, None)
        with _locked(site):
            foreign = conflicts.foreign_files(site, self.name)
            conflicts.require_no_clash(self.name, site, foreign, [*self.own_folders, *module_names])
            self._paths_to_replace(interpreter, None, source)

    def install(
        self, wheel: Path, interpreter: Interpreter, source: str | None, *, offline: bool
    ) -> None:
        """Install `wheel` unless it is installed. `source` is --source, which must survive."""
        site = interpreter.site_packages
        if _is_writable(site):
            with _locked(site):
                self._replace(wheel, interpreter, source, offline)
        elif _is_installed(wheel, self.find(site)):
            notify(Note(f"It is installed in {site} already."))
        else:
            raise self._unwritable(interpreter, wheel)
        for install in self.find(site):
            _warn_if_shadowed(install, interpreter)

    def note(self, interpreter: Interpreter, inputs: Inputs) -> None:
        """Keep with the install what its rebuild command must name."""
        if _is_writable(site := interpreter.site_packages):
            with _locked(site):
                for install in find_installs(self.name, site):
                    inputs.note_in(install.path)

    def find(self, site: Path) -> Sequence[Install]:
        """Return the installs that a new one replaces."""
        return find_installs(self.name, site)

    def leftovers(self, site: Path) -> list[Path]:
        """Return the modules that no distribution lists, and that an old version surely left."""
        return []

    def losses(self, outgoing: Sequence[Path], incoming: Sequence[Path]) -> Iterable[str]:
        """Return warnings of the compiled modules that only the old version has."""
        return ()

    def is_source_tree(self, site: Path) -> bool:
        """Return whether site-packages itself is a checkout of the package."""
        return (site / "setup.py").exists() and (site / ".git").exists()

    def _replace(
        self, wheel: Path, interpreter: Interpreter, source: str | None, offline: bool
    ) -> None:
        site = interpreter.site_packages
        present, stale = self.find(site), self.leftovers(site)
        if _is_installed(wheel, present):
            requirements.install_missing(wheel, interpreter, offline=offline)
            if stale:
                with transaction.begin(site) as change:
                    change.commit(stale)
            notify(Note(f"It is installed in {site} already."))
        else:
            with transaction.begin(site) as change:
                staged = staging.stage(self.name, wheel, interpreter, change.stage)
                outgoing = self._paths_to_replace(interpreter, staged, source)
                if requirements.install_missing(wheel, interpreter, offline=offline):
                    outgoing = self._paths_to_replace(interpreter, staged, source)
                if dropped := dropped_packages(site, present, outgoing, staged):
                    notify(Caution(f"This install drops Python packages: {', '.join(dropped)}."))
                for loss in self.losses([*outgoing, *stale], listed_paths(staged)):
                    notify(Caution(loss))
                change.commit([*outgoing, *stale], staged.parent)
                for old in present:
                    notify(Note(f"Removed {old}."))
            notify(Note(f"Installed into {site}."))
        if stale:
            listing = ", ".join(module.name for module in stale)
            notify(Note(f"Removed modules of an old {self.name} that no package lists: {listing}."))

    def _paths_to_replace(
        self, interpreter: Interpreter, staged: Path | None, source: str | None
    ) -> list[Path]:
        """Return what must make way for the staged install, given as its metadata, or refuse."""
        site = interpreter.site_packages
        present, foreign = self.find(site), conflicts.foreign_files(site, self.name)
        incoming = staging.files_to_add(staged, site, foreign) if staged else set()
        paths = outgoing_paths(interpreter, present, incoming, foreign, self.own_folders)
        listed = {path for old in present for path in listed_paths(old.path)}
        conflicts.require_no_checkout(site, paths, listed, source, self.is_source_tree(site))
        conflicts.require_no_clash(self.name, site, foreign, self.own_folders, incoming)
        return paths

    def _unwritable(self, interpreter: Interpreter, wheel: Path | None) -> UnsupportedError:
        python = shlex.quote(str(interpreter.executable))
        fix = install_elsewhere(self.name, python, shlex.quote(str(wheel)) if wheel else "WHEEL")
        first = "" if wheel else "Leave out --install to get the wheel. "
        cause = f"--install cannot write to {interpreter.site_packages}."
        return UnsupportedError("environment-unwritable", cause, first + fix)


@contextmanager
def _locked(site: Path) -> Iterator[None]:
    """Lock site-packages against concurrent installs, and repair what a killed one left."""
    with locks.hold(site / _LOCK):
        transaction.recover(site)
        if (backup := site / _OLD_BACKUP).exists():
            cause = f"A killed --install of an earlier release left the replaced files in {backup}."
            notify(Caution(f"{cause} Delete that folder if you do not need them."))
        yield


def _is_installed(wheel: Path, present: Sequence[Install]) -> bool:
    """Return whether this wheel is fully installed. Its version holds a hash of its contents."""
    versions = [install.version for install in present]
    return versions == [wheel.name.split("-")[1]] and is_complete(present[0])


def _is_writable(site: Path) -> bool:
    return os.access(next(path for path in (site, *site.parents) if path.exists()), os.W_OK)


def _warn_if_shadowed(install: Install, interpreter: Interpreter) -> None:
    """Warn of packages and modules that Python finds before those of `install`."""
    search_path, site = interpreter.search_path, interpreter.site_packages
    earlier = search_path[: search_path.index(site)] if site in search_path else ()
    code = (path for path in listed_paths(install.path) if path.suffix in (".py", ".so", ".pyd"))
    names = {import_path(path, site)[0] for path in code if path.is_relative_to(site)}
    for path in (path for folder in earlier for path in sorted(folder.glob("*"))):
        name = import_path(path, path.parent)[0]
        if name in names and (path.name != name or conflicts.is_regular_package(path)):
            cause = f"Another {name} ({path}) comes earlier on sys.path, and hides the new one"
            notify(Caution(f"{cause}: remove it."))
