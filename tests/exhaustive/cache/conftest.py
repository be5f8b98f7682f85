from support.cache_fixtures import *  # noqa: F403
