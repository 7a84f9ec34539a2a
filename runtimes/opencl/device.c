/* Opens a device. The opencl.* settings can hide its features and lower its limits. */
#include "runtime.h"

#include <stdlib.h>

/* OpenCL has no query for this. Every driver accepts it, and the global size fits in 32 bits. */
#define MAX_GROUPS 65535

#define MASK(NAME, MIN, MAX, HELP)                                                                \
    QMAT_PARAMS(qmat_setting, .name = "opencl." NAME, .help = (HELP), .min = (MIN), .max = (MAX), \
                .at_open = true)

const struct qmat_setting *const ocl_settings[] = {
    MASK("fp16", 0, 1, "0 hides arithmetic in halves"),
    MASK("subgroups", 0, 1, "0 hides subgroups, and the choice of their size"),
    MASK("shared_bytes", 16384, INT32_MAX, "lowers the limit on local memory"),
    MASK("max_threads", 16, INT32_MAX, "lowers the limit on the threads of a workgroup"),
    MASK("max_groups", 1, MAX_GROUPS, "lowers the limit on the workgroups of one launch"),
    MASK("max_allocation", 1 << 20, INT64_MAX, "lowers the limit on the bytes of one buffer"),
    MASK("max_image_bytes", 0, INT64_MAX, "lowers the limit on one image; 0 hides images"),
    NULL,
};

static uint64_t masked(const qmat_device *device, const char *setting, uint64_t limit)
{
    return MIN(limit, (uint64_t) qmat_setting_get(device, setting, INT64_MAX));
}

static void mask(const qmat_device *device, struct ocl_info *info)
{
    info->fp16 = masked(device, "opencl.fp16", info->fp16);
    info->subgroups = masked(device, "opencl.subgroups", info->subgroups);
    info->wave_sizes = masked(device, "opencl.subgroups", info->wave_sizes);
    info->local_bytes = masked(device, "opencl.shared_bytes", info->local_bytes);
    info->max_threads = masked(device, "opencl.max_threads", info->max_threads);
    info->max_groups = masked(device, "opencl.max_groups", MAX_GROUPS);
    info->max_allocation = masked(device, "opencl.max_allocation", info->max_allocation);
    info->max_image_bytes = masked(device, "opencl.max_image_bytes", info->max_image_bytes);
    info->max_image_bytes = MIN(info->max_image_bytes, info->max_allocation);
}

static enum qmat_status start(struct ocl *gpu, cl_platform_id platform)
{
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties) platform, 0};
    OCL_TRY_CREATE(gpu->context, gpu->api, clCreateContext, properties, 1, &gpu->id, NULL, NULL);
    OCL_TRY_CREATE(gpu->queue, gpu->api, clCreateCommandQueue, gpu->context, gpu->id,
                   CL_QUEUE_PROFILING_ENABLE);
    return QMAT_OK;
}

enum qmat_status ocl_open(void *instance, size_t number, qmat_device *device, void **handle)
{
    const struct instance *owner = instance;
    const struct found_device *found = &owner->devices[number];
    struct ocl *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return NO_MEMORY();
    *gpu = (struct ocl){.api = &owner->api, .device = device, .id = found->id, .info = found->info};
    pthread_mutex_init(&gpu->submit_lock, NULL);
    pthread_mutex_init(&gpu->program_lock, NULL);
    pthread_mutex_init(&gpu->memory_lock, NULL);
    mask(device, &gpu->info);

    const enum qmat_status status = start(gpu, found->platform);
    if (status == QMAT_OK)
        *handle = gpu;
    else
        ocl_close(gpu);
    return status;
}

void ocl_close(void *handle)
{
    struct ocl *gpu = handle;
    ocl_free_programs(gpu);
    ocl_free_tables(gpu);
    if (gpu->queue)
        gpu->api->clReleaseCommandQueue(gpu->queue);
    if (gpu->context)
        gpu->api->clReleaseContext(gpu->context);
    pthread_mutex_destroy(&gpu->submit_lock);
    pthread_mutex_destroy(&gpu->program_lock);
    pthread_mutex_destroy(&gpu->memory_lock);
    free(gpu);
}

const struct ocl_info *ocl_get_info(const struct ocl *gpu)
{
    return &gpu->info;
}

const qmat_device *ocl_get_device(const struct ocl *gpu)
{
    return gpu->device;
}
