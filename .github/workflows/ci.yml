name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # A fixed release, since each new one brings new lints.
      - run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0
      - run: bash .ci/run

  other-systems:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      TARGETS: x86_64-pc-windows-msvc aarch64-apple-darwin
    steps:
      - uses: actions/checkout@v4
      - run: |
          read -ra targets <<<"$TARGETS"
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
          rustup target add "${targets[@]}"
          scripts/check_targets "${targets[@]}"
