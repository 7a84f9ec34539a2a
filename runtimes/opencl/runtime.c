/* The table through which the core drives OpenCL devices. */
#include "runtime.h"

const struct qmat_runtime ocl_runtime = {
    .size = sizeof ocl_runtime,
    .name = "opencl",
    .settings = ocl_settings,
    .find = ocl_find,
    .release = ocl_release,
    .open = ocl_open,
    .close = ocl_close,
    .allocate = ocl_allocate,
    .free = ocl_free,
    .write = ocl_write,
    .read = ocl_read,
    .list_create = ocl_list_create,
    .list_destroy = ocl_list_destroy,
    .list_reset = ocl_list_reset,
    .barrier = ocl_list_barrier,
    .copy = ocl_list_copy,
    .upload = ocl_list_upload,
    .download = ocl_list_download,
    .submit = ocl_list_submit,
    .wait = ocl_list_wait,
    .elapsed = ocl_list_elapsed,
    .max_allocation = ocl_max_allocation,
    .cut = ocl_list_cut,
};
