#include "program.h"

#include <stdio.h>
#include <string.h>

void define(struct options *options, const char *name, int64_t value)
{
    const size_t used = strlen(options->text);
    (void) snprintf(options->text + used, sizeof options->text - used, " -D%s=%" PRId64, name,
                    value);
}

/* The kernels are OpenCL C 1.2. But subgroups need a later version, and so do PoCL 7's images. */
static const char *language_of(const struct ocl_info *info)
{
    if (info->version >= 30)
        return "CL3.0";
    return info->version >= 20 ? "CL2.0" : "CL1.2";
}

void options_begin(struct options *options, const struct ocl_info *info, uint32_t threads,
                   bool wide)
{
    (void) snprintf(options->text, sizeof options->text, "-cl-std=%s", language_of(info));
    define(options, "THREADS", threads);
    define(options, "WIDE", wide);
    define(options, "FP16", info->fp16);
    define(options, "HALF_DENORMS", info->half_denorms);
    define(options, "UNROLLED", info->kind != QMAT_DEVICE_SOFTWARE);
}

enum qmat_status heed_kernel_limit(const struct ocl *gpu, const struct ocl_launch *launch,
                                   size_t *max_threads)
{
    size_t limit;
    TRY(ocl_kernel_max_threads(gpu, launch->kernel, &limit));
    if (launch->threads <= limit)
        return QMAT_OK;
    if (limit < MIN_THREADS)
        return FAIL(QMAT_FAILED, "the driver gives a kernel workgroups of only %zu", limit);
    *max_threads = limit;
    return QMAT_OK;
}

enum qmat_status launch_grid(struct ocl_list *list, struct ocl_launch *launch, uint64_t groups,
                             size_t first_group_at)
{
    const size_t max_groups = ocl_get_info(ocl_list_device(list))->max_groups;
    for (uint64_t first = 0; first < groups; first += max_groups) {
        memcpy(launch->constants + first_group_at, &(uint32_t){(uint32_t) first}, sizeof(uint32_t));
        launch->groups = MIN(groups - first, max_groups);
        TRY(ocl_list_launch(list, launch));
    }
    return QMAT_OK;
}
