#include "node.h"

#include "core/common/node_params.h"
#include "encode.h"
#include "runtimes/cpu/queue.h"

#include <string.h>

enum {
    MAX_TASKS = 64,
    ELEMENTS_PER_TASK = 1 << 14, /* fewer are not worth waking a thread */
};

struct kernel {
    cpu_row_fn *row;
    size_t sources, params_bytes;
};

static const struct kernel kernels[] = {
    [QMAT_NODE_COPY] = {cpu_copy, 1, 0},
    [QMAT_NODE_GET_ROWS] = {cpu_get_rows, 2, 0},
    [QMAT_NODE_SET_ROWS] = {cpu_set_rows, 2, 0},
    [QMAT_NODE_ADD] = {cpu_binary, 2, 0},
    [QMAT_NODE_MUL] = {cpu_binary, 2, 0},
    [QMAT_NODE_SCALE] = {cpu_scale, 1, sizeof(struct qmat_scale_params)},
    [QMAT_NODE_ACTIVATION] = {cpu_activation, 1, sizeof(struct qmat_activation_params)},
    [QMAT_NODE_GLU] = {cpu_activation, 2, sizeof(struct qmat_activation_params)},
    [QMAT_NODE_RMS_NORM] = {cpu_norm, 3, sizeof(struct qmat_norm_params)},
    [QMAT_NODE_LAYER_NORM] = {cpu_norm, 3, sizeof(struct qmat_norm_params)},
    [QMAT_NODE_ROPE] = {cpu_rope, 3, sizeof(struct qmat_rope_params)},
    [QMAT_NODE_SOFTMAX] = {cpu_softmax, 3, sizeof(struct qmat_softmax_params)},
    [QMAT_NODE_ATTENTION] = {cpu_attention, 5, sizeof(struct qmat_softmax_params)},
    [QMAT_NODE_SUB] = {cpu_binary, 2, 0},
    [QMAT_NODE_DIV] = {cpu_binary, 2, 0},
    [QMAT_NODE_ADD_ID] = {cpu_add_id, 3, 0},
    [QMAT_NODE_L2_NORM] = {cpu_norm, 3, sizeof(struct qmat_norm_params)},
    [QMAT_NODE_REDUCE] = {cpu_reduce, 1, sizeof(struct qmat_reduce_params)},
    [QMAT_NODE_TOP_K] = {cpu_top_k, 1, 0},
    [QMAT_NODE_ROUTER] = {cpu_router, 2, sizeof(struct qmat_router_params)},
    [QMAT_NODE_SSM_CONV] = {cpu_ssm_conv, 2, 0},
    [QMAT_NODE_SSM_SCAN] = {cpu_recurrence, 7, 0},
    [QMAT_NODE_GATED_DELTA_NET] = {cpu_recurrence, 7, 0},
    [QMAT_NODE_WEIGHTED_SUM] = {cpu_weighted_sum, 3, 0},
    [QMAT_NODE_NORM_ROPE] = {cpu_norm_rope, 5, sizeof(struct qmat_rope_params)},
};

struct cpu_index cpu_index_of(const struct qmat_operand *tensor, uint64_t row)
{
    const uint64_t outer = row / tensor->shape[1];
    return (struct cpu_index){row % tensor->shape[1], outer % tensor->shape[2],
                              outer / tensor->shape[2]};
}

char *cpu_repeated_row(const struct qmat_operand *tensor, struct cpu_index at)
{
    return cpu_row(tensor, at.i1 % tensor->shape[1], at.i2 % tensor->shape[2],
                   at.i3 % tensor->shape[3]);
}

static bool is_adjacent(const struct qmat_operand *tensor)
{
    return tensor->stride[0] == qmat_type_get(tensor->type)->block_bytes;
}

void cpu_load(const struct qmat_operand *tensor, const char *bytes, size_t count, float *values)
{
    const size_t run = is_adjacent(tensor) ? count : 1;
    for (size_t i = 0; i < count; i += run)
        (void) qmat_decode(tensor->type, bytes + i * tensor->stride[0], run, values + i);
}

void cpu_store(const struct qmat_operand *tensor, const float *values, size_t count, char *bytes)
{
    const size_t run = is_adjacent(tensor) ? count : 1;
    for (size_t i = 0; i < count; i += run)
        cpu_encode(tensor->type, values + i, run, bytes + i * tensor->stride[0]);
}

void cpu_load_row(const struct qmat_operand *tensor, struct cpu_index at, float *values)
{
    cpu_load(tensor, cpu_repeated_row(tensor, at), tensor->shape[0], values);
}

void cpu_store_row(const struct qmat_operand *tensor, struct cpu_index at, const float *values)
{
    cpu_store(tensor, values, tensor->shape[0], cpu_repeated_row(tensor, at));
}

/* Each task takes a run of rows, and has temporaries of its own in the list's scratch memory. */
struct command {
    struct cpu_node node;
    struct qmat_operand domain; /* whose rows are gone through */
    uint64_t rows, tasks;
    uint64_t temporary_floats;
    float *scratch;
};

static void run_task(const void *data, size_t task)
{
    const struct command *command = data;
    float *temporary[CPU_TEMPORARIES];
    for (size_t i = 0; i < CPU_TEMPORARIES; i++)
        temporary[i] = command->scratch + (task * CPU_TEMPORARIES + i) * command->temporary_floats;
    const uint64_t end = command->rows * (task + 1) / command->tasks;
    for (uint64_t row = command->rows * task / command->tasks; row < end; row++)
        kernels[command->node.opcode].row(&command->node, cpu_index_of(&command->domain, row),
                                          temporary);
}

static void run_node(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    struct command command = *(const struct command *) arguments;
    command.scratch = scratch;
    cpu_pool_for(pool, command.tasks, run_task, &command);
}

static const struct qmat_operand *domain_of(const struct qmat_node_op *op)
{
    if (kernels[op->opcode].row == cpu_recurrence)
        return op->dst2;
    return op->opcode == QMAT_NODE_SET_ROWS || op->opcode == QMAT_NODE_NORM_ROPE ? op->src[0]
                                                                                 : op->dst;
}

enum qmat_status cpu_record_node(const struct qmat_node_impl *impl, void *list,
                                 const struct qmat_node_op *op)
{
    (void) impl;
    struct command command = {.node = {.opcode = op->opcode, .dst = *op->dst},
                              .domain = *domain_of(op)};
    if (op->dst2)
        command.node.dst2 = *op->dst2;
    for (size_t i = 0; i < QMAT_MAX_SOURCES; i++)
        if (op->src[i])
            command.node.src[i] = *op->src[i];
    if (op->params)
        memcpy(&command.node.params, op->params, kernels[op->opcode].params_bytes);

    const uint64_t *shape = command.domain.shape;
    uint64_t row_work = MAX(shape[0], op->src[0]->shape[0]), length = 2 * row_work;
    if (op->opcode == QMAT_NODE_ATTENTION) {
        length = MAX(length, op->src[1]->shape[1]);
        row_work *= op->src[1]->shape[1];
    } else if (kernels[op->opcode].row == cpu_recurrence) {
        row_work *= op->dst->shape[2];
    }
    command.rows = shape[1] * shape[2] * shape[3];
    command.tasks = MIN(howmany(command.rows, howmany(ELEMENTS_PER_TASK, row_work)), MAX_TASKS);
    command.temporary_floats = roundup(length, 16);
    return cpu_list_add(list, run_node, &command, sizeof command,
                        command.tasks * CPU_TEMPORARIES * command.temporary_floats * sizeof(float));
}

static enum qmat_status accepts(const struct qmat_node_impl *impl, void *handle,
                                const struct qmat_node_op *op)
{
    (void) impl, (void) handle;
    TRY(node_params_are_known(op, kernels[op->opcode].params_bytes));
    TRY(node_modes_are_known(op));
    for (size_t i = kernels[op->opcode].sources; i < QMAT_MAX_SOURCES; i++)
        if (op->src[i])
            return FAIL(QMAT_UNSUPPORTED, "the node has a source that is newer than the plugin");
    if (op->opcode != QMAT_NODE_TOP_K && op->dst->type != op->src[0]->type &&
        !cpu_can_encode(op->dst->type))
        return FAIL(QMAT_UNSUPPORTED, "it cannot quantize to %s",
                    qmat_type_get(op->dst->type)->name);
    return QMAT_OK;
}

enum qmat_status cpu_offer_nodes(struct qmat_probe *probe)
{
    for (size_t opcode = QMAT_NODE_COPY; opcode < COUNT(kernels); opcode++)
        TRY(qmat_offer_node(probe, QMAT_PARAMS(qmat_node_impl, .opcode = (enum qmat_opcode) opcode,
                                               .rank = QMAT_RANK_GENERIC,
                                               .kernels = "row by row, sums in f64",
                                               .accepts = accepts, .record = cpu_record_node)));
    return QMAT_OK;
}
