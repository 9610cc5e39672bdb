name: ci
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # A newer clippy has new warnings, which are denied.
      - run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      # The runner's conda then fetches the control plane.
      - run: echo "$CONDA/condabin" >>"$GITHUB_PATH" && sudo apt-get update -qq
      - run: .ci/run
  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: cargo install --locked cargo-deny
      - run: make deny
