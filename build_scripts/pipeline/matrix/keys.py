"""The settings that a matrix file may hold. Each is named after its build option."""

from dataclasses import dataclass
from typing import Literal, get_args

from apex_build.core.request import EngineName, ToolchainMode

Value = str | int | bool | tuple[str, ...]
Settings = dict[str, Value]


@dataclass(frozen=True)
class Key:
    field: str  # of Request
    # words: a list is one value, as in `--ext a,b`. repeated: one option for each item.
    shape: Literal["text", "words", "repeated", "count", "switch"] = "text"
    # place: a path, unless it is a URL. program: a path, unless it is a bare name.
    refers_to: Literal["path", "place", "program"] | None = None
    choices: tuple[str, ...] = ()


AXES = ("python", "torch", "ref", "arch", "ext")
KEYS = {
    "python": Key("python", refers_to="program"),
    "torch": Key("torch"),
    "ref": Key("ref"),
    "arch": Key("arch", "words"),
    "ext": Key("ext", "words"),
    "source": Key("source", refers_to="place"),
    "torch-index": Key("torch_index", refers_to="place"),
    "for": Key("project", refers_to="path"),
    "patch": Key("patch_files", "repeated", "path"),
    "partition": Key("partition"),
    "toolchain": Key("toolchain", choices=get_args(ToolchainMode)),
    "cuda-home": Key("cuda_home", refers_to="path"),
    "cxx": Key("cxx", refers_to="program"),
    "allow-cuda-minor-mismatch": Key("allow_cuda_minor_mismatch", "switch"),
    "engine": Key("engine", choices=get_args(EngineName)),
    "jobs": Key("jobs", "count"),
    "out": Key("out", refers_to="path"),
    "cache": Key("caches", "repeated", "place"),
}
