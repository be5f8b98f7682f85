"""Data that ships with the tool: tables, the sample tree, and scripts for the target's Python."""
