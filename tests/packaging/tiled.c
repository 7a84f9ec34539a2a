/* Plugins outside this tree read the tiled packing by its name, so the name must change with the
 * layout. If this fails, raise the number in QMAT_VK_TILED, and then record both here. */
#include <qmat_vulkan.h>

#include "shaders/format/tiling.h"
#include "tests/support/tap.h"
#include "tools/harness/util.h"

#include <stdlib.h>
#include <string.h>

#define RECORDED_NAME "vulkan-tiled-1"
#define RECORDED_DIGEST UINT64_C(0x9e747d2cbb981e7e)
#define LAST_RECORDED_TYPE QMAT_TYPE_F8_E4M3

#define ROWS 61

/* Where a block is short enough, a row ends inside a step. */
static uint64_t add_band(uint64_t digest, const struct qmat_type_info *type)
{
    const struct qmat_impl *impl = QMAT_PARAMS(qmat_impl, .type = type->type);
    const uint64_t k = roundup(289, (uint64_t) type->block_weights);
    const uint64_t bytes = ROWS * type_bytes(type->type, k), band_bytes = tiled_band_bytes(impl, k);
    uint8_t *blocks = must_alloc(bytes, 1), *band = must_alloc(band_bytes, 1);
    uint32_t seed = 1;
    for (uint64_t i = 0; i < bytes; i++) {
        seed = seed * 1664525 + 1013904223;
        blocks[i] = (uint8_t) (seed >> 24);
    }
    tiled_pack(impl, k, ROWS, blocks, band);
    /* qmat_tiled.glsl does not give the row exponents, which come last. */
    digest = qmat_digest(digest, band, band_bytes - BAND_ROWS);
    free(band);
    free(blocks);
    return digest;
}

static uint64_t add_description(uint64_t digest, enum qmat_type type)
{
    const struct tiling tiling = tiling_of(type);
    uint32_t constants[QMAT_VK_FORMAT_CONSTANTS] = {0};
    tiled_constants(&tiling, constants);
    void *codebook = must_alloc(codebook_bytes(&tiling) + 1, 1);
    tiled_codebook(tiling.format, codebook);
    digest = qmat_digest(qmat_digest(digest, constants, sizeof constants), codebook,
                         codebook_bytes(&tiling));
    free(codebook);
    return digest;
}

int main(void)
{
    uint64_t digest = 0;
    for (int type = 0; type <= LAST_RECORDED_TYPE; type++) {
        if (qmat_type_get(type))
            digest = add_description(add_band(digest, qmat_type_get(type)), type);
    }
    tap_ok(strcmp(QMAT_VK_TILED, RECORDED_NAME) == 0 && digest == RECORDED_DIGEST,
           "the packing %s, whose digest is 0x%016" PRIx64 ", is the recorded one", QMAT_VK_TILED,
           digest);
    return tap_done();
}
