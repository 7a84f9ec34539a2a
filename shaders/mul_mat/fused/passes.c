/* Turns the passes of a plain product into those of a fused one. */
#include "product.h"

#include <math.h>

static const uint32_t epilogue_spirv[] = {
#include "shaders/mul_mat/fused/epilogue.spv.inc"
};
static const struct shader epilogue_shader = SHADER("epilogue", epilogue_spirv);

#define EPILOGUE_THREADS 128
/* Under this many pairs the GPU is mostly idle, and a thread takes a single one. */
#define FEW_PAIRS 65536
/* Ranking is quadratic. */
#define MAX_RANKED_LOGITS 128

uint32_t row_stride(const struct qmat_operand *operand)
{
    return operand && operand->shape[1] > 1 ? (uint32_t) (operand->stride[1] / operand->stride[0])
                                            : 0;
}

uint32_t planned_rows(const struct qmat_fused_output_op *output)
{
    const uint32_t rows = (uint32_t) output->w->shape[1];
    return output->gate ? 2 * roundup(rows, PANEL_ROWS) : rows;
}

static uint32_t norm_of(const struct qmat_fused_op *op)
{
    return !op->norm ? NORM_NONE : op->norm_weight ? NORM_WEIGHTED : NORM_PLAIN;
}

static void describe_epilogue(const struct qmat_fused_output_op *output, struct pass *pass)
{
    const bool limits =
        output->gate && (output->activation->limit != 0 || output->activation->up_bias != 0);
    pass->constant[EPILOGUE] =
        EPILOGUE_FUSED | (limits ? EPILOGUE_LIMIT : 0) | (output->bias ? EPILOGUE_BIAS : 0) |
        (output->gate ? EPILOGUE_GATE : 0) | (output->gate_bias ? EPILOGUE_GATE_BIAS : 0) |
        (output->rope ? EPILOGUE_ROPE : 0) | (is_neox(output) ? EPILOGUE_NEOX : 0) |
        (output->residual ? EPILOGUE_RESIDUAL : 0);
    pass->constant[Y_TYPE] = output->y->type;
    pass->constant[ROPE_OUTPUTS] = output->rope != NULL;
    pass->constant[ACTIVATION] = output->gate ? output->activation->function : 0;
}

/* PAIR_RUN. Whole panels keep a warp's loads contiguous. */
static uint32_t pair_run(const struct qmat_fused_output_op *output, uint32_t tile_m)
{
    if (!output->gate && !is_neox(output))
        return 1;
    uint64_t lengths = PANEL_ROWS | tile_m / 2;
    if (is_neox(output))
        lengths |= output->head_size / 2 | output->rope->dims / 2;
    return (uint32_t) (lengths & -lengths);
}

uint32_t ranked_logits(const struct job *job)
{
    const bool can_rank = job->batch == BATCH_EXPERTS && job->fused->output->gate &&
                          job->args.experts <= MAX_RANKED_LOGITS;
    return can_rank ? roundup(job->args.experts, 16) : 0;
}

uint64_t fused_mat_vec_bytes(const struct job *job, const struct plan *plan)
{
    if (!job->fused)
        return 0;
    /* Until the tile is chosen, every warp may get rows of its own. */
    const uint64_t tile_m = plan->tile_m ? plan->tile_m : plan->threads / 32 * plan->warp_tile_m;
    const uint64_t norm_sums = job->fused->whole->norm ? plan->threads / 4 * sizeof(float) : 0;
    const uint64_t router_weights = job->terms ? plan->threads / 32 * sizeof(float) : 0;
    const uint64_t logits = ranked_logits(job) ? (ranked_logits(job) + 1) * sizeof(float) : 0;
    return plan->tile_n * (tile_m / 2 * 4 * sizeof(float) + sizeof(uint64_t) + norm_sums) +
           router_weights + logits;
}

static struct pass epilogue_pass(const struct fused_product *product, uint32_t splits)
{
    const struct qmat_fused_output_op *output = product->output;
    const struct Arguments *args = &product->job.args;
    const uint64_t tokens =
        (uint64_t) args->n * args->batch2 * args->batch3 / MAX(product->job.terms, 1);
    const uint64_t pairs = output->gate ? args->m : howmany(args->m, 2);
    const uint64_t stride = output->rope ? output->head_size / 2 : EPILOGUE_THREADS;
    const uint32_t thread_pairs = pairs * tokens < FEW_PAIRS ? 1 : output->rope ? 8 : 4;
    const uint64_t token_threads = howmany(pairs, stride * thread_pairs) * stride;
    struct pass pass = {.shader = &epilogue_shader,
                        .workgroups = howmany(token_threads, EPILOGUE_THREADS) * tokens,
                        .constant = {[THREADS] = EPILOGUE_THREADS,
                                     [BATCH] = product->job.batch,
                                     [SUBTILE_M] = thread_pairs,
                                     [SPLITS] = splits,
                                     [TERMS] = product->job.terms}};
    describe_epilogue(output, &pass);
    return pass;
}

static bool defers_epilogue(const struct fused_product *product)
{
    const struct qmat_fused_output_op *output = product->output;
    const uint32_t *constant = product->multiply.constant;
    return constant[SPLITS] > 1 || product->job.terms ||
           ((output->gate || output->rope) && !product->multiply.pairs_rows) ||
           qmat_setting_get(product->job.gpu->device, "fused.epilogue_pass", 0);
}

static void fuse_staged(struct fused_product *product)
{
    const struct qmat_fused_output_op *output = product->output;
    const struct qmat_vk_info *gpu = product->job.gpu;
    const struct Arguments *args = &product->job.args;
    struct pass *convert = &product->convert, *multiply = &product->multiply;
    const uint32_t splits = multiply->constant[SPLITS];
    if (product->job.batch == BATCH_EXPERTS)
        convert->constant[EPILOGUE] = EPILOGUE_FUSED;
    convert->constant[SPLITS] = 1; /* the sums are not in this part of scratch */
    convert->constant[NORM] = norm_of(product->whole);
    if (product->whole->norm)
        convert->constant[SUBGROUP] = full_subgroup(gpu, convert->constant[THREADS]);

    uint32_t rows = args->m;
    if (defers_epilogue(product)) {
        multiply->constant[EPILOGUE] = EPILOGUE_FUSED | EPILOGUE_DEFERRED;
        product->epilogue = epilogue_pass(product, splits);
    } else {
        describe_epilogue(output, multiply);
        multiply->constant[PAIR_RUN] = pair_run(output, multiply->constant[TILE_M]);
        if (multiply->constant[PAIR_RUN] == 2 || !has_aligned_quads(output->y))
            multiply->constant[QUAD_STORES] = false;
        rows = planned_rows(output);
    }
    multiply->workgroups =
        (uint64_t) args->tiles * splits * howmany(rows, multiply->constant[TILE_M]);
}

enum qmat_status fuse_passes(struct job *job, const struct pass *convert, uint32_t step_bytes,
                             const struct pass *multiply)
{
    struct fused_product *product = job->fused;
    job->args.m = (uint32_t) product->output->w->shape[1];
    product->multiply = *multiply;
    if (convert) {
        product->convert = *convert;
        product->step_bytes = step_bytes;
        fuse_staged(product);
    } else if (job->terms && !multiply->constant[TERMS]) {
        product->epilogue = epilogue_pass(product, 1); /* after a plain mul_mat_id */
    } else {
        describe_epilogue(product->output, &product->multiply);
        product->multiply.constant[NORM] = norm_of(product->whole);
        product->multiply.constant[PAIR_RUN] =
            pair_run(product->output, multiply->constant[TILE_M]);
    }
    return QMAT_OK;
}

struct FusedArguments arguments_of(const struct fused_product *product)
{
    const struct qmat_fused_output_op *output = product->output;
    return (struct FusedArguments){
        .y = qmat_vk_address(output->y),
        .bias = address_or_0(output->bias),
        .gate_bias = address_or_0(output->gate_bias),
        .residual = address_or_0(output->residual),
        .indices = address_or_0(output->indices),
        .positions = address_or_0(output->positions),
        .factors = address_or_0(output->factors),
        .y_stride = row_stride(output->y),
        .residual_stride = row_stride(output->residual),
        .y_rows = (uint32_t) output->y->shape[1],
        .index_words = output->indices && output->indices->type == QMAT_TYPE_I64 ? 2 : 1,
        .epsilon = product->whole->norm ? product->whole->norm->epsilon : 0,
        .limit =
            output->gate && output->activation->limit != 0 ? output->activation->limit : INFINITY,
        .up_bias = output->gate ? output->activation->up_bias : 0,
        .magnitude = output->rope ? output->rope->magnitude : 0,
    };
}
