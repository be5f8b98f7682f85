"""The values of --ext: parsing them, which need CUDA, and which a build may leave out."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.core.target import Target

if TYPE_CHECKING:
    from apex_build.builder.recipe import Recipe

WITH_CUDA, WITHOUT_CUDA = "cuda_ext", "cpp_ext"
NO_CUDA = "this torch has no CUDA"


def parse_extensions(text: str) -> tuple[str, ...]:
    """Parse --ext. apex's own spellings, `--cuda_ext` and `APEX_CUDA_EXT`, are accepted too."""
    words = re.findall(r"[^\s,;]+", text.lower().replace("-", "_"))
    names = {word.lstrip("_").removeprefix("apex_") for word in words}
    if not names or (names & {"none", ALL_EXTENSIONS} and len(names) > 1):
        fix = "Give names such as cpp_ext,cuda_ext, or else `all` or `none` alone."
        raise InputError("unknown-extension", f"--ext {text!r} does not say what to build.", fix)
    return tuple(sorted(names - {"none"}))


def with_kernels(names: Iterable[str]) -> list[str]:
    """Return those that need nvcc. `all` counts as one."""
    return sorted(set(names) - {WITHOUT_CUDA})


def require_supported(names: Iterable[str], target: Target) -> None:
    if target.hip or not target.cuda:
        require_no_kernels(names, target.torch, is_rocm=bool(target.hip))


def require_no_kernels(names: Iterable[str], torch: str, *, is_rocm: bool) -> None:
    """Refuse CUDA extensions for a torch that has no CUDA."""
    for name in with_kernels(names):
        if is_rocm:
            cause = f"torch {torch} is for ROCm, and {name} needs CUDA."
            fix = "For AMD GPUs, install it with pip; apex has a fork for them, ROCm/apex."
            raise UnsupportedError("rocm", cause, fix)
        raise UnsupportedError(
            "cpu-torch",
            f"torch {torch} has no CUDA support, which {name} needs.",
            "Install a CUDA build of torch, or build without kernels: --ext cpp_ext.",
        )


@dataclass(frozen=True)
class Extensions:
    """The extensions that a build sets out to compile."""

    names: tuple[str, ...]
    optional: frozenset[str] = frozenset()  # those that `all` may leave out
    left_out: dict[str, str] = field(default_factory=dict)  # from the start, with the reason
    needs: Callable[[str], Collection[str]] = lambda name: ()  # the others that one depends on
    in_python: tuple[str, ...] = ()  # others, which this tree provides with nothing to compile
    package: str = ""  # its name, if it has no extensions to choose from

    def leave_out(self, recipe: "Recipe", reasons: dict[str, str]) -> "Recipe":
        """Drop these extensions and their dependants. Raises for one that is not optional."""
        for name, reason in reasons.items():
            if name not in self.optional:
                cause = f"{self.package or name} cannot be built: {reason.rstrip('.')}."
                fix = "Remove the cause, choose another --ref, or leave it out of --ext."
                if self.package:
                    fix = "Remove the cause. If an sdist lacks files, give the package's git URL."
                raise UnsupportedError("extension-unavailable", cause, fix)
        dependants = {
            name: f"it needs {needed}, which is left out"
            for name in (recipe.extensions if reasons else ())
            for needed in self.needs(name)
            if needed in reasons
        }
        return recipe.without({**self.left_out, **dependants, **reasons})
