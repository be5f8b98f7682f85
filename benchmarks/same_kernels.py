"""Compare two apex wheels: each kernel's machine code, and each module's Python functions.

    python benchmarks/same_kernels.py REFERENCE.whl FAST.whl [--python PATH]

Needs cuobjdump and nvdisasm, which the `test` extra installs, and c++filt.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# What differs in a kernel's name between builds: our namespaces, and nvcc's hashes of file names.
NOISE = re.compile(
    r"apex_build_file_\w+::|_INTERNAL_\w+::|_GLOBAL__N_\w+::|\(anonymous namespace\)::"
    r"|\w+_SM_[\d_]+(NS)?::"  # Thrust's and CUB's inline namespace
)
# Since CUDA 13.2, every file with torch's complex numbers holds this, and none launches it.
UNUSED = re.compile(r"\bcub::.*EmptyKernel<void>")
# A slot's offset may be put into a register first, as for the function that `assert` calls.
SLOT_BY_REGISTER = re.compile(
    r"MOV (R\d+), (0x\w+)(?=(?:(?!\b\1\b).)*?\nLDC\S* \w+, c\[0x4\]\[\1\])", re.DOTALL
)
LIST_FUNCTIONS = """
import importlib, json, sys, torch
modules = {name: vars(importlib.import_module(name)) for name in sys.argv[1:]}
print(json.dumps({
    name: {key: value.__doc__ for key, value in members.items() if not key.startswith("__")}
    for name, members in modules.items()
}))
"""


def output_of(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin")
    env = {**os.environ, "PATH": os.pathsep.join([*map(str, wheels), os.environ["PATH"]])}
    done = subprocess.run(command, input=stdin, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode and "does not contain device code" not in done.stderr:
        raise RuntimeError(f"{command[0]} failed: {done.stderr}")
    return done.stdout


def kernels(module: Path) -> dict[str, set[str]]:
    """By architecture and name. Several files may hold a kernel of one name, hence the set."""
    found = defaultdict(set)
    for section in output_of("cuobjdump", "-sass", module).split("code for ")[1:]:
        arch, *functions = section.split("Function : ")
        names = output_of("c++filt", stdin="\n".join(f.split()[0] for f in functions)).splitlines()
        for name, function in zip(names, functions, strict=True):
            if not UNUSED.search(name):
                found[f"{arch.split()[0]} {NOISE.sub('', name)}"].add(instructions(function))
    return found


def instructions(function: str) -> str:
    """Bank 4 holds the addresses of a unit's variables and strings: number them by first use."""
    slots: dict[str, int] = {}
    code = "\n".join(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", function))
    code = SLOT_BY_REGISTER.sub(r"MOV \1, c[0x4][\2]", code)
    return re.sub(r"c\[0x4\]\[\w+\]", lambda m: f"slot{slots.setdefault(m[0], len(slots))}", code)


@contextmanager
def unpacked(*wheels: Path) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, str(number)) for number in range(len(wheels))]
        for wheel, folder in zip(wheels, folders, strict=True):
            shutil.unpack_archive(wheel, folder, "zip")
        yield folders


def kernel_differences(reference: Path, fast: Path) -> tuple[int, list[str]]:
    """The number of kernels in the reference, and those that differ in the other."""
    count, differences = 0, []
    with unpacked(reference, fast) as folders:
        for file in sorted(path.relative_to(folders[0]) for path in folders[0].rglob("*.so")):
            theirs, ours = (kernels(folder / file) for folder in folders)
            count, name = count + len(theirs), file.name.partition(".")[0]
            differences += [f"{name}: {k}" for k in theirs if not theirs[k] <= ours.get(k, set())]
    return count, differences


def compare(reference: Path, fast: Path, python: str) -> tuple[int, int, list[str]]:
    """The numbers of kernels and of functions in the reference, and what differs in the other."""
    with unpacked(reference, fast) as folders:
        names = sorted(path.name.partition(".")[0] for path in folders[0].glob("*.so"))
        expected, actual = (
            json.loads(output_of(python, "-c", LIST_FUNCTIONS, *names, cwd=folder))
            for folder in folders
        )
    count, differences = kernel_differences(reference, fast)
    differences += [f"{name}: functions" for name in names if expected[name] != actual[name]]
    return count, sum(map(len, expected.values())), differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", type=Path)
    parser.add_argument("fast", type=Path)
    parser.add_argument("--python", default=sys.executable, help="one that has the wheels' torch")
    args = parser.parse_args()
    count, functions, differences = compare(args.reference, args.fast, args.python)
    print(
        *differences, f"{count} kernels, {functions} functions: {len(differences)} differ", sep="\n"
    )
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
