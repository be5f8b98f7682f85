"""Many builds from one file.

read -> expand -> survey -> build_here | build_on_slurm | github.job_list
"""

from apex_build.pipeline.matrix.cell import Cell, Report, telling_keys
from apex_build.pipeline.matrix.expansion import expand
from apex_build.pipeline.matrix.file import read
from apex_build.pipeline.matrix.local import build_here, survey
from apex_build.pipeline.matrix.sbatch import Resources
from apex_build.pipeline.matrix.slurm import build_on_slurm

__all__ = [
    "Cell",
    "Report",
    "Resources",
    "build_here",
    "build_on_slurm",
    "expand",
    "read",
    "survey",
    "telling_keys",
]
