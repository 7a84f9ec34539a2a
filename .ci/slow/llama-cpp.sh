# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The ggml adapter, under conda-forge's llama.cpp and under ggml's own test-backend-ops.
inputs=(core runtimes plugins shaders hosts tests/ggml docs/command.md)
adapter=$PWD/build/hosts/ggml/.libs/libggml-qmat.so

# conda-forge's llama.cpp is linked to a BLAS back end, whose library alone is a gigabyte. This stands in.
build_ggml_programs() {
    cc -shared -fPIC -Wl,-soname,libggml-blas.so.0 -x c - -o build/no-blas.so \
        <<<'void *ggml_backend_blas_reg(void) { return 0; }' &&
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

tiny_model_agrees() {
    python hosts/ggml/shaped_model.py --tiny build/tiny.gguf &&
        tests/ggml/perplexity.sh "$adapter" build/tiny.gguf docs/command.md --chunks 1 --threads 1 "$@"
}

stage() {
    check "test-backend-ops builds" build_ggml_programs
    # All its cases take minutes, much of that in ggml's quantizers for the iq types.
    check "test-backend-ops on the cpu plugin" with_llama cpu \
        python tests/ggml/backend_ops.py build/test-backend-ops cpu:0 \
        --select 'type_a=(f16|bf16|q4_0|q4_K|q6_K|mxfp4),.*m=(16,n=(1|9|16)|512,n=1),k=(4|256)\b'
    check "test-backend-ops on lavapipe" with_llama llvmpipe \
        python tests/ggml/backend_ops.py build/test-backend-ops llvmpipe \
        --select 'type_a=q4_K,type_b=f32,(m=16,n=(1|9|16),|n_mats=4,n_used=2,b=1,m=512,n=1,)'
    check "llama.cpp predicts the same through qmat" with_llama cpu tiny_model_agrees
    check "so it does token by token, without mmap" with_llama cpu tiny_model_agrees --ubatch-size 1 --no-mmap
}
