# NOT RUN: this workflow passes actionlint, and has never run on GitHub.
#
# Builds and checks the sdist and the wheel of a tag such as v0.2.0. It uploads neither to PyPI.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  dist:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Build the sdist, and the wheel from it
        run: |
          python -m pip install build twine
          python -m build
          python -m twine check --strict dist/*
      - name: Check that the wheel holds every file of the source
        run: |
          git ls-files build_scripts patcher patches | sed 's|^build_scripts/||; s|^|apex_build/|' |
            sort > "$RUNNER_TEMP/tracked"
          unzip -Z1 dist/*.whl | grep '^apex_build/' | sort | diff "$RUNNER_TEMP/tracked" -
      - name: Install the wheel, compare its version with the tag, and patch the sample tree
        run: |
          python -m venv "$RUNNER_TEMP/tool"
          PATH=$RUNNER_TEMP/tool/bin:$PATH
          pip install dist/*.whl
          diff <(apex-build --version) <(echo "apex-build ${GITHUB_REF_NAME#v}")
          apex-build patch build_scripts/resources/sample --diff
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
