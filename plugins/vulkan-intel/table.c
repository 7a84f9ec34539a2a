/* None of this was measured on Intel's hardware. It follows what others have published, which
 * docs/intel.md lists, and `qmat tune` does the rest. */
#include "table.h"

#include <stdio.h>

/* The register file of a hardware thread is shared by its lanes, so subgroups of 32 would spill. */
#define SUBGROUP_SIZE 16
#define THREADS_OF_GROUP 128
#define MOST_SPLITS 8

enum types {
    FLOATS = 1,
    K_QUANTS_2_3 = 2, /* q2_K and q3_K, which spend the most on their scales */
    OTHER_QUANTS = 4,
};

static const struct row {
    const char *name;
    enum types types; /* that gain by it even without matrices */
    uint32_t arithmetic;
    uint32_t own_m; /* in SIMT mul_mat */
} rows[] = {
    [OLDER] = {"before Xe", K_QUANTS_2_3, ARITHMETIC_F16, 4},
    [XE_HPG] = {"Xe-HPG", K_QUANTS_2_3 | OTHER_QUANTS, ARITHMETIC_INT8, 4},
    /* Its registers are twice as wide. */
    [XE2] = {"Xe2", K_QUANTS_2_3 | OTHER_QUANTS, ARITHMETIC_INT8, 8},
};

static enum types types_of(enum qmat_type type)
{
    if (qmat_format_get(type)->family == QMAT_FAMILY_FLOAT)
        return FLOATS;
    return type == QMAT_TYPE_Q2_K || type == QMAT_TYPE_Q3_K ? K_QUANTS_2_3 : OTHER_QUANTS;
}

uint64_t ops_done_better(const struct intel *intel, enum qmat_type type)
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
    const bool dots = row->arithmetic == ARITHMETIC_INT8 && gpu->integer_dot;
    char mul_mat[64];
    if (intel->has_matrices)
        (void) snprintf(mul_mat, sizeof mul_mat, "%ux%ux%u matrices", intel->mma.m, intel->mma.n,
                        intel->mma.k);
    else
        (void) snprintf(mul_mat, sizeof mul_mat, "SIMT%s", dots ? " with int8 dot products" : "");
    (void) snprintf(intel->kernels, sizeof intel->kernels,
                    "%s: mul_mat on %s, mat-vec in subgroups of %u", row->name, mul_mat,
                    subgroup_size(gpu));
}

/* A team of 32 spans two subgroups, so each wait is a barrier. A second buffer of scales saves one
 * in every step. */
static struct plan choose_mat_vec(const struct job *job, const struct row *row)
{
    const struct plan wish = {.arithmetic = row->arithmetic,
                              .threads = THREADS_OF_GROUP,
                              .subgroup = subgroup_size(job->gpu),
                              .own_m = PANEL_ROWS,
                              .scale_cache = types_of(job->op->w->type) == K_QUANTS_2_3 ? 2 : 0,
                              .codebook_copies = 1};
    return plan_mat_vec(job, &wish);
}

/* One buffer: a second would cost more in occupancy than its barrier does. */
static struct plan choose_simt(const struct job *job, const struct row *row)
{
    const struct plan wish = {.arithmetic = row->arithmetic,
                              .subgroup = subgroup_size(job->gpu),
                              .own_m = row->own_m,
                              .own_n = 4,
                              .warp_m = 8,
                              .codebook_copies = 1};
    return plan_simt(job, &wish);
}

/* Four subgroups one above the other, each with two matrices by two. On Xe2 their sums take a
 * quarter of the registers, which leaves room to decode. */
static struct plan choose_mma(const struct job *job, const struct mma *mma)
{
    const uint32_t subgroups = 4;
    struct plan plan = {.threads = subgroups * mma->subgroup,
                        .own_m = 2 * mma->m,
                        .own_n = job->vectors > mma->n ? 2 * mma->n : mma->n,
                        .x_ahead = 4,
                        .stage_units = 1,
                        .codebook_copies = 1};
    plan.tile_m = subgroups * plan.own_m;
    plan.tile_n = plan.own_n;

    /* Workgroups share out k until each core has eight of them, if that leaves each eight steps. */
    const uint64_t workgroups = (uint64_t) job->matrices * howmany(job->vectors, plan.tile_n) *
                                howmany(job->args.m, plan.tile_m);
    const uint64_t filling = 8 * (uint64_t) job->compute_units / workgroups;
    plan.splits = power_of_2_below(MIN(MIN(filling, job->steps / 8), MOST_SPLITS));
    return plan;
}

enum qmat_status record_from_table(struct job *job, const struct intel *intel)
{
    const struct row *row = &rows[intel->generation];
    const bool matrices = intel->has_matrices && job->stored < STORED_PLAIN;
    if (job_suits_mat_vec(job, matrices ? 4 : 8))
        return record_mat_vec(job, choose_mat_vec(job, row));
    if (matrices && qmat_op_setting(job->gpu->device, job->op, "mma.use", true))
        return record_mma(job, &intel->mma, choose_mma(job, &intel->mma));
    return record_simt(job, choose_simt(job, row));
}
