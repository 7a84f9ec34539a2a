/* Launches the tensor-core kernel, mul_mat.comp, after to_halves.comp. */
#include "shaders/mul_mat/launch.h"

static const uint32_t multiply_spirv[] = {
#include "shaders/mul_mat/coopmat1/mul_mat.spv.inc"
};
static const uint32_t narrow_spirv[] = {
#include "shaders/mul_mat/coopmat1/mul_mat.narrow.inc"
};
static const struct shader multiply_shader = SHADER("mma", multiply_spirv);
static const struct shader with_narrow_loop = SHADER("mma", narrow_spirv);

/* A shorter part of a token would leave threads of to_halves.comp idle. */
#define MIN_PART_STEPS 4

static uint32_t lowest_bit(uint32_t value)
{
    return value & -value;
}

/* X_PARTS. It must divide the number of warps along k. The kernel also loads each part's scale with
 * a thread of its own, and the threads of one token must be in one subgroup. A norm needs the
 * whole token. */
static uint32_t count_parts(const struct job *job, const struct mma *mma, const struct plan *plan,
                            uint32_t warps_k)
{
    if (job->norms)
        return 1;
    const uint32_t threads = MIN(plan->threads / plan->tile_n, mma->subgroup);
    return lowest_bit(warps_k | power_of_2_below(MIN(job->steps / MIN_PART_STEPS, threads)));
}

uint64_t mma_subgroup_bytes(const struct mma *mma, uint32_t warp_tile_m, uint32_t epilogue_mmas)
{
    const uint64_t reduction =
        ((uint64_t) epilogue_mmas * mma->n * (warp_tile_m + 4) + 8) * sizeof(float);
    const uint64_t staging = mma->a_order ? 0 : (uint64_t) MAX(mma->m, mma->n) * mma->k * 2;
    return reduction + staging;
}

static uint64_t shared_bytes(const struct job *job, const struct mma *mma, const struct plan *plan,
                             uint32_t parts)
{
    const uint64_t rope =
        plan->tile_n * sizeof(int32_t) + plan->tile_m / 2 * (sizeof(uint64_t) + sizeof(float));
    return (job->fused ? rope : 0) +
           plan->threads / mma->subgroup *
               mma_subgroup_bytes(mma, plan->warp_tile_m, plan->epilogue_mmas) +
           (uint64_t) plan->tile_n * (COLUMN_BYTES + parts * sizeof(float)) +
           plan->tile_m * sizeof(int32_t);
}

enum qmat_status record_mma(struct job *job, const struct mma *mma, struct plan plan)
{
    plan.quarters = plan.quarters ? plan.quarters : 4;
    plan_override(job, "mma", &plan);
    plan.quarters = power_of_2_below(plan.quarters);
    plan.arithmetic = ARITHMETIC_F16;
    plan.splits = bounded_splits(job, plan.splits, MAX_MMA_K);
    const uint32_t lines = mma->subgroup / 4;
    const uint32_t iter_loads = plan.quarters * plan.warp_tile_n / lines;
    const uint32_t own_m = plan.warp_tile_m, own_n = plan.warp_tile_n; /* for the messages */
    PLAN_NEEDS(job->stored < STORED_PLAIN);
    PLAN_NEEDS(own_m % mma->m == 0 && BAND_ROWS % own_m == 0 && own_n % mma->n == 0);
    PLAN_NEEDS(plan.tile_m % own_m == 0 && plan.tile_n % own_n == 0);
    PLAN_NEEDS(plan.tile_n <= plan.threads &&
               plan.threads / mma->subgroup <= job->gpu->max_subgroups);
    const uint32_t subgroups_across =
        plan.tile_m / plan.warp_tile_m * (plan.tile_n / plan.warp_tile_n);
    PLAN_NEEDS(plan.threads % (subgroups_across * mma->subgroup) == 0);
    const uint32_t warps_k = plan.threads / mma->subgroup / subgroups_across;
    if (mma->uniform_barriers && warps_k > 1)
        PLAN_NEEDS(job->steps % (plan.splits * warps_k) == 0);

    /* The prefetch ring must hold whole B matrices, and divide the loads of one iteration. */
    plan.x_prefetch = roundup(MIN(plan.x_prefetch, iter_loads), mma->n / lines);
    while (iter_loads % plan.x_prefetch != 0)
        plan.x_prefetch += mma->n / lines;

    const uint32_t parts = count_parts(job, mma, &plan, warps_k);
    plan.epilogue_mmas = power_of_2_below(MIN(plan.epilogue_mmas, plan.warp_tile_n / mma->n));
    while (plan.epilogue_mmas > 1 &&
           shared_bytes(job, mma, &plan, parts) + SHARED_SLACK > job->gpu->shared_bytes)
        plan.epilogue_mmas /= 2;

    /* Quads take a third of the instructions, if there are enough of them for every thread. */
    const bool quads = plan.epilogue_mmas * mma->n * own_m >= 4 * warps_k * mma->subgroup &&
                       has_aligned_quads(job->op->y);
    const uint32_t narrow_n = MAX(plan.narrow_n / mma->n, 1) * mma->n;
    const bool narrows = job->batch == BATCH_EXPERTS && narrow_n < plan.warp_tile_n;
    struct pass multiply = {.shader = narrows ? &with_narrow_loop : &multiply_shader,
                            .constant = {[SUBGROUP] = mma->subgroup,
                                         [MMA_M] = mma->m,
                                         [MMA_N] = mma->n,
                                         [MMA_K] = mma->k,
                                         [A_ORDER] = mma->a_order,
                                         [X_PARTS] = parts,
                                         [QUARTERS] = plan.quarters,
                                         [NARROW_N] = narrows ? narrow_n : 0,
                                         [QUAD_STORES] = quads},
                            .pairs_rows = true};
    TRY(main_pass(job, &plan, shared_bytes(job, mma, &plan, parts), &multiply));
    return record_staged(job, pass_to_halves(job, mma->k, parts), 2 * STEP_WEIGHTS, multiply);
}
