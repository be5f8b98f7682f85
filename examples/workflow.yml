# Builds the cells of matrix.toml that the cache lacks, one job each.
#
# Copy this to .github/workflows/ and matrix.toml to the top of your repository, and add apex-build
# as the submodule apex-build/. Then set the variables and secrets that `env` names.
# For a heavy package, set the variable APEX_SHARDS to a list such as ["1/3", "2/3", "3/3"].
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

  # Each compiles a share of one cell into the cache. One that fails only costs `build` time.
  shards:
    needs: plan
    if: needs.plan.outputs.count != '0' && vars.APEX_SHARDS != '' # GitHub fails on an empty matrix
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.plan.outputs.first).include }}
        shard: ${{ fromJSON(vars.APEX_SHARDS) }}
    steps: &build
      - uses: actions/checkout@v5
        with:
          submodules: true
      - id: build
        uses: ./apex-build
        with: # every key that a matrix file can have
          package: ${{ matrix.cell.package }}
          source: ${{ matrix.cell.source }}
          ref: ${{ matrix.cell.ref }}
          python: ${{ matrix.cell.python }}
          torch: ${{ matrix.cell.torch }}
          torch-index: ${{ matrix.cell.torch-index }}
          arch: ${{ matrix.cell.arch }}
          ext: ${{ matrix.cell.ext }}
          for: ${{ matrix.cell.for }}
          patch: ${{ matrix.cell.patch }}
          env: ${{ matrix.cell.env }}
          setup-arg: ${{ matrix.cell.setup-arg }}
          partition: ${{ matrix.cell.partition }}
          toolchain: ${{ matrix.cell.toolchain }}
          cuda-home: ${{ matrix.cell.cuda-home }}
          cxx: ${{ matrix.cell.cxx }}
          allow-cuda-minor-mismatch: ${{ matrix.cell.allow-cuda-minor-mismatch }}
          engine: ${{ matrix.cell.engine }}
          jobs: ${{ matrix.cell.jobs }}
          out: ${{ matrix.cell.out }}
          cache: ${{ matrix.cell.cache }}
          shard: ${{ matrix.shard }}
      - uses: actions/upload-artifact@v4
        if: ${{ !matrix.shard }}
        with:
          name: wheel-${{ github.job }}-${{ strategy.job-index }}
          path: ${{ steps.build.outputs.wheel }}

  build:
    needs: [plan, shards]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.count != '0' }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.plan.outputs.first).include }}
        shard: [""]
    steps: *build

  # These cells, such as other Pythons, take their kernels from the cache.
  build-later:
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && fromJSON(needs.plan.outputs.later).include[0] }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.plan.outputs.later).include }}
        shard: [""]
    steps: *build
