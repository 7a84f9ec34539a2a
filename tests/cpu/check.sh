#!/usr/bin/env bash
# `qmat check` passes the cpu plugin, and fails flawed plugins with no help from the known answer.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "$top_builddir/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT

passes() {
    local output
    output=$(qmat check "$@" 2>&1) && grep -q '^ok' <<<"$output" && return
    grep -v '^ok' <<<"$output"
    return 1
}

# with_fake NAME COMMAND...: the fake serves mul_mat on q8_0, and a sound one serves the rest.
with_fake() {
    mkdir "$scratch/$1"
    cp "$top_builddir/tests/fakes/.libs/fake.so" "$scratch/$1/$1.so"
    cp "$top_builddir/tests/fakes/.libs/fake.so" "$scratch/$1/generic.so"
    QMAT_PLUGIN_PATH=$scratch/$1 QMAT_CACHE_DIR="" "${@:2}" --type q8_0 --precision default \
        --case values --settings core.known_answers=0
}

# fails_with WORDS OPTION...
fails_with() {
    local output status
    output=$(qmat check "${@:2}" 2>&1)
    status=$?
    grep -v '^ok' <<<"$output"
    ((status == 1)) && [[ $output == *"not ok"*"$1"* && $output != *known-answer* ]]
}

if brief; then
    ok "the cpu plugin decodes every type" passes --plugin cpu --case decode --precision default
    ok "it passes on blocks" passes --plugin cpu --type q8_0 --precision default
    ok "and on plain tensors" passes --plugin cpu --type f16 --precision default --case 'plain*'
    ok "and on nodes" passes --plugin cpu --op nodes --strict --precision default --case random
else
    ok "the cpu plugin passes" passes --plugin cpu --strict
    ok "its nodes pass on every type" passes --plugin cpu --op nodes --strict --thorough --precision exact
fi
ok "a sound fake passes" with_fake vendor-a passes
ok "a kernel that skips the last tile is caught" \
    with_fake skips-last-tile fails_with "in column 32: row 0 is nan"
ok "a kernel that sums in f16 is caught" \
    with_fake sums-in-f16 fails_with "is inf and should be"
ok "a kernel that writes past the end is caught" \
    with_fake writes-past-end fails_with "wrote outside the result"
done_testing
