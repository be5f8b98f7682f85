# NOT RUN: this workflow passes actionlint, and has never run on GitHub.
#
# Tries the shortcuts on whatever is newest: Python, torch, and the nvcc of that torch.
name: Newest stack

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
          check-latest: true
      - name: Install the tool beside the newest torch, and its nvcc
        run: |
          python -m pip install ".[quick-test]" torch numpy nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm
          cuda=$(python -c "import torch; print(torch.version.cuda)")
          python -m pip install --target "$RUNNER_TEMP/cuda" "cuda-toolkit[nvcc,crt,nvvm,cudart,cccl,profiler]==$cuda.*"
          echo "$RUNNER_TEMP/cuda/nvidia/cu${cuda%%.*}/bin" >> "$GITHUB_PATH"
      - name: Build with both engines, and compare
        run: >-
          python -m pytest -n 2 --dist loadfile
          tests/integration/builder/engines tests/exhaustive/builder/engines/test_differential.py
