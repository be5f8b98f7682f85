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
        example="error: #error -- unsupported GNU version! gcc versions later than 12 are not "
        "supported!",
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
        example="error: #error \"You're trying to build PyTorch with a too old version of GCC. We "
        'need GCC 9 or later."',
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
        example="/usr/include/c++/11/bits/std_function.h:435:145: error: parameter packs not "
        "expanded with '...':",
        cause="This nvcc[[ (CUDA {nvcc})]] and this gcc are a pair known to fail on valid C++. "
        "The errors are in library headers, and nothing is wrong in apex.",
        fix=_CHOOSE,
    ),
    Diagnosis(
        "nvcc-gcc-bug",
        Pattern(
            "exception specification is incompatible with that of previous function",
            then=r"'(?P<function>(?:cospi|sinpi|rsqrt)f?)'",
        ),
        example="/usr/include/bits/mathcalls.h(79): error: exception specification is incompatible "
        'with that of previous function "cospi"',
        cause="The C library's headers are newer than this nvcc[[ (CUDA {nvcc})]], which declares "
        "`{function}` in another way. Nothing is wrong in apex.",
        fix="The compilers that apex-build fetches bring older headers:\n"
        "  {build} --toolchain managed --install",
    ),
    Diagnosis(
        "msvc",
        Pattern("unsupported Microsoft Visual Studio version"),
        Pattern("STL1002: Unexpected compiler version", "Host compiler targets unsupported OS"),
        example="fatal error C1189: #error:  -- unsupported Microsoft Visual Studio version!",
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
        example="nvcc fatal   : Cannot find compiler 'cl.exe' in PATH",
        cause="Microsoft's C++ compiler, cl.exe, is not installed, or not set up in this shell.",
        fix=GET_MSVC,
    ),
)
