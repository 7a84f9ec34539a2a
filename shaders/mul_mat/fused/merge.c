/* Merges outputs of a fused product, such as Q, K and V, into one dispatch. The main kernel sees
 * their tiles end to end: see select_output() in paired_tile.glsl. */
#include "product.h"

#include <string.h>

static uint32_t rows_of(const struct fused_product *product)
{
    return product->job.args.m;
}

static bool is_mergeable(const struct fused_product *product)
{
    const struct pass *multiply = &product->multiply;
    return multiply->shader && multiply->pairs_rows && !product->output->gate &&
           !product->epilogue.shader;
}

/* All outputs pair their rows as the first does, even one that does not rotate them. */
static bool pair_alike(const struct fused_product *first, const struct fused_product *other)
{
    const struct qmat_fused_output_op *a = first->output, *b = other->output;
    if (!b->rope)
        return !a->rope || rows_of(other) % a->head_size == 0;
    return a->rope && a->head_size == b->head_size && a->rope->dims == b->rope->dims &&
           is_neox(a) == is_neox(b);
}

static bool multiply_alike(const struct fused_product *first, const struct fused_product *other)
{
    static const unsigned may_differ[] = {PAIR_RUN, Y_TYPE, MERGED_OUTPUTS, ROPE_OUTPUTS};
    const struct pass *a = &first->multiply;
    struct pass b = other->multiply;
    for (size_t i = 0; i < COUNT(may_differ); i++)
        b.constant[may_differ[i]] = a->constant[may_differ[i]];
    b.constant[EPILOGUE] |= a->constant[EPILOGUE] & (EPILOGUE_ROPE | EPILOGUE_NEOX);
    return first->op.w->type == other->op.w->type && first->converter == other->converter &&
           a->shader == b.shader && memcmp(a->constant, b.constant, sizeof b.constant) == 0;
}

static void merge(struct fused_product *first, struct fused_product *other)
{
    struct pass *multiply = &first->multiply;
    first->merged[first->merged_count++] = other;
    const uint32_t index = (uint32_t) first->merged_count;
    multiply->workgroups += other->multiply.workgroups;
    multiply->constant[MERGED_OUTPUTS] = index;
    multiply->constant[Y_TYPE] |= other->multiply.constant[Y_TYPE] << 8 * index;
    multiply->constant[ROPE_OUTPUTS] |= other->multiply.constant[ROPE_OUTPUTS] << index;
    other->multiply.shader = NULL;
}

void merge_outputs(struct fused_product *products, size_t count)
{
    for (struct fused_product *first = products; first < products + count; first++)
        for (struct fused_product *it = first + 1; it < products + count; it++)
            if (first->merged_count + 1 < MAX_MERGED_OUTPUTS && is_mergeable(first) &&
                is_mergeable(it) && pair_alike(first, it) && multiply_alike(first, it))
                merge(first, it);
}

void merge_arguments(const struct fused_product *product, struct Arguments *args)
{
    uint64_t *const weights[] = {&args->ARG_SECOND_W, &args->ARG_THIRD_W};
    if (product->merged_count)
        args->ARG_ROWS[0] = args->m;
    for (size_t i = 0; i < MIN(product->merged_count, COUNT(weights)); i++) {
        *weights[i] = product->merged[i]->job.args.w;
        args->ARG_FIRST_ROW[i + 1] = roundup(args->m, product->multiply.constant[TILE_M]);
        args->ARG_ROWS[i + 1] = rows_of(product->merged[i]);
        args->m = args->ARG_FIRST_ROW[i + 1] + args->ARG_ROWS[i + 1];
    }
}
