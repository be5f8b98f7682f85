name: apex-build
description: Build a verified, cached wheel from an apex source tree, or list a matrix's uncached cells

# Except for matrix-file, each input is the build option of the same name.
inputs:
  matrix-file:
    description: Build nothing, and list this file's uncached cells in the outputs
  package:
    description: Another CUDA extension to build in place of apex, as NAME or NAME==VERSION
  source:
    description: A folder, git URL or archive of apex
  ref:
    description: A tag, branch or commit
  python:
    description: With torch, a version such as 3.12. Without it, an interpreter or environment
  torch:
    description: A torch to download and build for, such as 2.8.0. By default, the one that is installed
  torch-index:
    description: The index that has that torch
  arch:
    description: The GPUs to build for, such as 8.0;9.0+PTX
  ext:
    description: Extensions, all or none
  for:
    description: A project, whose imports choose ref and ext
  patch:
    description: Your own diffs, with commas between them, or as a JSON array if a name has a comma
  env:
    description: Variables for setup.py as NAME=VALUE, or as NAME for one of the job's own, listed as for patch
  setup-arg:
    description: Arguments for setup.py, listed as for patch
  partition:
    description: With arch auto, the Slurm partition whose GPUs to build for
  toolchain:
    description: auto, system or managed
  cuda-home:
    description: A CUDA toolkit to use
  cxx:
    description: A C++ compiler to use
  allow-cuda-minor-mismatch:
    description: true, to take an nvcc of another minor version than torch's CUDA
  engine:
    description: fast or reference
  jobs:
    description: How many compilers run at once
  shard:
    description: As I/N, compile only that share into the cache. A later job without it makes the wheel
  out:
    description: The folder for the wheel
  cache:
    description: Wheel caches, with commas between them, or as a JSON array if one has a comma

outputs:
  wheel:
    description: The wheel's path
    value: ${{ steps.build.outputs.wheel }}
  matrix:
    description: With matrix-file, JSON for strategy.matrix
    value: ${{ steps.build.outputs.matrix }}
  count:
    description: With matrix-file, the number of jobs in matrix
    value: ${{ steps.build.outputs.count }}
  first:
    description: With matrix-file, the part of matrix that compiles all the kernels
    value: ${{ steps.build.outputs.first }}
  later:
    description: With matrix-file, the rest of matrix, which then finds its kernels in the cache
    value: ${{ steps.build.outputs.later }}

runs:
  using: composite
  steps:
    - id: own
      name: Look for a Python that can run apex-build
      shell: bash
      run: |
        source "$GITHUB_ACTION_PATH/.ci/environment.sh"
        echo "python=$(find_python 2>/dev/null)" >> "$GITHUB_OUTPUT"

    - id: fetched
      if: steps.own.outputs.python == ''
      uses: actions/setup-python@v6
      env: # the runner's cached Pythons may need a newer glibc than a container has
        AGENT_TOOLSDIRECTORY: ${{ runner.temp }}/apex-build-python
      with:
        python-version: "3.12"
        update-environment: false # the job's own Python may be the one to build for

    - id: install
      name: Install apex-build
      shell: bash
      env:
        OWN: ${{ steps.own.outputs.python }}
        FETCHED: ${{ steps.fetched.outputs.python-path }}
      run: |
        source "$GITHUB_ACTION_PATH/.ci/environment.sh"
        if [ -n "$FETCHED" ]; then # it looks for its libpython only where it was built
          export LD_LIBRARY_PATH=${FETCHED%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
          echo "libraries=$LD_LIBRARY_PATH" >> "$GITHUB_OUTPUT"
        fi
        "${OWN:-$FETCHED}" -I "$GITHUB_ACTION_PATH/.ci/bootstrap.py" "$RUNNER_TEMP/apex-build" "[s3]"
        echo "tool=$(scripts_in "$RUNNER_TEMP/apex-build")/apex-build" >> "$GITHUB_OUTPUT"

    # Inputs travel as variables, so that the shell never reads one as code.
    - id: build
      name: Run apex-build
      shell: bash
      env:
        TOOL: ${{ steps.install.outputs.tool }}
        TOOL_LIBRARIES: ${{ steps.install.outputs.libraries }}
        MATRIX_FILE: ${{ inputs.matrix-file }}
        APEX_BUILD_PACKAGE: ${{ inputs.package || env.APEX_BUILD_PACKAGE }}
        APEX_BUILD_SOURCE: ${{ inputs.source || env.APEX_BUILD_SOURCE }}
        APEX_BUILD_REF: ${{ inputs.ref || env.APEX_BUILD_REF }}
        APEX_BUILD_PYTHON: ${{ inputs.python || env.APEX_BUILD_PYTHON }}
        APEX_BUILD_TORCH: ${{ inputs.torch || env.APEX_BUILD_TORCH }}
        APEX_BUILD_TORCH_INDEX: ${{ inputs.torch-index || env.APEX_BUILD_TORCH_INDEX }}
        APEX_BUILD_ARCH: ${{ inputs.arch || env.APEX_BUILD_ARCH }}
        APEX_BUILD_EXT: ${{ inputs.ext || env.APEX_BUILD_EXT }}
        APEX_BUILD_FOR: ${{ inputs.for || env.APEX_BUILD_FOR }}
        APEX_BUILD_PATCH: ${{ inputs.patch || env.APEX_BUILD_PATCH }}
        APEX_BUILD_ENV: ${{ inputs.env || env.APEX_BUILD_ENV }}
        APEX_BUILD_SETUP_ARG: ${{ inputs.setup-arg || env.APEX_BUILD_SETUP_ARG }}
        APEX_BUILD_PARTITION: ${{ inputs.partition || env.APEX_BUILD_PARTITION }}
        APEX_BUILD_TOOLCHAIN: ${{ inputs.toolchain || env.APEX_BUILD_TOOLCHAIN }}
        APEX_BUILD_CUDA_HOME: ${{ inputs.cuda-home || env.APEX_BUILD_CUDA_HOME }}
        APEX_BUILD_CXX: ${{ inputs.cxx || env.APEX_BUILD_CXX }}
        APEX_BUILD_ALLOW_CUDA_MINOR_MISMATCH: ${{ inputs.allow-cuda-minor-mismatch || env.APEX_BUILD_ALLOW_CUDA_MINOR_MISMATCH }}
        APEX_BUILD_ENGINE: ${{ inputs.engine || env.APEX_BUILD_ENGINE }}
        APEX_BUILD_JOBS: ${{ inputs.jobs || env.APEX_BUILD_JOBS }}
        APEX_BUILD_SHARD: ${{ inputs.shard || env.APEX_BUILD_SHARD }}
        APEX_BUILD_OUT: ${{ inputs.out || env.APEX_BUILD_OUT }}
        APEX_BUILD_CACHE: ${{ inputs.cache || env.APEX_BUILD_CACHE }}
      run: |
        [ -z "$TOOL_LIBRARIES" ] || export LD_LIBRARY_PATH=$TOOL_LIBRARIES
        export PYTHONUTF8=1 # the runner reads outputs as UTF-8, on Windows too
        if [ -n "$MATRIX_FILE" ]; then
          "$TOOL" matrix --emit github -- "$MATRIX_FILE" >> "$GITHUB_OUTPUT"
        elif [ -n "$APEX_BUILD_SHARD" ]; then
          "$TOOL" build
        else
          wheel=$("$TOOL" build)
          echo "wheel=$wheel" >> "$GITHUB_OUTPUT"
        fi
