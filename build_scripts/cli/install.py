"""`apex-build install`: `build` with --install."""

import argparse

from apex_build.cli import build
from apex_build.cli.build import run as run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    build.add_arguments(parser)
    parser.set_defaults(install=True)
