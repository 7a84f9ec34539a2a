/* How much memory a tensor takes when it is packed, and how much ggml should allocate for it. */
#include "store.h"

#include <string.h>

#define MAX_ROUTER_PADDING (1 << 20)

struct qmat_weights_params weights_params_of(const struct ggml_tensor *w,
                                             struct requirements required)
{
    return *QMAT_PARAMS(qmat_weights_params, .type = (enum qmat_type) w->type,
                        .dims = QMAT_MAX_DIMS, .shape = {w->ne[0], w->ne[1], w->ne[2], w->ne[3]},
                        .ops = required.ops, .strictest = required.strictest);
}

uint64_t packed_bytes(const struct adapter *adapter, const struct ggml_tensor *w,
                      struct requirements required)
{
    const struct qmat_weights_params params = weights_params_of(w, required);
    uint64_t bytes;
    if (!required.ops || required.ops & ~adapter->ops[w->type] ||
        qmat_weights_get_size(adapter->device, &params, &bytes) != QMAT_OK)
        return UINT64_MAX;
    return bytes;
}

bool can_pack(const struct adapter *adapter, const struct ggml_tensor *w,
              struct requirements required)
{
    return packed_bytes(adapter, w, required) <= qmat_device_get_max_buffer(adapter->device);
}

struct requirements likely_requirements(const struct adapter *adapter, const struct ggml_tensor *w)
{
    const int dims = ggml_n_dims(w);
    const uint64_t ops = dims == 1 ? 0 : QMAT_OP_MUL_MAT | (dims == 3 ? QMAT_OP_MUL_MAT_ID : 0);
    return (struct requirements){ops & adapter->ops[w->type], adapter->precision};
}

/* Caches and the scheduler's copies of inputs are leaves too, and only their names tell. Asking for
 * their packed size would compile a known answer for each type of float. */
static bool is_state_or_input(const struct ggml_tensor *tensor)
{
    return !ggml_is_quantized(tensor->type) &&
           (strncmp(tensor->name, "cache_", strlen("cache_")) == 0 || strchr(tensor->name, '#'));
}

bool may_be_weights(const struct ggml_tensor *tensor)
{
    return tensor->op == GGML_OP_NONE && !tensor->view_src &&
           !(tensor->flags & GGML_TENSOR_FLAG_INPUT) && !ggml_is_empty(tensor) &&
           !is_state_or_input(tensor);
}

uint64_t room_for(const struct adapter *adapter, const struct ggml_tensor *tensor)
{
    const uint64_t bytes = ggml_nbytes(tensor);
    if (!may_be_weights(tensor))
        return bytes;
    const uint64_t packed = packed_bytes(adapter, tensor, likely_requirements(adapter, tensor));
    /* Floats can be multiplied as they are, which beats padding a small or thin tensor. A router
     * has few rows too, but only packed weights are fused, and reach the tensor cores. */
    const uint64_t padding = MAX(bytes / 8, MIN(bytes / 4 * 5, MAX_ROUTER_PADDING));
    const uint64_t most = adapter->ops[tensor->type] & QMAT_OP_MUL_MAT_PLAIN
                              ? bytes + padding
                              : qmat_device_get_max_buffer(adapter->device);
    return packed <= most ? MAX(packed, bytes) : bytes;
}
