#!/usr/bin/env bash
# The adapter refuses to start, and says why, when it cannot work.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "$top_builddir/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT

# refuses WORDS VARIABLE=VALUE
refuses() {
    env "$2" "$top_builddir/tests/ggml/adapter.test" | grep "^Bail out! ggml-qmat: .*$1"
}

# refuses_ggml_with WORDS C-FUNCTION: stands in for a ggml that differs in that function.
refuses_ggml_with() {
    cc -shared -fPIC -x c - -o "$scratch/other.so" <<<"$2" &&
        ASAN_OPTIONS=verify_asan_link_order=0 refuses "$1" LD_PRELOAD="$scratch/other.so"
}

ok "another version of ggml" refuses_ggml_with "this program has ggml 0.1.2" \
    'const char *ggml_version(void) { return "0.1.2"; }'
ok "the same version with a longer table" refuses_ggml_with "another struct ggml_backend than" \
    'void *ggml_backend_get_device(void **backend) { return backend[40]; }'
ok "the same version with other op numbers" refuses_ggml_with "another enum ggml_op" \
    'const char *ggml_op_name(int op) { return "OUT_PROD"; }'
ok "an unknown precision" refuses '"quick", not fast' GGML_QMAT_PRECISION=quick
ok "a batch size that is no number" refuses '"many", not a number' GGML_OP_OFFLOAD_MIN_BATCH=many
ok "an unknown device" refuses abacus QMAT_DEVICE=abacus
ok "one among several" refuses abacus GGML_QMAT_DEVICES=cpu,abacus
ok "a list of none" refuses "names no device" "GGML_QMAT_DEVICES= , "
ok "too many" refuses "takes 16 devices" GGML_QMAT_DEVICES="$(printf 'cpu,%.0s' {1..17})"
done_testing
