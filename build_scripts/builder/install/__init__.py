"""`--install`: installs a wheel into the target, replacing any other apex but never torch."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from apex_build.builder.install import installer, numbered_backup, transaction
from apex_build.builder.install.conflicts import require_no_checkout, require_no_foreign_files
from apex_build.builder.install.installed import (
    Install,
    files_of,
    find_installs,
    foreign_files,
    is_complete,
    loose_modules,
)
from apex_build.core import locks
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.target import Interpreter
from apex_build.packages.apex.fixes import install_elsewhere
from apex_build.packages.apex.revisions.history import extension_for, modules

_LOCK = ".apex-build-lock"
# Module names that only apex uses. `syncbn` or `mlp_cuda` may belong to another package.
_APEX_ONLY = re.compile(
    r"""( _?apex_\w+ | amp_C | cudnn_gbn_lib | distributed_(adam|lamb)_cuda | fmhalib
        | fast_\w*(multihead_attn|mask_softmax_dropout)\w* | permutation_search_cuda
        | fused_(dense|layer_norm|weight_gradient_mlp)_cuda | generic_scaled_masked_softmax_cuda
        | fused_(conv_bias_relu|index_mul_2d|rotary_positional_embedding)
        ) \.""",
    re.VERBOSE,
)


def modules_of(extensions: Collection[str], tree: Path) -> set[str]:
    """Predict the modules that these extensions give, before setup.py can be run."""
    words = set(re.findall(r"\w+", (tree / "setup.py").read_text("utf-8", "replace")))
    return {name for name, module in modules().items() if module.ext in extensions} & words


def require_installable(
    interpreter: Interpreter, module_names: Collection[str], source: str | None
) -> None:
    """Refuse, before a build, what `install` would refuse after it."""
    site = interpreter.site_packages
    if not _is_writable(site):
        raise _unwritable(interpreter, None)
    with _locked(site):
        _paths_to_replace(site, module_names, source)


def install(wheel: Path, interpreter: Interpreter, source: str | None, *, offline: bool) -> None:
    """Install `wheel` unless it is installed. `source` is --source, which must survive."""
    site = interpreter.site_packages
    if _is_writable(site):
        with _locked(site):
            _replace(wheel, interpreter, source, offline)
    elif _is_installed(wheel, find_installs([site])):
        notify(Note(f"It is installed in {site} already."))
    else:
        raise _unwritable(interpreter, wheel)
    for module in loose_modules(site, modules()):
        notify(Caution(f"No package lists {module}. If an old apex left it, delete it."))
    _warn_if_shadowed(interpreter)


def _replace(wheel: Path, interpreter: Interpreter, source: str | None, offline: bool) -> None:
    site = interpreter.site_packages
    present = find_installs([site])
    stale = [module for module in loose_modules(site, modules()) if _APEX_ONLY.match(module.name)]
    if _is_installed(wheel, present):
        if stale:
            with transaction.begin(site) as change:
                change.commit(stale)
        notify(Note(f"It is installed in {site} already."))
    else:
        names = installer.top_level_names(wheel)
        _paths_to_replace(site, names, source)
        with transaction.begin(site) as change:
            staged = installer.stage(wheel, interpreter, change.stage, offline=offline)
            # Asked again, as the installer has taken a while.
            old_paths = [*_paths_to_replace(site, names, source), *stale]
            old_modules = _compiled_modules(old_paths)
            change.commit(old_paths, staged)
            for old in present:
                notify(Note(f"Removed {old}."))
        notify(Note(f"Installed into {site}."))
        _warn_if_dropped(old_modules, names)
    if stale:
        listing = ", ".join(module.name for module in stale)
        notify(Note(f"Removed modules of an old apex that no package lists: {listing}."))


def _paths_to_replace(site: Path, names: Collection[str], source: str | None) -> list[Path]:
    """Return what must leave `site` for an apex with these modules, or refuse."""
    foreign = foreign_files(site)
    paths = [path for old in find_installs([site]) for path in files_of(old, foreign)]
    require_no_checkout(site, paths, source)
    require_no_foreign_files(site, foreign, {"apex", *names})
    return paths


@contextmanager
def _locked(site: Path) -> Iterator[None]:
    """Lock site-packages against concurrent installs, and repair what a killed one left."""
    with locks.hold(site / _LOCK):
        transaction.recover(site)
        numbered_backup.recover(site)
        yield


def _is_installed(wheel: Path, present: Sequence[Install]) -> bool:
    """Return whether this wheel is fully installed. Its version holds a hash of its contents."""
    versions = [install.version for install in present]
    return versions == [wheel.name.split("-")[1]] and is_complete(present[0])


def _is_writable(site: Path) -> bool:
    return os.access(next(path for path in (site, *site.parents) if path.exists()), os.W_OK)


def _unwritable(interpreter: Interpreter, wheel: Path | None) -> UnsupportedError:
    python = shlex.quote(str(interpreter.executable))
    fix = install_elsewhere(python, shlex.quote(str(wheel)) if wheel else "WHEEL")
    first = "" if wheel else "Leave out --install to get the wheel. "
    cause = f"--install cannot write to {interpreter.site_packages}."
    return UnsupportedError("environment-unwritable", cause, first + fix)


def _compiled_modules(paths: Iterable[Path]) -> set[str]:
    """Return the names of the compiled modules among `paths`, and in the eggs among them."""
    files = (f for path in paths for f in (path.glob("*") if path.suffix == ".egg" else [path]))
    return {f.name.partition(".")[0] for f in files if f.suffix in (".so", ".pyd") and f.exists()}


def _warn_if_dropped(old: set[str], new: set[str]) -> None:
    """Name the extensions that the old apex had, and any other module that went with it."""
    had, has = ({ext for name in names if (ext := extension_for(name))} for names in (old, new))
    if dropped := sorted(had - has):
        fix = f"To get them back, install with --ext {','.join(sorted(had | has))}."
        notify(Caution(f"This install drops extensions: {', '.join(dropped)}. {fix}"))
    if others := sorted(name for name in old - new if extension_for(name) not in dropped):
        notify(Caution(f"The old apex had modules that this one lacks: {', '.join(others)}."))


def _warn_if_shadowed(interpreter: Interpreter) -> None:
    search_path, site = interpreter.search_path, interpreter.site_packages
    earlier = search_path[: search_path.index(site)] if site in search_path else ()
    for other in find_installs(earlier):
        if other.package and (other.package / "__init__.py").exists():
            notify(Caution(f"{other} comes earlier on sys.path, and hides the new one: remove it."))
