#!/usr/bin/env bash
# Fails unless a model's perplexity through the adapter is within 0.5% of that on ggml's CPU back
# end, and its predictions are close token by token.
#   perplexity.sh ADAPTER MODEL TEXT [OPTION FOR llama-perplexity...]
set -euo pipefail
adapter=${1:?} model=${2:?} text=${3:?}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
log=$scratch/log
unset GGML_BACKEND_PATH
command=(llama-perplexity --model "$model" --file "$text" --n-gpu-layers 0 --fit off --no-warmup
    --ctx-size 640 --batch-size 640 --kl-divergence-base "$scratch/logits" "${@:4}")

# run_until WORDS OPTION...: llama.cpp may exit before the end of its log is written.
run_until() {
    for _ in 1 2 3; do
        "${command[@]}" "${@:2}" &>"$log" || break
        ! grep -aqF "$1" "$log" || return 0
    done
    tail -n 30 "$log"
    false
}

number_after() {
    grep -aoPm 1 "\Q$1\E *[:=]? *\K-?[0-9.]+" "$log" || { echo "no \"$1\" in the log" >&2 && false; }
}

run_until "Final estimate" --device none
expected=$(number_after "Final estimate: PPL")

GGML_BACKEND_PATH=$adapter GGML_QMAT_PROFILE=1 run_until "Mean    KLD" --device QMAT --kl-divergence
got=$(number_after "Mean PPL(Q)")
divergence=$(number_after "Mean    KLD")
# This line is there only if the adapter has computed something.
batches=$(number_after "ggml-qmat: batches")

awk -v expected="$expected" -v got="$got" -v divergence="$divergence" -v batches="$batches" 'BEGIN {
    change = 100 * (got / expected - 1)
    printf "perplexity %s on the CPU and %s through qmat (%+.3f%%); KL divergence %s; %d batches\n",
        expected, got, change, divergence, batches
    exit !(change > -0.5 && change < 0.5 && divergence < 0.02)
}'
