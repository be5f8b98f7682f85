"""Unified diffs for the tests of `--patch`."""


def change(old="a/apex/value.py", new="b/apex/value.py", before=1, after=2):
    return f"--- {old}\n+++ {new}\n@@ -1 +1 @@\n-VALUE = {before}\n+VALUE = {after}\n"
