# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# `./quickstart llama`, and then a sample of each suite of bench/llama with what it built.
inputs=(core runtimes plugins shaders kernels hosts tests/{ggml,models} bench/llama
    bench/llama_speed.py reader examples/engine.c)
copy=$PWD/build-ci/llama-cpp

# In a copy of the tree, since build/ is configured for llama.cpp 9222 and other stages are using it.
# The GPU plugins are taken from build/ instead of being compiled again.
quickstart_answers() {
    rm -rf "$copy" && mkdir -p "$copy" && files | xargs -0 cp -p --parents -t "$copy" &&
        CCACHE_BASEDIR=$copy "$copy/quickstart" llama --enable-werror --disable-opencl-adreno \
            --disable-vulkan-{generic-simt,generic-coopmat,nvidia-coopmat2,intel} 2>&1 | tee "$copy/answer" &&
        grep -q "runs on the cpu plugin" "$copy/answer" && grep -q Paris "$copy/answer"
}

# with_llama DEVICE COMMAND...
with_llama() (
    eval "$("$copy/quickstart" env)"
    eval "$(./quickstart env)"
    export QMAT_DEVICE=$1 QMAT_CACHE_DIR=$copy/cache QMAT_TUNING_DIR="" GALLIVM_PERF=nopt
    export XDG_CACHE_HOME=${toolchain:?}/cache QMAT_MODELS=$copy/models
    "${@:2}"
)

# on_pocl [VARIABLE=VALUE...] COMMAND...: PoCL has a cache of its own, and compiles twice for qmat's.
on_pocl() {
    with_llama opencl:0 env QMAT_PLUGIN=opencl-adreno QMAT_CACHE_DIR="" "$@"
}

small_model_agrees() {
    mkdir -p "$copy/models" && ln -s "$copy"/.toolchain/smollm2/*.gguf "$copy/models" &&
        with_llama cpu bench/llama perplexity cpu:0 --context 128 --chunks 1 --jobs 1
}

# own_activations DEVICE PLUGIN SETTINGS: in layers with the largest outliers.
own_activations() {
    LD_LIBRARY_PATH=$PWD/build/core/.libs QMAT_SETTINGS=$3 with_llama "$1" \
        python tests/models/activations.py "$copy/.toolchain/smollm2/smollm2-F16.gguf" "$2" \
        --select '^blk.(4.attn_v|11.ffn_down)' --types q8_0 --small-batch-tokens 8
}

# benchmark_runs NAME-OF-THE-RUN [OPTION...]
benchmark_runs() {
    python hosts/ggml/shaped_model.py --tiny "$copy/tiny.gguf" &&
        with_llama cpu python bench/llama_speed.py "$copy/tiny.gguf" --prompt 64 --generate 8 \
            --repetitions 1 --sequences 2 "${@:2}" | grep -c "^$1,\(tg8\|batch2\),qmat,[0-9]" | grep -x 2
}

stage() {
    check "./quickstart llama" quickstart_answers
    [[ -f $copy/build/llama.log ]] || return
    check "with no GPU, or too little memory" with_llama cpu python tests/ggml/start_up.py
    check "SmolLM2's perplexity" small_model_agrees
    check "the example engine's tokens" with_llama cpu python tests/ggml/engine.py \
        "$copy/models/smollm2-Q4_K_M.gguf" build/examples/engine
    check "the benchmark runs" benchmark_runs tiny
    check "and behind RPC" benchmark_runs tiny+rpc --rpc
    rm -rf "$copy/models"
    check "its activations on lavapipe" own_activations llvmpipe vulkan-generic-simt \
        mat_vec.arithmetic=2
    check "its activations on PoCL" own_activations opencl:0 opencl-adreno adreno.use_image=1

    check "llama-server on the cpu plugin" with_llama cpu bench/llama models cpu:0 --jobs 1
    check "llama-server on lavapipe" with_llama llvmpipe bench/llama models llvmpipe --jobs 1 \
        --select '^(gemma2|bert): attention on|^llama: (attention off|q8_0 shift|LoRA)|^llama on two RPC'
    check "llama-server on PoCL" on_pocl \
        bench/llama models opencl:0 --jobs 1 --select '^llama: attention on|^mixtral with flags: none'
    check "llama-server with products only" on_pocl QMAT_SETTINGS=adreno.nodes=0 \
        bench/llama models opencl:0 --jobs 1 --products-only \
        --select '^llama: (attention|q8_0|context|LoRA)|flags: (none|-ngl 1|--cpu-moe)'

    check "test-backend-ops on the cpu plugin" with_llama cpu \
        bench/llama ops cpu:0 --jobs 1 --largest 600 --sample 60
    check "test-backend-ops on lavapipe" with_llama llvmpipe \
        bench/llama ops llvmpipe --jobs 1 --largest 600 --sample 3
    check "test-llama-archs on the cpu plugin" with_llama cpu bench/llama archs cpu:0 --jobs 1 \
        --select 'llama|qwen[23]|gemma[23]|phi3|gpt2|gpt-oss|deepseek2|mamba2|qwen35|t5'
}
