# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The ggml back end under conda-forge's llama.cpp 9222, the oldest that it supports.
inputs=(core runtimes plugins shaders hosts tests/ggml bench/llama)
adapter=$PWD/build/hosts/ggml/.libs/libggml-qmat.so

build_ggml_programs() {
    build_no_blas &&
        c++ -std=c++17 -pthread -I"${ggml:?}/include" -c -o build/test-backend-ops.o \
            "${ggml_source:?}/tests/test-backend-ops.cpp" &&
        c++ -pthread build/test-backend-ops.o -o build/test-backend-ops -L"$ggml/lib" -lggml -lggml-base \
            -Wl,-rpath,"$ggml/lib",--allow-shlib-undefined
}

# with_llama DEVICE COMMAND...
with_llama() (
    eval "$(./quickstart env)"
    export PATH=$ggml/bin:$PATH LD_PRELOAD=$PWD/build/no-blas.so GGML_DISABLE_VULKAN=1
    export LD_LIBRARY_PATH=${toolchain:?}/vulkan/lib GGML_BACKEND_PATH=$adapter
    export QMAT_DEVICE=$1 QMAT_CACHE_DIR="" QMAT_TUNING_DIR="" GALLIVM_PERF=nopt
    export XDG_CACHE_HOME=$toolchain/cache
    "${@:2}"
)

stage() {
    local ops=(--program build/test-backend-ops --old-ggml --largest 600 --jobs 1)
    check "test-backend-ops builds" build_ggml_programs
    check "test-backend-ops on the cpu plugin" with_llama cpu bench/llama ops cpu:0 "${ops[@]}" --sample 25
    check "llama-server on the cpu plugin" with_llama cpu bench/llama models cpu:0 --jobs 1 \
        --select 'attention on|^llama:|flags: (-ngl|-nkvo|--no-mmap|--cpu-moe|-sm|cache q4_1)'
    check "llama-server on lavapipe" with_llama llvmpipe bench/llama models llvmpipe --jobs 1 \
        --select '^llama: attention on'
}
