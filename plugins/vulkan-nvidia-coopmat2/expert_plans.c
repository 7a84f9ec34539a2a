/* Plans the tensor-core kernel for mul_mat_id. The cost model does not cover it, since the number
 * of tiles depends on the routing. The table was measured on an H100. */
#include "costs.h"

/* With fewer steps, a warp spends more time in its prologue and epilogue than in the mainloop. */
#define MIN_WARP_STEPS 2
/* The same for a workgroup, where split-k also adds a reduction pass. */
#define MIN_SPLIT_STEPS 32

/* Half the experts get more tokens than the mean, and a second tile would dequantize their weights
 * again. So a tile is wider than the mean, and the narrow loop skips the extra columns for the
 * other half. Two wide loops would take too long to compile, so wide tiles have a narrow loop of a
 * single MMA. Their accumulators leave no registers for a prefetched record. */
static const struct expert_tile {
    uint32_t mean; /* the most tokens for each expert */
    uint32_t tokens, narrow_n, w_prefetch, x_prefetch;
} expert_tiles[] = {{4, 8, 0, 1, 4},    {8, 16, 8, 1, 4},  {16, 24, 16, 1, 4}, {24, 32, 24, 1, 8},
                    {32, 48, 32, 0, 4}, {40, 48, 8, 0, 4}, {48, 56, 8, 0, 4},  {64, 64, 0, 0, 4}};

/* The occupancy to plan for. Up to 32 accumulators and their records fit the 128 registers that 16
 * warps leave, and 8 of them fit 64. */
static uint32_t resident_warps(const struct job *job, const struct plan *plan)
{
    const uint32_t accumulators = plan->warp_tile_m * plan->warp_tile_n / WARP;
    const uint32_t record_regs = plan->warp_tile_m / PANEL_ROWS * job->tiling.record_bytes / 4;
    if (accumulators <= 8 && accumulators + record_regs <= 22)
        return 32;
    return accumulators <= 32 && accumulators + record_regs <= 58 ? 16 : 8;
}

static struct plan choose_warp_tile(const struct job *job, const struct mma *mma)
{
    const uint32_t widest = expert_tiles[COUNT(expert_tiles) - 1].mean;
    const uint32_t mean = howmany(job->tokens, howmany(job->tokens, widest));
    const struct expert_tile *tile = expert_tiles;
    while (tile->mean < mean)
        tile++;
    /* Few tokens are memory-bound, and many small warps keep the most loads in flight. The records
     * of f32 fill the registers. */
    const bool is_small = mean <= (job->tiling.record_bytes <= 40 ? 16 : 8);
    return (struct plan){.warp_tile_m = is_small || job->op->w->type == QMAT_TYPE_F32 ? 16 : 32,
                         .warp_tile_n = roundup(tile->tokens, mma->n),
                         .narrow_n = tile->narrow_n,
                         .w_prefetch = tile->w_prefetch || stores_floats(job->tiling.format),
                         .x_prefetch = tile->x_prefetch};
}

/* Taller tiles do not help: 256 or 512 rows are at least 18% slower. */
struct plan plan_experts(const struct job *job, const struct mma *mma)
{
    struct plan plan = choose_warp_tile(job, mma);
    const uint32_t resident =
        MIN(resident_warps(job, &plan), max_reduction_warps(job, mma, plan.warp_tile_m));

    /* Fill the GPU by slicing k over warps first, and only then over workgroups. */
    const uint64_t warp_tiles = job->matrices * howmany(job->stage_rows, plan.warp_tile_m) *
                                howmany(job->tokens, plan.warp_tile_n);
    const uint32_t to_fill_gpu =
        power_of_2_below((uint64_t) job->compute_units * resident / warp_tiles);
    const uint32_t max_warps_k = MIN(MIN(resident, 16), job->steps / MIN_WARP_STEPS);
    const uint32_t warps_k =
        power_of_2_below(MIN(MAX(to_fill_gpu, resident == 32 ? 4 : 1), max_warps_k));
    plan.splits =
        power_of_2_below(MIN(job->compute_units / warp_tiles, job->steps / MIN_SPLIT_STEPS));

    /* Small workgroups shorten the tail wave. */
    const uint32_t warps_m = power_of_2_below(4 / warps_k);
    plan.threads = warps_m * warps_k * WARP;
    plan.tile_m = warps_m * plan.warp_tile_m;
    plan.tile_n = plan.warp_tile_n;
    return plan;
}
