from pathlib import Path

import pytest

from apex_build.toolchain.download import conda
from support.toolchains import write


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: {url}/",
        "custom_channels:\n  conda-forge: {url}",
        "channels:\n  - defaults\n  - {url}/conda-forge",
        "\ufeffmirrored_channels:\r\n  conda-forge:\r\n    - {url}/conda-forge\r\n",
    ],
)
def test_every_way_of_naming_a_conda_mirror(condarc, registry):
    write(Path.home() / ".condarc", condarc.format(url=registry.url))
    assert conda._channel_url(conda._condarc()) == f"{registry.url}/conda-forge"
