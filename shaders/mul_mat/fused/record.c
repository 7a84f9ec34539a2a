/* Records a fused product. The plugin plans each output as it would a plain product, and the
 * launchers hand their passes to fuse_passes() instead of recording them. They then run in up to
 * three stages, with no barrier between the outputs:
 *
 * 1. The conversion, which also norms, for the outputs that are not mat_vec. They share it if they
 *    can.
 * 2. The main kernels: one for all outputs that merge.c can merge.
 * 3. epilogue.comp, where the main kernel cannot finish its sums: see defers_epilogue(). */
#include "product.h"

#include "shaders/rope/rope.h"

#include <string.h>

static const uint32_t epilogue_spirv[] = {
#include "shaders/mul_mat/fused/epilogue.spv.inc"
};
static const struct shader epilogue_shader = SHADER("epilogue", epilogue_spirv);

#define EPILOGUE_THREADS 128
#define SCRATCH_ALIGNMENT 256
/* Under this many pairs the GPU is mostly idle, and a thread takes a single one. */
#define FEW_PAIRS 65536
/* A main kernel computes rope's angle anew for each pair, where epilogue.comp shares it. */
#define MAX_THREAD_ROTATIONS 8

static uint64_t address_or_0(const struct qmat_operand *operand)
{
    return operand ? qmat_vk_address(operand) : 0;
}

static uint32_t row_stride(const struct qmat_operand *operand)
{
    return operand && operand->shape[1] > 1 ? (uint32_t) (operand->stride[1] / operand->stride[0])
                                            : 0;
}

/* A gate and its weights run together, and so are planned as one matrix of all their rows. */
static uint32_t planned_rows(const struct qmat_fused_output_op *output)
{
    const uint32_t rows = (uint32_t) output->w->shape[1];
    return output->gate ? 2 * roundup(rows, PANEL_ROWS) : rows;
}

/* Passes */

static uint32_t norm_of(const struct qmat_fused_op *op)
{
    return !op->norm ? NORM_NONE : op->norm_weight ? NORM_WEIGHTED : NORM_PLAIN;
}

static void describe_epilogue(const struct qmat_fused_output_op *output, struct pass *pass)
{
    pass->constant[EPILOGUE] =
        EPILOGUE_FUSED | (output->bias ? EPILOGUE_BIAS : 0) | (output->gate ? EPILOGUE_GATE : 0) |
        (output->gate_bias ? EPILOGUE_GATE_BIAS : 0) | (output->rope ? EPILOGUE_ROPE : 0) |
        (is_neox(output) ? EPILOGUE_NEOX : 0) | (output->residual ? EPILOGUE_RESIDUAL : 0);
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

uint64_t fused_mat_vec_bytes(const struct job *job, const struct plan *plan)
{
    if (!job->fused)
        return 0;
    /* Until the tile is chosen, every warp may get rows of its own. */
    const uint64_t tile_m = plan->tile_m ? plan->tile_m : plan->threads / 32 * plan->warp_tile_m;
    const uint64_t norm_sums = job->fused->whole->norm ? plan->threads / 4 * sizeof(float) : 0;
    return plan->tile_n * (tile_m / 2 * 4 * sizeof(float) + sizeof(uint64_t) + norm_sums);
}

static struct pass epilogue_pass(const struct fused_product *product, uint32_t splits)
{
    const struct qmat_fused_output_op *output = product->output;
    const struct Arguments *args = &product->job.args;
    const uint64_t pairs = output->gate ? args->m : howmany(args->m, 2);
    const uint64_t stride = output->rope ? output->head_size / 2 : EPILOGUE_THREADS;
    const uint32_t thread_pairs = pairs * args->n < FEW_PAIRS ? 1 : output->rope ? 8 : 4;
    const uint64_t token_threads = howmany(pairs, stride * thread_pairs) * stride;
    struct pass pass = {
        .shader = &epilogue_shader,
        .workgroups = howmany(token_threads, EPILOGUE_THREADS) * args->n,
        .constant = {[THREADS] = EPILOGUE_THREADS, [SUBTILE_M] = thread_pairs, [SPLITS] = splits}};
    describe_epilogue(output, &pass);
    return pass;
}

static bool defers_epilogue(const struct fused_product *product)
{
    const struct qmat_fused_output_op *output = product->output;
    const uint32_t *constant = product->multiply.constant;
    const uint32_t tile_pairs = constant[TILE_M] / 2 * constant[TILE_N];
    return constant[SPLITS] > 1 ||
           ((output->gate || output->rope) && !product->multiply.pairs_rows) ||
           (output->rope && tile_pairs > MAX_THREAD_ROTATIONS * constant[THREADS]) ||
           qmat_setting_get(product->job.gpu->device, "fused.epilogue_pass", 0);
}

static void fuse_staged(struct fused_product *product)
{
    const struct qmat_fused_output_op *output = product->output;
    const struct qmat_vk_info *gpu = product->job.gpu;
    struct Arguments *args = &product->job.args;
    struct pass *convert = &product->convert, *multiply = &product->multiply;
    const uint32_t tile_n = multiply->constant[TILE_N], splits = multiply->constant[SPLITS];
    args->tiles = howmany(args->n, tile_n);

    convert->workgroups = (uint64_t) args->tiles * tile_n * MAX(convert->constant[X_PARTS], 1);
    convert->constant[TILE_N] = tile_n;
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
    } else {
        describe_epilogue(product->output, &product->multiply);
        product->multiply.constant[NORM] = norm_of(product->whole);
        product->multiply.constant[PAIR_RUN] =
            pair_run(product->output, multiply->constant[TILE_M]);
    }
    return QMAT_OK;
}

static enum qmat_status plan_product(struct fused_product *product, void *list, planner_fn *planner,
                                     const void *data)
{
    const struct qmat_fused_op *whole = product->whole;
    const struct qmat_fused_output_op *output = product->output;
    product->y = *output->y;
    product->y.shape[1] = whole->x->shape[1];
    product->op =
        *QMAT_PARAMS(qmat_op, .kind = QMAT_OP_MUL_MAT, .precision = whole->precision,
                     .w = output->w, .x = whole->x, .y = &product->y, .steering = output->steering);
    TRY(job_begin(&product->job, list, &product->op));
    product->job.fused = product;
    product->job.norms = whole->norm != NULL;
    struct Arguments *args = &product->job.args;
    args->ARG_NORM_WEIGHT = address_or_0(whole->norm_weight);
    args->ARG_GATE = address_or_0(output->gate);
    args->ARG_HEAD_SIZE = (uint32_t) output->head_size;
    args->ARG_ROPE_PAIRS = output->rope ? output->rope->dims / 2 : 0;
    args->m = planned_rows(output);
    product->job.stage_rows = 0;
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && whole->outputs[i]; i++)
        product->job.stage_rows += planned_rows(whole->outputs[i]);
    return planner(&product->job, data);
}

/* Sharing conversions */

static bool convert_alike(const struct fused_product *a, const struct fused_product *b)
{
    struct pass other = b->convert;
    other.constant[THREADS] = a->convert.constant[THREADS];
    other.constant[SUBGROUP] = a->convert.constant[SUBGROUP];
    other.constant[W_PREFETCH] = a->convert.constant[W_PREFETCH];
    other.constant[X_PARTS] = a->convert.constant[X_PARTS];
    return a->convert.shader == other.shader && a->step_bytes == b->step_bytes &&
           memcmp(a->convert.constant, other.constant, sizeof other.constant) == 0;
}

/* A main kernel can read any power of 2 of parts up to its own, so the fewest serve all. */
static void share_conversions(struct fused_product *products, size_t count)
{
    for (struct fused_product *it = products; it < products + count; it++) {
        for (struct fused_product *other = products; it->convert.shader && other < products + count;
             other++)
            if (convert_alike(it, other) &&
                (!it->converter ||
                 other->convert.constant[X_PARTS] < it->converter->convert.constant[X_PARTS]))
                it->converter = other;
        if (it->multiply.constant[X_PARTS])
            it->multiply.constant[X_PARTS] = it->converter->convert.constant[X_PARTS];
    }
}

static uint64_t take_scratch(uint64_t *used, uint64_t bytes)
{
    const uint64_t at = *used;
    *used += roundup(bytes, SCRATCH_ALIGNMENT);
    return at;
}

static uint64_t lay_out_scratch(struct fused_product *products, size_t count)
{
    uint64_t used = 0;
    for (struct fused_product *it = products; it < products + count; it++) {
        const struct Arguments *args = &it->job.args;
        const uint64_t columns = (uint64_t) args->tiles * it->convert.constant[TILE_N];
        const uint64_t sums =
            (uint64_t) args->n * it->epilogue.constant[SPLITS] * args->m * sizeof(float);
        if (it->converter == it)
            it->activations_at = take_scratch(
                &used, count_scratch(&it->job, columns, 1, MAX(it->convert.constant[X_PARTS], 1),
                                     it->step_bytes));
        it->sums_at = take_scratch(&used, sums);
        it->gate_sums_at = take_scratch(&used, it->output->gate ? sums : 0);
    }
    return used;
}

/* Recording */

static struct FusedArguments arguments_of(const struct fused_product *product)
{
    const struct qmat_fused_output_op *output = product->output;
    const struct Params rope = output->rope ? rope_angles(output->rope) : (struct Params){0};
    return (struct FusedArguments){
        .y = qmat_vk_address(output->y),
        .bias = address_or_0(output->bias),
        .gate_bias = address_or_0(output->gate_bias),
        .residual = address_or_0(output->residual),
        .indices = address_or_0(output->indices),
        .positions = address_or_0(output->positions),
        .factors = address_or_0(output->factors),
        .log2_ratio = rope.log2_ratio,
        .y_stride = row_stride(output->y),
        .residual_stride = row_stride(output->residual),
        .y_rows = (uint32_t) output->y->shape[1],
        .index_words = output->indices && output->indices->type == QMAT_TYPE_I64 ? 2 : 1,
        .epsilon = product->whole->norm ? product->whole->norm->epsilon : 0,
        .magnitude = rope.magnitude,
        .frequency_scale = rope.frequency_scale,
        .yarn_mix = rope.yarn_mix,
        .yarn_low = rope.yarn_low,
        .yarn_slope = {rope.yarn_slope[0], rope.yarn_slope[1]},
    };
}

static enum qmat_status upload_arguments(struct fused_product *product)
{
    struct FusedArguments arguments[MAX_MERGED_OUTPUTS] = {arguments_of(product)};
    for (size_t i = 0; i < product->merged_count; i++)
        arguments[i + 1] = arguments_of(product->merged[i]);
    return qmat_vk_arguments(product->job.list, arguments,
                             (1 + product->merged_count) * sizeof *arguments,
                             &product->job.args.ARG_FUSED);
}

enum stage {
    CONVERSION,
    MULTIPLICATION,
    DEFERRED_EPILOGUE,
    STAGES
};

#define MAX_FUSED_PASSES (STAGES * QMAT_MAX_FUSED_OUTPUTS)

/* The passes of all outputs, in the order of their stages. */
struct schedule {
    size_t count;
    struct pass passes[MAX_FUSED_PASSES];
    const qmat_vk_pipeline *pipelines[MAX_FUSED_PASSES];
    struct entry {
        const struct fused_product *product;
        enum stage stage;
        uint32_t axes[3];
    } entries[MAX_FUSED_PASSES];
};

static enum qmat_status make_schedule(const struct fused_product *products, size_t count,
                                      struct schedule *schedule)
{
    schedule->count = 0;
    for (enum stage stage = 0; stage < STAGES; stage++) {
        for (const struct fused_product *it = products; it < products + count; it++) {
            const struct pass *passes[STAGES] = {&it->convert, &it->multiply, &it->epilogue};
            if (!passes[stage]->shader || (stage == CONVERSION && it->converter != it))
                continue;
            struct entry *entry = &schedule->entries[schedule->count];
            *entry = (struct entry){.product = it, .stage = stage};
            schedule->passes[schedule->count++] = *passes[stage];
            TRY(fold_grid(it->job.gpu, passes[stage]->workgroups, entry->axes));
        }
    }
    for (size_t i = 0; i < schedule->count; i += MAX_PASSES)
        TRY(prepare_passes(products->job.vk, &schedule->passes[i],
                           MIN(schedule->count - i, MAX_PASSES), &schedule->pipelines[i]));
    return QMAT_OK;
}

static enum qmat_status dispatch_entry(const struct entry *entry, const qmat_vk_pipeline *pipeline,
                                       uint64_t scratch)
{
    const struct fused_product *product = entry->product;
    const uint32_t *axes = entry->axes;
    qmat_vk_list *list = product->job.list;
    struct Arguments args = product->job.args;
    if (product->converter)
        args.scratch = scratch + product->converter->activations_at;
    if (entry->stage == MULTIPLICATION)
        merge_arguments(product, &args);
    const bool defers = product->epilogue.shader;
    if (defers && entry->stage != CONVERSION) {
        args.ARG_SUMS = scratch + product->sums_at;
        args.ARG_GATE = scratch + product->gate_sums_at;
    }
    TRY(qmat_vk_dispatch(list, pipeline, &args, sizeof args, axes[0], axes[1], axes[2]));
    if (!defers || entry->stage != MULTIPLICATION || !product->output->gate)
        return QMAT_OK;
    args.w = qmat_vk_address(product->output->gate);
    args.ARG_SUMS = args.ARG_GATE;
    return qmat_vk_dispatch(list, pipeline, &args, sizeof args, axes[0], axes[1], axes[2]);
}

enum qmat_status kernels_record_fused(void *list, const struct qmat_fused_op *op,
                                      planner_fn *planner, const void *data)
{
    struct fused_product products[QMAT_MAX_FUSED_OUTPUTS];
    size_t count = 0;
    do {
        products[count] = (struct fused_product){.whole = op, .output = op->outputs[count]};
        TRY(plan_product(&products[count], list, planner, data));
    } while (++count < QMAT_MAX_FUSED_OUTPUTS && op->outputs[count]);
    share_conversions(products, count);
    merge_outputs(products, count);
    struct schedule schedule;
    TRY(make_schedule(products, count, &schedule));

    for (struct fused_product *it = products; it < products + count; it++)
        if (it->multiply.shader || it->converter == it)
            TRY(upload_arguments(it));
    const uint64_t scratch_bytes = lay_out_scratch(products, count);
    uint64_t scratch = 0;
    if (scratch_bytes)
        TRY(qmat_vk_scratch(list, scratch_bytes, &scratch));
    for (size_t i = 0; i < schedule.count; i++) {
        if (i > 0 && schedule.entries[i].stage != schedule.entries[i - 1].stage)
            qmat_vk_barrier(list);
        TRY(dispatch_entry(&schedule.entries[i], schedule.pipelines[i], scratch));
    }
    return QMAT_OK;
}
