#!/usr/bin/env bash
# The pipelines that a dense model and one with experts get by default, through AMD's compiler in
# Mesa's RADV. None may spill, and each product must leave two waves to a SIMD. Nothing is run.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "${top_builddir:?}/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
log=$scratch/log

export LD_LIBRARY_PATH=${QMAT_TEST_RADV:?the path of libvulkan_radeon.so}
LD_LIBRARY_PATH=${LD_LIBRARY_PATH%/*}
export VK_DRIVER_FILES=$scratch/driver.json VK_LOADER_LAYERS_DISABLE='~all~'
echo '{"file_format_version": "1.0.0",
       "ICD": {"library_path": "'"$QMAT_TEST_RADV"'", "api_version": "1.3.0"}}' >"$VK_DRIVER_FILES"
export RADV_FORCE_FAMILY MESA_SHADER_CACHE_DISABLE=true
export QMAT_SETTINGS=vulkan.statistics=1

# compiles OP TYPE PRECISION N...: see tests/described/record.c. Sums the figures up in $log.sum.
compiles() {
    "$top_builddir/tests/radv/record.test" vulkan "$@" >"$log" 2>&1 || ! tail -n 5 "$log" || return
    awk -F ' = ' -v sum="$log.sum" '
        /: VGPRs = / { count++; if ($2 > most) most = $2 }
        /^log (mat_vec|simt|mma).*: Subgroups per SIMD = / && $2 < 2 { print; bad = 1 }
        /: Subgroups per SIMD = / && (!fewest || $2 < fewest) { fewest = $2 }
        /: (Spilled VGPRs|Scratch size) = [1-9]/ { print; bad = 1 }
        END {
            printf "# %d pipelines, at most %d registers, at least %d waves\n", count, most, fewest >sum
            exit bad || !count || !fewest
        }' "$log"
}

expect() {
    : >"$log.sum"
    ok "$RADV_FORCE_FAMILY: $*" compiles "$@"
    cat "$log.sum"
}

for RADV_FORCE_FAMILY in ${QMAT_TEST_CHIPS:-polaris10 navi21 navi31}; do
    if thorough; then
        for op in packed experts plain; do
            expect $op '*' '*' 1 2 3 4 8 16 32 64 512 4096
        done
    else
        expect packed 'q[46]_K' '[fd]*' 1 3 4 32 512
        expect packed 'q8_0' default 1 512
        expect packed f16 fast 1 512
        expect experts 'q[46]_K' default 1 32 512
        expect plain f16 default 1 512
    fi
    expect fused q4_K default 1 512
    expect fused-experts 'q[46]_K' default 1 512
    expect nodes f32 default 1 512
    expect attention 'f16' default 1 512
    expect attention 'q8_0' default 1 512
done
done_testing
