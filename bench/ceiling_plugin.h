/* The Vulkan runtime gives its handle to plugins alone, and the core runs no kernel that fails to
 * multiply. So bench/compare links to a library that is also a plugin, and that passes the handle
 * on. */
#ifndef BENCH_CEILING_PLUGIN_H
#define BENCH_CEILING_PLUGIN_H

#include <qmat_vulkan.h>

#define CEILING_PLUGIN "ceilings"

struct ceiling_device {
    qmat_vk *vk;
    bool coopmat; /* VK_KHR_cooperative_matrix is enabled */
};

/* Of the device that was last opened with this plugin. */
QMAT_API const struct ceiling_device *ceiling_device(void);

#endif
