/* Launches shaders/mul_mat/coopmat1/mul_mat.comp, behind to_halves.comp. */
#include "shaders/mul_mat/launch.h"

static const uint32_t multiply_spirv[] = {
#include "shaders/mul_mat/coopmat1/mul_mat.spv.inc"
};
static const uint32_t narrow_spirv[] = {
#include "shaders/mul_mat/coopmat1/mul_mat.narrow.inc"
};
static const struct shader multiply_shader = SHADER("mma", multiply_spirv);
static const struct shader with_narrow_loop = SHADER("mma", narrow_spirv);

/* A shorter part of a vector would leave threads of its workgroup idle. */
#define LEAST_PART_STEPS 4

static uint32_t lowest_bit(uint32_t value)
{
    return value & -value;
}

/* Their number divides that of the subgroups along k. Each part of each vector needs a thread to
 * load its scale, and those of one vector lie in one subgroup. */
static uint32_t count_parts(const struct job *job, const struct mma *mma, const struct plan *plan,
                            uint32_t along_k)
{
    const uint32_t threads = MIN(plan->threads / plan->tile_n, mma->subgroup);
    return lowest_bit(along_k | power_of_2_below(MIN(job->steps / LEAST_PART_STEPS, threads)));
}

uint64_t mma_subgroup_bytes(const struct mma *mma, uint32_t own_m, uint32_t stage_units)
{
    const uint64_t meeting = (uint64_t) stage_units * mma->n * (own_m + 4) * sizeof(float);
    const uint64_t detour = mma->a_order ? 0 : (uint64_t) MAX(mma->m, mma->n) * mma->k * 2;
    return meeting + detour;
}

static uint64_t shared_bytes(const struct mma *mma, const struct plan *plan, uint32_t parts)
{
    return plan->threads / mma->subgroup * mma_subgroup_bytes(mma, plan->own_m, plan->stage_units) +
           (uint64_t) plan->tile_n * (COLUMN_BYTES + parts * sizeof(float)) +
           plan->tile_m * sizeof(int32_t);
}

enum qmat_status record_mma(struct job *job, const struct mma *mma, struct plan plan)
{
    plan.quarters = plan.quarters ? plan.quarters : 4;
    plan_override(job, "mma", &plan);
    plan.quarters = power_of_2_below(plan.quarters);
    plan.arithmetic = ARITHMETIC_F16;
    plan.splits = MIN(plan.splits, job->steps);
    const uint32_t lines = mma->subgroup / 4;
    const uint32_t round_loads = plan.quarters * plan.own_n / lines;
    PLAN_NEEDS(job->stored < STORED_PLAIN);
    PLAN_NEEDS(plan.own_m % mma->m == 0 && BAND_ROWS % plan.own_m == 0 && plan.own_n % mma->n == 0);
    PLAN_NEEDS(plan.tile_m % plan.own_m == 0 && plan.tile_n % plan.own_n == 0);
    PLAN_NEEDS(plan.tile_n <= plan.threads &&
               plan.threads / mma->subgroup <= job->gpu->max_subgroups);
    const uint32_t subgroups_across = plan.tile_m / plan.own_m * (plan.tile_n / plan.own_n);
    PLAN_NEEDS(plan.threads % (subgroups_across * mma->subgroup) == 0);
    const uint32_t along_k = plan.threads / mma->subgroup / subgroups_across;
    if (mma->in_step && along_k > 1)
        PLAN_NEEDS(job->steps % (plan.splits * along_k) == 0);

    /* The ring of fragments must hold one matrix, and come round with the loop. */
    plan.x_ahead = roundup(MIN(plan.x_ahead, round_loads), mma->n / lines);
    while (round_loads % plan.x_ahead != 0)
        plan.x_ahead += mma->n / lines;

    const uint32_t parts = count_parts(job, mma, &plan, along_k);
    plan.stage_units = lowest_bit(power_of_2_below(plan.stage_units) | plan.own_n / mma->n);
    while (plan.stage_units > 1 &&
           shared_bytes(mma, &plan, parts) + SHARED_SLACK > job->gpu->shared_bytes)
        plan.stage_units /= 2;

    const uint32_t narrow_n = MAX(plan.narrow_n / mma->n, 1) * mma->n;
    const bool narrows = job->batch == BATCH_EXPERTS && narrow_n < plan.own_n;
    struct pass multiply = {.shader = narrows ? &with_narrow_loop : &multiply_shader,
                            .constant = {[SUBGROUP] = mma->subgroup,
                                         [MMA_M] = mma->m,
                                         [MMA_N] = mma->n,
                                         [MMA_K] = mma->k,
                                         [A_ORDER] = mma->a_order,
                                         [X_PARTS] = parts,
                                         [QUARTERS] = plan.quarters,
                                         [NARROW_N] = narrows ? narrow_n : 0}};
    TRY(pass_over_weights(job, &plan, shared_bytes(mma, &plan, parts), &multiply));
    return record_staged(job, pass_to_halves(job, mma->k, parts), 2 * STEP_WEIGHTS, multiply);
}
