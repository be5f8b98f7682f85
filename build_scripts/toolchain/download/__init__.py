"""Downloads wheels and conda packages into our own folders, through the user's mirrors."""

from apex_build.toolchain.download.wheels import install_into

__all__ = ["install_into"]
