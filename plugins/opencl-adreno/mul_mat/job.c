/* Translates an op into the kernels' params. */
#include "job.h"

static uint64_t element_bytes(const struct qmat_operand *operand)
{
    return operand->stride[0] ? operand->stride[0] : OCL_TEXEL_BYTES;
}

struct wide wide_of(uint64_t number)
{
    return (struct wide){(uint32_t) number, (uint32_t) (number >> 32)};
}

/* Kernels index by dimensions 1 to 3 of y. The operand's dimension `first` matches y's 1. */
static struct view view_of(const struct qmat_operand *operand, size_t first)
{
    struct view view = {.offset = wide_of(operand->offset / element_bytes(operand))};
    for (size_t i = 0; i < COUNT(view.stride); i++)
        view.stride[i] = wide_of(operand->stride[first + i] / element_bytes(operand));
    return view;
}

static bool is_aligned(const struct qmat_operand *operand)
{
    uint64_t starts = operand->offset;
    for (size_t i = 1; i < QMAT_MAX_DIMS; i++)
        starts |= operand->shape[i] > 1 ? operand->stride[i] : 0;
    return operand->shape[0] % 4 == 0 && starts % (4 * element_bytes(operand)) == 0;
}

static bool is_wide(const struct qmat_operand *operand)
{
    return ocl_bytes(operand->memory) / element_bytes(operand) > UINT32_MAX;
}

static struct params params_of(const struct qmat_op *op, const struct layout *layout)
{
    const uint64_t *w = op->w->shape;
    const uint64_t *y = op->y->shape;
    const struct planes planes = planes_of(layout, w[0]);
    struct params params = {
        .w = view_of(op->w, 1),
        .x = view_of(op->x, 1),
        .y = view_of(op->y, 1),
        .k = w[0],
        .m = w[1],
        .tokens = y[1] * y[2] * y[3],
        .y_length1 = y[1],
        .y_length2 = y[2],
        .x_length1 = op->x->shape[1],
        .tails_at = planes.tails_at,
        .halves_at = planes.halves_at,
    };
    if (op->ids) {
        params.ids = view_of(op->ids, 0);
        params.experts = w[2];
    } else {
        params.run_length = y[1] * (y[2] / w[2]);
        params.w_length2 = w[2];
        params.w_repeats3 = y[3] / w[3];
    }
    return params;
}

struct job job_of(void *list, const struct qmat_op *op)
{
    struct job job = {
        .list = list,
        .gpu = ocl_list_device(list),
        .op = op,
        .layout = layout_of(op->w->type),
        .plain = op->kind == QMAT_OP_MUL_MAT_PLAIN,
        .units = howmany(op->w->shape[0], UNIT_WEIGHTS),
        .x_tokens = op->x->shape[1] * op->x->shape[2] * op->x->shape[3],
    };
    job.info = ocl_get_info(job.gpu);
    job.aligned = is_aligned(op->x) && (!job.plain || is_aligned(op->w));
    job.wide = is_wide(op->w) || is_wide(op->x) || is_wide(op->y) ||
               (op->ids && is_wide(op->ids)) || job_setting(&job, "wide", false);
    job.params = params_of(op, &job.layout);
    return job;
}

/* Each expert in use may end in a partial tile, and so may the ids that are out of range. */
static uint64_t max_routed_tiles(const struct params *params, const struct plan *plan)
{
    return params->tokens / plan->tile_n + MIN(params->experts + 1, params->tokens);
}

static uint64_t table_words(const struct job *job, const struct plan *plan)
{
    if (!job->op->ids || plan->kernel == MAT_VEC)
        return 0;
    return ROUTE_WORDS * max_routed_tiles(&job->params, plan) + job->params.tokens;
}

uint64_t job_scratch_bytes(const struct job *job, const struct plan *plan)
{
    const uint64_t x_scales = plan->kernel == IMAGE ? job->x_tokens : 0;
    return sizeof(uint32_t) * (table_words(job, plan) + x_scales);
}

void job_tile(struct job *job, const struct plan *plan)
{
    struct params *params = &job->params;
    params->tile_m = plan->tile_m;
    params->x_scales_at = table_words(job, plan);
    if (!job->op->ids) {
        params->routing = ROUTE_BY_BATCH;
        params->tiles_per_matrix = howmany(params->run_length, plan->tile_n);
        params->tiles = params->tokens / params->run_length * params->tiles_per_matrix;
    } else if (plan->kernel == MAT_VEC) {
        params->routing = ROUTE_BY_ID;
        params->tiles = params->tokens;
    } else {
        params->routing = ROUTE_BY_TABLE;
        params->run_length = plan->tile_n;
        params->tiles = max_routed_tiles(params, plan);
    }
}
