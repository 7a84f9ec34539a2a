#!/usr/bin/env bash
# The benchmark still runs, on lavapipe with small shapes. No time is judged.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "$top_builddir/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
export COMPARE=$top_builddir/bench/compare GGML_VK_VISIBLE_DEVICES=0 GALLIVM_PERF=nopt

# has_rows COUNT PATTERN
has_rows() {
    [[ $(grep -Ec "$2" "$scratch/results.csv") == "$1" ]] || ! cat "$scratch/results.csv"
}

report_says() {
    python3 "$top_srcdir/bench/report.py" "$scratch/results.csv" | grep -F "$1"
}

ok "the suites run, and their results are right" "$top_srcdir/bench/run" "$scratch" \
    simt cold warm submit load -- --type q4_K --shrink 64 --warmup 0
ok "there is one header" has_rows 1 '^suite,'
ok "both precisions stand beside ggml and a floor" has_rows 4 ',ggml-vulkan-simt,.*,(read|tensor),'
ok "the host's costs have their rows" has_rows 8 '^(cold|warm|submit|load),'
ok "the report says when a figure lacks some of its rows" report_says "only 1 of 20 rows"
done_testing
