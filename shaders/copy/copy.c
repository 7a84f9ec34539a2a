/* Launches copy, get_rows and set_rows. All three move items between two strided operands; the last
 * two add an index times a row's stride to the address of one. */
#include "shaders/node/nest.h"
#include "shaders/node/nodes.h"

#include "interface.h"

#define BLOCK_ELEMENTS 32
/* A transpose with a shorter side would leave most of a tile empty. */
#define MIN_TRANSPOSE 8

static const uint32_t copy_spirv[] = {
#include "shaders/copy/copy.spv.inc"
};
static const uint32_t quantize_spirv[] = {
#include "shaders/copy/quantize.spv.inc"
};
static const uint32_t transpose_spirv[] = {
#include "shaders/copy/transpose.spv.inc"
};
static const struct nest_shader copy = {SHADER("copy", copy_spirv), DIMS, OPERANDS};
static const struct nest_shader quantize = {SHADER("quantize", quantize_spirv), DIMS, OPERANDS};
static const struct nest_shader transpose = {SHADER("transpose", transpose_spirv), DIMS, OPERANDS};

static bool is_quantized(const struct qmat_operand *operand)
{
    const struct qmat_type_info *type = qmat_type_get(operand->type);
    return type && type->block_weights > 1;
}

/* The operand, with its rows counted in items: blocks, if either side of the op is quantized. */
static struct qmat_operand in_items(const struct qmat_node_op *op,
                                    const struct qmat_operand *operand)
{
    struct qmat_operand items = *operand;
    if (is_quantized(op->dst) || is_quantized(op->src[0])) {
        items.shape[0] /= BLOCK_ELEMENTS;
        items.stride[0] *= is_quantized(operand) ? 1 : BLOCK_ELEMENTS;
    }
    return items;
}

/* Between operands of one type only bytes move, in the widest units that their alignment allows. */
static enum qmat_status record_bytes(struct launch *launch, const struct nest *items,
                                     uint64_t bytes)
{
    const uint64_t shorts[NEST_OPERANDS] = {2, 2};
    struct nest nest = *items;
    nest.depth = 0;
    nest_add(&nest, (struct loop){bytes / 2, {2, 2}});
    for (size_t i = 0; i < items->depth; i++)
        nest_add(&nest, items->loop[i]);
    launch->constant[ALIGNED] = nest_vectorize(&nest, shorts, 8);
    const bool words = launch->constant[ALIGNED] || nest_vectorize(&nest, shorts, 2);
    launch->constant[DST_TYPE] = launch->constant[SRC0_TYPE] =
        words ? QMAT_TYPE_F32 : QMAT_TYPE_F16;
    return record_nest(launch, &nest);
}

static enum qmat_status record_items(void *list, const struct qmat_node_op *op, struct nest *nest,
                                     const struct Params *params)
{
    const struct qmat_operand *dst = op->dst, *src = op->src[0];
    struct launch launch = launch_begin(list, &copy, op);
    launch.params = params;
    launch.params_bytes = sizeof *params;
    const uint64_t bytes[NEST_OPERANDS] = {item_bytes(dst), item_bytes(src)};
    if (dst->type == src->type)
        return record_bytes(&launch, nest, bytes[0]);
    if (is_quantized(dst)) {
        /* A thread takes a whole block, so small workgroups spread the work over more SMs. */
        launch.kernel = &quantize;
        launch.constant[THREADS] = 64;
        launch.constant[ALIGNED] = !is_quantized(src) && nest_is_aligned(nest, 1, 4 * bytes[1]);
    } else if (is_quantized(src)) {
        launch.threads_per_item = QUADS_PER_BLOCK;
        launch.constant[ALIGNED] = nest_is_aligned(nest, 0, 4 * bytes[0]);
    } else {
        launch.constant[ALIGNED] = nest_vectorize(nest, bytes, 4);
    }
    return record_nest(&launch, nest);
}

enum qmat_status record_indexed_rows(void *list, const struct qmat_node_op *op)
{
    /* In the nest, the indexed operand stays at its first row, and the indices repeat along a row.
     */
    const size_t indexed = op->opcode == QMAT_NODE_GET_ROWS ? 1 : 0;
    struct qmat_operand side[] = {in_items(op, op->dst), in_items(op, op->src[0])};
    const struct Params params = {.row_stride = side[indexed].stride[1],
                                  .rows = (uint32_t) side[indexed].shape[1]};
    side[indexed].shape[1] = side[1 - indexed].shape[1];
    side[indexed].stride[1] = 0;
    struct qmat_operand indices = *op->src[1];
    indices.shape[0] = 1;
    for (size_t i = 1; i < QMAT_MAX_DIMS; i++) {
        indices.shape[i] = op->src[1]->shape[i - 1];
        indices.stride[i] = op->src[1]->stride[i - 1];
    }
    struct nest nest = {0};
    nest.kernel_stride[indexed] = params.row_stride;
    nest_add_operands(&nest, (const struct qmat_operand *[]){&side[0], &side[1], &indices, NULL},
                      0);
    return record_items(list, op, &nest, &params);
}

/* The loop along which the source is contiguous, where that is not the result's innermost; or 0. */
static size_t find_transposed_loop(const struct qmat_node_op *op, const struct nest *nest)
{
    const uint64_t bytes = item_bytes(op->src[0]);
    const struct loop *inner = &nest->loop[0];
    if (is_quantized(op->dst) || is_quantized(op->src[0]) || bytes > sizeof(uint32_t) ||
        (op->src[0]->type == QMAT_TYPE_I32 && op->dst->type != QMAT_TYPE_I32) ||
        inner->length < MIN_TRANSPOSE || inner->stride[0] != item_bytes(op->dst) ||
        inner->stride[1] == bytes)
        return 0;
    for (size_t i = 1; i < nest->depth; i++)
        if (nest->loop[i].stride[1] == bytes && nest->loop[i].length >= MIN_TRANSPOSE)
            return i;
    return 0;
}

static enum qmat_status record_paired(void *list, const struct qmat_node_op *op, struct nest *nest)
{
    nest_sort(nest);
    const size_t along = find_transposed_loop(op, nest);
    if (along) {
        struct nest matrices = *nest;
        const struct loop columns = nest_remove(&matrices, along);
        const struct loop rows = nest_remove(&matrices, 0);
        const struct Params params = {rows.stride[1], columns.stride[0], (uint32_t) rows.length,
                                      (uint32_t) columns.length};
        struct launch launch = launch_begin(list, &transpose, op);
        launch.params = &params;
        launch.params_bytes = sizeof params;
        launch.constant[THREADS] = 128;
        launch.threads_per_item = howmany(rows.length, TRANSPOSE_TILE) *
                                  howmany(columns.length, TRANSPOSE_TILE) *
                                  launch.constant[THREADS];
        if (launch.threads_per_item <= launch_max_threads(&launch))
            return record_nest(&launch, &matrices);
    }
    return record_items(list, op, nest, &(struct Params){0});
}

/* The items of one operand, in order. */
static struct nest walk(const struct qmat_operand *items)
{
    struct nest nest = {0};
    nest_add_operands(&nest, (const struct qmat_operand *[]){items, NULL, NULL, NULL}, 0);
    return nest;
}

/* Splits the loops of two walks until they match. That fails for views such as 2 x 3 and 3 x 2. */
static bool pair_up(struct nest dst, struct nest src, struct nest *nest)
{
    *nest = (struct nest){.address = {dst.address[0], src.address[0]}};
    struct nest *sides[] = {&dst, &src};
    while (dst.depth > 0) {
        const uint64_t length = MIN(dst.loop[0].length, src.loop[0].length);
        nest_add(nest, (struct loop){length, {dst.loop[0].stride[0], src.loop[0].stride[0]}});
        for (size_t i = 0; i < 2; i++) {
            struct loop *loop = &sides[i]->loop[0];
            if (loop->length % length != 0)
                return false;
            loop->length /= length;
            loop->stride[0] *= length;
            if (loop->length == 1)
                nest_remove(sides[i], 0);
        }
    }
    return true;
}

enum qmat_status record_copy(void *list, const struct qmat_node_op *op)
{
    const struct qmat_operand dst = in_items(op, op->dst), src = in_items(op, op->src[0]);
    struct nest nest;
    if (pair_up(walk(&dst), walk(&src), &nest))
        return record_paired(list, op, &nest);

    /* Any walk pairs up with a contiguous one, so go through a contiguous copy of the source. */
    struct qmat_node_op gather = *op;
    gather.dst = op->src[0];
    const struct qmat_operand own_items = in_items(&gather, op->src[0]);
    const uint64_t rows = src.shape[1] * src.shape[2] * src.shape[3];
    const uint64_t bytes = rows * own_items.shape[0] * item_bytes(&src);
    struct nest scratch = {.depth = 1, .loop = {{bytes / item_bytes(&src), {item_bytes(&src)}}}};
    TRY(qmat_vk_scratch(list, bytes, &scratch.address[0]));
    pair_up(scratch, walk(&own_items), &nest);
    TRY(record_paired(list, &gather, &nest));
    qmat_vk_barrier(list);
    scratch.loop[0] = (struct loop){rows * src.shape[0], {bytes / (rows * src.shape[0])}};
    pair_up(walk(&dst), scratch, &nest);
    return record_paired(list, op, &nest);
}
