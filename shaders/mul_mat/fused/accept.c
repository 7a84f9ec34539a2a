/* Which fused ops the kernels take. The core turns what they decline into nodes. */
#include "shaders/mul_mat/kernels.h"

/* A thread adds its squares one after another, which is accurate up to here. */
#define MAX_NORM_K 32768

#define DECLINE_UNLESS(condition, why)                \
    do {                                              \
        if (!(condition))                             \
            return FAIL(QMAT_UNSUPPORTED, "%s", why); \
    } while (0)

/* Whether a struct is absent, or has only zeros after the member `last`. */
#define ENDS_WITH(pointer, last) \
    is_zero_from(pointer,        \
                 offsetof(__typeof__(*(pointer)), last) + sizeof(__typeof__((pointer)->last)))

static bool is_zero_from(const void *data, size_t end)
{
    const size_t size = data ? *(const size_t *) data : 0;
    for (size_t i = roundup(end, sizeof size); i < size; i++)
        if (((const uint8_t *) data)[i])
            return false;
    return true;
}

static bool is_f32_or_absent(const struct qmat_operand *tensor)
{
    return !tensor || tensor->type == QMAT_TYPE_F32;
}

static bool has_narrow_stride(const struct qmat_operand *tensor)
{
    return !tensor || tensor->shape[1] == 1 || tensor->stride[1] / tensor->stride[0] <= UINT32_MAX;
}

static enum qmat_status accept_output(const struct qmat_fused_output_op *output)
{
    const struct qmat_rope_params *rope = output->rope;
    DECLINE_UNLESS(ENDS_WITH(output, indices) && ENDS_WITH(output->activation, function) &&
                       ENDS_WITH(rope, yarn_high) && (!rope || rope->layout <= QMAT_ROPE_NEOX) &&
                       (!output->gate || output->activation->function <= QMAT_ACTIVATION_TANH),
                   "an output has a parameter that the kernels lack");
    const enum qmat_type type = output->y->type;
    DECLINE_UNLESS(type == QMAT_TYPE_F32 || type == QMAT_TYPE_F16 || type == QMAT_TYPE_BF16,
                   "y is quantized");
    DECLINE_UNLESS(is_f32_or_absent(output->bias) && is_f32_or_absent(output->gate_bias) &&
                       is_f32_or_absent(output->residual),
                   "a bias or the residual is not f32");
    DECLINE_UNLESS(has_narrow_stride(output->y) && has_narrow_stride(output->residual),
                   "a stride is over 32 bits");
    DECLINE_UNLESS(!output->gate || output->gate->type == output->w->type,
                   "the gate has another type than the weights");
    DECLINE_UNLESS(!rope || !(output->gate || output->residual),
                   "rope comes with a gate or a residual");
    /* A lane loads two adjacent rows, which must be on the same side of their pairs. */
    const uint64_t multiple = rope && rope->layout == QMAT_ROPE_NEOX ? 4 : 2;
    DECLINE_UNLESS(!rope || (output->head_size | rope->dims) % multiple == 0,
                   "rope's pairs do not fit the packing");
    return QMAT_OK;
}

static bool is_plain(const struct qmat_fused_op *op)
{
    const struct qmat_fused_output_op *it = op->outputs[0];
    return !op->norm && !op->outputs[1] && it->y->type == QMAT_TYPE_F32 &&
           !(it->bias || it->gate || it->rope || it->residual || it->indices);
}

/* At precision exact, the batch size must not choose the kernels. */
static enum qmat_status accept_batch(const qmat_device *device, enum qmat_precision precision,
                                     uint64_t n)
{
    DECLINE_UNLESS(precision == QMAT_PRECISION_EXACT ||
                       n <= (uint64_t) qmat_setting_get(device, "fused.limit", QMAT_MAX_ROWS),
                   "the batch is over fused.limit");
    return QMAT_OK;
}

enum qmat_status kernels_accept_fused(const struct qmat_impl *impl, void *handle,
                                      const struct qmat_fused_op *op)
{
    (void) impl;
    const qmat_device *device = qmat_vk_get_info(handle)->device;
    DECLINE_UNLESS(ENDS_WITH(op, outputs) && ENDS_WITH(op->norm, epsilon),
                   "the op has a parameter that the kernels lack");
    DECLINE_UNLESS(!is_plain(op), "there is nothing to fuse");
    TRY(accept_batch(device, op->precision, op->x->shape[1]));
    DECLINE_UNLESS(!op->norm || qmat_setting_get(device, "fused.norm", 1), "fused.norm is 0");
    DECLINE_UNLESS(!op->norm || op->x->shape[0] <= MAX_NORM_K, "the rows are too long to norm");
    DECLINE_UNLESS(!op->norm_weight ||
                       (op->norm_weight->type == QMAT_TYPE_F32 && is_aligned(op->norm_weight, 16)),
                   "the norm's weight is not aligned f32");
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && op->outputs[i]; i++)
        TRY(accept_output(op->outputs[i]));
    return QMAT_OK;
}

static bool is_dense_f32_or_absent(const struct qmat_operand *tensor)
{
    return !tensor ||
           (tensor->type == QMAT_TYPE_F32 &&
            (tensor->shape[1] == 1 || tensor->stride[1] == tensor->shape[0] * sizeof(float)));
}

enum qmat_status kernels_accept_experts(const struct qmat_impl *impl, void *handle,
                                        const struct qmat_experts_op *op)
{
    (void) impl;
    DECLINE_UNLESS(is_zero_from(op, sizeof *op) && ENDS_WITH(op->activation, up_bias) &&
                       op->activation->function <= QMAT_ACTIVATION_TANH,
                   "the op has a parameter that the kernels lack");
    DECLINE_UNLESS(op->gate->type == op->up->type, "the gate has another type than up");
    DECLINE_UNLESS(is_dense_f32_or_absent(op->gate_biases) &&
                       is_dense_f32_or_absent(op->up_biases) &&
                       is_dense_f32_or_absent(op->down_biases) && is_f32_or_absent(op->residual),
                   "the biases are not contiguous f32, or the residual is not f32");
    DECLINE_UNLESS(has_narrow_stride(op->y) && has_narrow_stride(op->residual) &&
                       has_narrow_stride(op->router_weights),
                   "a stride is over 32 bits");
    return accept_batch(qmat_vk_get_info(handle)->device, op->precision, op->x->shape[1]);
}
