/* What the launchers of this library share: an op as a few passes, each a shader with constants. */
#ifndef QMAT_KERNELS_LAUNCH_H
#define QMAT_KERNELS_LAUNCH_H

#include "kernels.h"

#define CONSTANT_ID(id, name) name = (id),
enum constant {
    FOR_EACH_CONSTANT(CONSTANT_ID) CONSTANT_COUNT
};

struct shader {
    const char *name;
    const uint32_t *spirv;
    size_t bytes;
};

#define SHADER(name, words)        \
    {                              \
        name, words, sizeof(words) \
    }

struct pass {
    const struct shader *shader;
    uint64_t workgroups;
    /* Those that the shader ignores stay 0, so that passes that agree share a pipeline. */
    uint32_t constant[CONSTANT_COUNT];
};

/* Shared memory for padding, and for the arrays of one element that unused variants leave. */
#define SHARED_SLACK 128

/* Declines a plan, which a user's settings can have made impossible. */
#define PLAN_NEEDS(condition)                                                                   \
    do {                                                                                        \
        if (!(condition))                                                                       \
            return FAIL(QMAT_UNSUPPORTED, "the kernel's settings must satisfy %s", #condition); \
    } while (0)

/* settings.c: lays the user's settings for a kernel over a plan. */
void plan_override(const struct job *job, const char *kernel, struct plan *plan);

/* job.c: true if every row starts and ends at a multiple of `bytes`. */
bool is_aligned(const struct qmat_operand *tensor, uint64_t bytes);

/* job.c: a pass that reads x, and a pass that multiplies with `shared_bytes` of its own. */
struct pass pass_over_vectors(const struct job *job, const struct shader *shader);
enum qmat_status pass_over_weights(const struct job *job, const struct plan *plan,
                                   uint64_t shared_bytes, struct pass *pass);

/* passes.c */
enum qmat_status prepare_passes(qmat_vk *vk, const struct pass *passes, size_t count,
                                const qmat_vk_pipeline **pipelines);
/* Records passes, each behind the last; or nothing, if one cannot be prepared. */
enum qmat_status record_passes(struct job *job, const struct pass *passes, size_t count,
                               uint64_t scratch_bytes);
/* Records a mul_mat through scratch memory: routing if there are experts, `convert`, which writes
 * `step_bytes` for each step of a vector, `multiply`, and the sum of its splits if it has any. */
enum qmat_status record_staged(struct job *job, struct pass convert, uint32_t step_bytes,
                               struct pass multiply);

/* to_halves.c: a `convert` that scales each of a vector's `parts` as a whole; `mma_k` is 0 for
 * rows. */
struct pass pass_to_halves(const struct job *job, uint32_t mma_k, uint32_t parts);

#endif
