# shellcheck shell=bash
# What the OpenCL tests share.
#
# PoCL takes most of a second to compile a program, and there is one for each format, kernel and
# alignment, so a test names as few as it can. QMAT_TEST_THOROUGH=1 makes `tier` and
# `node_tier` run every case of their ops instead.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

scratch=$(mktemp -d "$top_builddir/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
log=$scratch/log

# All builds with the checkout's toolchain share PoCL's cache.
export POCL_CACHE_DIR=$top_builddir/tests/cache/pocl
[[ ! -d $top_srcdir/.toolchain ]] || POCL_CACHE_DIR=$top_srcdir/.toolchain/cache/pocl
export QMAT_CACHE_DIR="" QMAT_PLUGIN=opencl-adreno
export QMAT_PLUGIN_PATH=$top_builddir/plugins/opencl-adreno/.libs:$top_builddir/plugins/cpu/.libs

# use_driver VARIABLE: from here on, the only OpenCL driver is the one that configure found for it.
use_driver() {
    export OCL_ICD_VENDORS=$scratch/$1
    mkdir -p "$OCL_ICD_VENDORS"
    missing=""
    case ${!1} in
    "") missing="configure found no $1" ;;
    *.icd) cp "${!1}" "$OCL_ICD_VENDORS" ;;
    *) echo "${!1}" >"$OCL_ICD_VENDORS/driver.icd" ;;
    esac
}

# point NAME COMMAND...: one test point, if the driver is there.
point() {
    if [[ $missing ]]; then skip "$1" "$missing"; else ok "$@"; fi
}

# logged COMMAND...: keeps the output in $log, and shows what matters of it after a failure.
logged() {
    "$@" >"$log" 2>&1 || ! grep -Ev '^(ok |qmat: compiling )' "$log" | head -n 38
}

# says TEXT...: about the latest command. "!TEXT" must not be there.
says() {
    local text
    for text; do
        if grep -Fq -- "${text#!}" "$log"; then [[ $text != !* ]]; else [[ $text == !* ]]; fi ||
            ! { cat "$log" && echo "expected: $text"; } || return
    done
}

# conforms TEXTS OPTION...: `qmat check` passes, and `says` holds for the texts, which have
# semicolons between them. Oclgrind, if that is the driver, has found nothing.
conforms() {
    local texts
    IFS=';' read -ra texts <<<"$1"
    logged qmat check --verbose "${@:2}" && says "(opencl-adreno)" "!Oclgrind -" "!OCLGRIND" \
        "!Kernel:" "${texts[@]}"
}

# tier NAME SETTINGS TEXTS TYPES PRECISIONS CASES: one test point, of plain products. The known
# answer is left out, as it would compile kernels that the cases do not.
tier() {
    local narrowing=(--type "$4" --precision "$5" --case "$6")
    ! thorough || narrowing=()
    point "$1" conforms "$3" --settings "core.known_answers=0,adreno.nodes=0,$2" "${narrowing[@]}"
}

# node_tier NAME SETTINGS TEXTS OPS OPTION...: the same for nodes and fused products, none of which
# may be declined. The options narrow it.
node_tier() {
    local narrowing=("${@:5}")
    ! thorough || narrowing=()
    point "$1" conforms "$3" --settings "core.known_answers=0,$2" --strict --op "$4" \
        "${narrowing[@]}"
}

# shellcheck disable=SC2034 # the tests use this
small_nodes=copy,get_rows,set_rows,add,sub,mul,div,scale,add_id,activation,glu,rms_norm,layer_norm
small_nodes+=,l2_norm,reduce,rope,softmax,top_k,router,weighted_sum

# Settings that send every op to one kernel.
# shellcheck disable=SC2034 # the tests use these
{
    mat_vec=adreno.mat_vec.limit=1000000
    tiled=adreno.mat_vec.limit=0,adreno.use_image=0
    image=adreno.mat_vec.limit=0,adreno.use_image=1,adreno.image.weight_image=1
}
