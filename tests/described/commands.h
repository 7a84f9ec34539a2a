/* The described driver's command buffers. They keep what is recorded, and show it to the test
 * program when they are submitted. */
#ifndef QMAT_DESCRIBED_COMMANDS_H
#define QMAT_DESCRIBED_COMMANDS_H

#include <qmat_vulkan.h>

struct described_command {
    enum {
        DESCRIBED_DISPATCH,
        DESCRIBED_COPY,
        DESCRIBED_BARRIER,
    } kind;
    const char *kernel;               /* of a dispatch */
    VkDeviceAddress scratch;          /* in its push constants, or 0 */
    struct qmat_vk_counters counters; /* likewise */
    VkPipelineStageFlags src_stages, dst_stages;
    VkAccessFlags src_access, dst_access; /* of global memory barriers */
};

/* The test program's, if it defines one. It is called once for each vkQueueSubmit(). */
__attribute__((visibility("default"), weak)) void
described_submitted(const struct described_command *commands, size_t count);

/* For driver.c: the Vulkan function of that name, or NULL if it is not about command buffers. They
 * expect a pipeline's handle to point to its kernel's name. */
PFN_vkVoidFunction find_command_function(const char *name);

#endif
