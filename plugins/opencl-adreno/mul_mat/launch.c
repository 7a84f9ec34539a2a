/* Records the kernels of a job: the routing of experts, the image of activations, the product. */
#include "job.h"

#include <assert.h>
#include <string.h>

#define PASS_THREADS 128

static_assert(sizeof(struct params) <= OCL_MAX_CONSTANTS, "the params fit into a launch");

static enum qmat_status launch_groups(const struct job *job, struct ocl_launch *launch,
                                      uint64_t groups)
{
    launch->constant_bytes = sizeof job->params;
    memcpy(launch->constants, &job->params, sizeof job->params);
    return launch_grid(job->list, launch, groups, offsetof(struct params, first_group));
}

static enum qmat_status prepare_pass(const struct job *job,
                                     enum qmat_status (*compile)(const struct job *job,
                                                                 uint32_t threads,
                                                                 cl_kernel *kernel),
                                     struct ocl_launch *launch)
{
    size_t max_threads = job->info->kind == QMAT_DEVICE_SOFTWARE
                             ? MIN_THREADS
                             : MIN(job->info->max_threads, PASS_THREADS);
    do {
        launch->threads = max_threads;
        TRY(compile(job, launch->threads, &launch->kernel));
        TRY(heed_kernel_limit(job->gpu, launch, &max_threads));
    } while (launch->threads > max_threads);
    return QMAT_OK;
}

static enum qmat_status record_route(const struct job *job, cl_mem table)
{
    struct ocl_launch launch = {.memory_count = 2,
                                .memories = {ocl_buffer(job->op->ids->memory), table}};
    TRY(prepare_pass(job, compile_route, &launch));
    return launch_groups(job, &launch, 1);
}

static enum qmat_status record_to_image(const struct job *job, cl_mem scratch, cl_mem *image)
{
    TRY(ocl_scratch_image(job->list, (size_t) job->units * UNIT_QUADS, job->x_tokens, image));
    struct ocl_launch launch = {.memory_count = 3,
                                .memories = {ocl_buffer(job->op->x->memory), scratch, *image}};
    TRY(prepare_pass(job, compile_to_image, &launch));
    return launch_groups(job, &launch, job->x_tokens);
}

/* The buffer and image arguments of all three product kernels. Unused ones are NULL. */
enum argument {
    W,
    CODEBOOK,
    ROUTES,
    Y,
    X,
    ARGUMENTS,
};

enum qmat_status job_weights(const struct job *job, const struct plan *plan,
                             const struct qmat_operand *w, cl_mem *memory)
{
    *memory = ocl_buffer(w->memory);
    return plan->weight_image ? ocl_image(job->gpu, w->memory, memory) : QMAT_OK;
}

enum qmat_status job_codebook(const struct job *job, cl_mem *memory)
{
    const struct qmat_format *format = job->layout.format;
    const size_t bytes = codebook_bytes(format);
    return bytes > 0 ? ocl_table(job->gpu, format, bytes, codebook_fill, memory) : QMAT_OK;
}

static enum qmat_status prepare_activations(const struct job *job, const struct plan *plan,
                                            cl_mem memories[ARGUMENTS])
{
    memories[X] = ocl_buffer(job->op->x->memory);
    memories[Y] = ocl_buffer(job->op->y->memory);
    if (job->params.routing == ROUTE_BY_ID)
        memories[ROUTES] = ocl_buffer(job->op->ids->memory);
    if (job_scratch_bytes(job, plan) > 0)
        TRY(ocl_scratch_buffer(job->list, job_scratch_bytes(job, plan), &memories[ROUTES]));
    if (job->params.routing == ROUTE_BY_TABLE)
        TRY(record_route(job, memories[ROUTES]));
    if (plan->kernel == IMAGE)
        TRY(record_to_image(job, memories[ROUTES], &memories[X]));
    return QMAT_OK;
}

enum qmat_status job_prepare(struct job *job, struct plan *plan, struct ocl_launch *launch)
{
    size_t max_threads = job->info->max_threads;
    do {
        *plan = plan_for(job, max_threads);
        launch->threads = plan->threads;
        TRY(compile_product(job, plan, &launch->kernel));
        TRY(heed_kernel_limit(job->gpu, launch, &max_threads));
    } while (launch->threads > max_threads);
    job_tile(job, plan);
    return QMAT_OK;
}

uint64_t job_groups(const struct job *job)
{
    return (uint64_t) howmany(job->params.m, job->params.tile_m) * job->params.tiles;
}

enum qmat_status job_record(struct job *job)
{
    struct plan plan;
    struct ocl_launch launch = {.memory_count = ARGUMENTS};
    TRY(job_prepare(job, &plan, &launch));
    TRY(job_weights(job, &plan, job->op->w, &launch.memories[W]));
    TRY(job_codebook(job, &launch.memories[CODEBOOK]));
    TRY(prepare_activations(job, &plan, launch.memories));
    return launch_groups(job, &launch, job_groups(job));
}
