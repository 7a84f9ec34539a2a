/* Launches recurrence.comp: ssm_scan and gated_delta_net. */
#include "core/common/recurrence.h"
#include "shaders/node/nodes.h"
#include "shaders/node/row_reduce.h"

#include "interface.h"

#include <math.h>

#define MAX_DK 512
#define MAX_ROWS (1 << 24) /* of the state of one sequence */
#define WORKGROUP 128

enum {
    FOR_EACH_RECURRENCE_CONSTANT(NODE_CONSTANT_ID) RECURRENCE_CONSTANT_COUNT
};

static const uint32_t spirv[] = {
#include "shaders/recurrence/recurrence.spv.inc"
};
static const struct shader shader = SHADER("recurrence", spirv);

enum qmat_status recurrence_fits(const qmat_vk *vk, const struct qmat_node_op *op)
{
    (void) vk;
    const uint64_t *state = op->dst2->shape;
    if (state[0] > MAX_DK || state[1] * state[2] > MAX_ROWS)
        return FAIL(QMAT_UNSUPPORTED, "it takes states of at most %d rows of %d", MAX_ROWS, MAX_DK);
    for (size_t i = 0; i < TOKEN_SOURCES; i++)
        if ((op->src[i]->stride[1] | op->src[i]->stride[2]) > UINT32_MAX)
            return FAIL(QMAT_UNSUPPORTED, "it takes no heads or tokens that are 4 GiB apart");
    return QMAT_OK;
}

/* A token's reduction has a step for each doubling of the thread group, so that is small: 8 threads
 * with 16 elements each for a row of 128. A model's 4096 rows are then 8 warps for each of an
 * H100's SMs. Mamba's rows of 16 take an exponential for each element, and get 4 threads. */
static void plan(struct launch *launch, const struct qmat_node_op *op)
{
    const uint32_t dk = (uint32_t) op->dst2->shape[0], quads = power_of_2_above(howmany(dk, 4));
    const uint32_t row_threads = MAX(MIN(quads, 8), quads / 4);
    const struct qmat_operand *const *src = op->src;
    uint32_t *constant = launch->constant;
    constant[THREADS] = MIN(plan_subgroups(launch), WORKGROUP);
    constant[ROW_THREADS] = row_threads;
    constant[UNROLL] = howmany(dk, 4 * row_threads);
    constant[DK] = dk;
    constant[DV] = (uint32_t) op->dst->shape[0];
    constant[HEADS] = (uint32_t) op->dst->shape[1];
    constant[KEY_HEADS] = (uint32_t) src[STATE_KEYS]->shape[1];
    constant[DECAYS] = (uint32_t) src[STATE_DECAYS]->shape[0];
    constant[ALIGNED] = is_aligned(src[STATE_KEYS], 16) && is_aligned(src[STATE_QUERIES], 16) &&
                        (constant[DECAYS] == 1 || is_aligned(src[STATE_DECAYS], 16)) &&
                        is_aligned(src[STATE_SLOTS], 16) && is_aligned(op->dst2, 16);
}

/* 0 for a scan's A. With one token, the sequences take the tokens' place. */
static uint64_t token_stride(const struct qmat_operand *tensor)
{
    return tensor->shape[2] > 1 ? tensor->stride[2] : tensor->shape[3] > 1 ? tensor->stride[3] : 0;
}

static uint64_t sequence_stride(const struct qmat_operand *tensor)
{
    return tensor->shape[3] > 1 ? tensor->stride[3] : 0;
}

/* The push constants have no room for the strides of sequences. llama.cpp's follow each other. */
static bool sequences_are_adjacent(const struct qmat_node_op *op)
{
    const uint64_t *y = op->dst->shape;
    bool adjacent = op->dst->stride[3] == y[0] * y[1] * y[2] * sizeof(float);
    for (size_t i = 0; i < TOKEN_SOURCES; i++)
        adjacent &= token_stride(op->src[i]) <= UINT32_MAX &&
                    sequence_stride(op->src[i]) == token_stride(op->src[i]) * y[2];
    return adjacent;
}

static uint64_t sequence_address(const struct qmat_operand *tensor, uint64_t sequence)
{
    return qmat_vk_address(tensor) + sequence * sequence_stride(tensor);
}

static struct Params params_of(const struct qmat_node_op *op, uint64_t first, uint64_t sequences)
{
    const struct qmat_operand *ids = op->src[STATE_IDS], *slots = op->src[STATE_SLOTS];
    const uint64_t *state = op->dst2->shape;
    struct Params params = {
        .states = sequence_address(slots, ids ? 0 : first),
        .ids = ids ? qmat_vk_address(ids) + first * sizeof(int32_t) : 0,
        .y = sequence_address(op->dst, first),
        .new_states = sequence_address(op->dst2, first),
        .tokens = (uint32_t) op->dst->shape[2],
        .rows = (uint32_t) (state[1] * state[2] * sequences),
        .slots = (uint32_t) slots->shape[3],
        .scale = (float) (1 / sqrt((double) state[0])),
    };
    for (size_t i = 0; i < TOKEN_SOURCES; i++)
        params.source[i] = (struct TokenSource){sequence_address(op->src[i], first),
                                                (uint32_t) op->src[i]->stride[1],
                                                (uint32_t) token_stride(op->src[i])};
    return params;
}

enum qmat_status record_recurrence(void *list, const struct qmat_node_op *op)
{
    struct launch launch = launch_begin(list, NULL, op);
    plan(&launch, op);
    const uint32_t *constant = launch.constant;
    const uint64_t sequences = op->dst->shape[3], step = sequences_are_adjacent(op) ? sequences : 1;
    for (uint64_t first = 0; first < sequences; first += step) {
        const struct Params params = params_of(op, first, step);
        const uint64_t threads = (uint64_t) params.rows * constant[ROW_THREADS];
        const struct dispatch pass = {&shader,
                                      howmany(threads, constant[THREADS]),
                                      constant,
                                      RECURRENCE_CONSTANT_COUNT,
                                      constant[SUBGROUP],
                                      false};
        TRY(record_dispatches(list, &pass, 1,
                              &(struct push){.data = &params, .bytes = sizeof params}));
    }
    return QMAT_OK;
}
