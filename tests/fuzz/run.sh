#!/usr/bin/env bash
# Fuzzes each target for the given number of seconds, from its file or folder in seeds/. Needs a C++ compiler.
# A second argument names the targets to run.
# A finding ends the run, and its input is kept in target/fuzz/.
set -euo pipefail
cd "$(dirname "$0")"
out=$PWD/../../target/fuzz
host=$(rustc -vV | sed -n 's/^host: //p')
# The product's own versions, with the fuzzer's added.
cp ../../Cargo.lock .
RUSTFLAGS="-C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=4 -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
  -C llvm-args=-sanitizer-coverage-pc-table -C llvm-args=-sanitizer-coverage-trace-compares" \
  cargo build --release --example fuzz --target "$host" --target-dir "$out"

for target in ${2:-$(ls seeds)}; do
  mkdir -p "$out/corpus/$target"
  cp -R "seeds/$target" "$out/corpus/$target/"
  echo "== $target"
  FUZZ_TARGET=$target "$out/$host/release/examples/fuzz" -max_total_time="$1" -timeout=20 -verbosity=0 -print_final_stats=1 \
    -artifact_prefix="$out/$target-" "$out/corpus/$target"
done
