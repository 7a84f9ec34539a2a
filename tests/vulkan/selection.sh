#!/usr/bin/env bash
# Which plugin and device serve beside lavapipe, wrong settings, and the cache of pipelines.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"

simt=(--plugin vulkan-generic-simt)
one_test=(--type q6_K --case random --precision default)

# reports STATUS PATTERN OPTION...: qmat ends with that status, and says so.
reports() {
    validated "$1" qmat "${@:3}" && says "$2"
}

# refuses SETTINGS PATTERN
refuses() {
    reports 1 "$2" check "${simt[@]}" "${one_test[@]}" --settings "$1"
}

# without_driver STATUS PATTERN OPTION...: with no instance, the layer has nothing to watch.
without_driver() {
    VK_DRIVER_FILES=$scratch/absent.json exits_with "$1" qmat "${@:3}" && says "$2"
}

ok "lavapipe is listed" reports 0 '^Device vulkan:0: llvmpipe' info
ok "it is known as software" says '^  software, '
ok "the processor is the default" says '^Device cpu:0 \(default\)'
ok "the cpu plugin serves unless asked" reports 0 '^ok 1 .* \(cpu\)$' check "${one_test[@]}"
ok "vulkan-generic-simt serves on lavapipe" \
    reports 0 '^ok 1 .* \(vulkan-generic-simt\)$' check --device vulkan "${one_test[@]}"

if [[ $QMAT_TEST_PLUGINS == *vulkan-nvidia-coopmat2* ]]; then
    nvidia=(--plugin vulkan-nvidia-coopmat2)
    declines='vulkan-nvidia-coopmat2:? declines: the device lacks'
    # Newer versions of lavapipe list the extension, without this feature.
    lack='(the feature cooperativeMatrixWorkgroupScope|VK_NV_cooperative_matrix2)'
    ok "vulkan-nvidia-coopmat2 says what it lacks" reports 0 "$declines $lack" info
    ok "it declines when forced, too" reports 1 "$declines $lack" info "${nvidia[@]}"
    ok "no other plugin stands in" reports 1 "$declines $lack" check "${nvidia[@]}" "${one_test[@]}"
    ok "the mask hides the extension" \
        reports 0 "$declines VK_NV_cooperative_matrix2" info --settings vulkan.coopmat=0
fi

ok "with no driver, the cpu plugin serves" \
    without_driver 0 '^ok 1 .* \(cpu\)$' check "${one_test[@]}"
ok "with no driver, info says so" without_driver 0 'cannot be used: .*no Vulkan driver' info
ok "with no driver, a forced Vulkan plugin fails" \
    without_driver 1 'vulkan-generic-simt cannot be used: .*no Vulkan driver' \
    check "${simt[@]}" "${one_test[@]}"

ok "an unknown setting" refuses simt.tile=4 'no plugin has a setting named "simt.tile"'
ok "a limit below Vulkan's least" refuses vulkan.shared_bytes=1024 'must be from 16384 to'
ok "a tile that the kernel cannot have" refuses simt.own_m=6 'settings must satisfy .*own_m % 4'
ok "more threads than the device has" \
    refuses mat_vec.threads=256,vulkan.max_threads=128 'settings must satisfy .*max_threads'
ok "more shared memory than the device has" \
    refuses simt.tile_m=256,vulkan.shared_bytes=16384 'settings must satisfy .*shared_bytes'

# keys VERB: of the pipelines that the latest run was "compiling" or "loading".
keys() {
    sed -n "s/^qmat: $1 .* as //p" "$log" | sort -u
}

run_cached() {
    QMAT_CACHE_DIR=$scratch/cache reports 0 '^ok 1 ' check "${simt[@]}" "${one_test[@]}" --verbose
}

compiles_all() {
    run_cached && [[ $(keys compiling) ]]
}

# compiles_only [KEY]
compiles_only() {
    run_cached && says '^qmat: loading ' || return
    [[ $(keys compiling) == "${1-}" ]] || complain "compiled: $(keys compiling)"
}

flip_a_byte() {
    local byte
    byte=$(od -An -j16 -N1 -tu1 "$1")
    printf '%b' "\\x$(printf %x $((byte ^ 255)))" | dd of="$1" bs=1 seek=16 conv=notrunc status=none
}

# rebuilds_after COMMAND...: which is given the file of one entry to damage.
rebuilds_after() {
    local key
    key=$(keys loading | head -n 1)
    "$@" "$scratch"/cache/vulkan-*/"$key" && compiles_only "$key" && compiles_only
}

ok "the first process compiles its pipelines" compiles_all
ok "the second loads them" compiles_only
ok "an altered entry is built again, once" rebuilds_after flip_a_byte
ok "a short entry is built again, once" rebuilds_after truncate --size=-9
done_testing
