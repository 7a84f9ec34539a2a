/* The quirk "unified-memory": the heaps and types of an integrated GPU, over lavapipe's one type.
 */
#ifndef QMAT_QUIRKS_MEMORY_H
#define QMAT_QUIRKS_MEMORY_H

#include <vulkan/vulkan_core.h>

/* Given the next layer's function of that name, returns ours or else that. */
PFN_vkVoidFunction unified_memory_function(const char *name, PFN_vkVoidFunction next);

#endif
