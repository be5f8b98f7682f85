from support.toolchain_fixtures import (  # noqa: F401
    log,
    machine,
    own_home,
    registry,
)
