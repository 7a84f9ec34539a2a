/* Plans and launches the SIMT kernel, mul_mat.comp, after to_floats.comp or to_halves.comp. */
#include "shaders/mul_mat/launch.h"

static const uint32_t to_floats_spirv[] = {
#include "shaders/mul_mat/simt/to_floats.spv.inc"
};
static const uint32_t f32_spirv[] = {
#include "shaders/mul_mat/simt/mul_mat.f32.inc"
};
static const uint32_t f16_spirv[] = {
#include "shaders/mul_mat/simt/mul_mat.f16.inc"
};

static const struct shader to_floats = SHADER("to_floats", to_floats_spirv);
static const struct variant {
    struct shader multiply;
    uint32_t unit_bytes;
    uint32_t max_stage_units; /* in halves, as many as a partial sum has the range for */
} variants[] = {
    [ARITHMETIC_F32] = {SHADER("simt (f32)", f32_spirv), 128, 4},
    [ARITHMETIC_F16] = {SHADER("simt (f16)", f16_spirv), 64, 2},
};

/* With shorter splits, the split-k reduction costs more than it saves. */
#define MIN_SPLIT_STEPS 4

/* Plain tensors have no row exponents to bring them into the range of halves. With outliers among
 * both operands, the products of the rest are near the subnormal range. */
static uint32_t choose_arithmetic(const struct job *job, uint32_t preferred)
{
    const bool suits_halves = job->stored < STORED_PLAIN &&
                              job->op->precision == QMAT_PRECISION_FAST && job->gpu->fp16 &&
                              keeps_subnormal_halves(job->vk) &&
                              job->gpu->subgroup_operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
    return preferred != ARITHMETIC_F32 && suits_halves ? ARITHMETIC_F16 : ARITHMETIC_F32;
}

static struct pass convert_pass(const struct job *job, uint32_t arithmetic)
{
    if (arithmetic == ARITHMETIC_F16)
        return pass_to_halves(job, 0, 1);
    struct pass pass = activation_pass(job, &to_floats);
    pass.constant[THREADS] = job->steps > 16 && job->gpu->max_threads >= 512 ? 512 : 128;
    return pass;
}

static uint32_t count_threads(const struct plan *plan)
{
    return plan->tile_m / plan->thread_tile_m * (plan->tile_n / plan->thread_tile_n);
}

static uint64_t shared_bytes(const struct plan *plan)
{
    return (uint64_t) plan->stage_units * variants[plan->arithmetic].unit_bytes *
           (plan->tile_m + plan->tile_n);
}

static bool fits(const struct job *job, const struct plan *plan)
{
    return shared_bytes(plan) + SHARED_SLACK <= job->gpu->shared_bytes &&
           count_threads(plan) <= job->gpu->max_threads;
}

struct plan plan_simt(const struct job *job, const struct plan *preferred)
{
    struct plan plan = *preferred;
    plan.arithmetic = choose_arithmetic(job, preferred->arithmetic);
    plan.tile_m = 16 * plan.thread_tile_m;
    plan.tile_n = MIN(16 * plan.thread_tile_n, MAX(power_of_2_above(job->tokens), 16));
    if (plan.tile_n <= 32)
        plan.thread_tile_n = 4;
    plan.stage_units = 1;
    while (!fits(job, &plan))
        *(plan.tile_n >= plan.tile_m ? &plan.tile_n : &plan.tile_m) /= 2;
    plan.stage_units = 2;
    if (!fits(job, &plan) || plan.arithmetic == ARITHMETIC_F32)
        plan.stage_units = 1;
    plan.warp_threads_m = MIN(MAX(plan.warp_threads_m, 32 / (plan.tile_n / plan.thread_tile_n)),
                              plan.tile_m / plan.thread_tile_m);

    const uint64_t threads = (uint64_t) job->matrices * howmany(job->tokens, plan.tile_n) *
                             howmany(job->args.m, plan.tile_m) * count_threads(&plan);
    /* Split k until each SM has 512 threads. On an H100, 16 splits make m = 1024, n = 64 eleven
     * times as fast. */
    plan.splits = power_of_2_below(
        MIN(MIN((uint64_t) job->compute_units * 512 / threads, job->steps / MIN_SPLIT_STEPS), 16));
    return plan;
}

enum qmat_status record_simt(struct job *job, struct plan plan)
{
    plan_override(job, "simt", &plan);
    plan.arithmetic = choose_arithmetic(job, plan.arithmetic);
    plan.threads = count_threads(&plan);
    while (plan.stage_units > variants[plan.arithmetic].max_stage_units ||
           (plan.stage_units > 1 && !fits(job, &plan)))
        plan.stage_units /= 2;
    /* In halves, a stage adds one term. */
    plan.splits = bounded_splits(job, plan.splits,
                                 plan.arithmetic == ARITHMETIC_F32 ? MAX_SUM_TERMS : QMAT_MAX_K);
    /* The settings' names, for the messages. */
    const uint32_t own_m = plan.thread_tile_m, own_n = plan.thread_tile_n;
    const uint32_t warp_m = plan.warp_threads_m;
    PLAN_NEEDS(own_m % 4 == 0 && own_n % 4 == 0 && 4 % plan.stage_units == 0);
    PLAN_NEEDS(32 % warp_m == 0 && plan.tile_m % (own_m * warp_m) == 0);
    PLAN_NEEDS(plan.tile_n % (own_n * 32 / warp_m) == 0);
    PLAN_NEEDS(powerof2(plan.tile_m) && powerof2(plan.threads));

    const struct variant *variant = &variants[plan.arithmetic];
    struct pass multiply = {.shader = &variant->multiply};
    TRY(main_pass(job, &plan, shared_bytes(&plan), &multiply));
    return record_staged(job, convert_pass(job, plan.arithmetic), 4 * variant->unit_bytes,
                         multiply);
}
