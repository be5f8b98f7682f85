"""Runs `--install` with the wheel of a shared build."""

from support.builds import AWKWARD

ANSWER = "import amp_C; print(amp_C.answer())"


class Installer:
    """Call it with an Environment. `build_options` must make the shared build a cache hit."""

    def __init__(self, built, folder, *build_options):
        self.user = built.visitor(folder / f"user {AWKWARD}")
        self.tree, self.build_options = built.tree, build_options

    def options(self, environment):
        return (*self.build_options, "--install", "--python", environment.folder)

    def __call__(self, environment, **settings):
        return self.user.build(self.tree, *self.options(environment), **settings)
