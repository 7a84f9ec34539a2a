/* None of this was measured on Intel's hardware. It follows what others have published, which
 * docs/intel.md lists, and `qmat tune` does the rest. */
#include "table.h"

#include <stdio.h>

/* A hardware thread's registers are divided among its lanes, so subgroups of 32 would spill. */
#define SUBGROUP_SIZE 16
#define WORKGROUP_THREADS 128
#define MAX_SPLITS 8

enum types {
    FLOATS = 1,
    K_QUANTS_2_3 = 2, /* q2_K and q3_K, which spend the most on their scales */
    OTHER_QUANTS = 4,
};

static const struct row {
    const char *name;
    enum types types;       /* offered even without cooperative matrices */
    uint32_t arithmetic;    /* in mat-vec */
    uint32_t thread_tile_m; /* in SIMT mul_mat */
} rows[] = {
    [OLDER] = {"before Xe", K_QUANTS_2_3, ARITHMETIC_F16, 4},
    [XE_HPG] = {"Xe-HPG", K_QUANTS_2_3 | OTHER_QUANTS, ARITHMETIC_INT16, 4},
    /* Its registers are twice as wide. */
    [XE2] = {"Xe2", K_QUANTS_2_3 | OTHER_QUANTS, ARITHMETIC_INT16, 8},
};

static enum types types_of(enum qmat_type type)
{
    if (stores_floats(qmat_format_get(type)))
        return FLOATS;
    return type == QMAT_TYPE_Q2_K || type == QMAT_TYPE_Q3_K ? K_QUANTS_2_3 : OTHER_QUANTS;
}

uint64_t ops_to_offer(const struct intel *intel, enum qmat_type type)
{
    const bool better = intel->has_matrices || rows[intel->generation].types & types_of(type);
    return better ? QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID : 0;
}

/* Only another vendor's device can lack Intel's size. */
static uint32_t subgroup_size(const struct qmat_vk_info *gpu)
{
    return MIN(MAX(SUBGROUP_SIZE, gpu->min_subgroup_size), gpu->max_subgroup_size);
}

void describe_kernels(const struct qmat_vk_info *gpu, struct intel *intel)
{
    const struct row *row = &rows[intel->generation];
    const bool dots = row->arithmetic == ARITHMETIC_INT16 && gpu->integer_dot;
    char mul_mat[64] = "SIMT";
    if (intel->has_matrices)
        (void) snprintf(mul_mat, sizeof mul_mat, "%ux%ux%u matrices", intel->mma.m, intel->mma.n,
                        intel->mma.k);
    (void) snprintf(intel->kernels, sizeof intel->kernels,
                    "%s: mul_mat on %s, mat-vec%s in subgroups of %u", row->name, mul_mat,
                    dots ? " with dot products" : "", subgroup_size(gpu));
}

/* A warp of 32 threads spans two subgroups, so it synchronizes with workgroup barriers.
 * Double-buffering the scales saves one barrier per step. */
static struct plan choose_mat_vec(const struct job *job, const struct row *row)
{
    const struct plan preferred = {.arithmetic = row->arithmetic,
                                   .threads = WORKGROUP_THREADS,
                                   .subgroup = subgroup_size(job->gpu),
                                   .warp_tile_m = PANEL_ROWS,
                                   .scale_cache =
                                       types_of(job->op->w->type) == K_QUANTS_2_3 ? 2 : 0,
                                   .codebook_copies = 1};
    return plan_mat_vec(job, &preferred);
}

/* The tiles are single-buffered: a second buffer would cost more in occupancy than the barrier that
 * it saves. */
static struct plan choose_simt(const struct job *job, const struct row *row)
{
    const struct plan preferred = {.arithmetic = ARITHMETIC_F16,
                                   .subgroup = subgroup_size(job->gpu),
                                   .thread_tile_m = row->thread_tile_m,
                                   .thread_tile_n = 4,
                                   .warp_threads_m = 8,
                                   .codebook_copies = 1};
    return plan_simt(job, &preferred);
}

/* Four subgroups along m, each with a warp tile of 2 x 2 MMAs. On Xe2 the accumulators take a
 * quarter of the registers, which leaves room to dequantize. */
static struct plan choose_mma(const struct job *job, const struct mma *mma)
{
    const uint32_t subgroups = 4;
    struct plan plan = {.threads = subgroups * mma->subgroup,
                        .warp_tile_m = 2 * mma->m,
                        .warp_tile_n = job->tokens > mma->n ? 2 * mma->n : mma->n,
                        .x_prefetch = 4,
                        .epilogue_mmas = 1,
                        .codebook_copies = 1};
    plan.tile_m = subgroups * plan.warp_tile_m;
    plan.tile_n = plan.warp_tile_n;

    /* Split k until each Xe core has eight workgroups, but leave each at least eight steps. */
    const uint64_t workgroups = (uint64_t) job->matrices * howmany(job->tokens, plan.tile_n) *
                                howmany(job->args.m, plan.tile_m);
    const uint64_t to_fill_gpu = 8 * (uint64_t) job->compute_units / workgroups;
    plan.splits = power_of_2_below(MIN(MIN(to_fill_gpu, job->steps / 8), MAX_SPLITS));
    return plan;
}

enum qmat_status record_from_table(struct job *job, const void *data)
{
    const struct intel *intel = data;
    const struct row *row = &rows[intel->generation];
    const bool matrices = intel->has_matrices && job->stored < STORED_PLAIN;
    if (job_suits_mat_vec(job, matrices ? 4 : 8))
        return record_mat_vec(job, choose_mat_vec(job, row));
    if (matrices && qmat_op_setting(job->gpu->device, job->op, "mma.use", true))
        return record_mma(job, &intel->mma, choose_mma(job, &intel->mma));
    return record_simt(job, choose_simt(job, row));
}
