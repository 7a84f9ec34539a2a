/* The settings that take the place of a plugin's choices, for tests and for tuning. */
#include "launch.h"

#include <stdio.h>

#define SETTING(name, min, max, help)                            \
    &(const struct qmat_setting)                                 \
    {                                                            \
        sizeof(struct qmat_setting), name, help, min, max, false \
    }

#define ARITHMETIC_HELP "0 is f32, 1 is pairs of f16, 2 is int8 dot products, where allowed"
#define TILES(kernel)                                           \
    SETTING(kernel ".tile_m", 16, 1024, "rows of a workgroup"), \
        SETTING(kernel ".tile_n", 1, 256, "vectors of a workgroup")
#define COPIES(kernel) SETTING(kernel ".codebook_copies", 0, 32, "in shared memory, at most")
#define SPLITS_OF(kernel) SETTING(kernel ".splits", 1, 64, "workgroups that share out k")

const struct qmat_setting *const kernel_settings[] = {
    SETTING("mat_vec.limit", 0, QMAT_MAX_ROWS, "the most vectors that go to the mat-vec kernel"),
    SETTING("mat_vec.arithmetic", 0, 3, ARITHMETIC_HELP "; 3 is int16"),
    SETTING("mat_vec.threads", 32, 1024, "of a workgroup"),
    TILES("mat_vec"),
    SETTING("mat_vec.own_m", 16, 64, "rows of a team of 32 threads"),
    SETTING("mat_vec.scale_cache", 0, 2, "buffers through which threads share K-quant scales"),
    SETTING("mat_vec.barriers", 0, 1,
            "1 uses workgroup barriers even where a subgroup holds a team"),
    COPIES("mat_vec"),

    SETTING("simt.arithmetic", 0, 2, ARITHMETIC_HELP),
    TILES("simt"),
    SETTING("simt.own_m", 4, 16, "rows of a thread"),
    SETTING("simt.own_n", 4, 16, "vectors of a thread"),
    SETTING("simt.warp_m", 1, 32, "height in threads of a patch of 32"),
    SETTING("simt.stage_units", 1, 4, "runs of 32 weights in shared memory at a time"),
    SPLITS_OF("simt"),
    COPIES("simt"),

    SETTING("mma.threads", 8, 1024, "of a workgroup"),
    TILES("mma"),
    SETTING("mma.own_m", 8, 64, "rows of a subgroup"),
    SETTING("mma.own_n", 8, 128, "vectors of a subgroup"),
    SETTING("mma.ahead", 0, 1, "1 loads weights a whole step ahead, 0 piece by piece"),
    SETTING("mma.x_ahead", 1, 32, "fragments by which loads of activations run ahead"),
    SPLITS_OF("mma"),
    COPIES("mma"),

    TILES("coopmat2"),
    SETTING("coopmat2.own_m", 64, 256, "rows of one matrix"),
    SETTING("coopmat2.threads", 128, 256, "of a workgroup"),
    SETTING("coopmat2.stage_units", 1, 4, "runs of 32 weights in one matrix"),
    SPLITS_OF("coopmat2"),
    NULL,
};

#define MEMBER(name)       \
    {                      \
#name, &plan->name \
    }

void plan_override(const struct job *job, const char *kernel, struct plan *plan)
{
    const struct {
        const char *name;
        uint32_t *value;
    } members[] = {
        MEMBER(arithmetic),      MEMBER(threads),  MEMBER(tile_m),      MEMBER(tile_n),
        MEMBER(own_m),           MEMBER(own_n),    MEMBER(splits),      MEMBER(ahead),
        MEMBER(x_ahead),         MEMBER(warp_m),   MEMBER(stage_units), MEMBER(scale_cache),
        MEMBER(codebook_copies), MEMBER(barriers),
    };
    for (size_t i = 0; i < COUNT(members); i++) {
        char name[64];
        (void) snprintf(name, sizeof name, "%s.%s", kernel, members[i].name);
        *members[i].value = (uint32_t) qmat_setting_get(job->gpu->device, name, *members[i].value);
    }
}
