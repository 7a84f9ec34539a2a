/* Internal to the mul_mat launchers. An op is recorded as a few passes, each one dispatch of a
 * shader with its specialisation constants. */
#ifndef QMAT_MUL_MAT_LAUNCH_H
#define QMAT_MUL_MAT_LAUNCH_H

#include "kernels.h"

struct pass {
    const struct shader *shader;
    uint64_t workgroups;
    /* Constants that the shader ignores stay 0, so that equivalent passes use the same pipeline. */
    uint32_t constant[CONSTANT_COUNT];
    bool pairs_rows;     /* the shader includes fused/paired_tile.glsl */
    bool needs_barriers; /* as in struct dispatch */
};

/* Shared memory for padding, and for the arrays of one element that unused variants leave. */
#define SHARED_SLACK 128

/* The most terms that one f32 accumulator takes, below precision exact. If they are equal, each
 * may add 2e-8 to its relative error, and twice that on tensor cores, which truncate. */
#define MAX_SUM_TERMS 32768
/* An MMA adds at least 8 products as one term. Halves leave less of the error bound to spare. */
#define MAX_MMA_K (8 * MAX_SUM_TERMS / 4)

/* Rejects a plan that a user's settings have made impossible. The message quotes the condition, so
 * write it with the names of the settings (own_m, not warp_tile_m). */
#define PLAN_NEEDS(condition)                                                                   \
    do {                                                                                        \
        if (!(condition))                                                                       \
            return FAIL(QMAT_UNSUPPORTED, "the kernel's settings must satisfy %s", #condition); \
    } while (0)

static inline bool has_aligned_quads(const struct qmat_operand *tensor)
{
    return is_aligned(tensor, 4 * tensor->stride[0]);
}

/* settings.c: overrides a plan with the user's and the tuner's settings for a kernel. */
void plan_override(const struct job *job, const char *kernel, struct plan *plan);

/* job.c: set up a pass that reads x, and the pass that multiplies. `shared_bytes` leaves out the
 * codebook, which gets as many copies as still fit. */
struct pass activation_pass(const struct job *job, const struct shader *shader);
enum qmat_status main_pass(const struct job *job, const struct plan *plan, uint64_t shared_bytes,
                           struct pass *pass);

/* job.c: the split-k factor nearest to `splits` that leaves each workgroup a step at least, and at
 * most `max_k` weights of a row. */
uint32_t bounded_splits(const struct job *job, uint32_t splits, uint32_t max_k);

/* passes.c */
enum qmat_status prepare_passes(qmat_vk *vk, const struct pass *passes, size_t count,
                                const qmat_vk_pipeline **pipelines);
/* Records passes with a barrier between each two. Records nothing if one cannot be prepared. */
enum qmat_status record_passes(struct job *job, const struct pass *passes, size_t count,
                               uint64_t scratch_bytes);
/* Records a mul_mat that goes through scratch memory: routing for mul_mat_id, then `convert`, which
 * writes `step_bytes` per step of a token, then `multiply`, then any split-k reduction. */
enum qmat_status record_staged(struct job *job, struct pass convert, uint32_t step_bytes,
                               struct pass multiply);
struct pass route_pass(const struct job *job, uint32_t tile_n);
uint64_t count_scratch(const struct job *job, uint64_t columns, uint32_t splits, uint32_t parts,
                       uint32_t step_bytes);

/* fused/passes.c: takes the passes of a job that is `fused`, in place of recording them. `convert`
 * is NULL for mat_vec. */
enum qmat_status fuse_passes(struct job *job, const struct pass *convert, uint32_t step_bytes,
                             const struct pass *multiply);
/* The shared memory that fusion adds to mat_vec. */
uint64_t fused_mat_vec_bytes(const struct job *job, const struct plan *plan);

/* to_halves.c: a `convert` pass with one scale for each of a token's `parts`. With `mma_k` 0 it
 * stores each token contiguously, and otherwise in fragment order. */
struct pass pass_to_halves(const struct job *job, uint32_t mma_k, uint32_t parts);

#endif
