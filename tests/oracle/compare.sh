#!/usr/bin/env bash
# Compares phaseloop's traces with real libuv's, on the recorded cases and on generated scenarios.
#
#   tests/oracle/compare.sh [COUNT [FIRST_SEED]]
#
# LIBUV_PREFIX names a directory with the include/ and lib/ of libuv 1.48 or newer. Without it,
# micromamba installs conda-forge's libuv under target/. PROFILE=dev spares a release build.
# A scenario that differs stays in target/oracle/scenarios, with both of its traces.
set -euo pipefail
cd "$(dirname "$0")/../.."

count=${1:-2000}
first_seed=${2:-0}
profile=${PROFILE:-release}
target=${CARGO_TARGET_DIR:-$PWD/target}
work=$target/oracle
prefix=${LIBUV_PREFIX:-$work/libuv}
examples=$target/${profile/#dev/debug}/examples

mkdir -p "$work"
if [[ -z ${LIBUV_PREFIX:-} && ! -e $prefix/include/uv.h ]]; then
    if ! command -v micromamba >/dev/null; then
        echo "compare.sh: set LIBUV_PREFIX to libuv 1.48 or newer, or install micromamba" >&2
        exit 2
    fi
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge 'libuv>=1.48'
fi
"${CC:-cc}" tests/oracle/uv_trace.c -o "$work/uv_trace" \
    -I"$prefix/include" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -luv
cargo build --quiet --profile "$profile" --example uv_trace --example uv_scenarios

rm -rf "$work/scenarios"
"$examples/uv_scenarios" "$work/scenarios" "$count" "$first_seed"
cp tests/oracle/cases/*.scn "$work/scenarios"

# Prints "same" or "DIFFERS". A failure of either interpreter counts as a difference.
compare() {
    local name=${1%.scn}
    if "$work/uv_trace" <"$1" >"$name.libuv" &&
        "$examples/uv_trace" <"$1" >"$name.phaseloop" &&
        cmp -s "$name.libuv" "$name.phaseloop"; then
        rm "$1" "$name.libuv" "$name.phaseloop"
        echo same
    else
        echo "DIFFERS $1"
    fi
}
export -f compare
export work examples

# Scenarios mostly sleep, so more of them run at once than there are cores.
total=$(find "$work/scenarios" -name '*.scn' | wc -l)
find "$work/scenarios" -name '*.scn' -print0 >"$work/list"
xargs -0 -n 1 -P 8 bash -c 'compare "$1"' compare <"$work/list" >"$work/results"

grep DIFFERS "$work/results" || true
same=$(grep -c '^same$' "$work/results" || true)
echo "$same of $total scenarios give libuv's trace"
((same == total))
