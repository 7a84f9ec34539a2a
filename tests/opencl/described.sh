#!/usr/bin/env bash
# Adrenos and other GPUs, as layer.c describes them: what is chosen for them, and that it compiles
# and computes.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

export OPENCL_LAYERS=$top_builddir/tests/opencl/.libs/layer.so QMAT_PLUGIN="" QMAT_TEST_DEVICE
programs=$scratch/programs
mkdir "$programs"

use_driver QMAT_TEST_POCL
QMAT_TEST_DEVICE=830
[[ $missing || $(qmat info) == *Adreno\(TM\)* ]] || missing="this OpenCL loader takes no layers"

info_says() {
    logged qmat info && says "$@"
}

# Users' files have these names, so they must never change.
is_tuned_by() {
    QMAT_TUNING_DIR=$scratch logged qmat info --json && says "/$1\""
}

# records OP TYPE PRECISION N TEXT...: on layers of real models. It keeps the programs.
records() {
    QMAT_TEST_PROGRAMS=$programs logged "$top_builddir/tests/opencl/record.test" opencl "${@:1:4}" &&
        says "${@:5}"
}

# expect COMMAND...: one test point.
expect() {
    point "$QMAT_TEST_DEVICE: $*" "$@"
}

QMAT_TEST_DEVICE=740
expect info_says "Device opencl:0 (default)" "opencl-adreno serves" "through images"
expect is_tuned_by opencl-QUALCOMM-Adreno-TM-4915f426-97104ef9.txt
expect records packed '*' default 1 "mat_vec (q6_K from image, half waves)" -DFP16=1 "!mul_mat_"
expect records packed '*' fast 512 "to_image (subgroups)" "!mul_mat_tiled" \
    "mul_mat_image (q4_0 from image, halves, full waves)" "mul_mat_image (f16 from image, full waves)"
expect records packed q4_K default 512 "mul_mat_image (q4_K from image, full waves)" -DTHREADS=128
expect records packed q4_K exact 512 "mat_vec (q4_K" "!mul_mat_"
expect records experts q4_K default 512 "kernel route" mul_mat_image
expect records plain f16 default 512 "mul_mat_image (f16 from tensor, full waves)"
expect records fused q4_K default 1 "fused_mat_vec (q4_K from image, half waves, gated)" \
    "fused_mat_vec (q4_K from image, half waves)" "kernel norm" "!kernel rope" "!kernel binary"
expect records fused q4_K default 512 mul_mat_image "kernel rope" "kernel activation" \
    "!fused_mat_vec"
expect records attention q8_0 default 1 "attention (128 of q8_0, 128 of q8_0, 4 rows)" \
    "kernel merge"
expect records attention f16 default 512 "attention (128 of f16, 128 of f16, 8 rows)" \
    "!kernel merge"

QMAT_TEST_DEVICE=830
expect info_says "Device opencl:0 (default)" "opencl-adreno serves"
expect records packed q4_K default 1 "mat_vec (q4_K from image)"
expect records packed q4_K fast 512 "mul_mat_image (q4_K from image, halves)" -DTILE_M=256
expect records experts q4_K default 1 "mat_vec (q4_K from image)" "!route"

QMAT_TEST_DEVICE=mesa
expect info_says "Device opencl:0 (default)" "tiled mul_mat"
expect records packed q4_K fast 512 "mul_mat_tiled (q4_K from buffer)" -DFP16=0 "!image"

QMAT_TEST_DEVICE=intel
QMAT_PLUGIN=opencl-adreno expect records packed q6_K default 1 -DFP16=1 -DHALF_DENORMS=1

QMAT_TEST_DEVICE=old
expect info_says "Device cpu:0 (default)" "lacks OpenCL 1.2"

QMAT_TEST_DEVICE=nvidia
expect info_says "Device cpu:0 (default)" "not an Adreno"
QMAT_PLUGIN=opencl-adreno expect records packed q4_K default 512 mul_mat_tiled -DTILE_M=128

# comes_before FIRST SECOND: among the devices, when Vulkan has described GPUs too.
comes_before() {
    echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "'"$vulkan_driver"'",
           "api_version": "1.3.0"}}' >"$scratch/vulkan.json"
    VK_DRIVER_FILES=$scratch/vulkan.json VK_LOADER_LAYERS_DISABLE='~all~' \
        QMAT_PLUGIN_PATH+=:$top_builddir/plugins/vulkan-generic-simt/.libs logged qmat info &&
        grep '^Device ' "$log" | tr '\n' ' ' | grep -E "Device $1.*Device $2"
}

vulkan_driver=$top_builddir/tests/described/.libs/driver.so
if [[ ! -f $vulkan_driver ]]; then
    skip "the order of a GPU's two runtimes" "the Vulkan plugins are not all built"
else
    expect comes_before 'vulkan:[^:]*: [^:]*3070' opencl:0
    QMAT_TEST_DEVICE=intel
    expect comes_before 'vulkan:[^:]*: [^:]*620' opencl:0
    QMAT_TEST_DEVICE=740
    expect comes_before opencl:0 'vulkan:[^:]*: [^:]*620'
fi

# No device here has fp16 or Qualcomm's attribute. clang knows the first, and skips the second.
compiles() {
    local file options count=0
    for file in "$programs"/*.cl; do
        read -ra options <"$file"
        "$QMAT_TEST_CLANG" -target spir64 -fsyntax-only -Wall -Werror -Wno-unknown-attributes \
            -Wno-ignored-pragmas -Wno-unused-function "${options[@]:1}" "$file" || return
        count=$((count + 1))
    done
    ((count > 50))
}

[[ $QMAT_TEST_CLANG ]] || missing="configure found no clang"
point "clang compiles all of those programs" compiles

use_driver QMAT_TEST_POCL_SUBGROUPS
export QMAT_TEST_PRELUDE=$top_srcdir/tests/opencl/emulated_halves.cl
QMAT_TEST_DEVICE=830
tier "an Adreno's kernels compute, with halves emulated" "" \
    "mat_vec (q4_K from image);mul_mat_image (q4_K from image, halves)" q4_K fast \
    'decode,sum-overflow,hidden-overflow,outlier*,block-sum,tiny,magnitudes,one-sided,not-finite'
tier "subnormal scales and weights, where halves are flushed" "" "mat_vec (q6_K;mul_mat_image (f16" \
    q6_K,f16,nvfp4 default 'tiny,tiny-weights,outlier*'
QMAT_TEST_THREADS=48 tier "kernels that take smaller workgroups than the device" "" \
    "mat_vec (q8_0;mul_mat_image (q8_0;route;to_image" q8_0 default all-to-one
node_tier "an Adreno's workgroups in attention" "" "8 rows;merge" attention --type f16 \
    --precision default --case tokens,sinks
node_tier "and in a row's reduction" "" "norm" rms_norm --type f32 --case tails,long-rows
done_testing
