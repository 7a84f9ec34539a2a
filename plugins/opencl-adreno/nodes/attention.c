/* Launches attention.cl, and merge.cl if the cache is split across workgroups. */
#include "node.h"

#include <assert.h>
#include <stdio.h>

#include "kernels/attention/attention.cl.inc"
#include "kernels/attention/merge.cl.inc"
#include "kernels/attention/partials.cl.inc"

#define THREADS 128
#define FEW_ROWS 4 /* queries of a workgroup, when decoding */
#define MANY_ROWS 8
#define MAX_HEAD 576 /* FEW_ROWS such queries fit into 16 KiB of local memory */

#define MIN_SPLIT_KEYS 128 /* a multiple of every tile of keys */
#define MAX_SPLITS 64

static_assert(sizeof(struct attention_params) <= OCL_MAX_CONSTANTS, "the largest params fit");

enum qmat_status attention_fits(const struct qmat_node_op *op)
{
    const uint64_t dk = op->src[1]->shape[0], dv = op->src[2]->shape[0];
    if ((dk | dv) % 4 != 0 || MAX(dk, dv) > MAX_HEAD)
        return FAIL(QMAT_UNSUPPORTED, "it takes heads that are multiples of 4, up to %d", MAX_HEAD);
    return QMAT_OK;
}

/* Heads that read the same keys share a tile. But a key that one head's own mask hides may be NaN
 * for it, so heads with different masks do not. */
static uint32_t group_heads_of(const struct qmat_node_op *op)
{
    const struct qmat_operand *mask = op->src[3];
    return mask && mask->shape[2] > 1 ? 1 : op->src[0]->shape[2] / op->src[1]->shape[2];
}

/* The size of struct shared in attention.cl. */
static uint64_t local_bytes_of(uint64_t rows, uint64_t dk)
{
    const uint64_t keys = THREADS / ATTENTION_KEY_THREADS;
    return sizeof(float) * (rows * (dk + 5 * keys + 2) + THREADS) + rows * keys;
}

/* The rows fix the order of a query's sums, so at precision exact they ignore the batch. A software
 * device does so too, and compiles half the programs. */
static uint32_t rows_of(const struct ocl_info *info, const struct qmat_node_op *op)
{
    const uint64_t *q = op->src[0]->shape;
    if (op->precision == QMAT_PRECISION_EXACT || info->kind == QMAT_DEVICE_SOFTWARE ||
        q[1] * group_heads_of(op) <= FEW_ROWS)
        return FEW_ROWS;
    return local_bytes_of(MANY_ROWS, q[0]) <= info->local_bytes ? MANY_ROWS : FEW_ROWS;
}

/* For one split: see partials.cl. */
static uint64_t partial_bytes(const struct qmat_node_op *op)
{
    const uint64_t *dst = op->dst->shape;
    return sizeof(float) * (dst[0] + 4) * dst[1] * dst[2] * dst[3];
}

/* Splits the cache until there are workgroups enough to fill the device. */
static uint32_t split_keys_of(const struct ocl_info *info, const struct qmat_node_op *op,
                              uint64_t groups)
{
    const uint64_t wanted = info->kind == QMAT_DEVICE_DISCRETE ? 512 : 32;
    uint64_t splits =
        MIN(MIN(wanted / groups, MAX_SPLITS), info->max_allocation / partial_bytes(op));
    if (splits == 0 || op->precision == QMAT_PRECISION_EXACT)
        splits = 1;
    return roundup(howmany(op->src[1]->shape[1], splits), MIN_SPLIT_KEYS);
}

static enum qmat_status compile_attention(struct ocl_list *list, const struct qmat_node_op *op,
                                          uint32_t rows, struct ocl_launch *launch)
{
    const struct tensor k = tensor_of(op->src[1]), v = tensor_of(op->src[2]);
    const bool aligned = k.aligned && v.aligned;
    char label[96];
    (void) snprintf(label, sizeof label, "attention (%u of %s, %u of %s, %u rows%s)", k.length[0],
                    qmat_type_get(k.type)->name, v.length[0], qmat_type_get(v.type)->name, rows,
                    aligned ? "" : ", unaligned");
    const struct node_program program = {
        "attention", label, THREADS,
        .parts = {blocks_source, row_reduce_source, logits_source, &partials_cl, &attention_cl},
        .macros = {{"ROWS", rows},
                   {"DK", k.length[0]},
                   {"DV", v.length[0]},
                   {"V_QUADS", round_up_pow2(v.length[0] / 4)},
                   {"K_TYPE", k.type},
                   {"V_TYPE", v.type},
                   {"ALIGNED", aligned}}};
    return node_compile(list, op, &program, launch);
}

static enum qmat_status record_merge(struct ocl_list *list, const struct qmat_node_op *op,
                                     const struct attention_params *params, cl_mem partials)
{
    const struct node_program program = {"merge", "merge", 64,
                                         .parts = {logits_source, &partials_cl, &merge_cl}};
    struct ocl_launch launch = {.memory_count = 2, .memories = {buffer_of(op->dst), partials}};
    TRY(node_compile(list, op, &program, &launch));
    return node_launch(list, &launch, params, sizeof *params);
}

enum qmat_status record_attention(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct ocl_info *info = ocl_get_info(ocl_list_device(list));
    const uint64_t *dst = op->dst->shape;
    const uint32_t rows = rows_of(info, op), group_heads = group_heads_of(op);
    struct ocl_launch launch = {.memory_count = 7, .memories = {buffer_of(op->dst)}};
    for (size_t i = 0; i < 5; i++)
        launch.memories[1 + i] = buffer_of(op->src[i]);
    cl_mem *partials = &launch.memories[6];
    TRY(compile_attention(list, op, rows, &launch));

    struct attention_params params = {
        .grid = grid_of_items(dst, 4),
        .dst = tensor_of(op->dst),
        .q = tensor_of(op->src[0]),
        .k = tensor_of(op->src[1]),
        .v = tensor_of(op->src[2]),
        .logits = logits_of(op, &op->src[3]),
        .group_heads = group_heads,
        .row_tiles = howmany(dst[1] * group_heads, rows),
    };
    const uint64_t value_parts = howmany(dst[0] / 4, launch.threads / ATTENTION_KEY_THREADS);
    const uint64_t groups = value_parts * params.row_tiles * (dst[2] / group_heads) * dst[3];
    params.split_keys = split_keys_of(info, op, groups);
    params.splits = howmany(params.k.length[1], params.split_keys);
    if (params.splits > 1)
        TRY(ocl_scratch_buffer(list, params.splits * partial_bytes(op), partials));
    TRY(node_launch_groups(list, &launch, &params, sizeof params, groups * params.splits));
    return params.splits > 1 ? record_merge(list, op, &params, *partials) : QMAT_OK;
}
