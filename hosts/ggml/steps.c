/* The parts that lowering builds with: operands, temporaries and checked steps. */
#include "plan.h"

#include <string.h>

enum {
    TEMPORARY_ALIGNMENT = 256,
};

void init_step(struct step *step, enum step_kind kind, enum qmat_opcode opcode)
{
    memset(step, 0, sizeof *step);
    step->kind = kind;
    step->opcode = opcode;
}

void add_step(struct plan *plan, const struct step *step)
{
    if (plan->dry)
        return;
    struct step *steps = with_room(plan->steps, plan->step_count, sizeof *steps);
    if (!steps) {
        plan->failed = true;
        return;
    }
    plan->steps = steps;
    memcpy(&steps[plan->step_count++], step, sizeof *step);
}

void add_store(struct plan *plan, struct store *store)
{
    for (size_t i = 0; i < plan->store_count; i++)
        if (plan->stores[i] == store)
            return;
    struct store **stores = with_room(plan->stores, plan->store_count, sizeof(struct store *));
    if (!stores) {
        plan->failed = true;
        return;
    }
    plan->stores = stores;
    stores[plan->store_count++] = store;
}

/* Operands */

static const char *take(struct plan *plan, const struct ggml_tensor *tensor, bool writing,
                        struct qmat_tensor *operand)
{
    if (!plan->adapter->shares_type[tensor->type])
        return "an operand has a type that qmat lacks";
    *operand = *QMAT_PARAMS(qmat_tensor, .type = (enum qmat_type) tensor->type,
                            .dims = QMAT_MAX_DIMS, .offset = tensor->view_offs);
    for (int i = 0; i < QMAT_MAX_DIMS; i++) {
        /* A dimension of length 1 may have any stride in ggml. A stride of 0 means "broadcast" to
         * ggml, and "contiguous" to qmat. */
        const bool strided = tensor->ne[i] > (i == 0 ? ggml_blck_size(tensor->type) : 1);
        if (strided && tensor->nb[i] == 0 && !ggml_is_empty(tensor))
            return "an operand has a stride of 0";
        operand->shape[i] = tensor->ne[i];
        operand->stride[i] = strided ? tensor->nb[i] : 0;
    }
    if (plan->dry)
        return NULL;

    struct store *store = store_of(plan->adapter, tensor);
    if (!store)
        return "an operand is in another back end's buffer";
    plan->failed |= !store_expose(store, tensor, writing) ||
                    !store_locate(store, range_of(tensor), &operand->buffer, &operand->offset);
    add_store(plan, store);
    return NULL;
}

const char *take_source(struct plan *plan, const struct ggml_tensor *tensor,
                        struct qmat_tensor *operand)
{
    return tensor ? take(plan, tensor, false, operand) : NULL;
}

const char *take_result(struct plan *plan, const struct ggml_tensor *node,
                        struct qmat_tensor *operand)
{
    return take(plan, node, true, operand);
}

uint64_t extent_of(const struct qmat_tensor *operand)
{
    if (!operand->size)
        return 0;
    const enum ggml_type type = (enum ggml_type) operand->type;
    uint64_t extent = ggml_type_size(type), contiguous = extent;
    for (int i = 0; i < QMAT_MAX_DIMS; i++) {
        const uint64_t length = operand->shape[i] / (i == 0 ? ggml_blck_size(type) : 1);
        const uint64_t stride = operand->stride[i] ? operand->stride[i] : contiguous;
        if (length == 0)
            return 0;
        extent += stride * (length - 1);
        contiguous = stride * length;
    }
    return extent;
}

bool operands_overlap(const struct qmat_tensor *a, const struct qmat_tensor *b)
{
    return a->buffer == b->buffer && ranges_overlap((struct range){a->offset, extent_of(a)},
                                                    (struct range){b->offset, extent_of(b)});
}

bool step_writes(const struct step *step, const struct qmat_tensor *operand)
{
    return operands_overlap(operand, &step->dst) || operands_overlap(operand, &step->dst2);
}

bool has_dense_rows(const struct qmat_tensor *operand)
{
    return !operand->stride[0] ||
           operand->stride[0] == ggml_type_size((enum ggml_type) operand->type);
}

const char *make_temporary(struct plan *plan, struct qmat_tensor *operand)
{
    operand->buffer = NULL;
    operand->offset = plan->temporary_used;
    memset(operand->stride, 0, sizeof operand->stride);
    plan->temporary_used += roundup(extent_of(operand), TEMPORARY_ALIGNMENT);
    if (plan->temporary_used > qmat_device_get_max_buffer(plan->adapter->device))
        return "a temporary copy would be larger than any buffer";
    return NULL;
}

const char *move_to_temporary(struct plan *plan, struct qmat_tensor *operand, enum qmat_type type)
{
    struct step copy;
    init_step(&copy, STEP_NODE, QMAT_NODE_COPY);
    copy.dst = copy.src[0] = *operand;
    copy.dst.type = type;
    LOWER(make_temporary(plan, &copy.dst));
    *operand = copy.dst;
    return try_node(plan, &copy);
}

/* Nodes */

struct qmat_node node_of(const struct step *step)
{
    struct qmat_node node =
        *QMAT_PARAMS(qmat_node, .opcode = step->opcode, .precision = step->precision,
                     .dst = &step->dst, .params = step->params.size ? &step->params : NULL);
    for (int i = 0; i < STEP_SOURCES; i++)
        node.src[i] = step->src[i].size ? &step->src[i] : NULL;
    node.dst2 = step->dst2.size ? &step->dst2 : NULL;
    return node;
}

const char *try_node(struct plan *plan, const struct step *step)
{
    const struct qmat_node node = node_of(step);
    if (qmat_device_supports_node(plan->adapter->device, &node) != QMAT_OK)
        return qmat_last_error();
    add_step(plan, step);
    return NULL;
}

/* qmat judges overlap by the first and last byte, so it also refuses views that only interleave.
 * That shows only once the graph is allocated, long after supports_op. */
const char *add_node(struct plan *plan, struct step *step)
{
    const char *why = try_node(plan, step);
    if (!why)
        return NULL;
    bool moved = false;
    for (struct qmat_tensor *it = step->src; it < step->src + STEP_SOURCES; it++) {
        if (!has_dense_rows(it) || (it->buffer && step_writes(step, it))) {
            LOWER(move_to_temporary(plan, it, it->type));
            moved = true;
        }
    }
    return moved ? try_node(plan, step) : why;
}

bool take_back(struct plan *plan, size_t first, const char *why, struct step *step)
{
    const bool single = !why && plan->step_count == first + 1;
    if (single)
        memcpy(step, &plan->steps[first], sizeof *step);
    plan->step_count = first;
    plan->temporary_used = 0;
    return single;
}

bool lower_alone(struct plan *plan, const struct ggml_tensor *node, struct step *step)
{
    const size_t first = plan->step_count;
    return take_back(plan, first, lower_node(plan, node), step);
}
