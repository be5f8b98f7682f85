"""Runs a wheel's host code under real torch with no GPU, and lists the kernels that it launches.

    python tests/support/cuda_stand_in.py REFERENCE.whl FAST.whl [SCRIPT]

compares two wheels' launches. SCRIPT calls the modules; by default the numerics check's cases do.
"""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from apex_build.core.tables import SCRIPTS
from apex_build.toolchain.python.interpreter import find_interpreter

NUMERICS = f"""
import runpy
script = runpy.run_path({str(SCRIPTS / "check_numerics.py")!r})
for name, home, _, use in script["CASES"]:
    if fused := script["fused_class"](name, *home):
        use(fused, "cuda")
"""
# Our namespaces, and nvcc's hashes of file names.
NOISE = re.compile(r"apex_build_file_\w+::|_INTERNAL_\w+::|_GLOBAL__N_\w+::")
LOGGED = """
typedef struct { unsigned x, y, z; } dim3;
void stand_in_log(const char*, dim3, dim3, unsigned long);
#define LOGGED(name) int name() { return stand_in_log(#name, (dim3){}, (dim3){}, 0), 0; }
"""


def _output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def stand_in(folder, python):
    """Build it for that Python's torch, and return the variables that put it under a process."""
    (nvidia,) = find_interpreter(python).nvidia_dirs
    libraries = [next(nvidia.glob(f"*/lib/lib{n}.so.*")) for n in ("cudart", "cublas", "cublasLt")]
    names = re.findall(r" T (_*cu\w+)", _output("nm", "-D", "--defined-only", *libraries))
    stubs = [
        f"LOGGED({name})" if re.search("[gG]emm|Matmul$", name) else f"int {name}() {{ return 0; }}"
        for name in sorted(set(names))
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "stubs.c").write_text(LOGGED + "".join(f"__attribute__((weak)) {s}\n" for s in stubs))
    library, source = folder / "libcuda.so.1", Path(__file__).with_suffix(".c")
    dry_run = _output("nvcc", "--dryrun", "-E", "-x", "cu", os.devnull, stderr=subprocess.STDOUT)
    headers = re.search(r'INCLUDES="(-I[^"]+)"', dry_run)[1]
    flags = ["-shared", "-fPIC", "-w", "-Wl,-soname,libcuda.so.1", headers]
    _output("gcc", *flags, source, folder / "stubs.c", "-o", library)
    return {"LD_PRELOAD": str(library)}


def launches(wheel, variables, python, script=NUMERICS):
    """Return a line for each launch: the kernel, its grid and block, and its shared memory."""
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(wheel).extractall(folder)
        log = Path(folder, "launches")
        env = {**os.environ, **variables, "CUDA_STAND_IN_LOG": str(log)}
        _output(python, "-c", script, cwd=folder, env=env)
        return NOISE.sub("", _output("c++filt", input=log.read_text())).splitlines()


if __name__ == "__main__":
    script = Path(sys.argv[3]).read_text() if sys.argv[3:] else NUMERICS
    with tempfile.TemporaryDirectory() as folder:
        variables = stand_in(Path(folder), sys.executable)
        first, second = (launches(w, variables, sys.executable, script) for w in sys.argv[1:3])
    differing = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
    print(*differing, f"{len(first)} launches: {len(differing)} differ", sep="\n")
    sys.exit(bool(differing))
