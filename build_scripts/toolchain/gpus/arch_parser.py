"""Parses a list of architectures given as numbers, GPU models or families."""

import re
from collections.abc import Iterator
from dataclasses import replace

from apex_build.core.arch import Arch, normalise
from apex_build.core.errors import InputError
from apex_build.core.tables import table
from apex_build.toolchain.gpus.models import arch_named, known_archs, known_names

MAX_LENGTH = 2000
_WORDS_IN_A_NAME = 8
_AMD = re.compile(r"gfx\d.*|mi\d{2,3}[ax]?|[cr]dna\d?|navi\d*|amd|radeon|instinct|rocm", re.I)
_EXAMPLES = (
    "Write a list such as 8.0,9.0+PTX, a GPU such as A100, a family such as hopper, or auto."
)


def parse_list(text: str, origin: str) -> tuple[Arch, ...]:
    """Parse `text`. `origin` is the option or variable to name in errors."""
    if len(text) > MAX_LENGTH:
        raise _invalid(f"{origin} is longer than {MAX_LENGTH} characters.", _EXAMPLES)
    # Quotes survive in Docker's --env-file and in cmd.exe's `set`.
    parts = re.split(r"[;,]", re.sub(r"\s*\+\s*", "+", text.strip().strip("\"'")))
    return normalise(arch for part in parts for arch in _parse_words(part.split(), origin))


def empty_list_error(origin: str) -> InputError:
    return _invalid(f"{origin} names no architecture.", _EXAMPLES)


def _parse_words(words: list[str], origin: str) -> Iterator[Arch]:
    """Parse the longest known phrase first: a space splits `8.0 9.0` but not `RTX 4090`."""
    while words:
        for length in range(min(len(words), _WORDS_IN_A_NAME), 0, -1):
            if archs := _parse_phrase(" ".join(words[:length])):
                break
        else:
            raise _unknown(words, origin)
        yield from archs
        words = words[length:]


def _parse_phrase(phrase: str) -> tuple[Arch, ...]:
    # `sm_130` cannot be a CUDA version, so nvcc may judge one that is newer than our table.
    if (number := _number(phrase)) and (
        _exists(number) or (phrase.startswith("sm_") and number.plain > max(known_archs()))
    ):
        return (number,)
    name = phrase.lower().removesuffix("+ptx")
    archs = _family(name) or _model(name)
    if archs and name != phrase.lower():
        return (*archs[:-1], replace(archs[-1], ptx=True))
    return archs


def _family(name: str) -> tuple[Arch, ...]:
    families = {family.lower(): archs for family, archs in table("gpus")["families"].items()}
    return tuple(map(Arch.parse, families[name].split(";"))) if name in families else ()


def _model(name: str) -> tuple[Arch, ...]:
    # "Blackwell" is part of some models' names, but beside any other model it is the family.
    if "blackwell" in name and "pro" not in name:
        return ()
    arch = arch_named(name)
    return (arch,) if arch else ()


def _number(word: str) -> Arch | None:
    try:
        return Arch.parse(word)
    except ValueError:
        return None


def _exists(arch: Arch) -> bool:
    if arch.suffix and arch.plain < Arch.parse(table("gpus")["suffixes"][arch.suffix]["arch"]):
        return False
    return arch.plain in known_archs()


def _unknown(words: list[str], origin: str) -> InputError:
    if words[0].lower() in ("auto", "native", "all"):
        return _invalid(f"{origin} has {words[0]!r} in a list.", "Give it alone, or leave it out.")
    if _AMD.fullmatch(words[0]):
        cause = f"{origin} has {words[0]!r}, which is AMD's, and this builds for NVIDIA's GPUs."
        return _invalid(cause, table("gpus")["amd_advice"])
    if number := _number(words[0]):
        return _invalid(
            f"{origin} has {words[0]!r}, which is the compute capability of no known GPU.",
            f"Did you mean {_nearest_number(number)}? It is not the CUDA version: "
            "`nvidia-smi --query-gpu=compute_cap --format=csv` shows it, and --arch auto reads it.",
        )
    phrase = " ".join(words[:1] + [word for word in words[1:] if not _parse_phrase(word)])
    nearest = _nearest_name(phrase)
    return _invalid(
        f"{origin} has {phrase!r}, which identifies no architecture.",
        f"Did you mean {nearest}? {_EXAMPLES}" if nearest else _EXAMPLES,
    )


def _nearest_number(arch: Arch) -> Arch:
    return min(known_archs(), key=lambda a: (abs(a.major - arch.major), abs(a.minor - arch.minor)))


def _nearest_name(phrase: str) -> str:
    from difflib import get_close_matches

    names = {name.lower(): name for name in ["auto", *known_names(), *map(str, known_archs())]}
    longer = [name for name in names if len(phrase) > 4 and phrase.lower() in name]
    close = longer[:3] or get_close_matches(phrase.lower(), names, n=1)
    return " or ".join(names[name] for name in close)


def _invalid(cause: str, fix: str) -> InputError:
    return InputError("arch-list-invalid", cause, fix)
