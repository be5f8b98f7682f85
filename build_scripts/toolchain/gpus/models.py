"""Looks up a GPU's architecture by its model name. An ambiguous name gives None."""

import re
from functools import cache

from apex_build.core.arch import Arch
from apex_build.core.tables import table

Words = tuple[str, ...]

_NOISE = re.compile(
    r"""
      nvidia | geforce | tesla | (?:rtx|gtx)(?=[\W_]*(?:a?\d|pro))
    | (?<![a-z]) (?:
        gpu | sku | grid | mig | sxm\d? | pcie? | nvl\d* | nvlink | hbm\d?e? | ti | super | laptop
        | generation | edition | server | workstation | blackwell | max.?q | sff | embedded
        | with | design
      ) (?![a-z])
    | (?<![a-z\d]) \d+ gb? (?![a-z\d])             # memory, and MIG profiles such as 1g.10gb
    | (?<=\d) [-_.] (?:16|24|32|40|48|80|94|96) $  # memory without its unit, as in v100-32
    """,
    re.VERBOSE,
)
# Other ways to write workstation cards, and words that Slurm's types run together.
_RESPELLINGS = (
    (r"(?:a[-_]?)?(\d[05]00|5880)e?[\W_]*(?:sff[\W_]*)?ada(?:[\W_]*lovelace)?", r"\1 ada "),
    (r"(?:rtx[\W_]*)?ada[-_]?a?(\d[05]00|5880)", r"\1 ada "),
    (r"(?:pro[\W_]*|a)?(\d[05]00)[\W_]*blackwell", r"pro \1 "),
    (r"(?<![a\d])(\d[05]00)[\W_]*pro", r"pro \1 "),
    (r"quadro", "quadro "),
)


def arch_named(name: str) -> Arch | None:
    """Look up `A100`, `rtx_3090` or `NVIDIA H100 80GB HBM3`. Every word must match."""
    return _look_up(_words(name))


def arch_of_device(name: str) -> Arch | None:
    """Look up a name that is known to be a GPU's, ignoring an unknown ending as in `v100l`."""
    words = _words(name)
    beginnings = (words[:length] for length in range(len(words), 0, -1))
    return next(filter(None, map(_look_up, beginnings)), None)


def known_archs() -> tuple[Arch, ...]:
    return tuple(map(Arch.parse, table("gpus")["models"]))


def known_names() -> list[str]:
    models = table("gpus")["models"].values()
    return [*table("gpus")["families"], *(name for names in models for name in names)]


def _look_up(words: Words) -> Arch | None:
    # "Quadro" tells Turing's RTX 6000 from Ada's, and is noise before any other model.
    return _models().get(_key(words)) or _models().get(_key(words).removeprefix("quadro"))


def _words(name: str) -> Words:
    name = name.lower()
    for pattern, replacement in _RESPELLINGS:
        name = re.sub(pattern, replacement, name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", _NOISE.sub(" ", name)))


def _key(words: Words) -> str:
    """Join words, so that `titanrtx` is `Titan RTX`. Numbers stay apart: `a10_0` is no A100."""
    return "".join(f"{word} " if word.isdigit() else word for word in words)


@cache
def _models() -> dict[str, Arch]:
    rows = table("gpus")["models"].items()
    return {_key(_words(name)): Arch.parse(arch) for arch, names in rows for name in names}
