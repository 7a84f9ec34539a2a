/* A job is one op being recorded; its plan is the kernel and tile sizes chosen for it. */
#ifndef QMAT_OPENCL_JOB_H
#define QMAT_OPENCL_JOB_H

#include "plugins/opencl-adreno/packing/planes.h"
#include "plugins/opencl-adreno/program.h"

struct job {
    struct ocl_list *list;
    struct ocl *gpu;
    const struct ocl_info *info;
    const struct qmat_op *op;
    const struct qmat_fused_output_op *epilogue; /* NULL, unless it is a fused product */
    struct layout layout;
    bool plain;
    bool aligned;      /* every quad of a plain operand can be loaded at once */
    bool wide;         /* an index needs 64 bits */
    uint32_t units;    /* in a row */
    uint32_t x_tokens; /* columns of x: fewer than y has, if experts share an input */
    struct params params;
};

struct job job_of(void *list, const struct qmat_op *op);
struct wide wide_of(uint64_t number);

static inline const struct qmat_operand *job_gate(const struct job *job)
{
    return job->epilogue ? job->epilogue->gate : NULL;
}

enum kernel {
    MAT_VEC,
    TILED,
    IMAGE,
};

/* For Qualcomm's attribute. Up to Adreno 7xx, a half wave has 64 threads and a full one 128. */
enum wave {
    ANY_WAVE,
    HALF_WAVE,
    FULL_WAVE,
};

/* Sizes are powers of two. settings.c says what each member means. */
struct plan {
    enum kernel kernel;
    uint32_t threads, tile_m, tile_n, thread_tile_m, thread_tile_n;
    uint32_t wave, weight_image, prefetch_depth, half_products;
};

/* Completes the job's params for a plan's tiles. */
void job_tile(struct job *job, const struct plan *plan);

/* Scratch for the routing table and for to_image.cl's per-token scales. May be 0. */
uint64_t job_scratch_bytes(const struct job *job, const struct plan *plan);

/* table.c: the preferred kernels and plans for a kind of device. */
struct preference {
    uint32_t mat_vec_limit;
    enum kernel mul_mat;
    struct plan plans[3]; /* by kernel */
};

struct preference preference_for(const struct ocl_info *info);

/* settings.c */
extern const struct qmat_setting *const adreno_settings[];
uint32_t job_setting(const struct job *job, const char *name, uint32_t fallback);
void plan_override(const struct job *job, struct plan *plan);

/* plan.c: the preferred plan, overridden by settings, and shrunk to fit the op and the device. */
struct plan plan_for(const struct job *job, size_t max_threads);

/* programs.c */
enum qmat_status compile_product(const struct job *job, const struct plan *plan, cl_kernel *kernel);
enum qmat_status compile_to_image(const struct job *job, uint32_t threads, cl_kernel *kernel);
enum qmat_status compile_route(const struct job *job, uint32_t threads, cl_kernel *kernel);

/* launch.c */
enum qmat_status job_record(struct job *job);

/* Its steps, for fused.c. job_prepare() plans, compiles and tiles. */
enum qmat_status job_prepare(struct job *job, struct plan *plan, struct ocl_launch *launch);
enum qmat_status job_weights(const struct job *job, const struct plan *plan,
                             const struct qmat_operand *w, cl_mem *memory);
enum qmat_status job_codebook(const struct job *job, cl_mem *memory);
uint64_t job_groups(const struct job *job);

/* fused.c: for qmat_impl. */
enum qmat_status fused_accepts(const struct qmat_impl *impl, void *handle,
                               const struct qmat_fused_op *op);
enum qmat_status fused_record(const struct qmat_impl *impl, void *list,
                              const struct qmat_fused_op *op);

#endif
