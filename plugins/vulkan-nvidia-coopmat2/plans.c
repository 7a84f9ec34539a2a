/* Chooses the kernel and its plan from the op's shape and the GPU's SM count. The constants were
 * measured on an H100. They assume 64 Ki registers and four warp schedulers per SM, which holds
 * since Turing. */
#include "costs.h"

/* At this many weights per SM, one more token in the mat-vec kernel costs as much as the
 * tensor-core path's conversion pass. */
#define BREAK_EVEN_WEIGHTS 680000
#define MAX_MAT_VEC_TOKENS 8
#define MAX_THIN_ROWS 256

static enum qmat_family family_of(const struct job *job)
{
    return job->tiling.format->family;
}

/* A router, with its norm, has so few rows that each token can have SMs of its own. */
static bool is_thin(const struct job *job)
{
    return family_of(job) == QMAT_FAMILY_FLOAT && job->norms && job->stage_rows <= MAX_THIN_ROWS &&
           howmany(job->stage_rows, PANEL_ROWS) * job->tokens <= job->compute_units;
}

static uint32_t mat_vec_limit(const struct job *job)
{
    if (is_thin(job))
        return job->tokens;
    const uint64_t weights = job->matrices * job->stage_rows * job->args.k;
    /* Each token of a fused product takes more registers, most of all with a norm. */
    const uint64_t token_cost = job->norms ? 8 : job->fused ? 2 : 1;
    const uint64_t extra =
        (uint64_t) job->compute_units * BREAK_EVEN_WEIGHTS / weights / token_cost;
    const uint64_t least = family_of(job) == QMAT_FAMILY_FLOAT ? 4 : job->norms ? 1 : 2;
    return (uint32_t) MIN(MAX(1 + extra, least), MAX_MAT_VEC_TOKENS);
}

/* Tall warp tiles pay where look-ups are the limit, or where each of their 16 warps has one step.
 * Elsewhere they cost a whole model in q4_K 4%, though its products alone were faster. */
static bool suits_tall_tiles(const struct job *job)
{
    return job->tiling.record_bytes <= 40 &&
           (family_of(job) == QMAT_FAMILY_LOOKUP || job->steps <= 16);
}

static struct plan choose_mat_vec(const struct job *job)
{
    struct plan preferred = {
        .arithmetic = ARITHMETIC_INT16, .threads = 512, .warp_tile_m = 16, .codebook_copies = 1};
    /* A 32-row warp tile halves the cost of converting activations per weight. That helps when the
     * kernel is compute-bound, as long as there are enough rows to fill the GPU. */
    const bool enough_rows = job->matrices * job->stage_rows >= 24 * (uint64_t) job->compute_units;
    if (family_of(job) == QMAT_FAMILY_FLOAT) {
        /* Their records fill the registers. With a warp for each step there is no second record,
         * and a router has all its weights loaded by the time that its input is ready. */
        preferred.threads = is_thin(job) && job->steps <= 512 / WARP ? 512 : 256;
        preferred.tile_n = is_thin(job) ? 1 : 0;
    } else if (enough_rows && (job->args.n == 2 || job->tiling.row_words <= 2)) {
        preferred.warp_tile_m = 32;
    } else if (job->args.n == 1) {
        preferred.resident_warps = 32; /* at 64 registers */
        preferred.wave_panels = suits_tall_tiles(job) ? 3 : 1;
    }
    /* One table look-up per two weights is bound by bank conflicts, unless each lane has its own
     * copy of the codebook. */
    if (family_of(job) == QMAT_FAMILY_LOOKUP) {
        preferred.threads = job->args.n == 1 ? 1024 : 512;
        preferred.codebook_copies = 32;
    }
    return plan_mat_vec(job, &preferred);
}

static struct plan choose_mma(const struct job *job, const struct mma *mma)
{
    struct plan plan =
        job->batch == BATCH_EXPERTS ? plan_experts(job, mma) : cheapest_plan(job, mma);
    const bool slices_k =
        plan.threads / WARP > plan.tile_m / plan.warp_tile_m * (plan.tile_n / plan.warp_tile_n);
    /* Fewer passes of the epilogue need a larger reduction buffer. Where there is a codebook, the
     * shared memory is better spent on copies of it, against the bank conflicts that limit look-up
     * tables and narrow tiles. */
    plan.epilogue_mmas = job->tiling.codebook_entries ? 1 : slices_k ? 4 : 2;
    plan.codebook_copies = family_of(job) == QMAT_FAMILY_LOOKUP ? 32
                           : plan.warp_tile_n <= 16             ? 8
                                                                : 1;
    /* Two whole records of f32 would fill the registers. */
    plan.quarters = job->op->w->type == QMAT_TYPE_F32 && plan.warp_tile_m > PANEL_ROWS ? 2 : 4;
    return plan;
}

static uint64_t count_tiles(const struct job *job, uint32_t tile_m, uint32_t tile_n)
{
    return (uint64_t) job->matrices * howmany(job->tokens, tile_n) * howmany(job->args.m, tile_m);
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
