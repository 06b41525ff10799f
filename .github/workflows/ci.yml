name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: rust:1.100-bookworm
    steps:
      - uses: actions/checkout@v5
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  # Metal on macOS, and DX12 through WARP on Windows.
  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: conda-incubator/setup-miniconda@v3
        with:
          miniforge-version: latest
          auto-activate-base: false
      - name: Install spirv-val
        shell: bash -el {0}
        run: |
          conda create -y -p "$RUNNER_TEMP/tools" spirv-tools
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
          echo "$RUNNER_TEMP/tools/Library/bin" >> "$GITHUB_PATH"
      - run: rustup default 1.100
      - run: cargo test --locked
      - run: python -m pip install 'pip>=25.1' && python -m pip install --group dev
      - run: python/develop && python -m pytest -q
