from support.toolchain_fixtures import (  # noqa: F401
    events,
    machine_without_gpus,
    setenv,
)
