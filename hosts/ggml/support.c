/* Which nodes of a graph the adapter takes. ggml gives the others to another back end. */
#include "adapter.h"

#include <fnmatch.h>

static void note_choice(void *served, const struct qmat_choice *choice)
{
    *(bool *) served |= choice->serves;
}

static uint64_t if_served(qmat_device *device, enum qmat_type type, enum qmat_op_kind kind)
{
    bool served = false;
    qmat_device_explain(device, type, kind, false, note_choice, &served);
    return served ? kind : 0;
}

void find_served_ops(struct adapter *adapter)
{
    const struct qmat_type_info *info;
    for (size_t i = 0; (info = qmat_type_at(i)); i++) {
        /* Both take their numbers from GGUF, but a fork of ggml may use one for another type. */
        const enum ggml_type type = (enum ggml_type) info->type;
        if (type < GGML_TYPE_COUNT && ggml_blck_size(type) == info->block_weights &&
            ggml_type_size(type) == info->block_bytes)
            adapter->ops[type] = if_served(adapter->device, info->type, QMAT_OP_MUL_MAT) |
                                 if_served(adapter->device, info->type, QMAT_OP_MUL_MAT_ID);
    }
}

bool is_product(const struct ggml_tensor *node)
{
    return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
}

bool is_view_op(const struct ggml_tensor *node)
{
    return node->op == GGML_OP_NONE || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_VIEW ||
           node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE;
}

/* Rows must be dense. To qmat a stride of 0 means "contiguous", and to ggml "broadcast". */
static bool has_plain_strides(const struct ggml_tensor *tensor)
{
    for (int i = 1; i < GGML_MAX_DIMS; i++)
        if (tensor->ne[i] > 1 && tensor->nb[i] == 0)
            return false;
    return ggml_is_empty(tensor) || ggml_is_contiguous_rows(tensor);
}

/* Packing pays only for a tensor that stays as it is. Attention, above all, is left with the back
 * end that holds the KV cache. */
static const char *weights_unsupported_reason(const struct adapter *adapter,
                                              const struct ggml_tensor *w)
{
    const struct ggml_tensor *whole = w->view_src ? w->view_src : w;
    if (whole->op != GGML_OP_NONE || whole->flags & GGML_TENSOR_FLAG_INPUT)
        return "the weights change from run to run";
    if (whole->buffer && !is_store_type(whole->buffer->buft))
        return "the weights are in another back end's buffer";
    if (adapter->skip && fnmatch(adapter->skip, whole->name, FNM_EXTMATCH) == 0)
        return "GGML_QMAT_SKIP names the weights";
    if (w->ne[0] > QMAT_MAX_K || ggml_nrows(w) > QMAT_MAX_ROWS)
        return "the weights are larger than qmat takes";
    return NULL;
}

const char *unsupported_reason(const struct adapter *adapter, const struct ggml_tensor *node)
{
    if (is_view_op(node))
        return NULL;
    if (!is_product(node))
        return "the op is no matrix product";
    const struct ggml_tensor *w = node->src[0], *x = node->src[1], *ids = node->src[2];
    if (w->type >= GGML_TYPE_COUNT || !(adapter->ops[w->type] & kind_of(node)))
        return "no plugin serves the type of the weights";
    if (x->type != GGML_TYPE_F32 && x->type != GGML_TYPE_F16)
        return "the activations are neither f32 nor f16";
    if (!has_plain_strides(w) || !has_plain_strides(x) || (ids && !has_plain_strides(ids)))
        return "an operand is transposed, or repeats its rows";
    if (node->type != GGML_TYPE_F32 || !ggml_is_contiguous(node))
        return "the result is not contiguous f32";
    if (ids && w->ne[2] > QMAT_MAX_EXPERTS)
        return "there are more experts than qmat takes";
    return weights_unsupported_reason(adapter, w);
}
