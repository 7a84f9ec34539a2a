/* Fused products for small batches: each output is one launch of fused_mat_vec.cl. The core records
 * the norm, and whatever else is declined here, as nodes. */
#include "job.h"

#include "core/common/node_params.h"
#include "plugins/opencl-adreno/nodes/node.h"

#include "kernels/mul_mat/fused.h"

#include <assert.h>
#include <string.h>

static_assert(sizeof(struct fused_params) <= OCL_MAX_CONSTANTS, "the params fit into a launch");

#define DECLINE(...) FAIL(QMAT_UNSUPPORTED, __VA_ARGS__)
#define IS_KNOWN(pointer) struct_is_known(pointer, sizeof *(pointer))

/* Whether a struct that starts with its size has only zeros beyond `bytes`. It may be NULL. */
static bool struct_is_known(const void *pointer, size_t bytes)
{
    return node_params_are_known(&(struct qmat_node_op){.params = pointer}, bytes) == QMAT_OK;
}

/* The buffer and image arguments. The last differ between a gate and rope. */
enum argument {
    W,
    CODEBOOK,
    X,
    Y,
    BIAS,
    RESIDUAL,
    INDICES,
    GATE,
    GATE_BIAS,
    POSITIONS = GATE,
    FACTORS,
    FREQUENCIES,
};

static enum qmat_status accepts_rope(const struct qmat_fused_output_op *output)
{
    const struct qmat_rope_params *rope = output->rope;
    if (output->gate)
        return DECLINE("it fuses no rope after a gate");
    if (rope->layout > QMAT_ROPE_NEOX || rope->offset || rope_period(rope))
        return DECLINE("it fuses no such rope");
    if ((output->head_size | rope->dims) % (rope->layout == QMAT_ROPE_NEOX ? 8 : 2) != 0)
        return DECLINE("the pairs of such heads would not share a tile");
    return QMAT_OK;
}

static enum qmat_status accepts_output(const struct qmat_fused_output_op *output)
{
    if (!IS_KNOWN(output) || !IS_KNOWN(output->rope) || !IS_KNOWN(output->activation) ||
        (output->activation && output->activation->function > QMAT_ACTIVATION_CLAMP))
        return DECLINE("the op has a step that is newer than the plugin");
    if (is_quantized(output->y->type))
        return DECLINE("it fuses no quantized result");
    if (output->gate && output->gate->type != output->w->type)
        return DECLINE("it fuses only a gate of the weights' type");
    TRY(tensor_fits(output->y));
    TRY(tensor_fits(output->residual));
    TRY(tensor_fits(output->indices));
    return output->rope ? accepts_rope(output) : QMAT_OK;
}

enum qmat_status fused_accepts(const struct qmat_impl *impl, void *handle,
                               const struct qmat_fused_op *op)
{
    (void) impl;
    const int64_t limit = qmat_setting_get(ocl_get_device(handle), "adreno.mat_vec.limit",
                                           preference_for(ocl_get_info(handle)).mat_vec_limit);
    if (!IS_KNOWN(op))
        return DECLINE("the op has a step that is newer than the plugin");
    if (op->norm)
        return DECLINE("it leaves the norm to a node");
    if (op->precision != QMAT_PRECISION_EXACT && op->x->shape[1] > (uint64_t) limit)
        return DECLINE("it fuses batches of up to %" PRId64 " tokens", limit);
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && op->outputs[i]; i++)
        TRY(accepts_output(op->outputs[i]));
    return QMAT_OK;
}

static bool has_wide_operand(const struct qmat_fused_output_op *output)
{
    return (output->gate && ocl_bytes(output->gate->memory) / OCL_TEXEL_BYTES > UINT32_MAX) ||
           tensor_is_wide(output->bias) || tensor_is_wide(output->gate_bias) ||
           tensor_is_wide(output->positions) || tensor_is_wide(output->factors) ||
           tensor_is_wide(output->residual) || tensor_is_wide(output->indices);
}

static struct fused_params params_of(const struct job *job)
{
    const struct qmat_fused_output_op *output = job->epilogue;
    struct fused_params params = {
        .product = job->params,
        .y = tensor_of(output->y),
        .bias = tensor_of(output->bias),
        .gate_bias = tensor_of(output->gate_bias),
        .residual = tensor_of(output->residual),
        .indices = tensor_of(output->indices),
    };
    if (output->gate) {
        params.gate_offset = wide_of(output->gate->offset / OCL_TEXEL_BYTES);
        params.activation = activation_of(output->activation);
    }
    if (output->rope) {
        params.rotation = rotation_of(output->rope, output->positions, output->factors);
        params.head_size = output->head_size;
    }
    return params;
}

static enum qmat_status find_memories(const struct job *job, const struct plan *plan,
                                      struct ocl_launch *launch)
{
    const struct qmat_fused_output_op *output = job->epilogue;
    cl_mem *memories = launch->memories;
    TRY(job_weights(job, plan, output->w, &memories[W]));
    TRY(job_codebook(job, &memories[CODEBOOK]));
    memories[X] = buffer_of(job->op->x);
    memories[Y] = buffer_of(output->y);
    memories[BIAS] = buffer_of(output->bias);
    memories[RESIDUAL] = buffer_of(output->residual);
    memories[INDICES] = buffer_of(output->indices);
    if (output->gate) {
        launch->memory_count = GATE_BIAS + 1;
        memories[GATE_BIAS] = buffer_of(output->gate_bias);
        return job_weights(job, plan, output->gate, &memories[GATE]);
    }
    launch->memory_count = FREQUENCIES + 1;
    memories[POSITIONS] = buffer_of(output->positions);
    memories[FACTORS] = buffer_of(output->factors);
    return output->rope ? rope_table(job->list, output->rope, &memories[FREQUENCIES]) : QMAT_OK;
}

static enum qmat_status record_output(struct ocl_list *list, const struct qmat_fused_op *fused,
                                      const struct qmat_fused_output_op *output)
{
    /* The product, as if it had no indices. */
    struct qmat_operand y = *output->y;
    y.shape[1] = fused->x->shape[1];
    struct job job = job_of(
        list, QMAT_PARAMS(qmat_op, .kind = QMAT_OP_MUL_MAT, .precision = fused->precision,
                          .w = output->w, .x = fused->x, .y = &y, .steering = output->steering));
    job.epilogue = output;
    job.wide |= has_wide_operand(output);

    struct plan plan;
    struct ocl_launch launch = {.constant_bytes = sizeof(struct fused_params)};
    TRY(job_prepare(&job, &plan, &launch));
    TRY(find_memories(&job, &plan, &launch));
    const struct fused_params params = params_of(&job);
    memcpy(launch.constants, &params, sizeof params);
    return launch_grid(list, &launch, job_groups(&job),
                       offsetof(struct fused_params, product.first_group));
}

enum qmat_status fused_record(const struct qmat_impl *impl, void *list,
                              const struct qmat_fused_op *op)
{
    (void) impl;
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && op->outputs[i]; i++)
        TRY(record_output(list, op, op->outputs[i]));
    return QMAT_OK;
}
