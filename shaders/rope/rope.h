/* What rope shares with the epilogue of fused products. */
#ifndef QMAT_ROPE_H
#define QMAT_ROPE_H

#include <qmat_vulkan.h>

/* Gives the table that angles.glsl reads. Call it before the op's first dispatch. */
enum qmat_status rope_frequencies(qmat_vk_list *list, const struct qmat_rope_params *rope,
                                  uint64_t *address);

#endif
