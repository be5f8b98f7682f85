"""Tiny projects and apex trees, for tests that only read them."""

import textwrap


def write_files(folder, files):
    """Write {path: text or bytes} under `folder`, and return it."""
    for path, text in files.items():
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return folder


def apex_tree(folder, extensions, files):
    """Write a tree whose setup.py offers {extension: module}, with these files besides."""
    blocks = [f'if "--{e}" in sys.argv:\n    build("{m}")\n' for e, m in extensions.items()]
    return write_files(folder, {"setup.py": "".join(blocks), "apex/__init__.py": "", **files})
