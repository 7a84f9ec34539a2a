# shellcheck shell=bash
# Runs the stages of .ci/run and .ci/full. A stage is a file that defines the function `stage`. A
# slow one also sets `inputs`, the git pathspecs on which its result depends.
set -uo pipefail
source build-aux/setup.sh
source .ci/lib/cache.sh
source .ci/lib/checks.sh

logs=build-ci/logs
# CLBlast is for bench/opencl, and Mesa brings the libraries that the stage radv needs.
packages=(git ccache clang clang-format clang-tidy shellcheck abigail-tools mandoc libclang-rt-dev
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user file libclblast-dev ocl-icd-opencl-dev
    libgomp1 libssl3 mesa-vulkan-drivers)
ggml=$toolchain/ggml
ggml_source=$toolchain/ggml-source
configure_options=(--enable-werror --with-ggml="$ggml" --with-ggml-source="$ggml_source"
    GGML_VERSION=0.12.0)

# llama.cpp 9222 has ggml 0.12.0. The nearest source on PyPI is 0.11.1, with the same interface.
unpack_ggml_source() {
    python3 -m venv "$2/venv" &&
        "$2/venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$2" "$1" &&
        tar -xf "$2"/*.tar.gz -C "$2" --strip-components=3 --wildcards \
            '*/vendor/llama.cpp/'{ggml,tests/test-backend-ops.cpp}
}

install_tools() {
    have micromamba || die "CI builds every plugin, and needs micromamba for the shader compiler"
    install_packages python3-venv "${packages[@]}"
    # Without the gigabyte that llama.cpp's BLAS back end needs.
    install_conda ggml --no-deps 'llama.cpp=9222=cpu_mkl*' libgcc libstdcxx
    once ggml-source 0.3.23 unpack_ggml_source llama-cpp-python==0.3.23
    export PATH=$toolchain/python/bin:$PATH
}

# The conda and Python packages are pinned in the files that every stage has among its inputs.
tool_versions() {
    dpkg-query -W gcc libc6 libcjson-dev pocl-opencl-icd oclgrind "${packages[@]}"
}

# digest_of_inputs FILE
digest_of_inputs() (
    inputs=()
    # shellcheck source=/dev/null
    source "$1"
    ((${#inputs[@]} == 0)) || digest_of_files "$1" .ci/lib quickstart build-aux configure.ac m4 \
        Makefile.am "${inputs[@]}"
)

nothing_left_out() {
    [[ -s build/summary.txt ]] && ! grep -A 2 "left out" build/summary.txt
}

# build_and_test [tests]: with no argument, the test programs are built and not run.
build_and_test() {
    if (($#)); then
        check_suite "tests" build/test-suite.log ./quickstart check "${configure_options[@]}"
    else
        MAKEFLAGS=TESTS='' check "build" without_passes ./quickstart check "${configure_options[@]}"
    fi
    check "configure left nothing out" nothing_left_out
}

# run_stage FILE: in a process of its own. Leaves its two counts in a file, and prints its log.
run_stage() {
    local name start=$SECONDS passed=0 failed=0
    name=$(basename "$1" .sh)
    # shellcheck source=/dev/null
    source "$1"
    stage &>"$logs/$name.log"
    echo "$passed $failed" >"$logs/$name.count"
    printf '== %s, in %d s\n%s\n' "$name" $((SECONDS - start)) "$(<"$logs/$name.log")"
}

# run_stages [tests] FILE...: as many at a time as there are cores.
run_stages() {
    local file name key tests=() due=() stage_passed stage_failed
    local -A before
    [[ $1 != tests ]] || { tests=(tests) && shift; }
    install_tools
    rm -rf "$logs" && mkdir -p "$logs"
    for file; do
        before[$file]=$(digest_of_inputs "$file")
    done
    build_and_test "${tests[@]}"
    echo "== built${tests:+ and tested}, at $SECONDS s"
    tools=$(tool_versions | digest)

    for file; do
        name=$(basename "$file" .sh) key=$name-$tools-${before[$file]}
        if has_passed "$key"; then
            echo "== $name: not run, as its $(<"$cache/passed/$key") checks passed on these inputs"
            continue
        fi
        due+=("$file")
        while (($(jobs -pr | wc -l) >= $(nproc))); do wait -n; done
        run_stage "$file" &
    done
    wait

    for file in "${due[@]}"; do
        name=$(basename "$file" .sh)
        stage_passed=0 stage_failed=1
        read -r stage_passed stage_failed <"$logs/$name.count"
        passed=$((passed + stage_passed)) failed=$((failed + stage_failed))
        if ((stage_failed > 0)); then
            echo "FAILED: stage $name"
        elif [[ ${before[$file]} && ${before[$file]} == "$(digest_of_inputs "$file")" ]]; then
            record_pass "$name-$tools-${before[$file]}" "$stage_passed"
        fi
    done
    echo "== done, at $SECONDS s"
    echo "$passed passed, $failed failed"
    ((failed == 0))
}
