# shellcheck shell=bash
# What a stage calls. Each stage counts its own checks.
passed=0
failed=0

# check NAME COMMAND...: counts as one test.
check() {
    echo "-- $1"
    if "${@:2}"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAILED: $1"
    fi
}

# check_suite NAME SUMMARY COMMAND...: for a command that runs Automake's tests, whose summary is
# in that file. Each test point counts, and one that is skipped has failed.
check_suite() {
    local result count failed_before=$failed
    rm -f "$2"
    check "$1" without_passes "${@:3}"
    check "$1: some ran" grep -Eq '^# PASS: +[1-9]' "$2"
    while read -r _ result count; do
        if [[ $result == PASS: ]]; then
            passed=$((passed + count))
        else
            failed=$((failed + count))
        fi
    done < <(grep -Em 6 '^# (PASS|SKIP|XFAIL|FAIL|XPASS|ERROR): +[0-9]+$' "$2")
    ((failed == failed_before)) || grep -Ev '^(ok |PASS:)' "$2" | head -n 300
}

without_passes() {
    "$@" | sed -u '/^PASS:/d; /^  \(CC\|CXX\|GEN\)/d'
}

# make_in FOLDER ARGUMENT...
make_in() {
    make -C "$1" --no-print-directory -j"$(nproc)" "${@:2}"
}

# conda-forge's llama.cpp is linked to a BLAS back end, whose library alone is a gigabyte. This stands in.
build_no_blas() {
    cc -shared -fPIC -Wl,-soname,libggml-blas.so.0 -x c - -o build/no-blas.so \
        <<<'void *ggml_backend_blas_reg(void) { return 0; }'
}

# configure_sanitized FOLDER FLAGS: as build/ was, and with its shaders.
configure_sanitized() (
    local options folder=$PWD/$1 configure=$PWD/configure
    eval "options=($(build/config.status --config))"
    # The sanitizers load the C++ library first, and lavapipe needs one newer than the system's.
    local linking="-Wl,--disable-new-dtags,-rpath,${toolchain:?}/vulkan/lib"
    mkdir -p "$folder" && cd build &&
        find shaders -name '*.inc' -exec cp -p --parents -t "$folder" {} + && cd "$folder" &&
        "$configure" "${options[@]}" --without-ggml --without-ggml-source CFLAGS="$2" \
            CXXFLAGS="$2" LDFLAGS="$linking" >/dev/null
)
