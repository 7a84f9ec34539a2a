/* Opens the OpenCL library, and translates its error codes. */
#include "api.h"

#include <dlfcn.h>

/* Android lets a program open the vendor's library by its bare name, and in no other way. */
#ifdef __ANDROID__
#define LIBRARY "libOpenCL.so"
#else
#define LIBRARY "libOpenCL.so.1"
#endif

#define ENTRY(name) {#name, (void **) &api->name},

/* The library is never closed: drivers leave threads and exit handlers behind. */
enum qmat_status ocl_load(struct ocl_api *api)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FAIL(QMAT_UNSUPPORTED, "OpenCL is not installed: %s", dlerror());
    const struct {
        const char *name;
        void **place;
    } entries[] = {OCL_FUNCTIONS(ENTRY)};
    for (size_t i = 0; i < COUNT(entries); i++)
        if (!(*entries[i].place = dlsym(library, entries[i].name)))
            return FAIL(QMAT_UNSUPPORTED, LIBRARY " lacks %s of OpenCL 1.2", entries[i].name);
    return QMAT_OK;
}

/* OpenCL has no code for a lost device. Drivers return one of three that qmat cannot cause
 * in any other way. */
enum qmat_status ocl_status(const char *function, cl_int code)
{
    switch (code) {
    case CL_SUCCESS:
        return QMAT_OK;
    case CL_OUT_OF_HOST_MEMORY:
        return FAIL(QMAT_NO_MEMORY, "%s: out of host memory", function);
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
        return FAIL(QMAT_NO_MEMORY, "%s: out of device memory", function);
    case CL_OUT_OF_RESOURCES:
        return FAIL(QMAT_NO_MEMORY, "%s: out of device memory or other resources", function);
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_INVALID_COMMAND_QUEUE:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
        return FAIL(QMAT_DEVICE_LOST, "%s: the device was lost (OpenCL error %d)", function, code);
    default:
        return FAIL(QMAT_FAILED, "%s failed with OpenCL error %d", function, code);
    }
}
