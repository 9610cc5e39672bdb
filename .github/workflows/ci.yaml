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
    env:
      # A checkout makes every source file look new, so incremental state would only fill the cache.
      CARGO_INCREMENTAL: 0
    steps:
      - uses: actions/checkout@v4
      # A newer clippy has new warnings, which are denied.
      - run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      # Cargo.toml names the Rust version and the profiles.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: cargo-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('Cargo.toml', 'Cargo.lock') }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/shardspread
          key: programs-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('tests/support/tool.sh') }}
      # The runner's conda then fetches the control plane.
      - run: echo "$CONDA/condabin" >>"$GITHUB_PATH" && sudo apt-get update -qq
      - run: .ci/run
  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      # cargo install keeps a copy that is still the latest release.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/cargo-deny
          key: cargo-deny-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('Cargo.lock', 'deny.toml') }}
      - run: cargo install --locked --root ~/.cache/cargo-deny cargo-deny && echo ~/.cache/cargo-deny/bin >>"$GITHUB_PATH"
      - run: make deny
