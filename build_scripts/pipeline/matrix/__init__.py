"""Many builds from one file.

read -> expand -> dry_run_cells -> build_locally | build_on_slurm | github.job_list
"""

from apex_build.pipeline.matrix.cell import Cell, CellResult, distinguishing_keys
from apex_build.pipeline.matrix.expansion import expand
from apex_build.pipeline.matrix.schema import read
from apex_build.pipeline.matrix.local import build_locally, dry_run_cells
from apex_build.pipeline.matrix.sbatch import Resources
from apex_build.pipeline.matrix.slurm import build_on_slurm

__all__ = [
    "Cell",
    "CellResult",
    "Resources",
    "build_locally",
    "build_on_slurm",
    "distinguishing_keys",
    "dry_run_cells",
    "expand",
    "read",
]
