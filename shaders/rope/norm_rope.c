/* Launches norm_rope.comp. */
#include "shaders/node/nodes.h"
#include "shaders/node/row_reduce.h"

#include "launch.h"

static const uint32_t spirv[] = {
#include "shaders/rope/norm_rope.spv.inc"
};
static const struct shader shader = SHADER("norm_rope", spirv);

_Static_assert(sizeof(struct NormRopeParams) <= QMAT_VK_MAX_ARGUMENT_BYTES, "too many arguments");
_Static_assert(ROPE_CONSTANT_COUNT <= MAX_NODE_CONSTANTS, "too many constants");

#define HEAD_THREADS 32
#define GROUP_THREADS 128
#define MAX_THREAD_SLOTS 8 /* in all of its heads */
#define MAX_HEAD (UINT64_C(2) * HEAD_THREADS * MAX_THREAD_SLOTS)

enum {
    POSITIONS = 1,
    FACTORS,
    WEIGHT,
    INDICES
};

static uint32_t thread_slots(const struct qmat_node_op *op)
{
    return howmany(op->dst->shape[0], UINT64_C(2) * HEAD_THREADS);
}

/* A thread's heads are reduced one after another, so sharing pays later than in rope. */
static uint32_t thread_heads(const struct qmat_node_op *op)
{
    return rope_heads_per_thread(op, UINT64_C(2) * thread_slots(op),
                                 MAX_THREAD_SLOTS / thread_slots(op));
}

enum qmat_status norm_rope_fits(const qmat_vk *vk, const struct qmat_node_op *op)
{
    const struct qmat_operand *x = op->src[0], *y = op->dst;
    if (y->shape[0] > MAX_HEAD || HEAD_THREADS > max_reduce_threads(qmat_vk_get_info(vk)))
        return FAIL(QMAT_UNSUPPORTED, "a head of %" PRIu64 " channels is too long", y->shape[0]);
    if ((x->stride[1] | x->stride[2] | y->stride[1] | y->stride[2] |
         op->src[POSITIONS]->stride[1]) > UINT32_MAX)
        return FAIL(QMAT_UNSUPPORTED, "norm_rope takes no stride of 4 GiB or more");
    uint32_t axes[3];
    return fold_grid(qmat_vk_get_info(vk), x->shape[1] * x->shape[2], axes);
}

static struct NormRopeParams params_of(const struct qmat_node_op *op, uint32_t heads)
{
    const struct qmat_rope_params *rope = op->params;
    const struct qmat_operand *x = op->src[0], *y = op->dst, *indices = op->src[INDICES];
    return (struct NormRopeParams){
        .src = qmat_vk_address(x),
        .dst = qmat_vk_address(y),
        .positions = qmat_vk_address(op->src[POSITIONS]),
        .factors = address_or_0(op->src[FACTORS]),
        .weight = address_or_0(op->src[WEIGHT]),
        .indices = address_or_0(indices) | (indices && indices->type == QMAT_TYPE_I64),
        .dst_head_stride = (uint32_t) y->stride[1],
        .src_head_stride = (uint32_t) x->stride[1],
        .dst_token_stride = (uint32_t) y->stride[2],
        .src_token_stride = (uint32_t) x->stride[2],
        .items = (uint32_t) (x->shape[1] / heads * x->shape[2]),
        .token_items = (uint32_t) (x->shape[1] / heads),
        .dst_rows = (uint32_t) y->shape[2],
        .row_length = (uint32_t) x->shape[0],
        .pairs = rope->dims / 2,
        .section_stride = (uint32_t) (op->src[POSITIONS]->stride[1] / sizeof(int32_t)),
        .epsilon = (float) rope->epsilon,
        .magnitude = rope->magnitude,
    };
}

enum qmat_status record_norm_rope(void *list, const struct qmat_node_op *op)
{
    const uint32_t heads = thread_heads(op);
    struct NormRopeParams params = params_of(op, heads);
    TRY(rope_frequencies(list, op->params, &params.frequencies));
    struct launch launch = launch_begin(list, NULL, op);
    uint32_t *constant = launch.constant;
    rope_constants(&launch, op->params);
    constant[THREADS] = MIN(GROUP_THREADS, plan_subgroups(&launch));
    constant[ROW_THREADS] = HEAD_THREADS;
    constant[UNROLL] = heads;
    constant[THREAD_SLOTS] = thread_slots(op);
    constant[WEIGHT_TYPE] = op->src[WEIGHT] ? (uint32_t) op->src[WEIGHT]->type : ABSENT;
    const struct dispatch pass = {
        &shader,
        howmany((uint64_t) params.items * HEAD_THREADS, constant[THREADS]),
        constant,
        launch.constant_count,
        constant[SUBGROUP],
        false};
    return record_dispatches(list, &pass, 1,
                             &(struct push){.data = &params, .bytes = sizeof params});
}
