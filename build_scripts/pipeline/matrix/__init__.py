"""Many builds from one file.

schema.read -> expansion.expand -> local.dry_run_cells -> local | slurm | github
"""
