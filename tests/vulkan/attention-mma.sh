#!/usr/bin/env bash
# The tensor-core attention kernel, through the plugin in coopmat1.c. Lavapipe takes seconds over
# each pipeline, so this fixes small tiles, and keeps to the cases that share one pipeline.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
use_coopmat1

shared_pipeline=sliding-mask,masked-query,all-masked,large-values,large-queries,nan-in-queries
! brief || shared_pipeline=masked-query
attends_on_mma "warps along the keys" "$shared_pipeline" f16 "$direct_tiles"
attends_on_mma "warps along the rows" "$shared_pipeline" f16 "$staged_tiles"
ok "the tile reaches the kernel" changed attention_mma

ok "precision exact goes to the SIMT kernel" conforms "attention_simt,no attention_mma" --strict \
    --op attention --precision exact --type f16 --case rows-are-independent
done_testing
