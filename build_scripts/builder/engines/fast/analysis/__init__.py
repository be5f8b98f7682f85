"""Works on preprocessed text: which shortcuts are safe for a file, and what its unit compiles."""
