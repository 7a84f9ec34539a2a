/* The mul_mat kernels, as the Vulkan plugins see them. A plugin chooses the kernel and tile sizes
 * for an op; the launchers in this folder record it. They are linked statically into each plugin.
 * docs/kernels.md has an overview. */
#ifndef QMAT_MUL_MAT_KERNELS_H
#define QMAT_MUL_MAT_KERNELS_H

#include <qmat_vulkan.h>

#include "shaders/common/dispatch.h"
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
    uint32_t compute_units; /* SMs: the device's count, or a guess */
    /* The op as `matrices` products, each with a batch size of `tokens`. For mul_mat_id these
     * assume that tokens are spread evenly over the experts. */
    uint32_t matrices, tokens;
    /* The rows that share the GPU: args.m, or those of all outputs of a fused product. */
    uint64_t stage_rows;
    uint32_t terms;              /* the experts of a token, if the result is their sum; or 0 */
    bool norms;                  /* a fused product that starts with a norm */
    struct fused_product *fused; /* NULL, unless the op is an output of a fused product */
};

/* The SMs among which to divide `stage_rows`, so that none gets a second workgroup. */
uint32_t job_wave_units(const struct job *job);

/* A kernel's variant and tile sizes; each shader's header has the details. Settings such as
 * "mma.tile_m" override them, and plan_override() says which setting goes with which member. The
 * members of a union are one value, under the name that it has in each kernel. */
struct plan {
    uint32_t arithmetic;
    uint32_t threads;
    uint32_t subgroup;       /* the size that a SIMT kernel is to require, or 0 */
    uint32_t tile_m, tile_n; /* of a workgroup */
    union {
        uint32_t subtile_m;     /* in code that serves all kernels */
        uint32_t warp_tile_m;   /* mat_vec, mma */
        uint32_t thread_tile_m; /* simt */
        uint32_t matrix_m;      /* coopmat2: rows of one workgroup-scope matrix */
    };
    union {
        uint32_t subtile_n, warp_tile_n, thread_tile_n;
    };
    uint32_t narrow_n;   /* an expert's tile of at most this many tokens takes the narrow loop */
    uint32_t splits;     /* split-k: workgroups along k */
    uint32_t w_prefetch; /* prefetch depth of weights, in steps: 0 or 1 */
    uint32_t x_prefetch; /* prefetch depth of activations, in fragments */
    uint32_t quarters;   /* of a step of floats, per mainloop iteration; 0 means 4 */
    union {
        uint32_t stage_units;   /* simt, coopmat2: the tile's k, in units of 32 */
        uint32_t epilogue_mmas; /* mma: columns of MMAs in the reduction buffer at a time */
    };
    uint32_t warp_threads_m;  /* simt: threads of a warp along m */
    uint32_t scale_cache;     /* mat_vec: buffers for d and dmin in shared memory, 0 to 2 */
    uint32_t barriers;        /* mat_vec: use workgroup barriers even if a subgroup holds a warp */
    uint32_t max_threads;     /* mat_vec: the most that a sum over experts may take */
    uint32_t resident_warps;  /* mat_vec: that an SM holds, to fit one wave; or 0 */
    uint32_t wave_panels;     /* mat_vec: the most panels of a warp tile in that wave; 0 means 1 */
    uint32_t tail_tiles;      /* mat_vec: warp tiles that are sliced over the schedulers */
    uint32_t codebook_copies; /* at most: fewer are used where shared memory is short */
};

extern const struct qmat_setting *const kernel_settings[];

/* Offers one type. `impl` gives type, ops, rank, kernels, data, record and maybe record_fused and
 * record_experts. */
enum qmat_status kernels_offer_type(struct qmat_probe *probe, const struct qmat_impl *impl);

/* Offers every type, packed, and the float types plain. `impl` gives the rest. */
enum qmat_status kernels_offer(struct qmat_probe *probe, const struct qmat_impl *impl);

enum qmat_status job_begin(struct job *job, void *list, const struct qmat_op *op);

/* A plugin's choice for a job: it calls one of the record_ functions below. */
typedef enum qmat_status planner_fn(struct job *job, const void *data);

/* For qmat_impl. kernels_offer_type() sets each accepts_ function where a plugin gives the record_
 * one. */
enum qmat_status kernels_accept_fused(const struct qmat_impl *impl, void *handle,
                                      const struct qmat_fused_op *op);
enum qmat_status kernels_record_fused(void *list, const struct qmat_fused_op *op,
                                      planner_fn *planner, const void *data);
enum qmat_status kernels_accept_experts(const struct qmat_impl *impl, void *handle,
                                        const struct qmat_experts_op *op);
enum qmat_status kernels_record_experts(void *list, const struct qmat_experts_op *op,
                                        planner_fn *planner, const void *data);

/* True if the mat-vec kernel should run: for up to `limit` tokens, and at precision exact. */
bool job_suits_mat_vec(const struct job *job, uint32_t limit);

/* `preferred` if the device, the type and the precision allow it, or else the nearest fallback. */
uint32_t job_arithmetic(const struct job *job, uint32_t preferred);

/* The plan_ functions complete a plugin's preferred plan from the op's shape and the device's
 * limits. Each lists the members of `preferred` that it reads. */

/* Reads arithmetic, threads, subgroup, warp_tile_m, scale_cache and codebook_copies; and tile_n, if
 * that is not 0, as the most tokens in a tile. */
struct plan plan_mat_vec(const struct job *job, const struct plan *preferred);
enum qmat_status record_mat_vec(struct job *job, struct plan plan);

/* Reads arithmetic, subgroup, thread_tile_m, thread_tile_n, warp_threads_m and codebook_copies. */
struct plan plan_simt(const struct job *job, const struct plan *preferred);
enum qmat_status record_simt(struct job *job, struct plan plan);

/* A device's subgroup-scope cooperative matrices: the MMA shape and fragment layout. */
struct mma {
    uint32_t subgroup;
    uint32_t m, n, k;
    uint32_t a_order;      /* see coopmat1/fragments.glsl */
    bool c_in_order;       /* accumulators are as in attention/coopmat1/accumulators.glsl */
    bool uniform_barriers; /* all subgroups of a workgroup must run equally many barriers */
};

enum qmat_status mma_request(qmat_vk *vk);
enum qmat_status mma_discover(qmat_vk *vk, struct mma *mma);
enum qmat_status record_mma(struct job *job, const struct mma *mma, struct plan plan);
/* The shared memory that each subgroup of the mma kernel needs. */
uint64_t mma_subgroup_bytes(const struct mma *mma, uint32_t warp_tile_m, uint32_t epilogue_mmas);

/* Workgroup-scope matrices, for plain f16 tensors, where they and the result are aligned. */
bool job_suits_coopmat2(const struct job *job);
enum qmat_status record_coopmat2(struct job *job, struct plan plan);

#endif
