#include "plans.h"

static struct plan plan_mma(const struct job *job)
{
    const uint32_t n = job->vectors;
    if (n <= 16)
        return (struct plan){.threads = 512,
                             .tile_m = 32,
                             .own_m = 32,
                             .tile_n = n <= 8 ? 8 : 16,
                             .own_n = n <= 8 ? 8 : 16,
                             .splits = 1,
                             .ahead = 1,
                             .x_ahead = 4,
                             .codebook_copies = 1};
    if (n <= 32)
        return (struct plan){.threads = 512,
                             .tile_m = 32,
                             .own_m = 32,
                             .tile_n = 32,
                             .own_n = 32,
                             .splits = 1,
                             .ahead = 0,
                             .x_ahead = 4,
                             .codebook_copies = 1};
    return (struct plan){.threads = 128,
                         .tile_m = 128,
                         .own_m = 32,
                         .tile_n = 64,
                         .own_n = 64,
                         .splits = 1,
                         .ahead = 0,
                         .x_ahead = 8,
                         .codebook_copies = 1};
}

enum qmat_status record_planned(struct job *job, const struct mma *mma)
{
    if (job_suits_mat_vec(job, 2))
        return record_mat_vec(job, plan_mat_vec(job, &(struct plan){.arithmetic = ARITHMETIC_INT8,
                                                                    .threads = 512,
                                                                    .own_m = 16,
                                                                    .ahead = 1,
                                                                    .codebook_copies = 1}));
    if (job->stored < STORED_PLAIN)
        return record_mma(job, mma, plan_mma(job));
    if (job->stored == STORED_PLAIN_ALIGNED && job->op->w->type == QMAT_TYPE_F16)
        return record_coopmat2(
            job, (struct plan){
                     .threads = 128, .tile_m = 64, .tile_n = 64, .stage_units = 2, .splits = 1});
    return record_simt(job, plan_simt(job, &(struct plan){.own_m = 8, .own_n = 8, .warp_m = 8}));
}
