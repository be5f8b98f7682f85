# Builds the cells of matrix.toml that the cache lacks, one job each.
#
# Copy this to .github/workflows/ and matrix.toml to the top of your repository, and add apex-build
# as the submodule apex-build/. Then set the variables and secrets that `env` names.
name: apex wheels

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  APEX_BUILD_SOURCE: ${{ vars.APEX_SOURCE }} # the git URL of the apex to build
  APEX_BUILD_CACHE: ${{ vars.APEX_CACHE }} # such as s3://my-bucket/apex
  AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
  AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}

jobs:
  plan:
    if: vars.APEX_SOURCE != ''
    runs-on: ubuntu-latest
    outputs:
      count: ${{ steps.plan.outputs.count }}
      first: ${{ steps.plan.outputs.first }}
      later: ${{ steps.plan.outputs.later }}
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true
      - id: plan
        uses: ./apex-build
        with:
          matrix-file: matrix.toml

  build:
    needs: plan
    if: needs.plan.outputs.count != '0' # GitHub fails on an empty matrix
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.first) }}
    steps: &build
      - uses: actions/checkout@v5
        with:
          submodules: true
      - id: build
        uses: ./apex-build
        with: # every key that a matrix file can have
          package: ${{ matrix.package }}
          source: ${{ matrix.source }}
          ref: ${{ matrix.ref }}
          python: ${{ matrix.python }}
          torch: ${{ matrix.torch }}
          torch-index: ${{ matrix.torch-index }}
          arch: ${{ matrix.arch }}
          ext: ${{ matrix.ext }}
          for: ${{ matrix.for }}
          patch: ${{ matrix.patch }}
          env: ${{ matrix.env }}
          setup-arg: ${{ matrix.setup-arg }}
          partition: ${{ matrix.partition }}
          toolchain: ${{ matrix.toolchain }}
          cuda-home: ${{ matrix.cuda-home }}
          cxx: ${{ matrix.cxx }}
          allow-cuda-minor-mismatch: ${{ matrix.allow-cuda-minor-mismatch }}
          engine: ${{ matrix.engine }}
          jobs: ${{ matrix.jobs }}
          out: ${{ matrix.out }}
          cache: ${{ matrix.cache }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ github.job }}-${{ strategy.job-index }}
          path: ${{ steps.build.outputs.wheel }}

  # These cells, such as other Pythons, take their kernels from the cache.
  build-later:
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.later).include[0] }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.later) }}
    steps: *build
