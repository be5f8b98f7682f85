# NOT RUN: this workflow passes actionlint, and has never run on GitHub.
#
# Builds the sample tree with the real MSVC, from a plain shell. The runner has no GPU.
name: Windows

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sample:
    runs-on: windows-2022
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - ext: cpp_ext
            packages: torch==2.16.0
          - ext: cpp_ext,cuda_ext
            packages: >-
              torch==2.16.0+cu132 --extra-index-url https://download.pytorch.org/whl/cu132
              cuda-toolkit[nvcc,crt,nvvm,cudart,cccl,profiler,cublas,cusparse,cusolver]==13.2.*
    defaults:
      run:
        shell: cmd
    env:
      APEX_BUILD_SOURCE: build_scripts/resources/sample
      APEX_BUILD_EXT: ${{ matrix.ext }}
      APEX_BUILD_ARCH: "8.0"
      PACKAGES: ${{ matrix.packages }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install numpy %PACKAGES%
      - name: Build, verify and install with the launcher
        run: .\apex-build.cmd --install
      - run: python -I -c "import torch, apex, apex_C"
      - name: Get it from the cache with the action
        uses: ./
        env:
          APEX_BUILD_CACHE_ONLY: "1"
      - name: Clone with git, and prune the clone
        shell: bash
        run: |
          cp -r "$APEX_BUILD_SOURCE" "$RUNNER_TEMP/sample"
          git -C "$RUNNER_TEMP/sample" init
          git -C "$RUNNER_TEMP/sample" add .
          git -C "$RUNNER_TEMP/sample" -c user.name=ci -c user.email=ci@example.com commit -m sample
          ./apex-build --source "file:///$(cygpath -m "$RUNNER_TEMP/sample")" --ext none
          ./apex-build cache prune --all
