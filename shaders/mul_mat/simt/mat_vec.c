/* Launches shaders/mul_mat/simt/mat_vec.comp. */
#include "shaders/mul_mat/launch.h"

static const uint32_t f32_spirv[] = {
#include "shaders/mul_mat/simt/mat_vec.f32.inc"
};
static const uint32_t f16_spirv[] = {
#include "shaders/mul_mat/simt/mat_vec.f16.inc"
};
#ifdef HAVE_INT8_SHADERS
static const uint32_t int8_spirv[] = {
#include "shaders/mul_mat/simt/mat_vec.int8.inc"
};
static const uint32_t int16_spirv[] = {
#include "shaders/mul_mat/simt/mat_vec.int16.inc"
};
#endif

static const struct shader shaders[] = {
    [ARITHMETIC_F32] = SHADER("mat_vec (f32)", f32_spirv),
    [ARITHMETIC_F16] = SHADER("mat_vec (f16)", f16_spirv),
#ifdef HAVE_INT8_SHADERS
    [ARITHMETIC_INT8] = SHADER("mat_vec (int8)", int8_spirv),
    [ARITHMETIC_INT16] = SHADER("mat_vec (int16)", int16_spirv),
#endif
};

static const uint64_t activation_bytes[] = {
    [ARITHMETIC_F32] = 4, [ARITHMETIC_F16] = 2, [ARITHMETIC_INT8] = 1, [ARITHMETIC_INT16] = 2};

#define TEAM 32
#define MAX_TILE_N 4
/* Enough threads on a compute unit to keep its loads in flight. */
#define BUSY_THREADS 1024

/* A subgroup size that holds whole teams, which then need no barrier; or 0. */
static uint32_t team_subgroup(const struct job *job, const struct plan *plan)
{
    if (plan->subgroup)
        return plan->subgroup >= TEAM ? plan->subgroup : 0;
    const struct qmat_vk_info *gpu = job->gpu;
    const uint32_t size = MAX(gpu->min_subgroup_size, TEAM);
    const bool certain =
        gpu->subgroup_size_control || gpu->min_subgroup_size == gpu->max_subgroup_size;
    const bool possible = size <= gpu->max_subgroup_size && plan->threads % size == 0 &&
                          plan->threads / size <= gpu->max_subgroups;
    return certain && possible && !plan->barriers ? size : 0;
}

static uint64_t shared_bytes(const struct job *job, const struct plan *plan)
{
    const uint64_t teams = plan->threads / TEAM;
    const uint64_t buffers = plan->scale_cache          ? plan->scale_cache
                             : team_subgroup(job, plan) ? 1
                                                        : 2;
    const uint64_t unit_bytes = UNIT_WEIGHTS * activation_bytes[plan->arithmetic] + 16;
    const uint64_t activations = buffers * plan->tile_n * 4 * unit_bytes;
    const uint64_t scales = (uint64_t) plan->scale_cache * plan->own_m / 2 * 16;
    const uint64_t sums = (uint64_t) plan->tile_n * plan->own_m * sizeof(float);
    return teams * (activations + scales + sums);
}

static bool fits(const struct job *job, const struct plan *plan)
{
    return shared_bytes(job, plan) + SHARED_SLACK <= job->gpu->shared_bytes;
}

/* Teams share out k until they fill the GPU. */
static uint32_t count_teams_along_k(const struct job *job, uint64_t row_teams, uint32_t teams)
{
    const uint64_t filling = (uint64_t) job->compute_units * BUSY_THREADS / TEAM / row_teams;
    /* A few idle teams cost less than a pipeline for every short k. */
    const uint32_t useful = job->steps == 1 ? 1 : MAX(power_of_2_above(job->steps), 4);
    return power_of_2_below(MIN(MIN(filling, useful), teams));
}

struct plan plan_mat_vec(const struct job *job, const struct plan *wish)
{
    /* The teams along k decide the order of the sums. Where that must not depend on the batch,
     * nothing that leads to their number may. */
    const bool exact = job->op->precision == QMAT_PRECISION_EXACT;
    struct plan plan =
        exact ? (struct plan){.threads = 256, .own_m = PANEL_ROWS, .codebook_copies = 1} : *wish;
    const uint64_t products =
        exact ? 1 : job->matrices * howmany((uint64_t) job->vectors, MAX_TILE_N);

    plan.arithmetic = job_arithmetic(job, wish->arithmetic);
    plan.subgroup = wish->subgroup;
    plan.threads = power_of_2_below(MIN(plan.threads, job->gpu->max_threads));
    plan.tile_n = 1;
    while (!fits(job, &plan))
        plan.threads /= 2;

    /* Small workgroups even out the last wave, unless each has to fill a large codebook. */
    const uint32_t teams = plan.threads / TEAM;
    const uint32_t teams_k =
        count_teams_along_k(job, products * howmany(job->args.m, plan.own_m), teams);
    const uint32_t teams_m =
        power_of_2_below((plan.codebook_copies > 1 ? teams : MIN(teams, 4)) / teams_k);
    plan.threads = TEAM * teams_k * teams_m;
    plan.tile_m = plan.own_m * teams_m;

    plan.tile_n = howmany(job->args.n, howmany(job->args.n, MAX_TILE_N));
    while (!fits(job, &plan))
        plan.tile_n--;
    return plan;
}

enum qmat_status record_mat_vec(struct job *job, struct plan plan)
{
    plan_override(job, "mat_vec", &plan);
    plan.arithmetic = job_arithmetic(job, plan.arithmetic);
    if (job->tiling.block_units < 4)
        plan.scale_cache = 0;
    if (job->batch == BATCH_EXPERTS)
        plan.tile_n = 1;
    PLAN_NEEDS(plan.own_m % PANEL_ROWS == 0 && BAND_ROWS % plan.own_m == 0);
    PLAN_NEEDS(plan.tile_m % plan.own_m == 0 && plan.tile_n <= 8);
    PLAN_NEEDS(plan.threads % (TEAM * plan.tile_m / plan.own_m) == 0);
    plan.ahead = job->steps > plan.threads / TEAM / (plan.tile_m / plan.own_m);

    struct pass pass = pass_over_vectors(job, &shaders[plan.arithmetic]);
    TRY(pass_over_weights(job, &plan, shared_bytes(job, &plan), &pass));
    if (!plan.subgroup)
        pass.constant[SUBGROUP] = team_subgroup(job, &plan);
    job->args.tiles = job->args.batch2 * job->args.batch3 * howmany(job->args.n, plan.tile_n);
    pass.workgroups = (uint64_t) job->args.tiles * howmany(job->args.m, plan.tile_m);
    return record_passes(job, &pass, 1, 0);
}
