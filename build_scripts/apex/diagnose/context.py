"""Lines that are no fault, but say which Python, torch and compiler a log is from."""

from apex_build.apex.diagnose.patterns import Sign

NVCC = Sign("Cuda compilation tools, release", then=r"(?P<nvcc>\d+\.\d)")
TORCH = Sign(("torch.__version__ =", "PyTorch version:"), then=r"(?P<torch>\d\.\d+)\.\d")
PIP = Sign("Using pip", then=r"[\d.]+ from [^(]+\(python (?P<python>3\.\d+)\)")

ENVIRONMENT = Sign(
    tuple(
        f"-packages/{name}" for name in ("apex", "pip", "torch/utils/", "torch/nn/", "torch/dist")
    ),
    after=r"(?:File '?|'\(|Error:|\d from)(?P<prefix_path>(?:[A-Za-z]:)?/[^':()]*?)"
    r"/[Ll]ib(?:64)?/(?:python(?P<python>3\.\d+)/)?(?:site|dist)",
    not_after=r"pip-build-env-[^']*",
    hint=True,
)
LAUNCHED = Sign(
    "Command '['", then=r"(?P<python_path>(?:[A-Za-z]:)?/[^']*/python[\d.]*(?:\.exe)?)',", hint=True
)

USES = {
    "apex.amp": Sign(
        (
            *("from apex import amp", "from apex.parallel import", "from apex.fp16_utils import"),
            *("apex/amp/", "apex/parallel/", "fused unscale kernel"),
        )
    ),
    "apex.transformer": Sign(("from apex.transformer", "apex/transformer/")),
}

# The prompt tells a command that was typed from one that a message recommends.
ATTEMPT = Sign(
    ("pip install", "pip3 install", "setup.py install", "setup.py develop"),
    after=r"[$#%>!] (?:[A-Z_]+=[\d.]+){0,9} (?:sudo)? (?:uv|python[\d.]* (?:-m)?)?",
    hint=True,
)

SIGNS = (NVCC, TORCH, PIP, ENVIRONMENT, LAUNCHED, ATTEMPT, *USES.values())
