# NOT RUN: this workflow passes actionlint, and has never run on GitHub.
#
# Runs .ci/run as root on Debian 12, where it installs g++ and Slurm itself.
name: Linux

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - name: Free disk space for torch and the compilers
        run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /opt/hostedtoolcache
      - name: Lint and test
        run: docker run --rm --init --env CI --volume "$PWD:/src" --workdir /src python:3.11-bookworm .ci/run
