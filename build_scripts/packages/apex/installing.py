"""What is particular to installing apex: its namesake on PyPI, and its top-level modules."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.install import Installer
from apex_build.builder.install.conflicts import foreign_files
from apex_build.builder.install.installed import (
    Install,
    compiled_modules,
    find_installs,
    link_target,
    listed_files,
)
from apex_build.core.events import Caution, notify
from apex_build.core.target import Interpreter
from apex_build.packages.apex.revisions.history import extension_for, modules
from apex_build.packages.apex.tree import is_apex_tree, is_pypi_apex

# Module names that only apex uses. `syncbn` or `mlp_cuda` may belong to another package.
_APEX_ONLY = re.compile(
    r"""( _?apex_\w+ | amp_C | cudnn_gbn_lib | distributed_(adam|lamb)_cuda | fmhalib
        | fast_\w*(multihead_attn|mask_softmax_dropout)\w* | permutation_search_cuda
        | fused_(dense|layer_norm|weight_gradient_mlp)_cuda | generic_scaled_masked_softmax_cuda
        | fused_(conv_bias_relu|index_mul_2d|rotary_positional_embedding)
        ) \.""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class ApexInstall(Install):
    package: Path | None  # the `apex` folder that it imports from

    @property
    def is_pypi(self) -> bool:
        return is_pypi_apex(self.package, self.version)

    def __str__(self) -> str:
        return ("PyPI's unrelated " if self.is_pypi else "") + super().__str__()


class ApexInstaller(Installer):
    own_folders = ("apex",)

    def __init__(self) -> None:
        super().__init__("apex")

    def install(
        self, wheel: Path, interpreter: Interpreter, source: str | None, *, offline: bool
    ) -> None:
        super().install(wheel, interpreter, source, offline=offline)
        for module in _loose_modules(interpreter.site_packages):
            notify(Caution(f"No package lists {module}. If an old apex left it, delete it."))

    def find(self, site: Path) -> list[ApexInstall]:
        """Return every apex in a folder of sys.path, also one that no installer knows of."""
        found = []
        for each in find_installs(self.name, site):
            root = each.path if each.kind == "egg" else site
            package = (link_target(each.path, site) if each.kind == "egg-link" else root) / "apex"
            found.append(ApexInstall(**vars(each), package=package if package.is_dir() else None))
        folder = site / "apex"
        # An egg is on the path, and is reported from its parent.
        is_claimed = site.suffix == ".egg" or any(each.package == folder for each in found)
        if folder.is_dir() and not is_claimed:
            found.append(ApexInstall(self.name, "folder", folder, None, folder))
        return found

    def leftovers(self, site: Path) -> list[Path]:
        return [module for module in _loose_modules(site) if _APEX_ONLY.match(module.name)]

    def losses(self, outgoing: Sequence[Path], incoming: Sequence[Path]) -> Iterator[str]:
        """Name the extensions that the old apex had, and any other module that goes with it."""
        old, new = _module_names(outgoing), _module_names(incoming)
        had, has = ({ext for name in names if (ext := extension_for(name))} for names in (old, new))
        if dropped := sorted(had - has):
            fix = f"To get them back, install with --ext {','.join(sorted(had | has))}."
            yield f"This install drops extensions: {', '.join(dropped)}. {fix}"
        if others := sorted(name for name in old - new if extension_for(name) not in dropped):
            yield f"The old apex had modules that this one lacks: {', '.join(others)}."

    def is_source_tree(self, site: Path) -> bool:
        return is_apex_tree(site)


def _loose_modules(site: Path) -> list[Path]:
    """Return the compiled modules with a name of apex's that no distribution lists."""
    ours = {path for install in find_installs("apex", site) for path in listed_files(install.path)}
    unlisted = {*compiled_modules(site, modules())} - ours
    # Usually there are none, which saves reading the RECORD of every other package.
    return sorted(unlisted - foreign_files(site, "apex").keys()) if unlisted else []


def _module_names(paths: Iterable[Path]) -> set[str]:
    """Return the names of the compiled modules among `paths`, and in the eggs among them."""
    files = (f for path in paths for f in (path.glob("*") if path.suffix == ".egg" else [path]))
    return {f.name.partition(".")[0] for f in files if f.suffix in (".so", ".pyd") and f.exists()}
