"""A C++ compiler that nvcc or torch cannot work with."""

from apex_build.diagnose.diagnosis import Diagnosis
from apex_build.diagnose.patterns import AT_LINE, Pattern

_ERROR_AT = AT_LINE + "(?:error|错误):"
GET_MSVC = (
    "Install the C++ build tools of a Visual Studio that your CUDA's installation guide lists. "
    "apex-build finds them, from any prompt:\n  {build} --install"
)
_CHOOSE = (
    "apex-build picks a compiler that both nvcc and torch accept, and on Linux fetches one:\n"
    "  {build} --install\nTo name one yourself, add --cxx PATH."
)

ENTRIES = (
    Diagnosis(
        "gcc-too-new",
        Pattern("unsupported GNU version!", then=r"(?:gcc versions later than (?P<newest>\d+))?"),
        Pattern("is greater than the maximum required version by CUDA"),
        Pattern("unsupported clang version!", "error: identifier '_Float32' is undefined"),
        hides=("nvcc-gcc-bug",),
        cause="The C++ compiler is newer than this nvcc[[ (CUDA {nvcc})]] supports[[: it takes "
        "gcc up to {newest}]].",
        fix=_CHOOSE,
    ),
    Diagnosis(
        "gcc-too-old",
        Pattern("with a too old version of GCC", then=r"(?:\. We need GCC (?P<oldest>\d+))?"),
        Pattern("option '-std=", "选项'-std=", after="unrecognized command.?line|命令行"),
        Pattern("or later compatible compiler is required to use", after=r"C\+\+\d\d"),
        Pattern("You need C++14 to compile", "You need C++17 to compile"),
        Pattern("is less than the minimum required version by CUDA"),
        Pattern("flag is not supported with the configured host compiler", after=r"-std=c\+\+\d+"),
        # apex_C has no CUDA code, so nvcc plays no part.
        Pattern("cloneable.h", then=_ERROR_AT, near=r"apex_C(?!.*(?:nvcc|building '))"),
        Pattern("may be ABI-incompatible with PyTorch!", after=r"\d\)", warning=True),
        hides=("nvcc-gcc-bug",),
        cause="The C++ compiler is too old for this torch[[, which needs gcc {oldest} or newer]], "
        "or was given too old a -std.",
        fix=_CHOOSE,
    ),
    Diagnosis(
        "nvcc-gcc-bug",
        Pattern("std_function.h", then=_ERROR_AT + "parameter packs not expanded"),
        Pattern("/cast.h", then=_ERROR_AT + "expected (?:template-name|identifier|primary-exp)"),
        Pattern("basic_string.tcc", then=_ERROR_AT + "cannot call member function"),
        Pattern("cloneable.h", "parameterlist.h", then=_ERROR_AT + "invalid '?static_cast"),
        Pattern("/tuple", then=_ERROR_AT + "(?:mismatched argument pack|wrong number of templ)"),
        Pattern("/chrono", then=r"[:\d]+ internal compiler error"),
        Pattern("/boxing.h", then=_ERROR_AT + "expected primary-expression"),
        cause="This nvcc[[ (CUDA {nvcc})]] and this gcc are a pair known to fail on valid C++.",
        fix=_CHOOSE,
    ),
    Diagnosis(
        "nvcc-gcc-bug",
        Pattern(
            "exception specification is incompatible with that of previous function",
            then=r"'(?P<function>(?:cospi|sinpi|rsqrt)f?)'",
        ),
        cause="The C library is newer than this nvcc, which declares `{function}` in another way.",
        fix="Fetch compilers that bring older headers:\n  {build} --toolchain managed --install",
    ),
    Diagnosis(
        "msvc",
        Pattern("unsupported Microsoft Visual Studio version"),
        Pattern("STL1002: Unexpected compiler version", "Host compiler targets unsupported OS"),
        cause="This nvcc[[ (CUDA {nvcc})]] does not support this version of Visual Studio.",
        fix=GET_MSVC,
    ),
    Diagnosis(
        "msvc",
        Pattern("Cannot find compiler 'cl.exe'", "'cl' is not recognized as an internal"),
        Pattern("Microsoft Visual C++", then=r"\d+\.\d (?:or greater )?is required"),
        Pattern("Command '['where', 'cl']' returned non-zero", "Unable to find vcvarsall.bat"),
        Pattern("cl.exe' failed:", then="No such file|None"),
        Pattern("DISTUTILS_USE_SDK is not set"),
        Pattern("Error checking compiler version for cl:", then=r"\[WinError 2\]", warning=True),
        cause="Microsoft's C++ compiler, cl.exe, is not installed, or not set up in this shell.",
        fix=GET_MSVC,
    ),
)
