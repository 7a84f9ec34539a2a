/* A fused product becomes up to three things: a node for the norm; the products, each with as many
 * steps of its epilogue as its plugin fuses; and nodes for the other steps. Values in between are
 * f32, in temporaries of the list. */
#include "lower_fused.h"

#include "core/selection/select.h"

/* In the order in which they apply. */
enum step {
    STEP_BIAS,
    STEP_GATE,
    STEP_ROPE,
    STEP_RESIDUAL,
    STEP_STORE, /* by indices, or in another type than f32 */
    STEPS,
};

/* What is left of an output behind its plugin. */
struct tail {
    enum step first, end; /* the steps for nodes are among these */
    struct qmat_tensor value, gate;
};

struct lowering {
    qmat_list *list; /* NULL in a dry run */
    const struct fused *whole;
    struct fused head; /* the part for plugins of products */
    struct tail tails[QMAT_MAX_FUSED_OUTPUTS];
    struct qmat_tensor x;
    size_t temporaries;
    bool has_recorded;
};

static bool has_step(const struct qmat_fused_output *output, enum step step)
{
    const bool present[STEPS] = {
        [STEP_BIAS] = output->bias,
        [STEP_GATE] = output->gate,
        [STEP_ROPE] = output->rope,
        [STEP_RESIDUAL] = output->residual,
        [STEP_STORE] = output->indices || output->y->type != QMAT_TYPE_F32,
    };
    return present[step];
}

/* One past the last of the steps before `end` that the output has; 0 if it has none. */
static enum step end_of_steps(const struct qmat_fused_output *output, enum step end)
{
    while (end > 0 && !has_step(output, end - 1))
        end--;
    return end;
}

/* The product and the steps before `end`, with their result in `y`. */
static struct qmat_fused_output truncated(const struct qmat_fused_output *output, enum step end,
                                          const struct qmat_tensor *y)
{
    struct qmat_fused_output part = {.size = sizeof part, .weights = output->weights, .y = y};
    if (end > STEP_BIAS)
        part.bias = output->bias;
    if (end > STEP_GATE) {
        part.gate = output->gate;
        part.gate_bias = output->gate_bias;
        part.activation = output->activation;
    }
    if (end > STEP_ROPE) {
        part.rope = output->rope;
        part.head_size = output->head_size;
        part.positions = output->positions;
        part.factors = output->factors;
    }
    if (end > STEP_RESIDUAL)
        part.residual = output->residual;
    return part;
}

static struct qmat_tensor dense_tensor(uint64_t length, uint64_t n)
{
    return *QMAT_PARAMS(qmat_tensor, .type = QMAT_TYPE_F32, .dims = 2, .shape = {length, n});
}

static enum qmat_status allocate(struct lowering *it, struct qmat_tensor *tensor)
{
    if (!it->list)
        return QMAT_OK;
    return qmat_list_temporary(it->list, it->temporaries++,
                               tensor->shape[0] * tensor->shape[1] * sizeof(float),
                               &tensor->buffer);
}

/* Parts */

static enum qmat_status note(struct lowering *it, enum qmat_status status)
{
    it->has_recorded |= it->list && status == QMAT_OK;
    return status;
}

static enum qmat_status add_node(struct lowering *it, struct qmat_node node)
{
    node.size = sizeof node;
    node.precision = it->whole->precision;
    return note(it, it->list ? qmat_list_node(it->list, &node)
                             : qmat_device_supports_node(it->whole->device, &node));
}

#define NODE(OPCODE, DST, PARAMS, ...)                            \
    add_node(it, (struct qmat_node){.opcode = QMAT_NODE_##OPCODE, \
                                    .dst = (DST),                 \
                                    .params = (PARAMS),           \
                                    .src = {__VA_ARGS__}})

static enum qmat_status add_product(struct lowering *it, const qmat_weights *weights,
                                    const struct qmat_tensor *y)
{
    if (!it->list)
        return QMAT_OK;
    return note(it, qmat_list_mul_mat(it->list,
                                      QMAT_PARAMS(qmat_mul_mat, .weights = weights, .x = it->head.x,
                                                  .y = y, .precision = it->head.precision)));
}

static enum qmat_status add_fused(struct lowering *it, const struct fused *part)
{
    return it->list ? note(it, qmat_record_fused(it->list, part)) : QMAT_OK;
}

static enum qmat_status can_fuse(const struct lowering *it, const struct fused *part, bool *can)
{
    *can = qmat_setting_get(part->device, "core.fusion", 1) && qmat_fused_is_accepted(part);
    for (size_t i = 0; i < 2 * part->count && *can; i++) {
        const qmat_weights *weights = fused_weights(part, i);
        if (weights)
            TRY(qmat_verify_fused(part->device, FUSION_PRODUCTS, fused_offer(part, i),
                                  weights->offer, it->list, can));
    }
    return QMAT_OK;
}

/* One output, without the norm. */
static struct fused alone(const struct fused *head, size_t index)
{
    return (struct fused){.device = head->device,
                          .precision = head->precision,
                          .n = head->n,
                          .x = head->x,
                          .outputs = {head->outputs[index]},
                          .count = 1,
                          .partials = {{head->partials[index][0], head->partials[index][1]}}};
}

/* A partial implementation that would serve a matrix as a plain product keeps it. Otherwise the
 * fused kernels of the weights' own plugin would bypass it in nearly every op of a model. */
static enum qmat_status find_partial(struct lowering *it, size_t matrix)
{
    struct fused *head = &it->head;
    const struct qmat_fused_output *output = &head->outputs[matrix / 2];
    const qmat_weights *weights = fused_weights(head, matrix);
    if (!weights || !qmat_has_partial_above(head->device, weights->offer, QMAT_OP_MUL_MAT))
        return QMAT_OK;
    const uint64_t k = weights->info.shape[0], m = weights->info.shape[1];
    const struct qmat_tensor normed = dense_tensor(k, head->n), value = dense_tensor(m, head->n);
    struct qmat_operand w = {sizeof w, .type = weights->info.type, .shape = {k, m, 1, 1}}, x, y;
    TRY(qmat_import_tensor("x", head->device, head->norm ? &normed : head->x, TENSOR_NO_BUFFER, &x,
                           &(struct access){0}));
    TRY(qmat_import_tensor("y", head->device, end_of_steps(output, STEPS) ? &value : output->y,
                           TENSOR_NO_BUFFER, &y, &(struct access){0}));
    struct selected_op selected = {QMAT_PARAMS(qmat_op, .kind = QMAT_OP_MUL_MAT,
                                               .precision = head->precision, .w = &w, .x = &x,
                                               .y = &y),
                                   weights, weights->offer};
    TRY(qmat_select_partial(head->device, &selected, it->list));
    head->partials[matrix / 2][matrix % 2] = selected.offer;
    return QMAT_OK;
}

/* Takes steps off the end of an epilogue until its plugin accepts the rest. */
static enum qmat_status split_output(struct lowering *it, size_t index)
{
    const struct qmat_fused_output *output = &it->whole->outputs[index];
    struct tail *tail = &it->tails[index];
    tail->value = tail->gate = dense_tensor(output->weights->info.shape[1], it->head.n);
    tail->first = tail->end = end_of_steps(output, STEPS);
    while (tail->first > 0) {
        bool can;
        const struct fused part = alone(&it->head, index);
        TRY(can_fuse(it, &part, &can));
        if (can)
            break;
        tail->first = end_of_steps(output, tail->first - 1);
        it->head.outputs[index] = truncated(output, tail->first, &tail->value);
    }
    if (tail->first < tail->end)
        TRY(allocate(it, &tail->value));
    return output->gate && tail->first <= STEP_GATE ? allocate(it, &tail->gate) : QMAT_OK;
}

/* Norms x into a temporary, or else copies it there. */
static enum qmat_status move_x(struct lowering *it)
{
    struct fused *head = &it->head;
    it->x = dense_tensor(head->outputs[0].weights->info.shape[0], head->n);
    TRY(allocate(it, &it->x));
    TRY(head->norm ? NODE(RMS_NORM, &it->x, head->norm, head->x, head->norm_weight)
                   : NODE(COPY, &it->x, NULL, head->x));
    head->x = &it->x;
    head->norm = NULL;
    head->norm_weight = NULL;
    return QMAT_OK;
}

static enum qmat_status add_products(struct lowering *it)
{
    /* A gate that is not fused is a product of its own, and needs the normed x in memory. */
    bool needs_x = false;
    for (size_t i = 0; i < it->head.count; i++)
        needs_x |= it->head.norm && it->whole->outputs[i].gate && !it->head.outputs[i].gate;
    bool together = false;
    if (!needs_x)
        TRY(can_fuse(it, &it->head, &together));
    if (!together && it->head.norm) {
        TRY(move_x(it));
        TRY(can_fuse(it, &it->head, &together));
    }
    if (together)
        TRY(add_fused(it, &it->head));

    for (size_t i = 0; i < it->head.count; i++) {
        const struct fused part = alone(&it->head, i);
        if (!together)
            TRY(it->tails[i].first > 0 ? add_fused(it, &part)
                                       : add_product(it, part.outputs->weights, part.outputs->y));
        if (it->whole->outputs[i].gate && !part.outputs->gate)
            TRY(add_product(it, it->whole->outputs[i].gate, &it->tails[i].gate));
    }
    return QMAT_OK;
}

/* [m, n] as [head_size, heads, n]. */
static struct qmat_tensor as_heads(const struct qmat_tensor *tensor, uint64_t head_size, uint64_t n)
{
    return *QMAT_PARAMS(qmat_tensor, .buffer = tensor->buffer, .offset = tensor->offset,
                        .type = tensor->type, .dims = 3,
                        .shape = {head_size, tensor->shape[0] / head_size, n},
                        .stride = {[2] = tensor->dims > 1 ? tensor->stride[1] : 0});
}

static enum qmat_status add_step(struct lowering *it, size_t index, enum step step)
{
    const struct qmat_fused_output *output = &it->whole->outputs[index];
    const struct tail *tail = &it->tails[index];
    const struct qmat_tensor *value = &tail->value, *to = step + 1 == tail->end ? output->y : value;
    if (step == STEP_BIAS && output->gate_bias && tail->first <= STEP_GATE)
        TRY(NODE(ADD, &tail->gate, NULL, &tail->gate, output->gate_bias));
    if (step < tail->first || !has_step(output, step))
        return QMAT_OK;
    if (step == STEP_GATE)
        return NODE(GLU, to, output->activation, &tail->gate, value);
    if (step == STEP_ROPE) {
        const struct qmat_tensor from = as_heads(value, output->head_size, it->head.n);
        const struct qmat_tensor heads = as_heads(to, output->head_size, it->head.n);
        return NODE(ROPE, &heads, output->rope, &from, output->positions, output->factors);
    }
    if (step == STEP_STORE)
        return output->indices ? NODE(SET_ROWS, to, NULL, value, output->indices)
                               : NODE(COPY, to, NULL, value);
    return NODE(ADD, to, NULL, value, step == STEP_BIAS ? output->bias : output->residual);
}

static enum qmat_status lower(struct lowering *it, bool moves_x)
{
    if (moves_x)
        TRY(move_x(it));
    for (size_t i = 0; i < 2 * it->head.count; i++)
        TRY(find_partial(it, i));
    for (size_t i = 0; i < it->head.count; i++)
        TRY(split_output(it, i));
    TRY(add_products(it));
    /* Step by step, so that the outputs share their barriers. */
    for (enum step step = 0; step < STEPS; step++)
        for (size_t i = 0; i < it->head.count; i++)
            TRY(add_step(it, i, step));
    return QMAT_OK;
}

enum qmat_status qmat_lower_fused(qmat_list *list, const struct fused *fused, bool moves_x)
{
    struct lowering it = {.list = list, .whole = fused, .head = *fused};
    const enum qmat_status status = lower(&it, moves_x);
    if (status == QMAT_OK || !list)
        return status;
    /* A refusal promises an unchanged list. */
    return qmat_list_after_recording(list, qmat_part_status(status, it.has_recorded));
}
