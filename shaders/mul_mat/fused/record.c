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
    other.constant[LONG_ROWS] = a->convert.constant[LONG_ROWS];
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

static enum qmat_status upload_arguments(struct fused_product *product)
{
    struct FusedArguments arguments[MAX_MERGED_OUTPUTS];
    for (size_t i = 0; i <= product->merged_count; i++) {
        const struct fused_product *it = i == 0 ? product : product->merged[i - 1];
        arguments[i] = arguments_of(it);
        if (it->output->rope)
            TRY(rope_frequencies(it->job.list, it->output->rope, &arguments[i].frequencies));
    }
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

_Static_assert(STAGES *QMAT_MAX_FUSED_OUTPUTS <= MAX_PASSES, "too many passes");

/* The passes of all outputs, in the order of their stages. */
struct schedule {
    size_t count;
    struct pass passes[MAX_PASSES];
    const qmat_vk_pipeline *pipelines[MAX_PASSES];
    struct entry {
        const struct fused_product *product;
        enum stage stage;
        uint32_t axes[3];
    } entries[MAX_PASSES];
};

/* Within a stage, larger workgroups go first. After smaller ones have spread over all SMs, one that
 * needs a whole SM would wait for them to end. */
static struct entry *insert_pass(struct schedule *schedule, const struct pass *pass,
                                 enum stage stage)
{
    size_t at = schedule->count++;
    for (; at > 0 && schedule->entries[at - 1].stage == stage &&
           schedule->passes[at - 1].constant[THREADS] < pass->constant[THREADS];
         at--) {
        schedule->passes[at] = schedule->passes[at - 1];
        schedule->entries[at] = schedule->entries[at - 1];
    }
    schedule->passes[at] = *pass;
    return &schedule->entries[at];
}

static enum qmat_status make_schedule(const struct fused_product *products, size_t count,
                                      struct schedule *schedule)
{
    schedule->count = 0;
    for (enum stage stage = 0; stage < STAGES; stage++) {
        for (const struct fused_product *it = products; it < products + count; it++) {
            const struct pass *passes[STAGES] = {&it->convert, &it->multiply, &it->epilogue};
            if (!passes[stage]->shader || (stage == CONVERSION && it->converter != it))
                continue;
            struct entry *entry = insert_pass(schedule, passes[stage], stage);
            *entry = (struct entry){.product = it, .stage = stage};
            TRY(fold_grid(it->job.gpu, passes[stage]->workgroups, entry->axes));
        }
    }
    return prepare_passes(products->job.vk, schedule->passes, schedule->count, schedule->pipelines);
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
