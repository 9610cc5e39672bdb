#!/usr/bin/env bash
# Runs every test. Arguments are a further command, such as `make lint`, to run while the suite does.
# The tests on a control plane mostly wait, so the unit tests and that command run beside them.
set -euo pipefail
cd "$(dirname "$0")/.."
log=$(mktemp)
suite_log=$(mktemp)
trap 'rm -f "$log" "$suite_log"' EXIT

fetch_programs() {
  for name in etcd kube-apiserver kube-scheduler kube-controller-manager kubectl jq helm promtool redis-server redis-cli valkey-server \
    patroni4 java zookeeper clickhouse-server; do
    tests/support/tool.sh "$name" >/dev/null
  done
}

# The unit tests need a second build of the library. Optimising it would take minutes, and save seconds.
run_the_rest() {
  nice -n 5 cargo test --locked --lib --config profile.dev.package.shardspread.opt-level=0
  if [ $# -gt 0 ]; then nice -n 5 "$@"; fi
}

fetch_programs &
fetching=$!
# The suite is started by its path, because cargo would first wait for the other builds' lock.
suite=$(cargo test --locked --test suite --no-run --message-format=json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\/suite-[^"]*\)".*/\1/p')
wait "$fetching"

run_the_rest "$@" >"$log" 2>&1 &
rest=$!
status=0
RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((3 * $(nproc)))} "$suite" | tee "$suite_log" || status=1
wait "$rest" || status=1
cat "$log"
# The end of a long log is what people read first, so each failure's message is repeated there.
if [ "$status" != 0 ]; then grep -A 6 "^thread '.* panicked at" "$suite_log" || true; fi
exit "$status"
