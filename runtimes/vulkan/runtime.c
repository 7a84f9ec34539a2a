/* The table through which the core drives Vulkan devices. */
#include "runtime.h"

const struct qmat_runtime qmat_vk_runtime = {
    .size = sizeof qmat_vk_runtime,
    .name = "vulkan",
    .settings = vk_settings,
    .find = vk_find,
    .release = vk_release,
    .open = vk_open,
    .start = vk_start,
    .close = vk_close,
    .allocate = vk_allocate,
    .free = vk_free,
    .write = vk_write,
    .read = vk_read,
    .list_create = vk_list_create,
    .list_destroy = vk_list_destroy,
    .list_reset = vk_list_reset,
    .barrier = vk_list_barrier,
    .copy = vk_list_copy,
    .upload = vk_list_upload,
    .download = vk_list_download,
    .submit = vk_list_submit,
    .wait = vk_list_wait,
    .elapsed = vk_list_elapsed,
    .max_allocation = vk_max_allocation,
    .cut = vk_list_cut,
    .identify = vk_identify,
    .adopt = vk_adopt,
    .wrap = vk_wrap,
};

enum qmat_status vk_status(const char *function, VkResult result)
{
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE:
        return QMAT_OK;
    case VK_TIMEOUT:
        return FAIL(QMAT_TIMEOUT, "the device is still working");
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return FAIL(QMAT_NO_MEMORY, "%s: out of host memory", function);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
        return FAIL(QMAT_NO_MEMORY, "%s: out of device memory", function);
    case VK_ERROR_DEVICE_LOST:
        return FAIL(QMAT_DEVICE_LOST, "%s: the device was lost", function);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return FAIL(QMAT_UNSUPPORTED, "%s: no Vulkan driver is installed", function);
    case VK_ERROR_INITIALIZATION_FAILED:
        return FAIL(QMAT_FAILED, "%s: the driver could not start", function);
    default:
        return FAIL(QMAT_FAILED, "%s failed with VkResult %d", function, (int) result);
    }
}
