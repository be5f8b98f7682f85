"""The places where a cache can live. `base.Storage` is their interface."""
