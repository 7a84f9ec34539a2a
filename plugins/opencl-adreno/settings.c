/* The settings that override table.c's preferred plans, for tests and for `qmat tune`. */
#include "plugins/opencl-adreno/mul_mat/job.h"

#include <stdio.h>

#define SETTING(NAME, MIN, MAX, HELP, ...)                                                        \
    QMAT_PARAMS(qmat_setting, .name = "adreno." NAME, .help = (HELP), .min = (MIN), .max = (MAX), \
                __VA_ARGS__)
#define SWITCH(NAME, HELP) SETTING(NAME, 0, 1, HELP, QMAT_CANDIDATES(0, 1))

#define COMMON_SETTINGS(KERNEL)                                                   \
    SWITCH(KERNEL ".weight_image", "1 reads packed weights through an image"),    \
        SETTING(KERNEL ".wave", 0, 2, "0 is the driver's choice, 1 half, 2 full", \
                QMAT_CANDIDATES(0, 1, 2))
#define TILE_SETTINGS(KERNEL)                                                           \
    SETTING(KERNEL ".tile_m", 16, 1024, "rows per workgroup tile",                      \
            QMAT_CANDIDATES(32, 64, 128, 256, 512)),                                    \
        SETTING(KERNEL ".tile_n", 4, 256, "maximum tokens per workgroup tile",          \
                QMAT_CANDIDATES(8, 16, 32, 64, 128)),                                   \
        SETTING(KERNEL ".own_m", 4, 16, "rows per thread tile", QMAT_CANDIDATES(4, 8)), \
        SETTING(KERNEL ".own_n", 1, 16, "tokens per thread tile", QMAT_CANDIDATES(4, 8, 16))

const struct qmat_setting *const adreno_settings[] = {
    SETTING("mat_vec.limit", 0, QMAT_MAX_ROWS, "largest batch size for the mat-vec kernel",
            QMAT_CANDIDATES(1, 4, 8, 32)),
    SWITCH("use_image", "for larger batches, 1 is the image kernel and 0 the tiled one"),
    SETTING("wide", 0, 1, "1 uses 64-bit indices even where 32 bits would do", .at_open = false),
    SETTING("nodes", 0, 1, "0 offers plain products only: no nodes and no fusion", .at_open = true),

    SETTING("mat_vec.threads", 4, 1024, "threads per workgroup",
            QMAT_CANDIDATES(64, 128, 256, 512, 1024)),
    SETTING("mat_vec.tile_m", 16, 1024, "minimum rows per workgroup tile",
            QMAT_CANDIDATES(16, 32, 64, 128, 256)),
    SETTING("mat_vec.tile_n", 1, 8, "maximum tokens per workgroup tile",
            QMAT_CANDIDATES(1, 2, 4, 8)),
    SWITCH("mat_vec.ahead", "prefetch depth: 1 loads the next 32 weights of a row early"),
    COMMON_SETTINGS("mat_vec"),

    TILE_SETTINGS("tiled"),
    COMMON_SETTINGS("tiled"),

    TILE_SETTINGS("image"),
    COMMON_SETTINGS("image"),
    SWITCH("image.half_products", "1 multiplies quantized weights in halves, at precision fast"),
    NULL,
};

uint32_t job_setting(const struct job *job, const char *name, uint32_t fallback)
{
    char whole[64];
    (void) snprintf(whole, sizeof whole, "adreno.%s", name);
    return (uint32_t) qmat_op_setting(ocl_get_device(job->gpu), job->op, whole, fallback);
}

static bool allows_halves(const struct job *job)
{
    return job->info->fp16 && job->op->precision == QMAT_PRECISION_FAST &&
           !stores_floats(job->layout.format);
}

static bool weights_fit_images(const struct job *job)
{
    return !job->plain && ocl_fits_image(job->gpu, job->op->w->memory) &&
           (!job_gate(job) || ocl_fits_image(job->gpu, job_gate(job)->memory));
}

/* `qmat tune` searches the settings that an op reads. So a member that cannot apply is not read,
 * and becomes 0. */
void plan_override(const struct job *job, struct plan *plan)
{
    static const char *const kernels[] = {"mat_vec", "tiled", "image"};
    const bool mat_vec = plan->kernel == MAT_VEC;
    const bool single_token_tiles = job->op->ids || job->op->precision == QMAT_PRECISION_EXACT;
    const struct {
        const char *name;
        uint32_t *value;
        bool applies;
    } members[] = {
        {"threads", &plan->threads, mat_vec},
        {"tile_m", &plan->tile_m, true},
        {"tile_n", &plan->tile_n, !mat_vec || (!single_token_tiles && job->params.run_length > 1)},
        {"own_m", &plan->thread_tile_m, !mat_vec},
        {"own_n", &plan->thread_tile_n, !mat_vec},
        {"wave", &plan->wave, job->info->wave_sizes},
        {"weight_image", &plan->weight_image, weights_fit_images(job)},
        {"ahead", &plan->prefetch_depth, mat_vec && !stores_floats(job->layout.format)},
        {"half_products", &plan->half_products, plan->kernel == IMAGE && allows_halves(job)},
    };
    for (size_t i = 0; i < COUNT(members); i++) {
        char name[48];
        (void) snprintf(name, sizeof name, "%s.%s", kernels[plan->kernel], members[i].name);
        *members[i].value = members[i].applies ? job_setting(job, name, *members[i].value) : 0;
    }
}
