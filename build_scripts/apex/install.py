"""`--install`: installs a wheel into the target, replacing any other apex but never torch."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex_build.apex.fixes import install_elsewhere
from apex_build.apex.installed import Install, files_of, find_installs, link_target, loose_modules
from apex_build.apex.revisions.history import modules
from apex_build.core import home, process
from apex_build.core.errors import ApexBuildError, UnsupportedError
from apex_build.core.events import Caution, Note, Notify, ignore
from apex_build.core.files import atomic_write
from apex_build.core.target import Interpreter
from apex_build.toolchain.python import build_requires

_LOCK = ".apex-build-install.lock"
# Module names that only apex uses. `syncbn` or `mlp_cuda` may belong to another package.
_APEX_ONLY = re.compile(
    r"""( _?apex_\w+ | amp_C | cudnn_gbn_lib | distributed_(adam|lamb)_cuda | fmhalib
        | fast_\w*(multihead_attn|mask_softmax_dropout)\w* | permutation_search_cuda
        | fused_(dense|layer_norm|weight_gradient_mlp)_cuda | generic_scaled_masked_softmax_cuda
        | fused_(conv_bias_relu|index_mul_2d|rotary_positional_embedding)
        ) \.""",
    re.VERBOSE,
)


def require_writable(interpreter: Interpreter, wheel: Path | None = None) -> None:
    site = interpreter.site_packages
    existing = next(path for path in (site, *site.parents) if path.exists())
    is_writable = os.access(existing, os.W_OK)
    if not (is_writable or (wheel and _is_installed(wheel, find_installs([site])))):
        python = shlex.quote(str(interpreter.executable))
        fix = install_elsewhere(python, shlex.quote(str(wheel)) if wheel else "WHEEL")
        first = "" if wheel else "Leave out --install to get the wheel. "
        cause = f"--install cannot write to {site}."
        raise UnsupportedError("environment-unwritable", cause, first + fix)


def install(wheel: Path, interpreter: Interpreter, *, offline: bool, notify: Notify) -> None:
    site = interpreter.site_packages
    require_writable(interpreter, wheel)
    with _locked(site):
        present = find_installs([site])
        stale = _stale_modules(site)
        if _is_installed(wheel, present):
            for module in stale:
                module.unlink()
            _report_removed([], stale, notify)
            notify(Note(f"It is installed in {site} already."))
        else:
            _install_requirements(wheel, interpreter, offline)
            with _backed_up(present, stale, site):
                _install_wheel(wheel, interpreter)
            _report_removed(present, stale, notify)
            notify(Note(f"Installed into {site}."))
        for module in loose_modules(site, modules()):
            notify(Caution(f"No package lists {module}. If an old apex left it, delete it."))
    _warn_if_shadowed(interpreter, notify)


@contextmanager
def _locked(site: Path) -> Iterator[None]:
    """Lock site-packages against concurrent installs."""
    from filelock import FileLock

    if site.exists() and not os.access(site, os.W_OK):
        yield  # it is installed already, so nothing will be written
        return
    site.mkdir(parents=True, exist_ok=True)
    with FileLock(site / _LOCK):
        yield


def _is_installed(wheel: Path, present: Sequence[Install]) -> bool:
    """Return whether this wheel is fully installed. Its version holds a hash of its contents."""
    if [install.version for install in present] != [_version_of(wheel)]:
        return False
    has_record = (present[0].path / "RECORD").exists()  # installers write it last
    return has_record and all(p.exists() or p.suffix == ".pyc" for p in files_of(present[0]))


def _stale_modules(site: Path) -> list[Path]:
    loose = loose_modules(site, modules()) if os.access(site, os.W_OK) else []
    return [module for module in loose if _APEX_ONLY.match(module.name)]


def _report_removed(installs: Sequence[Install], stale: Sequence[Path], notify: Notify) -> None:
    for old in installs:
        notify(Note(f"Removed {old}."))
    if stale:
        names = ", ".join(module.name for module in stale)
        notify(Note(f"Removed modules of an old apex that no package lists: {names}."))


def _install_wheel(wheel: Path, interpreter: Interpreter) -> None:
    # pip would try to remove an apex in another folder of sys.path, which is not ours to touch.
    only_here = ["--ignore-installed"] if "pip" in interpreter.packages else []
    _run_installer(interpreter, [*only_here, "--no-deps", "--no-index", str(wheel)])
    found = find_installs([interpreter.site_packages, *interpreter.search_path])
    if _version_of(wheel) not in (install.version for install in found):
        raise ApexBuildError(
            "install-failed",
            f"The installer put apex where {interpreter.executable} does not look for it.",
            "Unset `target`, `prefix` and `root` in its settings (`pip config list`).",
        )


def _version_of(wheel: Path) -> str:
    return wheel.name.split("-")[1]


def _install_requirements(wheel: Path, interpreter: Interpreter, offline: bool) -> None:
    """Install the wheel's missing requirements. Offline, copy those fetched to verify it."""
    from importlib.metadata import distributions

    requires = next(iter(distributions(path=[str(wheel)]))).requires or []
    lacking = [f"{r.name}{r.specifier}" for r in build_requires.missing(interpreter, requires)]
    if lacking and not offline:
        _run_installer(interpreter, lacking)
    elif lacking:
        log, ignored = home.new_log(), shutil.ignore_patterns(".*", "bin")
        folders = build_requires.provide(interpreter, lacking, offline=True, notify=ignore, log=log)
        for folder in folders:
            shutil.copytree(folder, interpreter.site_packages, ignore=ignored, dirs_exist_ok=True)


@contextmanager
def _backed_up(installs: Sequence[Install], stale: Sequence[Path], site: Path) -> Iterator[None]:
    """Move old installs away, and back again if the block fails. pip cannot remove all kinds."""
    backup = site / ".apex-build-replaced"
    shutil.rmtree(backup, ignore_errors=True)
    backup.mkdir()
    folders = {_path_entry(install) for install in installs}
    moved: dict[Path, Path] = {}
    try:
        for path in [*stale, *(path for install in installs for path in files_of(install))]:
            if os.path.lexists(path):
                moved[path] = path.rename(backup / str(len(moved)))
        with _remove_on_failure(site):
            yield
    except BaseException:
        for path, kept in reversed(moved.items()):
            kept.replace(path)
        backup.rmdir()
        raise
    shutil.rmtree(backup)
    _remove_from_easy_install(site, folders)


@contextmanager
def _remove_on_failure(site: Path) -> Iterator[None]:
    """Remove whatever an installer has written so far, if the block fails."""
    try:
        yield
    except BaseException:
        for path in [path for install in find_installs([site]) for path in files_of(install)]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        raise


def _path_entry(install: Install) -> Path:
    return (link_target(install.path) if install.kind == "egg-link" else install.path).resolve()


def _remove_from_easy_install(site: Path, folders: set[Path]) -> None:
    listing = site / "easy-install.pth"
    lines = listing.read_text().splitlines(keepends=True) if listing.exists() else []
    kept = [line for line in lines if (site / line.strip()).resolve() not in folders]
    if kept != lines:
        with atomic_write(listing) as partial:
            partial.write_text("".join(kept))


def _run_installer(interpreter: Interpreter, arguments: Sequence[str]) -> None:
    """Run the target's own pip, which knows the user's settings, or uv if it has no pip."""
    command: list[str | Path]
    if "pip" in interpreter.packages:
        command = [interpreter.executable, "-m", "pip", "install"]
    else:
        from uv import find_uv_bin

        command = [find_uv_bin(), "pip", "install", "--python", interpreter.executable]
    completed = process.run([*command, *arguments])
    if not completed.ok:
        raise ApexBuildError(
            "install-failed",
            f"Installing {arguments[-1]} failed. The apex that was there, if any, is untouched.",
            "The wheel is built and cached: remove the cause, and run this again.",
            completed.tail(),
        )


def _warn_if_shadowed(interpreter: Interpreter, notify: Notify) -> None:
    search_path, site = interpreter.search_path, interpreter.site_packages
    earlier = search_path[: search_path.index(site)] if site in search_path else ()
    for other in find_installs(earlier):
        if other.package and (other.package / "__init__.py").exists():
            notify(Caution(f"{other} comes earlier on sys.path, and hides the new one: remove it."))
