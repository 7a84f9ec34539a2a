/* Estimates the time of each plan of the tensor-core kernel, and takes the least. */
#include "costs.h"

#include "shaders/common/dispatch.h"

#include <math.h>

/* Shared memory reserved for the scales and angles of a tile's rows and tokens. */
#define SCALES_BYTES (5 << 10)

/* The warps of a workgroup along m, n and k. */
static const struct layout {
    uint32_t m, n, k;
} layouts[] = {{4, 1, 1}, {8, 1, 1}, {2, 2, 1}, {2, 1, 2},  {4, 1, 2}, {1, 1, 4},
               {2, 1, 4}, {1, 1, 8}, {2, 1, 8}, {1, 1, 16}, {2, 1, 16}};
#define MAX_WARPS_ALONG 16 /* m or k */
static const uint32_t split_counts[] = {1, 2, 3, 4, 8};

struct candidate {
    const struct warp_tile *tile;
    struct layout warps;
    uint32_t splits;
};

struct search {
    const struct job *job;
    const struct mma *mma;
    uint32_t row_bytes; /* of one step */
    struct candidate best;
    double best_ns;
};

static enum format_class class_of(const struct tiling *tiling)
{
    const struct qmat_format *format = tiling->format;
    if (stores_floats(format))
        return tiling->code_bits == 32 ? LIKE_F32 : LIKE_F16;
    if (format->family != QMAT_FAMILY_LINEAR)
        return format->family == QMAT_FAMILY_LOOKUP ? LIKE_IQ4_XS : LIKE_IQ2_S;
    if (tiling->code_bits == 8)
        return LIKE_Q8_0;
    const bool has_two_planes = tiling->code_bits > tiling->low_bits;
    return has_two_planes || format->group_weights < UNIT_WEIGHTS ? LIKE_Q6_K : LIKE_Q4_K;
}

uint32_t max_reduction_warps(const struct job *job, const struct mma *mma, uint32_t warp_tile_m)
{
    const uint64_t warp_bytes = mma_subgroup_bytes(mma, warp_tile_m, 1);
    return power_of_2_below(MIN((job->gpu->shared_bytes - SCALES_BYTES) / warp_bytes, 32));
}

static uint32_t count_warps(struct layout warps)
{
    return warps.m * warps.n * warps.k;
}

static double fourth_power(double x)
{
    return (x * x) * (x * x);
}

/* The time of an SM with that many workgroups at once. The mainloop takes a little more than the
 * longest of three: issuing its instructions, reading the L2, and one warp's chain of steps. */
static double wave_ns(const struct search *search, const struct candidate *it, double groups,
                      double slots)
{
    if (groups == 0)
        return 0;
    const struct warp_tile *tile = it->tile;
    const uint32_t steps = howmany(search->job->steps, it->splits);
    const uint32_t warp_steps = howmany(steps, it->warps.k);
    const double warps = count_warps(it->warps);
    const double step =
        tile->step_ns * (1 + machine.crowding * MAX(warps / tile->resident_warps - 1, 0));
    const double step_bytes = 2.0 * STEP_WEIGHTS * tile->tokens * it->warps.n +
                              (double) search->row_bytes * tile->rows * it->warps.m;
    const double busy = groups * it->warps.m * it->warps.n * steps * step;
    const double reading = groups * steps * step_bytes * machine.cache;
    const double waiting = warp_steps * (machine.latency + machine.alone * step);
    const double codebook = search->job->tiling.codebook_entries ? machine.codebook : 0;
    return machine.wave / slots + groups * codebook +
           sqrt(sqrt(fourth_power(busy) + fourth_power(reading) + fourth_power(waiting))) +
           groups * warps * tile->rows * tile->tokens * machine.result;
}

/* The SM with the most workgroups sets the time, unless memory does. */
static double estimate_ns(const struct search *search, const struct candidate *it)
{
    const struct job *job = search->job;
    const struct warp_tile *tile = it->tile;
    const uint64_t tiles = job->matrices *
                           howmany(job->stage_rows, (uint64_t) tile->rows * it->warps.m) *
                           howmany(job->tokens, tile->tokens * it->warps.n);
    const uint64_t groups = howmany(tiles * it->splits, job->compute_units);
    const uint32_t slots = MAX(tile->resident_warps / count_warps(it->warps), 1);
    const uint64_t full_waves = groups / slots;
    const double on_sm = (double) full_waves * wave_ns(search, it, slots, slots) +
                         wave_ns(search, it, (double) (groups % slots), slots);

    const double rows = (double) job->stage_rows * job->matrices;
    const double in_flight =
        (double) MIN(groups, slots) * count_warps(it->warps) * tile->rows * search->row_bytes;
    const double memory = rows * job->steps * search->row_bytes * machine.memory *
                          (1 + machine.saturation / in_flight);
    const double reduction = machine.reduce + rows * job->tokens * it->splits * machine.partial;
    return sqrt(on_sm * on_sm + memory * memory) + (it->splits > 1 ? reduction : 0);
}

/* A workgroup's size caps its registers, like __launch_bounds__. Beyond this the kernel spills. It
 * needs one and a half registers for each accumulator, two copies of its records, and 26 more. */
static uint32_t max_unspilled_warps(const struct search *search, const struct warp_tile *tile)
{
    const uint32_t needed = tile->rows * (3 * tile->tokens + search->row_bytes) / 64 + 26;
    return needed <= 64 ? 32 : needed <= 128 ? 16 : 8;
}

static bool suits(const struct job *job, const struct warp_tile *tile, struct layout warps)
{
    /* Each workgroup has its own copies of a codebook, and small ones would crowd out the L1. */
    if (job->tiling.codebook_entries && tile->rows == PANEL_ROWS && count_warps(warps) < 8)
        return false;
    /* Warps along n dequantize the same weights, which pays only for floats. */
    return warps.n == 1 || (stores_floats(job->tiling.format) && tile->tokens == 64 &&
                            howmany(job->tokens, tile->tokens) % warps.n == 0);
}

static void try_candidate(struct search *search, const struct candidate *it)
{
    const double ns = estimate_ns(search, it);
    if (ns < search->best_ns) {
        search->best = *it;
        search->best_ns = ns;
    }
}

static uint32_t max_warps_of(const struct search *search, const struct warp_tile *tile)
{
    return MIN(max_unspilled_warps(search, tile),
               max_reduction_warps(search->job, search->mma, tile->rows));
}

/* One workgroup for each SM, with an equal share of the rows and as many warps as the SM holds. */
static void try_one_wave(struct search *search, const struct warp_tile *tile)
{
    const struct job *job = search->job;
    const uint64_t warps_m = howmany(job->stage_rows, (uint64_t) tile->rows * job_wave_units(job));
    const uint32_t max_warps = max_warps_of(search, tile);
    if (tile->tokens != roundup(job->tokens, search->mma->n) || job->matrices > 1 ||
        job->stage_rows <= (uint64_t) PANEL_ROWS * job->compute_units ||
        warps_m > MIN(max_warps, MAX_WARPS_ALONG) || stores_floats(job->tiling.format))
        return;
    const uint32_t warps_k =
        power_of_2_below(MIN(MIN(max_warps / warps_m, MAX_WARPS_ALONG), job->steps));
    try_candidate(search, &(struct candidate){tile, {(uint32_t) warps_m, 1, warps_k}, 1});
}

static void try_layouts(struct search *search, const struct warp_tile *tile)
{
    const struct job *job = search->job;
    const struct mma *mma = search->mma;
    const uint32_t columns = howmany(job->tokens, tile->tokens);
    const uint64_t warp_tiles = job->matrices * howmany(job->stage_rows, tile->rows) * columns;
    const bool has_spare_mma = (uint64_t) (tile->tokens - mma->n) * columns >= job->tokens;
    const double least_ns = (double) warp_tiles * job->steps * tile->step_ns / job->compute_units;
    if (tile->tokens % mma->n != 0 || has_spare_mma || least_ns > search->best_ns)
        return;
    const uint32_t max_warps = max_warps_of(search, tile);
    for (const struct layout *warps = layouts; warps < layouts + COUNT(layouts); warps++) {
        if (count_warps(*warps) > max_warps || !suits(job, tile, *warps))
            continue;
        for (size_t i = 0; i < COUNT(split_counts); i++) {
            const struct candidate it = {tile, *warps, split_counts[i]};
            /* Splitting further is not worth estimating once every SM has 16 warps. */
            if (it.splits * warps->k > job->steps ||
                warp_tiles * warps->k * (it.splits - 1) > 16 * (uint64_t) job->compute_units)
                break;
            try_candidate(search, &it);
        }
    }
}

struct plan cheapest_plan(const struct job *job, const struct mma *mma)
{
    const struct tiling *tiling = &job->tiling;
    const struct warp_tile *tiles = warp_tiles[class_of(tiling)];
    struct search search = {.job = job,
                            .mma = mma,
                            .row_bytes = 2 * tiling->record_bytes +
                                         2 * tiling->block_entry_bytes / tiling->block_units,
                            .best = {tiles, layouts[0], 1},
                            .best_ns = INFINITY};
    for (size_t i = 0; i < MAX_WARP_TILES && tiles[i].rows; i++)
        try_one_wave(&search, &tiles[i]);
    /* With counters, workgroups start while the stage before is running. The time of those that
     * share an SM then varies by half, in ways that the model does not predict. */
    const bool takes_one_wave = search.best_ns < INFINITY && job->tokens <= MAX_COUNTER_TOKENS;
    /* Large tiles first: at large n their time rules out the small ones. */
    for (size_t i = MAX_WARP_TILES; i-- > 0 && !takes_one_wave;)
        if (tiles[i].rows)
            try_layouts(&search, &tiles[i]);

    const struct warp_tile *tile = search.best.tile;
    const struct layout warps = search.best.warps;
    return (struct plan){.threads = WARP * count_warps(warps),
                         .tile_m = warps.m * tile->rows,
                         .tile_n = warps.n * tile->tokens,
                         .warp_tile_m = tile->rows,
                         .warp_tile_n = tile->tokens,
                         .splits = search.best.splits,
                         .w_prefetch = tile->w_prefetch,
                         .x_prefetch = tile->x_prefetch};
}
