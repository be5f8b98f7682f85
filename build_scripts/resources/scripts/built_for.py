"""Added by apex-build: warns when torch is not the one that this package was compiled against."""

import warnings

import torch

BUILT_FOR = "@TORCH@"
REBUILD = "@COMMAND@"

if str(torch.__version__) != BUILT_FOR:
    warnings.warn_explicit(  # warn() would print a line of source as well
        "@NAME@ was built for torch {}, but torch {} is installed. Rebuild it: {}".format(
            BUILT_FOR, torch.__version__, REBUILD
        ),
        RuntimeWarning,
        filename="@NAME@",
        lineno=0,
    )
