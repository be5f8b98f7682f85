"""Everything that is specific to apex. The layers below know it only through `profile.APEX`."""
