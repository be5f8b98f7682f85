"""Gets packages from the user's registries into folders of ours, never into their environment."""

from apex_build.toolchain.download.wheels import install_into

__all__ = ["install_into"]
