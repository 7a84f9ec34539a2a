/* The kernels in shaders/, for the Vulkan plugins to share. A plugin decides which kernel serves an
 * op and with what tiles; this library does the rest. It is linked into each plugin. */
#ifndef QMAT_KERNELS_H
#define QMAT_KERNELS_H

#include <qmat_vulkan.h>

#include "shaders/format/tiling.h"

/* An op that is being recorded. */
struct job {
    qmat_vk *vk;
    const struct qmat_vk_info *gpu;
    qmat_vk_list *list;
    const struct qmat_op *op;
    struct tiling tiling;
    struct Arguments args;
    uint32_t batch, stored; /* BATCH_..., STORED_... */
    uint32_t steps;         /* along k */
    uint32_t compute_units; /* the device's, or a guess */
    /* The work, as `matrices` products with `vectors` vectors each. For mul_mat_id these are what
     * ids spread evenly would give. */
    uint32_t matrices, vectors;
};

/* A kernel's variant and tile sizes. Each shader says what they mean for it, and settings named
 * after them ("mma.tile_m") take their place. */
struct plan {
    uint32_t arithmetic;
    uint32_t threads;
    uint32_t subgroup;       /* the size that a SIMT kernel is to require, or 0 */
    uint32_t tile_m, tile_n; /* of a workgroup */
    uint32_t own_m, own_n;   /* of a thread, a team or a subgroup */
    uint32_t narrow_n;       /* an expert's tile with no more vectors takes a shorter loop */
    uint32_t splits;
    uint32_t ahead, x_ahead;
    uint32_t quarters; /* or 0 for a whole step */
    uint32_t stage_units;
    uint32_t warp_m;
    uint32_t scale_cache, barriers;
    uint32_t codebook_copies; /* at most: fewer are used where shared memory is short */
};

extern const struct qmat_setting *const kernel_settings[];

/* What every kernel needs of a device. */
enum qmat_status kernels_probe(const qmat_vk *vk);

/* Offers one type. `impl` gives type, ops, rank, kernels, data and record. */
enum qmat_status kernels_offer_type(struct qmat_probe *probe, const struct qmat_impl *impl);

/* Offers every type, packed, and the float types plain. `impl` gives rank, kernels, data and
 * record. */
enum qmat_status kernels_offer(struct qmat_probe *probe, const struct qmat_impl *impl);

enum qmat_status job_begin(struct job *job, void *list, const struct qmat_op *op);

/* True if the mat-vec kernel should serve: for up to `limit` vectors, and for exact results. */
bool job_suits_mat_vec(const struct job *job, uint32_t limit);

/* `wish` if the device, the type and the precision allow it, or else the nearest that they do. */
uint32_t job_arithmetic(const struct job *job, uint32_t wish);

/* The plan_ functions finish a plan from the shape of the op and the limits of the device. Their
 * `wish` holds what a plugin's table prefers; each says which of its members it reads. */

/* Reads arithmetic, threads, subgroup, own_m, scale_cache and codebook_copies. */
struct plan plan_mat_vec(const struct job *job, const struct plan *wish);
enum qmat_status record_mat_vec(struct job *job, struct plan plan);

/* Reads arithmetic, subgroup, own_m, own_n, warp_m and codebook_copies. */
struct plan plan_simt(const struct job *job, const struct plan *wish);
enum qmat_status record_simt(struct job *job, struct plan plan);

/* Subgroup-scope cooperative matrices, as a device has them. */
struct mma {
    uint32_t subgroup;
    uint32_t m, n, k;
    uint32_t a_order; /* see shaders/mul_mat/coopmat1/fragments.glsl */
    bool in_step;     /* the subgroups of a workgroup must all meet the same number of barriers */
};

enum qmat_status mma_request(qmat_vk *vk);
enum qmat_status mma_discover(qmat_vk *vk, struct mma *mma);
enum qmat_status record_mma(struct job *job, const struct mma *mma, struct plan plan);
/* The shared memory that each subgroup of that kernel takes. */
uint64_t mma_subgroup_bytes(const struct mma *mma, uint32_t own_m, uint32_t stage_units);

/* Workgroup-scope matrices, for plain f16 tensors, where they and the result are aligned. */
bool job_suits_coopmat2(const struct job *job);
enum qmat_status record_coopmat2(struct job *job, struct plan plan);

/* The nearest power of 2 that is no less, or no more. Both are at least 1. */
static inline uint32_t power_of_2_above(uint64_t value)
{
    return value <= 1 ? 1 : 1U << MIN(64 - __builtin_clzll(value - 1), 31);
}

static inline uint32_t power_of_2_below(uint64_t value)
{
    return power_of_2_above(value / 2 + 1);
}

#endif
