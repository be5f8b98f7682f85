"""`apex-build install`: `build` with --install."""

import argparse

from apex_build.cli import build

run = build.run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    build.add_arguments(parser)
    parser.set_defaults(install=True)
