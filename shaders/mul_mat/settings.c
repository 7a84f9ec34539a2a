/* Settings that override a plugin's plan, for tests and for tuning. The tuner tries them in the
 * order in which plan_override() reads them, so the most important come first there. Their names
 * are ABI, and some differ from the members of struct plan. */
#include "shaders/attention/settings.h"
#include "launch.h"

#include <stdio.h>

#define SETTING(name_, min_, max_, ...)                                                   \
    &(const struct qmat_setting)                                                          \
    {                                                                                     \
        .size = sizeof(struct qmat_setting), .name = name_, .min = (min_), .max = (max_), \
        .help = __VA_ARGS__                                                               \
    }
#define TRYING QMAT_CANDIDATES

#define TILE_M_OF(kernel, ...) \
    SETTING(kernel ".tile_m", 16, 1024, "rows of the workgroup tile", __VA_ARGS__)
#define TILE_N_OF(kernel, ...) \
    SETTING(kernel ".tile_n", 1, 256, "tokens of the workgroup tile", __VA_ARGS__)
#define COPIES(kernel)                                                                        \
    SETTING(kernel ".codebook_copies", 0, 32, "most copies of the codebook in shared memory", \
            TRYING(0, 1, 8, 32))
#define SUBGROUP_OF(kernel)                                                         \
    SETTING(kernel ".subgroup", 0, 128, "required subgroup size; 0 leaves it open", \
            TRYING(8, 16, 32, 64))
/* Not tuned: the best number depends on m, k and n, and an entry may serve many of each. */
#define SPLITS_OF(kernel) SETTING(kernel ".splits", 1, 64, "split-k: workgroups along k")

const struct qmat_setting *const kernel_settings[] = {
    SETTING("mat_vec.limit", 0, QMAT_MAX_ROWS, "largest batch size for the mat-vec kernel",
            TRYING(0, 32)),
    SETTING("mat_vec.arithmetic", 0, 3,
            "0 is f32, 1 is pairs of f16, 2 or 3 is integer dot products, where allowed",
            TRYING(0, 1, 2)),
    SETTING("mat_vec.threads", 32, 1024, "threads per workgroup", TRYING(64, 128, 256, 512, 1024)),
    TILE_M_OF("mat_vec", TRYING(16, 32, 64)),
    TILE_N_OF("mat_vec"),
    SETTING("mat_vec.own_m", 16, 64, "rows of the warp tile", TRYING(16, 32)),
    SETTING("mat_vec.scale_cache", 0, 2, "shared-memory buffers for K-quant scales",
            TRYING(0, 1, 2)),
    SETTING("mat_vec.barriers", 0, 1,
            "1 uses workgroup barriers even where a subgroup holds a warp"),
    SETTING("mat_vec.resident_warps", 0, 32,
            "warps of an SM, to give each SM one workgroup; 0 for small workgroups",
            TRYING(0, 16, 32)),
    SETTING("mat_vec.wave_panels", 1, 4,
            "most rows of a warp tile in that one workgroup, in units of 16"),
    SUBGROUP_OF("mat_vec"),
    COPIES("mat_vec"),

    SETTING("simt.arithmetic", 0, 2, "0 is f32, 1 or 2 is pairs of f16, where allowed",
            TRYING(0, 1)),
    TILE_M_OF("simt", TRYING(32, 64, 128, 256)),
    TILE_N_OF("simt", TRYING(16, 32, 64, 128)),
    SETTING("simt.own_m", 4, 16, "rows of the thread tile", TRYING(4, 8)),
    SETTING("simt.own_n", 4, 16, "tokens of the thread tile", TRYING(4, 8, 16)),
    SETTING("simt.warp_m", 1, 32, "threads of a warp along m", TRYING(4, 8, 16)),
    SETTING("simt.stage_units", 1, 4, "k of the shared-memory tile, in units of 32",
            TRYING(1, 2, 4)),
    SPLITS_OF("simt"),
    SUBGROUP_OF("simt"),
    COPIES("simt"),

    SETTING("mma.use", 0, 1, "0 takes the SIMT kernel instead, where a plugin has the choice",
            TRYING(0, 1)),
    SETTING("mma.threads", 8, 1024, "threads per workgroup", TRYING(64, 128, 256, 512)),
    TILE_M_OF("mma", TRYING(32, 64, 128, 256)),
    TILE_N_OF("mma", TRYING(16, 32, 64, 128)),
    SETTING("mma.own_m", 8, 64, "rows of the warp tile", TRYING(16, 32, 64)),
    SETTING("mma.own_n", 8, 128, "tokens of the warp tile", TRYING(16, 32, 64)),
    SETTING("mma.narrow_n", 1, 128, "most tokens for which an expert's tile takes the narrow loop",
            TRYING(8, 16, 32)),
    SETTING("mma.ahead", 0, 1, "prefetch depth of weights: 1 is a whole step, 0 piece by piece",
            TRYING(0, 1)),
    SETTING("mma.quarters", 1, 4, "k per mainloop iteration for float weights, in units of 32",
            TRYING(2, 4)),
    SETTING("mma.x_ahead", 1, 32, "prefetch depth of activations, in fragments", TRYING(4, 8, 16)),
    SETTING("mma.stage_units", 1, 4, "columns of MMAs that the epilogue reduces at a time",
            TRYING(1, 2, 4)),
    SPLITS_OF("mma"),
    COPIES("mma"),

    TILE_M_OF("coopmat2", TRYING(64, 128, 256)),
    TILE_N_OF("coopmat2", TRYING(32, 64, 128)),
    SETTING("coopmat2.own_m", 64, 256, "rows of one cooperative matrix", TRYING(64, 128, 256)),
    SETTING("coopmat2.threads", 128, 256, "threads per workgroup", TRYING(128, 256)),
    SETTING("coopmat2.stage_units", 1, 4, "k of one cooperative matrix, in units of 32",
            TRYING(1, 2, 4)),
    SPLITS_OF("coopmat2"),

    SETTING("fused.limit", 0, QMAT_MAX_ROWS, "largest batch size that is fused"),
    SETTING("fused.norm", 0, 1, "0 leaves the norm of a fused product to a pass of its own"),
    SETTING("fused.epilogue_pass", 0, 1,
            "1 gives every epilogue of a large batch a pass of its own"),

    ATTENTION_SETTINGS(SETTING),
    NULL,
};

void plan_override(const struct job *job, const char *kernel, struct plan *plan)
{
    /* Settings that cannot affect this job are not read, so the tuner spends no time on them. */
    const bool has_choice_of_arithmetic =
        !stores_floats(job->tiling.format) || job->op->precision == QMAT_PRECISION_FAST;
    const struct {
        const char *name;
        uint32_t *value;
        bool matters;
    } members[] = {
        {"own_m", &plan->subtile_m, true},
        {"own_n", &plan->subtile_n, true},
        {"threads", &plan->threads, true},
        {"tile_m", &plan->tile_m, true},
        {"tile_n", &plan->tile_n, true},
        {"narrow_n", &plan->narrow_n, job->batch == BATCH_EXPERTS},
        {"subgroup", &plan->subgroup, job->gpu->min_subgroup_size < job->gpu->max_subgroup_size},
        {"arithmetic", &plan->arithmetic, has_choice_of_arithmetic},
        {"codebook_copies", &plan->codebook_copies, job->tiling.codebook_entries > 0},
        {"scale_cache", &plan->scale_cache, job->tiling.block_units >= 4},
        {"stage_units", &plan->stage_units, true},
        {"ahead", &plan->w_prefetch, true},
        {"quarters", &plan->quarters, stores_floats(job->tiling.format)},
        {"x_ahead", &plan->x_prefetch, true},
        {"warp_m", &plan->warp_threads_m, true},
        {"splits", &plan->splits, true},
        {"resident_warps", &plan->resident_warps, true},
        {"wave_panels", &plan->wave_panels, true},
        {"barriers", &plan->barriers, true},
    };
    for (size_t i = 0; i < COUNT(members); i++) {
        char name[64];
        (void) snprintf(name, sizeof name, "%s.%s", kernel, members[i].name);
        if (members[i].matters)
            *members[i].value =
                (uint32_t) qmat_op_setting(job->gpu->device, job->op, name, *members[i].value);
    }
}
