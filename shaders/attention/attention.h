/* Flash attention, as the Vulkan plugins see it. docs/attention.md has an overview. */
#ifndef QMAT_ATTENTION_H
#define QMAT_ATTENTION_H

#include <qmat_vulkan.h>

struct mma;

/* Offers the SIMT kernel, on a device that has passed kernels_probe(). */
enum qmat_status attention_offer_simt(struct qmat_probe *probe, int32_t rank);

/* Offers the tensor-core kernel. It declines some nodes, so offer the SIMT kernel below it. `mma`
 * comes from mma_discover(), and lives until the device closes. */
enum qmat_status attention_offer_mma(struct qmat_probe *probe, int32_t rank, const struct mma *mma);

#endif
