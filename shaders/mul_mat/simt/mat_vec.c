/* Plans and launches mat_vec.comp. */
#include "shaders/mul_mat/launch.h"

static const uint32_t f32_spirv[] = {
#include "shaders/mul_mat/simt/mat_vec.f32.inc"
};
static const uint32_t f16_spirv[] = {
#include "shaders/mul_mat/simt/mat_vec.f16.inc"
};
#ifdef HAVE_INT8_SHADERS
static const uint32_t int16_spirv[] = {
#include "shaders/mul_mat/simt/mat_vec.int16.inc"
};
#endif

static const struct shader shaders[] = {
    [ARITHMETIC_F32] = SHADER("mat_vec (f32)", f32_spirv),
    [ARITHMETIC_F16] = SHADER("mat_vec (f16)", f16_spirv),
#ifdef HAVE_INT8_SHADERS
    [ARITHMETIC_INT16] = SHADER("mat_vec (int16)", int16_spirv),
#endif
};

static const uint64_t activation_bytes[] = {
    [ARITHMETIC_F32] = 4, [ARITHMETIC_F16] = 2, [ARITHMETIC_INT16] = 2};

#define WARP 32 /* consecutive threads, whatever the subgroup size */
#define MAX_TILE_N 4
/* Enough threads per SM to hide the latency of loads. */
#define BUSY_THREADS 1024

/* A subgroup size that holds whole warps, which then need no workgroup barrier; or 0. */
static uint32_t warp_subgroup(const struct job *job, const struct plan *plan)
{
    if (plan->subgroup)
        return plan->subgroup >= WARP ? plan->subgroup : 0;
    const uint32_t size = MAX(job->gpu->min_subgroup_size, WARP);
    return has_full_subgroups(job->gpu, plan->threads, size) && !plan->barriers ? size : 0;
}

/* The kernel leaves out barriers in any full subgroup that holds a warp. */
static uint32_t choose_subgroup(const struct job *job, const struct plan *plan)
{
    const uint32_t smaller = full_subgroup(job->gpu, plan->threads);
    return MAX(warp_subgroup(job, plan), smaller < WARP ? smaller : 0);
}

static uint64_t shared_bytes(const struct job *job, const struct plan *plan)
{
    const uint64_t warps = plan->threads / WARP;
    const uint64_t buffers = plan->scale_cache          ? plan->scale_cache
                             : warp_subgroup(job, plan) ? 1
                                                        : 2;
    const uint64_t unit_bytes = UNIT_WEIGHTS * activation_bytes[plan->arithmetic] + 16;
    const uint64_t activations = buffers * plan->tile_n * 4 * unit_bytes;
    const uint64_t scales = (uint64_t) plan->scale_cache * plan->warp_tile_m / 2 * 16;
    const uint64_t reduction = (uint64_t) plan->tile_n * plan->warp_tile_m * sizeof(float);
    const uint64_t outlier_masks = plan->arithmetic == ARITHMETIC_INT16 ? 8 * sizeof(uint32_t) : 0;
    return warps * (activations + scales + reduction + outlier_masks) +
           fused_mat_vec_bytes(job, plan);
}

static bool fits(const struct job *job, const struct plan *plan)
{
    return shared_bytes(job, plan) + SHARED_SLACK <= job->gpu->shared_bytes;
}

/* Slices k over more warps until they fill the GPU. */
static uint32_t count_warps_k(const struct job *job, uint64_t warp_tiles, uint32_t warps)
{
    const uint64_t to_fill_gpu = (uint64_t) job->compute_units * BUSY_THREADS / WARP / warp_tiles;
    /* A few idle warps cost less than compiling a pipeline for every short k. */
    const uint32_t useful = job->steps == 1 ? 1 : MAX(power_of_2_above(job->steps), 4);
    return power_of_2_below(MIN(MIN(to_fill_gpu, useful), warps));
}

struct plan plan_mat_vec(const struct job *job, const struct plan *preferred)
{
    /* The number of warps along k fixes the order of summation. Precision exact must not depend on
     * the batch size, so there nothing that feeds into that number may. */
    const bool exact = job->op->precision == QMAT_PRECISION_EXACT;
    struct plan plan =
        exact ? (struct plan){.threads = 256, .warp_tile_m = PANEL_ROWS, .codebook_copies = 1}
              : *preferred;
    const uint64_t products =
        exact ? 1 : job->matrices * howmany((uint64_t) job->tokens, MAX_TILE_N);

    plan.arithmetic = job_arithmetic(job, preferred->arithmetic);
    plan.subgroup = preferred->subgroup;
    plan.threads = power_of_2_below(MIN(plan.threads, job->gpu->max_threads));
    plan.tile_n = 1;
    while (!fits(job, &plan))
        plan.threads /= 2;

    /* Small workgroups shorten the tail wave, but each must load the codebook, so stay large when
     * it has many copies. */
    const uint32_t warps = plan.threads / WARP;
    plan.max_threads = plan.threads;
    const uint32_t warps_k =
        count_warps_k(job, products * howmany(job->stage_rows, plan.warp_tile_m), warps);
    const uint32_t warps_m =
        power_of_2_below((plan.codebook_copies > 1 ? warps : MIN(warps, 4)) / warps_k);
    plan.threads = WARP * warps_k * warps_m;
    plan.tile_m = plan.warp_tile_m * warps_m;

    const uint32_t max_tile_n = preferred->tile_n ? preferred->tile_n : MAX_TILE_N;
    plan.tile_n = howmany(job->args.n, howmany(job->args.n, max_tile_n));
    while (!fits(job, &plan))
        plan.tile_n--;
    return plan;
}

/* The rows of a workgroup, in panels, if each SM gets at most one workgroup. */
static uint64_t panels_per_unit(const struct job *job, uint64_t products)
{
    const uint64_t units = job_wave_units(job) / products;
    return units ? howmany(howmany(job->stage_rows, PANEL_ROWS), units) : UINT32_MAX;
}

/* A warp tile of several panels converts its activations once for all of them, but takes twice the
 * registers. That pays if it covers the workgroup's rows, or if the wave does not fit without it.
 */
static bool takes_tall_tiles(const struct job *job, const struct plan *plan, uint64_t panels)
{
    return !job->terms && panels > 1 && plan->wave_panels > 1 &&
           (panels <= plan->wave_panels || panels > plan->resident_warps);
}

/* Slices the last warp tiles further, where they would give some schedulers a warp more than the
 * others: see warp_grid.glsl. That is not worth any copies of the codebook. */
static struct plan with_tail(const struct job *job, struct plan plan, uint32_t warps_m,
                             uint32_t warps_k)
{
    if (warps_k > SCHEDULERS / 2 || warps_m < SCHEDULERS || job->steps < SCHEDULERS)
        return plan;
    struct plan sliced = plan;
    sliced.tail_tiles = warps_m % (SCHEDULERS / warps_k);
    sliced.threads += WARP * sliced.tail_tiles * (SCHEDULERS - warps_k);
    const uint64_t bytes = shared_bytes(job, &sliced) + SHARED_SLACK +
                           plan.codebook_copies * codebook_bytes(&job->tiling);
    if (!sliced.tail_tiles || sliced.threads > plan.max_threads || bytes > job->gpu->shared_bytes)
        return plan;
    qmat_log(job->gpu->device, QMAT_LOG_DEBUG, "mat_vec slices its last %u warp tiles",
             sliced.tail_tiles);
    return sliced;
}

/* Makes the stage one wave, if it can be. The fullest SM then sets the time, and gets all the warps
 * that it holds, whether or not their number is a power of 2. They are one workgroup, so that they
 * share a codebook, and so that the compiler keeps within their registers. A sum over experts has
 * workgroups of one panel, which gather_terms() sizes. */
static void fit_one_wave(const struct job *job, struct plan *plan)
{
    const uint64_t products =
        (uint64_t) job->args.batch2 * job->args.batch3 * howmany(job->args.n, plan->tile_n);
    const uint64_t panels =
        job->terms ? job->terms * howmany(howmany(job->stage_rows, PANEL_ROWS) * job->args.batch3,
                                          job->compute_units)
                   : panels_per_unit(job, products);
    const bool tall = takes_tall_tiles(job, plan, panels);
    const uint32_t warps = MIN(plan->resident_warps / (1 + tall), job->gpu->max_threads / WARP);
    const uint64_t warp_tiles = tall ? howmany(panels, plan->wave_panels) : panels;
    if (warp_tiles > warps)
        return;
    const uint32_t warps_m = job->terms ? 1 : (uint32_t) warp_tiles;
    const uint32_t room = warps / (uint32_t) warp_tiles;
    /* Look-ups are bound by the schedulers, and the other formats by memory. */
    const bool balances = job->tiling.format->family == QMAT_FAMILY_LOOKUP;
    const uint32_t most = balances && room > SCHEDULERS ? room - room % SCHEDULERS : room;
    const uint32_t warps_k = howmany(job->steps, howmany(job->steps, most));
    struct plan fitted = *plan;
    fitted.warp_tile_m = PANEL_ROWS * (uint32_t) howmany(panels, warp_tiles);
    fitted.tile_m = fitted.warp_tile_m * warps_m;
    fitted.threads = WARP * warps_m * warps_k;
    fitted.max_threads = WARP * warps;
    if (!fits(job, &fitted))
        return;
    *plan = balances && !job->terms ? with_tail(job, fitted, warps_m, warps_k) : fitted;
    qmat_log(job->gpu->device, QMAT_LOG_DEBUG,
             "mat_vec fits one wave, with %u x %u warps along m and k, of %u rows each", warps_m,
             warps_k, fitted.warp_tile_m);
}

/* Settings refer to the plan in powers of 2, since any of their values fits there. */
static bool keeps_planned_tiles(const struct plan *plan, const struct plan *planned)
{
    return plan->threads == planned->threads && plan->tile_m == planned->tile_m &&
           plan->warp_tile_m == planned->warp_tile_m && !plan->subgroup && !plan->scale_cache;
}

/* Gives each of a token's experts warps of its own on the same rows, so that one workgroup has
 * their sum. Returns their number, or 0 if they do not fit. `warps_k` are those on one matrix. */
static uint32_t gather_terms(const struct job *job, struct plan *plan, uint32_t *warps_k)
{
    if (!job->terms || job->terms * WARP > plan->max_threads)
        return 0;
    const uint32_t most = power_of_2_below(plan->max_threads / WARP / job->terms);
    const uint32_t each = MAX(MIN(*warps_k, most), 1);
    struct plan all = *plan;
    all.tile_m = plan->warp_tile_m;
    all.threads = WARP * job->terms * each;
    if (!fits(job, &all) ||
        (all.subgroup && !has_full_subgroups(job->gpu, all.threads, all.subgroup)))
        return 0;
    *plan = all;
    *warps_k = each;
    return job->terms;
}

enum qmat_status record_mat_vec(struct job *job, struct plan plan)
{
    const struct plan planned = plan;
    plan_override(job, "mat_vec", &plan);
    plan.arithmetic = job_arithmetic(job, plan.arithmetic);
    if (job->tiling.block_units < 4)
        plan.scale_cache = 0;
    if (job->batch == BATCH_EXPERTS)
        plan.tile_n = 1;
    if (plan.resident_warps && keeps_planned_tiles(&plan, &planned) &&
        job->op->precision != QMAT_PRECISION_EXACT)
        fit_one_wave(job, &plan);
    const uint32_t own_m = plan.warp_tile_m; /* for the messages */
    PLAN_NEEDS(own_m % PANEL_ROWS == 0);
    PLAN_NEEDS(plan.tile_m % own_m == 0 && plan.tile_n <= 8);
    PLAN_NEEDS(plan.tail_tiles || plan.threads % (WARP * plan.tile_m / own_m) == 0);
    uint32_t warps_k = (plan.threads / WARP - SCHEDULERS * plan.tail_tiles) /
                       (plan.tile_m / own_m - plan.tail_tiles);
    const uint32_t terms = gather_terms(job, &plan, &warps_k);
    const uint32_t warp_steps = howmany(job->steps, warps_k);
    plan.w_prefetch = warp_steps > 1;

    struct pass pass = activation_pass(job, &shaders[plan.arithmetic]);
    TRY(main_pass(job, &plan, shared_bytes(job, &plan), &pass));
    pass.pairs_rows = true;
    pass.constant[TERMS] = terms;
    pass.constant[TAIL_TILES] = plan.tail_tiles;
    if (!plan.subgroup)
        pass.constant[SUBGROUP] = choose_subgroup(job, &plan);
    /* A step adds two terms to a sum. */
    pass.constant[LONG_ROWS] = job->op->precision == QMAT_PRECISION_EXACT
                                   ? warp_steps > LONG_SUM_STEPS
                                   : 2 * warp_steps > MAX_SUM_TERMS;
    job->args.tiles =
        job->args.batch2 / MAX(terms, 1) * job->args.batch3 * howmany(job->args.n, plan.tile_n);
    pass.workgroups = (uint64_t) job->args.tiles * howmany(job->args.m, plan.tile_m);
    return job->fused ? fuse_passes(job, NULL, 0, &pass) : record_passes(job, &pass, 1, 0);
}
