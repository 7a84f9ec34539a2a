/* The devices of every OpenCL platform. */
#include "runtime.h"

#include <CL/cl_ext.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_PLATFORMS 32
#define MAX_DEVICES 256 /* of one platform */

/* Vulkan's devices have rank 0. It is the better way to any GPU but an Adreno. */
static int32_t rank_of(const struct ocl_info *info)
{
    return info->adreno ? 1 : -1;
}

static enum qmat_status add_device(qmat_finder *finder, struct instance *instance,
                                   cl_platform_id platform, cl_device_id id)
{
    struct found_device found = {.platform = platform, .id = id};
    TRY(ocl_describe(&instance->api, id, &found.info));
    struct found_device *devices =
        reallocarray(instance->devices, instance->device_count + 1, sizeof *devices);
    if (!devices)
        return NO_MEMORY();
    instance->devices = devices;
    struct qmat_device_info *info =
        QMAT_PARAMS(qmat_device_info, .name = found.info.name, .driver = found.info.driver,
                    .kind = found.info.kind, .memory_bytes = found.info.memory_bytes);
    memcpy(info->uuid, found.info.uuid, sizeof info->uuid);
    TRY(qmat_device_found(finder, info, rank_of(&found.info)));
    devices[instance->device_count++] = found;
    return QMAT_OK;
}

static enum qmat_status add_platform(qmat_finder *finder, struct instance *instance,
                                     cl_platform_id platform)
{
    cl_device_id ids[MAX_DEVICES];
    cl_uint count;
    const cl_int code =
        instance->api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count);
    if (code == CL_DEVICE_NOT_FOUND)
        return FAIL(QMAT_UNSUPPORTED, "no OpenCL driver found a device");
    TRY(ocl_status("clGetDeviceIDs", code));
    for (size_t i = 0; i < MIN(count, MAX_DEVICES); i++)
        TRY(add_device(finder, instance, platform, ids[i]));
    return QMAT_OK;
}

static enum qmat_status set_up(qmat_finder *finder, struct instance *instance)
{
    TRY(ocl_load(&instance->api));
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    const cl_int code = instance->api.clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && count == 0))
        return FAIL(QMAT_UNSUPPORTED, "no OpenCL driver is installed");
    TRY(ocl_status("clGetPlatformIDs", code));

    /* A driver that fails costs only its own devices. */
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; i < MIN(count, MAX_PLATFORMS); i++)
        status = add_platform(finder, instance, platforms[i]);
    return instance->device_count > 0 ? QMAT_OK : status;
}

enum qmat_status ocl_find(qmat_finder *finder, void **instance)
{
    /* Some drivers start up in these first calls, and take no second thread while they do. */
    static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;

    /* A driver starts its threads once, and a child process has none of them. */
    static _Atomic pid_t starter;
    pid_t earlier = 0;
    if (!atomic_compare_exchange_strong(&starter, &earlier, getpid()) && earlier != getpid())
        return FAIL(QMAT_UNSUPPORTED,
                    "OpenCL was started before fork(), and only the parent process can use it");

    struct instance *created = calloc(1, sizeof *created);
    if (!created)
        return NO_MEMORY();
    pthread_mutex_lock(&init_lock);
    const enum qmat_status status = set_up(finder, created);
    pthread_mutex_unlock(&init_lock);
    if (status == QMAT_OK)
        *instance = created;
    else
        ocl_release(created);
    return status;
}

void ocl_release(void *instance)
{
    struct instance *self = instance;
    free(self->devices);
    free(self);
}
