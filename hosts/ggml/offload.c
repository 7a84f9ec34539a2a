/* Weights in host memory, as with --cpu-moe or a partial -ngl. For a large batch, ggml's scheduler
 * copies them into the compute buffer. Each run then packs them on the device, into spare room
 * behind the copy. */
#include "plan.h"

#include <string.h>

static int64_t batch_size(const struct ggml_tensor *node)
{
    switch (node->op) {
    case GGML_OP_GET_ROWS:
        return 0;
    case GGML_OP_MUL_MAT:
        return node->ne[1];
    case GGML_OP_MUL_MAT_ID:
    case GGML_OP_ROPE:
        return node->ne[2];
    default:
        return ggml_nrows(node);
    }
}

bool is_worth_offloading(const struct adapter *adapter, const struct ggml_tensor *node)
{
    return adapter->has_nodes && batch_size(node) >= MAX(adapter->offload_min_batch, 1);
}

/* The scheduler names its copies BACKEND#TENSOR#NUMBER. Nothing else tells them apart before they
 * are allocated. Floats get no room: most are activations, and mul_mat takes them as they are. */
static uint64_t spare_room(const struct adapter *adapter, const struct ggml_tensor *tensor)
{
    const size_t length = strlen(adapter->name);
    if (strncmp(tensor->name, adapter->name, length) != 0 || tensor->name[length] != '#' ||
        tensor->op != GGML_OP_NONE || !ggml_is_quantized(tensor->type) ||
        !ggml_is_contiguous(tensor))
        return 0;
    struct requirements required = likely_requirements(adapter, tensor);
    required.ops |= QMAT_OP_PACK;
    const uint64_t bytes = packed_bytes(adapter, tensor, required);
    const uint64_t limit = qmat_device_get_max_buffer(adapter->device);
    return bytes <= limit &&
                   ggml_nbytes(tensor) + 2 * (uint64_t) QMAT_WEIGHTS_ALIGNMENT <= limit - bytes
               ? bytes
               : 0;
}

uint64_t room_for_copy(const struct adapter *adapter, const struct ggml_tensor *tensor)
{
    const uint64_t spare = spare_room(adapter, tensor);
    return spare ? roundup(ggml_nbytes(tensor), QMAT_WEIGHTS_ALIGNMENT) + spare : 0;
}

static struct requirements requirements_of(const struct step *step)
{
    const uint64_t op = step->kind == STEP_MUL_MAT_ID ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT;
    return (struct requirements){op | QMAT_OP_PACK, step->precision};
}

bool take_offloaded(struct plan *plan, const struct ggml_tensor *w, struct step *step)
{
    const struct adapter *adapter = plan->adapter;
    const struct store *store = plan->dry ? NULL : store_of(adapter, w);
    if (!(plan->dry ? is_on_cpu(w) : store && is_compute_store(store)) || !ggml_is_contiguous(w) ||
        !needs_packing(adapter, w, step) || !can_pack(adapter, w, requirements_of(step)) ||
        take_source(plan, w, &step->src[0]))
        return false;

    const uint64_t bytes = packed_bytes(adapter, w, requirements_of(step));
    struct qmat_tensor room =
        *QMAT_PARAMS(qmat_tensor, .type = QMAT_TYPE_I32, .dims = QMAT_MAX_DIMS,
                     .shape = {howmany(bytes, sizeof(int32_t)), 1, 1, 1});
    if (store && bytes <= spare_room(adapter, w)) {
        room.buffer = store->buffer;
        room.offset = roundup(end_of(range_of(w)), QMAT_WEIGHTS_ALIGNMENT);
    } else if (make_temporary(plan, &room)) {
        return false;
    }
    step->dst2 = room;
    return true;
}

enum qmat_status record_packing(const struct adapter *adapter, qmat_list *list,
                                const struct step *step, qmat_weights **weights)
{
    const struct qmat_tensor *blocks = &step->src[0];
    struct qmat_weights_params params =
        *QMAT_PARAMS(qmat_weights_params, .type = blocks->type, .dims = QMAT_MAX_DIMS,
                     .ops = requirements_of(step).ops, .strictest = step->precision,
                     .buffer = step->dst2.buffer, .offset = step->dst2.offset);
    memcpy(params.shape, blocks->shape, sizeof params.shape);
    const enum qmat_status status = qmat_weights_create(adapter->device, &params, weights);
    if (status != QMAT_OK)
        return status;
    /* A failed known answer may have handed them to a plugin that needs more room. */
    if (qmat_weights_get_info(*weights)->device_bytes > extent_of(&step->dst2))
        return QMAT_UNSUPPORTED;
    return qmat_list_pack(list, *weights, blocks->buffer, blocks->offset);
}
