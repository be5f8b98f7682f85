"""Decides which extensions get built. Other steps only report why one cannot be.

named_extensions       from the options alone
requested_extensions   with --for and the target: what the cache is asked for
select_extensions      with the tree: `all` spelled out, and dependencies added
Extensions.leave_out   when one turns out not to compile, link or import
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.recipe import Recipe
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.profile import ALL_EXTENSIONS
from apex_build.core.spec import Spec
from apex_build.core.target import Target
from apex_build.packages.apex.extensions import (
    offered_extensions,
    require_offered,
    with_dependencies,
)
from apex_build.packages.apex.profile import APEX
from apex_build.pipeline.options import Request
from apex_build.project.needs import Needs
from apex_build.source.locate import Source

_NO_CUDA = "this torch has no CUDA"


def with_kernels(names: Iterable[str]) -> list[str]:
    """Return those that need nvcc. `all` counts as one."""
    return sorted(set(names) - set(APEX.host_extensions))


def named_extensions(request: Request) -> tuple[str, ...]:
    """Return those that must be built, whatever the tree, the target and --for turn out to be."""
    if request.ext is None:
        return () if request.project else request.profile.default_extensions
    return () if ALL_EXTENSIONS in request.ext else request.ext


def require_supported(names: Iterable[str], target: Target) -> None:
    if target.hip or not target.cuda:
        require_no_kernels(names, target.torch, is_rocm=bool(target.hip))


def require_no_kernels(names: Iterable[str], torch: str, *, is_rocm: bool) -> None:
    """Refuse CUDA extensions for a torch that has no CUDA."""
    for name in with_kernels(names):
        if is_rocm:
            cause = f"torch {torch} is for ROCm, and {name} needs CUDA."
            raise UnsupportedError(
                "rocm", cause, "For AMD GPUs, install the ROCm/apex fork with pip."
            )
        raise UnsupportedError(
            "cpu-torch",
            f"torch {torch} has no CUDA support, which {name} needs.",
            "Install a CUDA build of torch, or build without kernels: --ext cpp_ext.",
        )


def requested_extensions(
    request: Request, needs: Needs | None, source: Source, target: Target
) -> tuple[str, ...]:
    """Return --ext plus what the project of --for needs. `--ext none` overrules the project."""
    if not needs:
        return request.profile.default_extensions if request.ext is None else request.ext
    from apex_build.packages.apex.needed_extensions import clashes, extensions_for

    tree = source.check_out().tree
    imported = extensions_for(needs, tree)
    dropped: dict[str, str] = {}
    if request.ext == ():
        dropped = dict.fromkeys(imported.extensions, "--ext is none")
    elif not target.cuda:
        if request.ext is None:
            require_supported(extensions_for(Needs(needs.required), tree).extensions, target)
        dropped = dict.fromkeys(with_kernels(imported.extensions), _NO_CUDA)
    for name, reason in zip(imported.extensions, imported.reasons, strict=True):
        notify(
            Caution(f"Not built, as {dropped[name]}: {reason}") if name in dropped else Note(reason)
        )
    for problem in (*imported.unmet_optional, *imported.flawed, *needs.unread):
        notify(Caution(problem))
    names = {*(request.ext or ()), *imported.extensions} - dropped.keys()
    if request.ext == (ALL_EXTENSIONS,) or ALL_EXTENSIONS in names:
        names = {ALL_EXTENSIONS}
    if own := clashes(needs, names, tree):
        notify(
            Caution(
                f"The project builds its own {', '.join(map(str, own))}. Names that apex's wheel "
                "has too will clash: whichever is installed last replaces or hides the other. "
                "Install the project's after apex."
            )
        )
    return tuple(sorted(names))


@dataclass(frozen=True)
class Extensions:
    """The extensions that a build sets out to compile."""

    names: tuple[str, ...]
    optional: frozenset[str]  # those that `all` may leave out
    left_out: dict[str, str]  # those that it leaves out from the start, with the reason
    tree: Path

    def leave_out(self, recipe: Recipe, reasons: dict[str, str]) -> Recipe:
        """Drop these extensions and their dependants. Raises for one that is not optional."""
        for name, reason in reasons.items():
            if name not in self.optional:
                raise UnsupportedError(
                    "extension-unavailable",
                    f"{name} cannot be built: {reason.rstrip('.')}.",
                    "Remove the cause, choose another --ref, or leave it out of --ext.",
                )
        dependants = {
            name: f"it needs {needed}, which is left out"
            for name in (recipe.extensions if reasons else ())
            for needed in with_dependencies([name], self.tree)
            if needed in reasons
        }
        return recipe.without({**self.left_out, **dependants, **reasons})


def select_extensions(spec: Spec, tree: Path) -> Extensions:
    """Match the Spec's extensions with those that the tree offers."""
    if spec.package:
        return Extensions(spec.extensions, frozenset(), {}, tree)
    if ALL_EXTENSIONS in spec.extensions:
        names = set(offered_extensions(tree))
        optional = names - set(APEX.default_extensions)
    else:
        require_offered(spec.extensions, tree)
        added = with_dependencies(spec.extensions, tree)
        for name, reason in added.items():
            notify(Note(f"Adding {name}: {reason}"))
        names, optional = {*spec.extensions, *added}, set()
    left_out = {} if spec.target.cuda else dict.fromkeys(with_kernels(names), _NO_CUDA)
    return Extensions(tuple(sorted(names - left_out.keys())), frozenset(optional), left_out, tree)
