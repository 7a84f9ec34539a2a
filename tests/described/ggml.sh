#!/usr/bin/env bash
# Which GPUs the ggml back end takes, where two drivers each list all those of devices.c.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "${top_builddir:?}/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT

export VK_DRIVER_FILES=$scratch/first.json:$scratch/second.json VK_LOADER_LAYERS_DISABLE='~all~'
for driver in first second; do
    cp "$top_builddir/tests/described/.libs/driver.so" "$scratch/$driver.so"
    echo '{"file_format_version": "1.0.0",
           "ICD": {"library_path": "./'$driver'.so", "api_version": "1.3.0"}}' >"$scratch/$driver.json"
done

# lists COUNT PATTERN [VARIABLE=VALUE...]: so many devices, with different GPUs, and one that matches.
lists() {
    env "${@:3}" "$top_builddir/tests/ggml/adapter.test" list | grep ^QMAT | tee "$scratch/list" &&
        (($(wc -l <"$scratch/list") == $1)) && grep -Eq "$2" "$scratch/list" &&
        [[ -z $(sed 's/^QMAT[0-9]*: //; s/ (vulkan:.*//' "$scratch/list" | sort | uniq -d) ]]
}

table=$top_srcdir/tests/described/devices.c
discrete=$(($(grep -c '^    {"' "$table") - $(grep -c '\.integrated = true' "$table")))
ok "each discrete GPU once" lists $discrete "^QMAT$((discrete - 1)): "
ok "the first is named QMAT" grep -q '^QMAT: ' "$scratch/list"
ok "QMAT_DEVICE names one" lists 1 '^QMAT: .*RTX 3070' QMAT_DEVICE=3070
ok "GGML_QMAT_DEVICES names several, in order" lists 2 '^QMAT1: .*UHD' \
    "GGML_QMAT_DEVICES= rx 7900 , uhd," QMAT_DEVICE=3070
done_testing
