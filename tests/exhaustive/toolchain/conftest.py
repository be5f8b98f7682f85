from support.toolchain_fixtures import (  # noqa: F401
    interpreter,
    kept_home,
    log,
    own_home,
)
