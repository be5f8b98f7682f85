import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes {path: text} into a new folder."""

    def write(name, files):
        for path, text in files.items():
            file = tmp_path / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return tmp_path / name

    return write


@pytest.fixture
def apex_tree(write):
    """A tree whose setup.py offers {extension: module}, with these files besides."""

    def apex_tree(extensions, files):
        blocks = [f'if "--{e}" in sys.argv:\n    build("{m}")\n' for e, m in extensions.items()]
        return write("tree", {"setup.py": "".join(blocks), "apex/__init__.py": "", **files})

    return apex_tree
