"""A rough time for a build, before anything is known of its files. docs/engines.md has the runs."""

from collections.abc import Sequence

from apex_build.builder.engines import EngineName
from apex_build.packages.apex.profile import APEX

# Source files, where an extension has many more or fewer than the usual.
_FILES = {"cpp_ext": 1, "cuda_ext": 36, "fast_multihead_attn": 9, "fmha": 11, "group_norm": 6}
_USUAL_FILES = 2.5

# CPU-seconds for a file and one architecture. The fast engine joins most of the core's files.
_SECONDS_PER_FILE = {"fast": 25, "reference": 83}
_SECONDS_PER_JOINED_FILE = 8
_DEVICE_SHARE = 0.45  # of that time, which each further architecture takes again
_ARCHS_OF_TORCH = 6

_BUSY_SHARE = 0.85  # of the time of several jobs, since the last ones finish alone
_LONGEST_STEP = 2  # in files: more jobs cannot shorten it
_OTHER_SECONDS = 12  # patching, describing, packing and verifying


def estimate_seconds(
    extensions: Sequence[str], archs: int, engine: EngineName | None, jobs: int
) -> int:
    """Estimate a build with no stored objects, downloads aside. 0 `archs` are all of torch's."""
    archs = archs or _ARCHS_OF_TORCH
    per_file = _SECONDS_PER_FILE[engine or "fast"]
    total = longest = 0.0
    for name in extensions:
        files = _FILES.get(name, _USUAL_FILES)
        is_joined = name == "cuda_ext" and engine != "reference"
        scale = 1 if name in APEX.host_extensions else 1 + _DEVICE_SHARE * (archs - 1)
        total += files * scale * (_SECONDS_PER_JOINED_FILE if is_joined else per_file)
        longest = max(longest, min(files, _LONGEST_STEP) * scale * per_file)
    return round(_OTHER_SECONDS + max(longest, total / max(1, jobs * _BUSY_SHARE)))


def roughly(seconds: int) -> str:
    """Put an estimate into words that claim no more precision than it has."""
    minutes = round(seconds / 60)
    if minutes < 2:
        return "roughly a minute" if minutes else f"roughly {5 * round(seconds / 5)} seconds"
    if minutes < 120:
        return f"roughly {minutes if minutes < 15 else 5 * round(minutes / 5)} minutes"
    return f"roughly {round(minutes / 60)} hours"
