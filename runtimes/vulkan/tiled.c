/* The host side of qmat_tiled.glsl, for plugins that read the tiled packing. */
#include <qmat_vulkan.h>

#include "shaders/format/tiling.h"

#include <string.h>

_Static_assert(CODEBOOK_ENTRIES < QMAT_VK_FORMAT_CONSTANTS, "the format's constants do not fit");

enum qmat_status qmat_vk_describe_weights(qmat_vk *vk, const struct qmat_impl *impl,
                                          uint32_t *constants, VkDeviceAddress *codebook)
{
    const char *packing = impl->packing ? impl->packing : "of GGUF";
    if (strcmp(packing, QMAT_VK_TILED) != 0)
        return FAIL(QMAT_FAILED, "it reads the packing %s, but libqmat-vulkan has " QMAT_VK_TILED,
                    packing);
    REQUIRE(qmat_format_get(impl->type), "%d is not a weight type", (int) impl->type);
    const struct tiling tiling = tiling_of(impl->type);
    memset(constants, 0, QMAT_VK_FORMAT_CONSTANTS * sizeof *constants);
    tiled_constants(&tiling, constants);
    *codebook = 0;
    return tiling.codebook_entries ? qmat_vk_constant(vk, tiling.format, codebook_bytes(&tiling),
                                                      tiled_codebook, codebook)
                                   : QMAT_OK;
}
