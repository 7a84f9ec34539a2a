/* Records the experts of a layer as two fused products, each planned as a mul_mat_id: gate, up and
 * GLU; then down, the sum over a token's experts, and the residual.
 *
 * With mat_vec, each is one dispatch. The other kernels convert their input first, and leave the
 * sum to epilogue.comp. They share one grouping of the tokens, if their tiles have the same width.
 */
#include "product.h"

/* Not to be copied: the products point at the other members. */
struct layer {
    const struct qmat_experts_op *op;
    struct qmat_operand x, hidden, hidden_rows; /* the last two lie in scratch memory */
    struct qmat_fused_output_op up_output, down_output;
    struct fused_product up, down;
    /* Offsets in scratch memory, which starts with what scratch.glsl describes. */
    uint64_t hidden_at, scratch_bytes;
};

/* [length, used, tokens], dense. Its address is filled in later. */
static struct qmat_operand per_expert(const struct qmat_experts_op *op, uint64_t length)
{
    const uint64_t *ids = op->ids->shape, row = length * sizeof(float);
    return *QMAT_PARAMS(qmat_operand, .memory = op->y->memory, .type = QMAT_TYPE_F32,
                        .shape = {length, ids[0], ids[1], 1},
                        .stride = {sizeof(float), row, row * ids[0], row * ids[0] * ids[1]});
}

static enum qmat_status begin_product(struct fused_product *product,
                                      const struct qmat_experts_op *op,
                                      const struct qmat_fused_output_op *output,
                                      const struct qmat_operand *x, void *list)
{
    static const struct qmat_fused_op no_norm = {.size = sizeof no_norm};
    *product = (struct fused_product){&no_norm, output, .y = per_expert(op, output->w->shape[1])};
    product->op = *QMAT_PARAMS(qmat_op, .kind = QMAT_OP_MUL_MAT_ID, .precision = op->precision,
                               .w = output->w, .x = x, .y = &product->y, .ids = op->ids,
                               .steering = output->steering);
    struct job *job = &product->job;
    TRY(job_begin(job, list, &product->op));
    job->fused = product;
    job->terms = output->gate ? 0 : job->args.batch2;
    job->args.ARG_GATE = address_or_0(output->gate);
    job->stage_rows = job->args.m = planned_rows(output);
    return QMAT_OK;
}

/* Each workgroup repeats the ranking, which is cheaper than a stage only in a single wave. That
 * includes the router's workgroups, one for each token: what needs their SMs would wait for them.
 */
static void rank_if_faster(struct fused_product *up, const struct qmat_operand *logits)
{
    struct job *job = &up->job;
    if (!logits || up->convert.shader || !ranked_logits(job) ||
        up->multiply.workgroups + job->args.batch3 > job->compute_units ||
        logits->stride[1] > UINT32_MAX)
        return;
    up->multiply.constant[RANKED_LOGITS] = ranked_logits(job);
    job->args.ids = qmat_vk_address(logits);
    job->args.repeat3 = row_stride(logits);
    qmat_log(job->gpu->device, QMAT_LOG_DEBUG, "gate and up run beside their router");
}

static enum qmat_status plan_layer(struct layer *layer, void *list, planner_fn *planner,
                                   const void *data)
{
    const struct qmat_experts_op *op = layer->op;
    layer->x = *op->x;
    layer->x.shape[1] = 1;
    layer->x.shape[2] = op->x->shape[1];
    layer->x.stride[2] = op->x->stride[1];
    layer->hidden_rows = layer->hidden = per_expert(op, op->up->shape[1]);
    layer->hidden_rows.shape[1] *= op->ids->shape[1];
    layer->hidden_rows.shape[2] = 1;
    layer->up_output =
        *QMAT_PARAMS(qmat_fused_output_op, .steering = op->up_steering, .w = op->up,
                     .y = &layer->hidden_rows, .bias = op->up_biases, .gate = op->gate,
                     .gate_bias = op->gate_biases, .activation = op->activation);
    layer->down_output =
        *QMAT_PARAMS(qmat_fused_output_op, .steering = op->down_steering, .w = op->down, .y = op->y,
                     .bias = op->down_biases, .residual = op->residual);
    TRY(begin_product(&layer->up, op, &layer->up_output, &layer->x, list));
    TRY(planner(&layer->up.job, data));
    rank_if_faster(&layer->up, op->logits);
    TRY(begin_product(&layer->down, op, &layer->down_output, &layer->hidden, list));
    return planner(&layer->down.job, data);
}

static uint64_t converted_bytes(const struct fused_product *it)
{
    const uint32_t *constant = it->convert.constant;
    return it->convert.shader
               ? count_scratch(&it->job, (uint64_t) it->job.args.tiles * constant[TILE_N], 1,
                               MAX(constant[X_PARTS], 1), it->step_bytes)
               : 0;
}

static uint64_t sums_bytes(const struct fused_product *it)
{
    return it->y.stride[3] * it->epilogue.constant[SPLITS];
}

/* The two products take turns in all but the hidden values. */
static void lay_out_scratch(struct layer *layer)
{
    uint64_t used = 0;
    take_scratch(&used, MAX(converted_bytes(&layer->up), converted_bytes(&layer->down)));
    layer->hidden_at = take_scratch(&used, layer->hidden.stride[3]);
    layer->down.sums_at = layer->up.sums_at = take_scratch(&used, sums_bytes(&layer->up));
    layer->up.gate_sums_at = take_scratch(&used, sums_bytes(&layer->up));
    layer->scratch_bytes = MAX(used, layer->down.sums_at + sums_bytes(&layer->down));
}

struct schedule {
    size_t count;
    uint32_t routed_tile_n; /* the width of the tiles that the tokens are grouped into, or 0 */
    struct pass passes[MAX_PASSES];
    struct Arguments args[MAX_PASSES];
    bool waits[MAX_PASSES]; /* for the passes before it */
};

static void add_pass(struct schedule *schedule, struct pass pass, struct Arguments args, bool waits)
{
    const size_t at = schedule->count++;
    schedule->passes[at] = pass;
    schedule->args[at] = args;
    schedule->waits[at] = waits && at > 0;
}

static void add_product(struct schedule *schedule, const struct fused_product *it, uint64_t scratch)
{
    struct Arguments args = it->job.args;
    args.scratch = it->convert.shader ? scratch : 0;
    const uint32_t tile_n = it->convert.constant[TILE_N];
    if (it->convert.shader && tile_n != schedule->routed_tile_n)
        add_pass(schedule, route_pass(&it->job, tile_n), args, true);
    if (it->convert.shader) {
        schedule->routed_tile_n = tile_n;
        add_pass(schedule, it->convert, args, true);
    }

    struct Arguments multiply = args;
    if (it->epilogue.shader)
        *(it->convert.shader ? &multiply.ARG_SUMS : &multiply.y) = scratch + it->sums_at;
    add_pass(schedule, it->multiply, multiply, true);
    if (!it->epilogue.shader)
        return;
    args.ARG_SUMS = scratch + it->sums_at;
    if (it->output->gate) {
        multiply.w = args.ARG_GATE;
        multiply.ARG_SUMS = args.ARG_GATE = scratch + it->gate_sums_at;
        add_pass(schedule, it->multiply, multiply, false);
    }
    add_pass(schedule, it->epilogue, args, true);
}

static void make_schedule(const struct layer *layer, uint64_t scratch, struct schedule *schedule)
{
    schedule->count = schedule->routed_tile_n = 0;
    add_product(schedule, &layer->up, scratch);
    add_product(schedule, &layer->down, scratch);
}

static enum qmat_status upload_arguments(struct layer *layer, void *list, uint64_t hidden)
{
    struct FusedArguments both[] = {arguments_of(&layer->up), arguments_of(&layer->down)};
    both[0].y = layer->down.job.args.x = hidden;
    both[1].router_weights = qmat_vk_address(layer->op->router_weights);
    both[1].router_stride = row_stride(layer->op->router_weights);
    TRY(qmat_vk_arguments(list, both, sizeof both, &layer->up.job.args.ARG_FUSED));
    layer->down.job.args.ARG_FUSED = layer->up.job.args.ARG_FUSED + sizeof *both;
    return QMAT_OK;
}

enum qmat_status kernels_record_experts(void *list, const struct qmat_experts_op *op,
                                        planner_fn *planner, const void *data)
{
    struct layer layer = {.op = op};
    TRY(plan_layer(&layer, list, planner, data));
    lay_out_scratch(&layer);

    /* First without addresses: nothing may be recorded until every pass is known to run. */
    struct schedule schedule;
    make_schedule(&layer, 0, &schedule);
    const qmat_vk_pipeline *pipelines[MAX_PASSES] = {0};
    uint32_t axes[MAX_PASSES][3] = {0};
    for (size_t i = 0; i < schedule.count; i++)
        TRY(fold_grid(layer.up.job.gpu, schedule.passes[i].workgroups, axes[i]));
    TRY(prepare_passes(layer.up.job.vk, schedule.passes, schedule.count, pipelines));

    uint64_t scratch;
    TRY(qmat_vk_scratch(list, layer.scratch_bytes, &scratch));
    TRY(upload_arguments(&layer, list, scratch + layer.hidden_at));
    make_schedule(&layer, scratch, &schedule);
    schedule.waits[0] = op->logits && !layer.up.multiply.constant[RANKED_LOGITS];
    for (size_t i = 0; i < schedule.count; i++) {
        if (schedule.waits[i])
            qmat_vk_barrier(list);
        TRY(qmat_vk_dispatch(list, pipelines[i], &schedule.args[i], sizeof *schedule.args,
                             axes[i][0], axes[i][1], axes[i][2]));
    }
    return QMAT_OK;
}
