/* Lowers the ops of Mamba and of gated delta networks. */
#include "nodes.h"

/* The sources of qmat's recurrences. */
enum {
    VALUES,
    KEYS,
    QUERIES,
    STEPS,
    DECAYS,
    STATES,
    IDS,
};

const char *lower_ssm_conv(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_SSM_CONV, node, 2));
    return add_node(plan, &step);
}

static void keep_tokens(struct qmat_tensor *operand, uint64_t first, uint64_t count)
{
    operand->offset += first * operand->stride[2];
    operand->shape[2] = count;
}

/* ggml's result is y, and then the states after each of the last tokens, the latest first. Drafts
 * that are rejected go back to those. So each of these tokens ends a node, whose states the next
 * one starts from. The first parameter says how many there are; older ggmls have one. */
static const char *add_recurrence(struct plan *plan, struct step *whole,
                                  const struct ggml_tensor *node)
{
    const uint64_t *x = whole->src[VALUES].shape, dk = whole->src[KEYS].shape[0];
    const uint64_t snapshots = MAX(node->op_params[0], 1), tokens = x[2];
    const uint64_t token_bytes = x[0] * x[1] * sizeof(float);
    const uint64_t y_bytes = token_bytes * tokens * x[3], state_bytes = token_bytes * dk * x[3];
    if (node->type != GGML_TYPE_F32 || ggml_nbytes(node) != y_bytes + snapshots * state_bytes)
        return "its result has a layout that the back end does not handle";
    whole->dst2 = view_of(whole->dst, LENGTHS(dk, x[0], x[1], x[3]), NULL);
    whole->dst = view_of(whole->dst, x, LENGTHS(0, 0, token_bytes, token_bytes * tokens));

    for (uint64_t first = 0, end; first < tokens; first = end) {
        end = MAX(first, tokens - MIN(snapshots, tokens)) + 1;
        struct step step;
        memcpy(&step, whole, sizeof step);
        for (int i = VALUES; i <= (step.opcode == QMAT_NODE_SSM_SCAN ? STEPS : DECAYS); i++)
            keep_tokens(&step.src[i], first, end - first);
        keep_tokens(&step.dst, first, end - first);
        step.dst2.offset += y_bytes + (tokens - end) * state_bytes;
        LOWER(add_node(plan, &step));
        whole->src[STATES] = step.dst2;
        memset(&whole->src[IDS], 0, sizeof whole->src[IDS]);
    }
    return NULL;
}

const char *lower_ssm_scan(struct plan *plan, const struct ggml_tensor *node)
{
    static const int order[] = {STATES, VALUES, STEPS, DECAYS, KEYS, QUERIES, IDS};
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_SSM_SCAN, node, 0));
    for (size_t i = 0; i < sizeof order / sizeof *order; i++)
        LOWER(take_source(plan, node->src[i], &step.src[order[i]]));
    const struct ggml_tensor *dt = node->src[2];
    step.src[STEPS] = view_of(step.src[STEPS], LENGTHS(1, dt->ne[0], dt->ne[1], dt->ne[2]),
                              LENGTHS(0, dt->nb[0], dt->nb[1], dt->nb[2]));
    return add_recurrence(plan, &step, node);
}

const char *lower_gated_delta_net(struct plan *plan, const struct ggml_tensor *node)
{
    static const int order[] = {QUERIES, KEYS, VALUES, DECAYS, STEPS, STATES};
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_GATED_DELTA_NET, node, 0));
    for (size_t i = 0; i < sizeof order / sizeof *order; i++)
        LOWER(take_source(plan, node->src[i], &step.src[order[i]]));
    /* Older ggmls give the states any shape. */
    const int64_t *v = node->src[2]->ne;
    if (!ggml_is_contiguous(node->src[5]) ||
        ggml_nelements(node->src[5]) != v[0] * v[0] * v[1] * v[3])
        return "its states have a layout that the back end does not handle";
    step.src[STATES] = view_of(step.src[STATES], LENGTHS(v[0], v[0], v[1], v[3]), NULL);
    return add_recurrence(plan, &step, node);
}
