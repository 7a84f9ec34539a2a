#!/usr/bin/env bash
# Which plugin and kernels serve on GPUs that are not here, through the driver in driver.c.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "${top_builddir:?}/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
log=$scratch/log

export VK_DRIVER_FILES=$scratch/driver.json VK_LOADER_LAYERS_DISABLE='~all~'
ln -s "$top_builddir/tests/described/.libs/driver.so" "$scratch"
echo '{"file_format_version": "1.0.0",
       "ICD": {"library_path": "./driver.so", "api_version": "1.3.0"}}' >"$VK_DRIVER_FILES"

generic=vulkan-generic-simt
coopmat=vulkan-generic-coopmat
intel=vulkan-intel
nvidia=vulkan-nvidia-coopmat2

# record OP TYPE PRECISION N...: on $gpu.
record() {
    "$top_builddir/tests/described/record.test" "$gpu" "$@" >"$log" 2>&1 || ! tail -n 3 "$log"
}

# Each op of every type and precision is recorded within the GPU's limits.
takes_everything() {
    record nodes f32 default 1 512 70000 2000000 || return
    for kernel in copy quantize transpose elementwise norm rope softmax add_id reduce router \
        weighted_sum norm_rope ssm_conv recurrence; do
        grep -q "^kernel $kernel:" "$log" || ! echo "no node used $kernel" || return
    done
    record fused '*' '*' 1 4 7 512 || return
    ! grep -E '^kernel (norm|elementwise|rope|copy):' "$log" || return
    record fused-experts '*' '*' 1 4 16 512 || return
    ! grep -E '^kernel (elementwise|weighted_sum):' "$log" || return
    for op in packed experts plain; do
        record "$op" '*' '*' 1 2 4 7 16 32 33 64 512 4096 || return
    done
}

# serves OP PLUGIN TYPES OTHER: PLUGIN gets the types that match, and OTHER all the rest.
serves() {
    local type plugin expected count=0
    record "$1" '*' none 1 || return
    while read -r _ type plugin; do
        expected=${4-}
        [[ ! $type =~ ^($3)$ ]] || expected=$2
        [[ $plugin == "$expected" ]] || ! echo "$type goes to $plugin, not $expected" || return
        count=$((count + 1))
    done < <(grep '^serves ' "$log")
    ((count >= 3))
}

# runs TYPE PRECISION N KERNEL CONSTANT...: on every layer, that kernel alone multiplies, and with
# those constants.
runs() {
    local kernels constant
    record "${op:-packed}" "$1" "$2" "$3" || return
    kernels=$(grep -E '^kernel (mat_vec|simt|mma|coopmat2)' "$log") || return
    ! grep -vF "kernel $4:" <<<"$kernels" || return
    for constant in "${@:5}"; do
        ! grep -vF " $constant " <<<"$kernels" || return
    done
}

# Two whole records of f32 would fill the registers.
halves_tall_f32_records() {
    record packed f32 default 512 &&
        [[ $(grep '^kernel mma:.* SUBTILE_M=32 ' "$log" | grep -o 'QUARTERS=.' | sort -u) == QUARTERS=2 ]]
}

# Users' files have these names, so they must never change.
is_tuned_by() {
    QMAT_TUNING_DIR=$scratch qmat info --json --device "$gpu" | grep -F "/$1\""
}

# expect COMMAND...: one test point.
expect() {
    ok "$gpu: ${op:+$op: }$*" "$@"
}

quants='[^fb].*'

for gpu in A770 140T; do
    expect takes_everything
    expect serves packed $intel "$quants" $generic
    expect serves experts $intel "$quants" $generic
    expect serves plain $generic '.*'
    expect runs 'q[23]_K' default 1 'mat_vec (int16)' required=16 SCALE_CACHE=2
    expect runs q6_K fast 1 'mat_vec (int16)' required=16 SCALE_CACHE=0
    expect runs q4_K exact 1 'mat_vec (f32)' required=16
    expect runs '[qitmn]*' fast 512 'simt (f16)' required=16 SCALE_CACHE=0
    expect runs q4_K default 512 'simt (f32)' required=16
done

for gpu in B580 101.8860; do
    expect takes_everything
    expect serves packed $intel '.*'
    expect serves plain $generic '.*'
    expect runs 'q[23]_K' fast 1 'mat_vec (int16)' required=16 SCALE_CACHE=2
    expect runs q4_K default 1 'mat_vec (int16)' required=16 SCALE_CACHE=0
    expect runs '*' '[fd]*' 512 mma required=16 MMA_M=8 MMA_N=16 MMA_K=16 W_PREFETCH=0
    op=experts expect runs q4_K default 512 mma required=16 MMA_N=16
done

gpu=101.8859
expect serves packed $intel "$quants" $generic
expect runs q4_K fast 512 'simt (f16)' required=16
ok "$gpu: the log names the driver" grep -q 'without cooperative matrices.*101.8860' "$log"

gpu="UHD Graphics 620"
expect takes_everything
expect serves packed $intel 'q[23]_K' $generic
expect runs 'q[23]_K' default 1 'mat_vec (f32)' required=16 SCALE_CACHE=2
expect runs q3_K fast 512 'simt (f16)' required=16 SUBTILE_M=4
expect runs q4_K fast 1 'mat_vec (f16)' SCALE_CACHE=0
QMAT_PLUGIN=$intel op=forced expect serves packed $intel '.*'
QMAT_PLUGIN=$intel op=forced expect takes_everything

gpu="RX 470"
expect takes_everything
expect serves packed $generic '.*'
expect runs q4_K fast 1 'mat_vec (f32)' required=64
expect runs q4_K fast 512 'simt (f32)'

gpu="RX 7900"
expect takes_everything
expect serves packed $coopmat '.*'
expect runs '*' default 512 mma required=32 MMA_M=16 MMA_N=16 SUBTILE_N=64
expect runs q4_K default 1 'mat_vec (int16)' required=32
op=plain expect runs f16 default 512 'simt (f32)'
QMAT_SETTINGS=mma.use=0 op=masked expect runs q4_K fast 512 'simt (f16)'

gpu=T4
expect serves packed $coopmat '.*'
expect runs q4_K default 512 mma MMA_N=8

gpu="RX 6800"
expect takes_everything
expect serves packed $generic '.*'
expect runs q4_K default 1 'mat_vec (int16)' required=32
expect runs q4_K fast 512 'simt (f16)' SUBTILE_M=8 SUBTILE_N=4
expect runs f16 fast 512 'simt (f16)'
QMAT_PLUGIN=$intel op=forced expect takes_everything

gpu="RTX 3070"
expect is_tuned_by vulkan-NVIDIA-GeForce-RTX-3070-5067bb4e-6371bda2.txt
expect takes_everything
expect serves packed $nvidia '.*'
expect serves plain $nvidia '.*'
expect runs q4_K default 1 'mat_vec (int16)' required=32
QMAT_SETTINGS=mat_vec.barriers=1 op=barriers expect runs q4_K default 1 'mat_vec (int16)' SUBGROUP=0
expect runs '*' default 512 mma required=32 MMA_M=16 MMA_N=8 MMA_K=16
expect halves_tall_f32_records
[[ -z ${QMAT_TEST_PYTHON-} ]] || ok "$gpu: plans are the cheapest by the model that was fitted" \
    "$QMAT_TEST_PYTHON" "$top_srcdir/tests/described/planner.py" "$top_builddir/tests/described/record.test"
QMAT_SETTINGS=mma.narrow_n=24 op=experts expect runs q4_K default 4096 mma NARROW_N=24
op=plain expect runs f16 default 512 coopmat2
QMAT_SETTINGS=vulkan.denorm_preserve=0 op=flushing expect serves packed $generic '.*'
QMAT_PLUGIN=$nvidia QMAT_SETTINGS=vulkan.shared_bytes=16384 op=masked expect takes_everything
QMAT_PLUGIN=$intel op=forced expect takes_everything

gpu="GTX 1080"
expect takes_everything
expect serves packed $generic '.*'
ok "$gpu: the log says why" grep -q "$nvidia declines: .* VK_NV_cooperative_matrix2" "$log"
expect runs q4_K fast 512 'simt (f32)' SUBTILE_M=8 SUBTILE_N=8
expect runs f16 fast 512 'simt (f32)'

gpu="RTX 2060"
expect serves plain $nvidia '.*'
op=plain expect runs f16 default 512 'simt (f32)'

gpu="Apple M2"
echo '{"file_format_version": "1.0.1", "ICD": {"library_path": "./driver.so",
       "api_version": "1.3.0", "is_portability_driver": true}}' >"$VK_DRIVER_FILES"
expect takes_everything
done_testing
