/* Rewrites SPIR-V so that it takes a liberty that Vulkan gives to drivers, and lavapipe does not.
 */
#ifndef QMAT_QUIRKS_REWRITE_H
#define QMAT_QUIRKS_REWRITE_H

#include <stddef.h>
#include <stdint.h>

enum quirk {
    /* Subnormal halves become zero, unless the module asks for DenormPreserve. */
    FLUSH_HALVES = 1,
    /* Neighbours by gl_LocalInvocationID are not neighbouring lanes. */
    SCRAMBLE_IDS = 2,
};

/* Returns the new module, to free(), and updates `words`. Aborts without memory. */
uint32_t *rewrite(const uint32_t *code, size_t *words, unsigned quirks);

#endif
