/* Tiles from the shape of an op and the size of the GPU. The constants were measured on an H100.
 * What they rest on, 64 Ki registers and four schedulers to a multiprocessor, holds since Turing.
 */
#include "plans.h"

/* A vector more costs the mat-vec kernel about as long as the tensor cores' extra pass takes, when
 * each multiprocessor has this many weights to go through. */
#define BREAK_EVEN_WEIGHTS 680000
#define MOST_MAT_VEC_VECTORS 8

/* A warp with fewer steps than this spends longer on starting and on adding up. */
#define LEAST_STEPS 2
/* The same for a workgroup, whose results take another pass if k is split between several. */
#define LEAST_SPLIT_STEPS 32

/* Shared memory that is left to the scales of a tile's rows and vectors. */
#define SCALES_BYTES (5 << 10)

static enum qmat_family family_of(const struct job *job)
{
    return job->tiling.format->family;
}

static uint32_t mat_vec_limit(const struct job *job)
{
    const uint64_t weights = (uint64_t) job->matrices * job->args.m * job->args.k;
    const uint64_t extra = (uint64_t) job->compute_units * BREAK_EVEN_WEIGHTS / weights;
    const uint64_t least = family_of(job) == QMAT_FAMILY_FLOAT ? 4 : 2;
    return (uint32_t) MIN(MAX(1 + extra, least), MOST_MAT_VEC_VECTORS);
}

static struct plan choose_mat_vec(const struct job *job)
{
    struct plan wish = {
        .arithmetic = ARITHMETIC_INT8, .threads = 512, .own_m = 16, .codebook_copies = 1};
    /* With two panels to a team, converting activations costs half as much for each weight. That
     * pays where arithmetic is the limit, if there are still rows enough to go round. */
    const bool rows_enough =
        (uint64_t) job->matrices * job->args.m >= 24 * (uint64_t) job->compute_units;
    if (family_of(job) == QMAT_FAMILY_FLOAT) {
        wish.threads = 256; /* their records fill the registers */
    } else if (rows_enough && (job->args.n == 2 || job->tiling.row_words <= 2)) {
        wish.own_m = 32;
    }
    /* A look-up for every two weights is bound by bank conflicts, unless each lane has a copy. */
    if (family_of(job) == QMAT_FAMILY_LOOKUP) {
        wish.threads = job->args.n == 1 ? 1024 : 512;
        wish.codebook_copies = 32;
    }
    return plan_mat_vec(job, &wish);
}

/* Tiles of equal width, up to `widest`. */
static uint32_t tile_width(const struct job *job, const struct mma *mma, uint32_t widest)
{
    return roundup(howmany(job->vectors, howmany(job->vectors, widest)), mma->n);
}

static uint64_t count_tiles(const struct job *job, uint32_t tile_m, uint32_t tile_n)
{
    return (uint64_t) job->matrices * howmany(job->vectors, tile_n) * howmany(job->args.m, tile_m);
}

/* Codes in two planes, or a scale for every 16 of them. */
static bool decodes_slowly(const struct tiling *tiling)
{
    return tiling->format->family == QMAT_FAMILY_LINEAR &&
           (tiling->code_bits > tiling->low_bits || tiling->format->group_weights < UNIT_WEIGHTS);
}

/* A warp's rows and vectors. More sums than 32 by 64 leave the compiler too few registers. */
static struct plan choose_share(const struct job *job, const struct mma *mma)
{
    const uint32_t width = tile_width(job, mma, 64);
    /* f32 records fill the registers. A wide tile lasts long enough to load half of one at a time.
     * Otherwise they are so large that they had best be read few times. */
    if (job->op->w->type == QMAT_TYPE_F32)
        return width > 32 && job->batch != BATCH_EXPERTS
                   ? (struct plan){.own_m = 32, .own_n = width, .quarters = 2}
                   : (struct plan){.own_m = 16, .own_n = tile_width(job, mma, 128)};

    /* Few vectors wait for memory, and many small warps keep the most loads in flight. */
    const bool small = width <= 8 || (width <= 16 && job->tiling.record_bytes <= 40);
    const bool ahead = small || job->batch == BATCH_EXPERTS || job->op->w->type == QMAT_TYPE_F16;
    /* Twice the warps also hide slow decoding, until wider tiles make it a small part. */
    const bool slow = width == 32 && !ahead && decodes_slowly(&job->tiling);
    return (struct plan){.own_m = small || slow ? 16 : 32, .own_n = width, .ahead = ahead};
}

/* Half the experts get more vectors than the mean, and a second tile would decode the weights
 * again. So a tile has slots to spare, which the narrow loop leaves out for the other half. Two
 * wide loops would take too long to compile, so past a mean of 32 the narrow one is a single
 * matrix. */
static void make_room_for_experts(const struct job *job, const struct mma *mma, struct plan *plan)
{
    const uint32_t mean = plan->own_n;
    if (job->vectors > mma->n / 2 && mean < 64) {
        plan->own_n += mean == 32 ? 16 : mma->n;
        plan->narrow_n = mean <= 32 ? mean : mma->n;
    }
    /* That many sums leave no registers for a second record. */
    if (plan->own_n >= 48 && family_of(job) != QMAT_FAMILY_FLOAT)
        plan->ahead = false;
}

/* How many warps can meet in shared memory to add up their sums. */
static uint32_t meeting_room(const struct job *job, const struct mma *mma, const struct plan *plan)
{
    const uint64_t warp_bytes = mma_subgroup_bytes(mma, plan->own_m, 1);
    return power_of_2_below(MIN((job->gpu->shared_bytes - SCALES_BYTES) / warp_bytes, 32));
}

/* How many warps with this share a multiprocessor gets. With 32 sums, 16 warps still fit its
 * registers, but 8 are faster unless they wait for look-ups or go from expert to expert. */
static uint32_t resident_warps(const struct job *job, const struct plan *plan)
{
    const uint32_t sums = plan->own_m * plan->own_n / WARP;
    const uint32_t records = plan->own_m / PANEL_ROWS * job->tiling.record_bytes / 4;
    const bool waits = family_of(job) == QMAT_FAMILY_LOOKUP || job->batch == BATCH_EXPERTS;
    if (sums <= 8 && sums + records <= 22)
        return 32;
    return sums <= (waits ? 32 : 24) && sums + records <= 58 ? 16 : 8;
}

/* The fewer the warps, the further each must load ahead, and the more registers it has for that. */
static uint32_t fragments_ahead(const struct job *job, const struct plan *plan, uint32_t resident)
{
    if (job->batch == BATCH_EXPERTS)
        return plan->own_n == 32 ? 8 : 4;
    if (resident == 8 && plan->own_n == 32 && family_of(job) == QMAT_FAMILY_LINEAR)
        return 4;
    if (resident == 8)
        return plan->own_n < 32 ? 16 : 8;
    const bool crowded = plan->own_m * plan->own_n > 16 * WARP ||
                         (plan->own_n == 32 && job->tiling.record_bytes > 48);
    return plan->ahead || crowded ? 4 : 8;
}

/* Warps that share out k add up their sums in rounds, each behind two barriers. Fewer rounds need
 * more shared memory, which a codebook uses better. */
static uint32_t matrices_in_round(const struct job *job, const struct plan *plan, uint32_t along_k)
{
    return plan->own_n < 32 || job->tiling.codebook_entries ? 1 : along_k / 2;
}

static struct plan choose_mma(const struct job *job, const struct mma *mma)
{
    struct plan plan = choose_share(job, mma);
    if (job->batch == BATCH_EXPERTS)
        make_room_for_experts(job, mma, &plan);
    const uint32_t room = meeting_room(job, mma, &plan);
    const uint32_t resident = MIN(resident_warps(job, &plan), room);
    plan.tile_n = plan.own_n;
    plan.x_ahead = fragments_ahead(job, &plan, resident);
    plan.codebook_copies = family_of(job) == QMAT_FAMILY_LOOKUP ? 32 : plan.own_n <= 16 ? 8 : 1;

    /* Warps share out k until they fill the GPU, and after them workgroups do. */
    const uint64_t shares = count_tiles(job, plan.own_m, plan.own_n);
    const uint32_t filling = power_of_2_below((uint64_t) job->compute_units * resident / shares);
    const uint32_t most = MIN(MIN(resident, 16), job->steps / LEAST_STEPS);
    const uint32_t along_k = power_of_2_below(MIN(MAX(filling, resident == 32 ? 4 : 1), most));
    plan.splits = power_of_2_below(MIN(filling / resident, job->steps / LEAST_SPLIT_STEPS));

    /* Where one wave does the job, a workgroup as large as a multiprocessor holds the compiler to
     * the registers that were counted on. Otherwise small ones even out the last wave. */
    const bool one_wave =
        filling == along_k && along_k > 1 && (2 * along_k >= resident || resident == 8);
    const bool whole = one_wave && plan.own_n > 8;
    const uint32_t along_m = power_of_2_below((whole ? resident : 4) / along_k);
    plan.threads = along_m * along_k * WARP;
    plan.tile_m = along_m * plan.own_m;
    /* Floats cost nothing to decode and much to load, so two warps share each load in the cache. */
    if (family_of(job) == QMAT_FAMILY_FLOAT && along_k == 1 && plan.own_n == 64 &&
        job->batch != BATCH_EXPERTS && howmany(job->vectors, plan.own_n) % 2 == 0) {
        plan.tile_m /= 2;
        plan.tile_n *= 2;
    }
    plan.stage_units = matrices_in_round(job, &plan, along_k);
    return plan;
}

static struct plan choose_coopmat2(const struct job *job)
{
    /* With short rows, as in attention, time goes into waiting and storing. Small tiles let several
     * workgroups share a multiprocessor, and two to a workgroup halve the cost of starting. */
    const bool short_rows = job->steps <= 2;
    struct plan plan = {.threads = 256, .own_m = 128, .tile_n = 128, .stage_units = 2};
    if (short_rows || job->vectors <= 64 || count_tiles(job, 128, 128) < job->compute_units / 2)
        plan = (struct plan){
            .threads = 128, .own_m = 128, .tile_n = job->vectors <= 32 ? 32 : 64, .stage_units = 1};
    const uint64_t tiles = count_tiles(job, plan.own_m, plan.tile_n);
    plan.tile_m = plan.own_m * (short_rows && tiles >= 16 * (uint64_t) job->compute_units ? 2 : 1);
    plan.splits =
        power_of_2_below(MIN(2 * (uint64_t) job->compute_units / tiles, MIN(job->steps / 4, 16)));
    return plan;
}

enum qmat_status record_planned(struct job *job, const struct mma *mma)
{
    if (job_suits_mat_vec(job, mat_vec_limit(job)))
        return record_mat_vec(job, choose_mat_vec(job));
    if (job->stored < STORED_PLAIN)
        return record_mma(job, mma, choose_mma(job, mma));
    if (job_suits_coopmat2(job))
        return record_coopmat2(job, choose_coopmat2(job));
    /* Plain f32 and bf16 have no row exponents to bring them into the range of halves. */
    return record_simt(job, plan_simt(job, &(struct plan){.own_m = 8, .own_n = 8, .warp_m = 8}));
}
