/* What the files that record a fused product share. */
#ifndef QMAT_FUSED_PRODUCT_H
#define QMAT_FUSED_PRODUCT_H

#include "shaders/mul_mat/launch.h"

#include "interface.h"

/* One output. Not to be copied: the job points at the other members. */
struct fused_product {
    const struct qmat_fused_op *whole;
    const struct qmat_fused_output_op *output;
    struct qmat_operand y; /* as the plain product would have it */
    struct qmat_op op;
    struct job job;

    struct pass convert, multiply, epilogue; /* one that it lacks has no shader */
    uint32_t step_bytes;
    struct fused_product *converter; /* whose conversion it reads; maybe itself */
    /* Offsets in the op's scratch memory. */
    uint64_t activations_at, sums_at, gate_sums_at;
    /* The later outputs that its `multiply` also computes. They have none of their own. */
    const struct fused_product *merged[MAX_MERGED_OUTPUTS - 1];
    size_t merged_count;
};

static inline bool is_neox(const struct qmat_fused_output_op *output)
{
    return output->rope && output->rope->layout == QMAT_ROPE_NEOX;
}

/* Gives an offset in the op's scratch memory. */
static inline uint64_t take_scratch(uint64_t *used, uint64_t bytes)
{
    const uint64_t at = *used;
    *used += roundup(bytes, 256);
    return at;
}

/* passes.c */

/* A gate and its weights run together, and so are planned as one matrix of all their rows. */
uint32_t planned_rows(const struct qmat_fused_output_op *output);
/* In elements. */
uint32_t row_stride(const struct qmat_operand *operand);
/* RANKED_LOGITS, if the product is one that could rank them; or 0. */
uint32_t ranked_logits(const struct job *job);
/* All but `frequencies`. */
struct FusedArguments arguments_of(const struct fused_product *product);

/* merge.c */

/* Puts outputs into one dispatch where they can share a pipeline. */
void merge_outputs(struct fused_product *products, size_t count);

/* Turns the push constants of `product` into those of its merged dispatch. */
void merge_arguments(const struct fused_product *product, struct Arguments *args);

#endif
