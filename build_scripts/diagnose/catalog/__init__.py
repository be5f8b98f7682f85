"""Every diagnosis. To add one, add an entry to the file for the stage at which it shows."""

from apex_build.diagnose.catalog import (
    compiling,
    cuda,
    distributed,
    general,
    host_compiler,
    importing,
    installing,
    loading,
    versions,
)

SECTIONS = {
    "pip and setup.py": installing.ENTRIES,
    "The CUDA toolkit": cuda.ENTRIES,
    "The host compiler": host_compiler.ENTRIES,
    "Compiling": compiling.ENTRIES,
    "Importing apex": importing.ENTRIES,
    "Loading an extension": loading.ENTRIES,
    "apex and torch of different ages": versions.ENTRIES,
    "Distributed runs": distributed.ENTRIES,
    "Any other failure of apex": general.ENTRIES,
}

DIAGNOSES = tuple(entry for entries in SECTIONS.values() for entry in entries)
