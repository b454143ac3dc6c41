#!/usr/bin/env bash
# Runs the benchmark, with these arguments, and has its `inspect` rows measure what the counters and
# hooks cost while timing and tracing are off. That takes a second build, with them compiled out.
set -euo pipefail
cd "$(dirname "$0")/.."

PHASELOOP_BUILD_WITHOUT_HOOKS=$(
    RUSTFLAGS="--cfg phaseloop_no_hooks" cargo bench -p phaseloop-benches --bench compare --no-run \
        --target-dir target/no-hooks --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
)
export PHASELOOP_BUILD_WITHOUT_HOOKS
cargo bench -p phaseloop-benches "$@"
