/* Chooses tile sizes from the op's shape and the GPU's SM count. The constants were measured on an
 * H100. They assume 64 Ki registers and four warp schedulers per SM, which holds since Turing. */
#include "plans.h"

/* At this many weights per SM, one more token in the mat-vec kernel costs as much as the
 * tensor-core path's conversion pass. */
#define BREAK_EVEN_WEIGHTS 680000
#define MAX_MAT_VEC_TOKENS 8

/* With fewer steps, a warp spends more time in its prologue and epilogue than in the mainloop. */
#define MIN_WARP_STEPS 2
/* The same for a workgroup, where split-k also adds a reduction pass. */
#define MIN_SPLIT_STEPS 32

/* Shared memory reserved for the scales of a tile's rows and tokens. */
#define SCALES_BYTES (5 << 10)

static enum qmat_family family_of(const struct job *job)
{
    return job->tiling.format->family;
}

static uint32_t mat_vec_limit(const struct job *job)
{
    const uint64_t weights = job->matrices * job->stage_rows * job->args.k;
    /* Each token of a fused product takes more registers, most of all with a norm. */
    const uint64_t token_cost = job->norms ? 8 : job->fused ? 2 : 1;
    const uint64_t extra =
        (uint64_t) job->compute_units * BREAK_EVEN_WEIGHTS / weights / token_cost;
    const uint64_t least = family_of(job) == QMAT_FAMILY_FLOAT ? 4 : job->norms ? 1 : 2;
    return (uint32_t) MIN(MAX(1 + extra, least), MAX_MAT_VEC_TOKENS);
}

static struct plan choose_mat_vec(const struct job *job)
{
    struct plan preferred = {
        .arithmetic = ARITHMETIC_INT16, .threads = 512, .warp_tile_m = 16, .codebook_copies = 1};
    /* A 32-row warp tile halves the cost of converting activations per weight. That helps when the
     * kernel is compute-bound, as long as there are enough rows to fill the GPU. */
    const bool enough_rows = job->matrices * job->stage_rows >= 24 * (uint64_t) job->compute_units;
    if (family_of(job) == QMAT_FAMILY_FLOAT) {
        preferred.threads = 256; /* their records fill the registers */
    } else if (enough_rows && (job->args.n == 2 || job->tiling.row_words <= 2)) {
        preferred.warp_tile_m = 32;
    }
    /* One table look-up per two weights is bound by bank conflicts, unless each lane has its own
     * copy of the codebook. */
    if (family_of(job) == QMAT_FAMILY_LOOKUP) {
        preferred.threads = job->args.n == 1 ? 1024 : 512;
        preferred.codebook_copies = 32;
    }
    return plan_mat_vec(job, &preferred);
}

/* Divides the batch into tiles of equal width, up to `widest` tokens. */
static uint32_t tile_width(const struct job *job, const struct mma *mma, uint32_t widest)
{
    return roundup(howmany(job->tokens, howmany(job->tokens, widest)), mma->n);
}

/* With a single column of tiles, the outputs of a fused product share one wave. With more, the
 * small outputs are cut finely, and fill the tail of the large one. */
static uint64_t count_tiles(const struct job *job, uint32_t tile_m, uint32_t tile_n)
{
    const uint64_t columns = howmany(job->tokens, tile_n);
    return job->matrices * columns * howmany(columns == 1 ? job->stage_rows : job->args.m, tile_m);
}

/* True for codes in two bit planes, or with a scale per 16 weights. */
static bool decodes_slowly(const struct tiling *tiling)
{
    return tiling->format->family == QMAT_FAMILY_LINEAR &&
           (tiling->code_bits > tiling->low_bits || tiling->format->group_weights < UNIT_WEIGHTS);
}

/* The warp tile is at most 32 x 64. At 64 x 64 the compiler spills, and even floats, loaded a
 * quarter step at a time, lose 7% or more. 32 x 128 helps only the types that decode slowly, and
 * takes over 0.5 s to compile. */
static struct plan choose_warp_tile(const struct job *job, const struct mma *mma)
{
    const uint32_t width = tile_width(job, mma, 64);
    /* f32 records fill the registers. A wide tile has enough math to hide loading them half a step
     * at a time. Otherwise take few rows and many tokens, so that the weights are read as few times
     * as possible. */
    if (job->op->w->type == QMAT_TYPE_F32)
        return width > 32 && job->batch != BATCH_EXPERTS
                   ? (struct plan){.warp_tile_m = 32, .warp_tile_n = width, .quarters = 2}
                   : (struct plan){.warp_tile_m = 16, .warp_tile_n = tile_width(job, mma, 128)};

    /* Small batches are memory-bound, and many small warps keep the most loads in flight. */
    const bool small = width <= 8 || (width <= 16 && job->tiling.record_bytes <= 40);
    const bool w_prefetch =
        small || job->batch == BATCH_EXPERTS || job->op->w->type == QMAT_TYPE_F16;
    /* Twice the warps also hide slow dequantization, until wider tiles amortize it. */
    const bool slow = width == 32 && !w_prefetch && decodes_slowly(&job->tiling);
    return (struct plan){
        .warp_tile_m = small || slow ? 16 : 32, .warp_tile_n = width, .w_prefetch = w_prefetch};
}

/* Half the experts get more tokens than the mean, and a second tile would dequantize their weights
 * again. So the tile is made wider than the mean, and the narrow loop skips the extra columns for
 * the other half. Two wide loops would take too long to compile, so above a mean of 32 the narrow
 * loop is a single MMA wide. Taller tiles do not help: 256 or 512 rows are at least 18% slower. */
static void widen_for_experts(const struct job *job, const struct mma *mma, struct plan *plan)
{
    const uint32_t mean = plan->warp_tile_n;
    if (job->tokens > mma->n / 2 && mean < 64) {
        plan->warp_tile_n += mean == 32 ? 16 : mma->n;
        plan->narrow_n = mean <= 32 ? mean : mma->n;
    }
    /* That many accumulators leave no registers for a prefetched record. */
    if (plan->warp_tile_n >= 48 && family_of(job) != QMAT_FAMILY_FLOAT)
        plan->w_prefetch = false;
}

/* The most warps whose reduction buffers fit in shared memory. */
static uint32_t max_reduction_warps(const struct job *job, const struct mma *mma,
                                    const struct plan *plan)
{
    const uint64_t warp_bytes = mma_subgroup_bytes(mma, plan->warp_tile_m, 1);
    return power_of_2_below(MIN((job->gpu->shared_bytes - SCALES_BYTES) / warp_bytes, 32));
}

/* The occupancy to plan for: warps per SM with this warp tile. With 32 accumulators per thread, 16
 * warps still fit in the registers, but 8 are faster unless look-ups or changes of expert leave
 * latency to hide. */
static uint32_t resident_warps(const struct job *job, const struct plan *plan)
{
    const uint32_t accumulators = plan->warp_tile_m * plan->warp_tile_n / WARP;
    const uint32_t record_regs = plan->warp_tile_m / PANEL_ROWS * job->tiling.record_bytes / 4;
    const bool latency_bound = family_of(job) == QMAT_FAMILY_LOOKUP || job->batch == BATCH_EXPERTS;
    if (accumulators <= 8 && accumulators + record_regs <= 22)
        return 32;
    return accumulators <= (latency_bound ? 32 : 24) && accumulators + record_regs <= 58 ? 16 : 8;
}

/* At lower occupancy each warp must prefetch deeper, and has more registers to do so. */
static uint32_t x_prefetch_depth(const struct job *job, const struct plan *plan, uint32_t resident)
{
    if (job->batch == BATCH_EXPERTS)
        return plan->warp_tile_n == 32 ? 8 : 4;
    if (resident == 8 && plan->warp_tile_n == 32 && family_of(job) == QMAT_FAMILY_LINEAR)
        return 4;
    if (resident == 8)
        return plan->warp_tile_n < 32 ? 16 : 8;
    const bool few_registers = plan->warp_tile_m * plan->warp_tile_n > 16 * WARP ||
                               (plan->warp_tile_n == 32 && job->tiling.record_bytes > 48);
    return plan->w_prefetch || few_registers ? 4 : 8;
}

/* The epilogue reduces over the warps along k in several passes, each with two barriers. Fewer
 * passes need a larger reduction buffer; where there is a codebook, the shared memory is better
 * spent on copies of it. */
static uint32_t count_epilogue_mmas(const struct job *job, const struct plan *plan,
                                    uint32_t warps_k)
{
    return plan->warp_tile_n < 32 || job->tiling.codebook_entries ? 1 : warps_k / 2;
}

static struct plan choose_mma(const struct job *job, const struct mma *mma)
{
    struct plan plan = choose_warp_tile(job, mma);
    if (job->batch == BATCH_EXPERTS)
        widen_for_experts(job, mma, &plan);
    const uint32_t max_warps = max_reduction_warps(job, mma, &plan);
    const uint32_t resident = MIN(resident_warps(job, &plan), max_warps);
    plan.tile_n = plan.warp_tile_n;
    plan.x_prefetch = x_prefetch_depth(job, &plan, resident);
    plan.codebook_copies = family_of(job) == QMAT_FAMILY_LOOKUP ? 32
                           : plan.warp_tile_n <= 16             ? 8
                                                                : 1;

    /* Fill the GPU by slicing k over warps first, and only then over workgroups. Taller tiles with
     * more split-k lose more in the reduction pass than they gain. */
    const uint64_t warp_tiles = count_tiles(job, plan.warp_tile_m, plan.warp_tile_n);
    const uint32_t to_fill_gpu =
        power_of_2_below((uint64_t) job->compute_units * resident / warp_tiles);
    const uint32_t max_warps_k = MIN(MIN(resident, 16), job->steps / MIN_WARP_STEPS);
    const uint32_t warps_k =
        power_of_2_below(MIN(MAX(to_fill_gpu, resident == 32 ? 4 : 1), max_warps_k));
    plan.splits = power_of_2_below(MIN(to_fill_gpu / resident, job->steps / MIN_SPLIT_STEPS));

    /* If the op fits in one wave, launch one workgroup per SM: that caps registers per thread at
     * what resident_warps() assumed, like __launch_bounds__. Otherwise small workgroups shorten the
     * tail wave. */
    const bool one_wave =
        to_fill_gpu == warps_k && warps_k > 1 && (2 * warps_k >= resident || resident == 8);
    const bool whole_sm = one_wave && plan.warp_tile_n > 8;
    const uint32_t warps_m = power_of_2_below((whole_sm ? resident : 4) / warps_k);
    plan.threads = warps_m * warps_k * WARP;
    plan.tile_m = warps_m * plan.warp_tile_m;
    /* Floats need no dequantizing and are bound by loads, so two warps along n read the same
     * weights through the cache. A 256-row tile is no faster than this 64 x 128. */
    if (family_of(job) == QMAT_FAMILY_FLOAT && warps_k == 1 && plan.warp_tile_n == 64 &&
        job->batch != BATCH_EXPERTS && howmany(job->tokens, plan.warp_tile_n) % 2 == 0) {
        plan.tile_m /= 2;
        plan.tile_n *= 2;
    }
    plan.epilogue_mmas = count_epilogue_mmas(job, &plan, warps_k);
    return plan;
}

static struct plan choose_coopmat2(const struct job *job)
{
    /* With a short k, as in attention, latency and stores dominate. Small tiles fit several
     * workgroups on an SM, and two matrices per workgroup halve the launch overhead. */
    const bool short_rows = job->steps <= 2;
    struct plan plan = {.threads = 256, .matrix_m = 128, .tile_n = 128, .stage_units = 2};
    if (short_rows || job->tokens <= 64 || count_tiles(job, 128, 128) < job->compute_units / 2)
        plan = (struct plan){.threads = 128,
                             .matrix_m = 128,
                             .tile_n = job->tokens <= 32 ? 32 : 64,
                             .stage_units = 1};
    const uint64_t tiles = count_tiles(job, plan.matrix_m, plan.tile_n);
    plan.tile_m =
        plan.matrix_m * (short_rows && tiles >= 16 * (uint64_t) job->compute_units ? 2 : 1);
    plan.splits =
        power_of_2_below(MIN(2 * (uint64_t) job->compute_units / tiles, MIN(job->steps / 4, 16)));
    return plan;
}

enum qmat_status record_planned(struct job *job, const void *data)
{
    const struct mma *mma = data;
    if (job_suits_mat_vec(job, mat_vec_limit(job)))
        return record_mat_vec(job, choose_mat_vec(job));
    if (job->stored < STORED_PLAIN)
        return record_mma(job, mma, choose_mma(job, mma));
    if (job_suits_coopmat2(job))
        return record_coopmat2(job, choose_coopmat2(job));
    /* Plain f32 and bf16 have no row exponents to bring them into the range of halves. */
    return record_simt(
        job, plan_simt(
                 job, &(struct plan){.thread_tile_m = 8, .thread_tile_n = 8, .warp_threads_m = 8}));
}
