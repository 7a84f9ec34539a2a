# shellcheck shell=bash
# What the Vulkan tests share: they run on lavapipe, under the validation layer.
#
# Nearly all of their time goes into compiling pipelines. There is one for each type, arithmetic,
# tile and batch mode, and for whether 128 divides k, so a test names as few of those as it can.
# QMAT_TEST_THOROUGH=1 lifts that restraint.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "$top_builddir/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
log=$scratch/log
log_before=$scratch/log-before

# Mesa and the layer keep their caches here. All builds with the checkout's toolchain share them.
export XDG_CACHE_HOME=$top_builddir/tests/cache
[[ ! -d $top_srcdir/.toolchain ]] || XDG_CACHE_HOME=$top_srcdir/.toolchain/cache
mkdir -p "$XDG_CACHE_HOME"
# A remembered verdict would keep the known-answer check from running.
export QMAT_CACHE_DIR=""
# Halves the time to compile a SIMT kernel.
export GALLIVM_PERF=nopt
# Subgroups of 8, whatever the processor.
export LP_NATIVE_VECTOR_WIDTH=256

export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
export VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true
# At the level "info" the layer says that it is there, and what it checks.
export VK_KHRONOS_VALIDATION_REPORT_FLAGS=error,warn,perf,info

# The cases that run on every type, all at one shape.
value_cases=decode,random,sum-overflow,hidden-overflow,'outlier*',block-sum,tiny,magnitudes
value_cases+=,mixed-magnitudes,huge-weights,tiny-weights,one-sided,not-finite

# Sanitizers see the host's code and not the shaders, and slow the driver's compiler. So when brief,
# a test keeps to the last of its types and to one set of values.
! brief || value_cases=random

# some_of TYPES
some_of() {
    if brief; then echo "${1##*,}"; else echo "$1"; fi
}

skip_all() {
    echo "1..0 # SKIP $1"
    exit
}

# complain MESSAGE: fails, and shows what matters of the log.
complain() {
    sed '/status-message/,/VkInstance 0x/d' "$log" |
        grep -Ev '^(ok |qmat: compiling |$)' | head -n 38
    echo "$1"
    return 1
}

# says PATTERN: about the latest command.
says() {
    grep -Eq -- "$1" "$log" || complain "expected: $1"
}

layer_was_loaded() {
    grep -q 'Current Enables:.*SYNCHRONIZATION_VALIDATION' "$log"
}

layer_messages() {
    grep -E 'Validation (Error|Warning|Performance|Information)' "$log" |
        grep -Ev 'Information: \[ [A-Z]+-(.*status-message|cache-.*-error) \]'
}

# exits_with STATUS COMMAND...: keeps the command's output in $log.
exits_with() {
    [[ ! -f $log ]] || mv "$log" "$log_before"
    "${@:2}" >"$log" 2>&1
    local status=$?
    ((status == $1)) || complain "${*:2}: exit status $status, not $1"
}

# validated STATUS COMMAND...: likewise, and the layer has watched and found nothing.
validated() {
    exits_with "$@" || return
    layer_was_loaded || complain "the validation layer was not loaded" || return
    [[ -z $(layer_messages) ]] || complain "the validation layer has messages"
}

# used KERNEL, named as in the log; or used "no KERNEL".
used() {
    if grep -Fq "compiling ${1#no } as" "$log"; then
        [[ $1 != no\ * ]]
    else
        [[ $1 == no\ * ]]
    fi
}

# conforms KERNELS OPTION...: `qmat check` passes $plugin, and `used` holds for each of the kernels,
# which have commas between them.
conforms() {
    local kernels kernel
    validated 0 qmat check --device vulkan --plugin "${plugin:?}" --verbose "${@:2}" || return
    says "^ok 1 - .* \($plugin\)$" || return
    IFS=, read -ra kernels <<<"$1"
    for kernel in "${kernels[@]}"; do
        used "$kernel" || complain "expected to use $kernel" || return
    done
}

# tier NAME SETTINGS KERNELS TYPES [OPTION...]: one test point. It runs the value cases at the
# precisions fast and default, unless options say otherwise; or, if thorough, all of `qmat check`.
# The known answer is left out, as it would compile kernels that the cases do not.
tier() {
    local narrowing=(--type "$(some_of "$4")" --case "$value_cases" --precision "fast,default")
    narrowing+=(--settings "core.known_answers=0,$2" "${@:5}")
    ! thorough || narrowing=(--settings "$2")
    if [[ ${QMAT_TEST_INTEGER_DOT:?} == no && $3 =~ (^|,)mat_vec\ \(int ]]; then
        skip "$1" "glslc has no integer dot products"
    else
        ok "$1" conforms "$3" "${narrowing[@]}"
    fi
}

# The same without the hard values, for settings that move data and leave the arithmetic alone.
variant() {
    tier "${@:1:4}" --case decode,random "${@:5}"
}

# cases NAME KERNELS TYPES PRECISIONS CASES [OPTION...]: one test point, with the plugin's own plans.
cases() {
    ok "$1" conforms "$2" --type "$(some_of "$3")" --precision "$4" --case "$5" \
        --settings core.known_answers=0 "${@:6}"
}

# fuses NAME KERNELS TYPES CASES [SETTINGS [OPTION...]]: one test point, for the op in $fused.
fuses() {
    ok "$1" conforms "$2" --strict --op "${fused:-fused_mul_mat}" --type "$3" --case "$4" --precision default \
        --settings "core.known_answers=0,${5-}" "${@:6}"
}
export no_nodes="no norm,no elementwise,no rope,no copy"

# views ROUNDS TYPES OP...: see node_views.c.
views() {
    validated 0 "$top_builddir/tests/vulkan/node_views.test" "$@" || return
    says "^ok $(($# - 2)) - ${*: -1}$"
}

pipelines_of() {
    grep "^qmat: compiling $1" "$2" | sort -u
}

# changed KERNEL: the latest run built a pipeline that the one before it did not. Of two runs that
# differ in one setting, this shows that the setting reached the kernel.
changed() {
    [[ $(comm -13 <(pipelines_of "$1" "$log_before") <(pipelines_of "$1" "$log")) ]]
}

# For the scripts that test the plugin in coopmat1.c.
use_coopmat1() {
    plugin=test-coopmat1
    export QMAT_PLUGIN_PATH=$top_builddir/tests/vulkan/.libs
    # Unoptimised, lavapipe's matrix code is so long that it takes longer to compile.
    unset GALLIVM_PERF
    exits_with 0 qmat info >/dev/null
    ! grep -Eq 'declines: the device lacks (VK_KHR_coop|the feature coop)' "$log" ||
        skip_all "this lavapipe has no cooperative matrices; Mesa 26.2 has"
}

# attends_on_mma NAME CASES TYPES SETTINGS: one test point, which the SIMT kernel has no part in.
attends_on_mma() {
    ok "$1" conforms "attention_mma,no attention_simt" --strict --op attention --precision default \
        --case "$2" --type "$3" --settings "core.known_answers=0,$4"
}

# Settings for it: the smallest tiles of each mainloop that still have two warps.
export direct_tiles=attention_mma.warps=2,attention_mma.block_kv=8,attention_mma.tile_q=4
export staged_tiles=attention_mma.warps=2,attention_mma.block_kv=8,attention_mma.tile_q=16

[[ -f ${QMAT_TEST_ICD-} ]] || skip_all "no lavapipe; name its manifest with QMAT_TEST_ICD=PATH"
exits_with 0 qmat info >/dev/null
# Only what the machine lacks is a reason to skip. Any other failure is left for the tests to show.
! grep -q 'no Vulkan driver' "$log" || skip_all "the driver in $QMAT_TEST_ICD does not load"
if ! layer_was_loaded && grep -Eq '^Device vulkan:0|vkCreateInstance: ' "$log"; then
    skip_all "no recent validation layer; ./quickstart check fetches one if micromamba is installed"
fi
