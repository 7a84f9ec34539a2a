/* What every launcher needs to turn shaders into dispatches. */
#ifndef QMAT_SHADERS_DISPATCH_H
#define QMAT_SHADERS_DISPATCH_H

#include <qmat_vulkan.h>

#include "core/common/status.h"

#define MAX_PASSES 12 /* of one op: three for each output of a fused product */

/* `words` are the length of a SPIR-V module, that module, and the same built WITH_COUNTERS. */
struct shader {
    const char *name;
    const uint32_t *words;
    size_t bytes;
};

#define SHADER(name, words)        \
    {                              \
        name, words, sizeof(words) \
    }

/* One pass of an op. */
struct dispatch {
    const struct shader *shader;
    uint64_t workgroups; /* folded into three axes: see workgroup_index() in prelude.glsl */
    /* Specialisation constants, by id; the first is the size of a workgroup. Those that the shader
     * ignores stay 0, so that equivalent passes use the same pipeline. */
    const uint32_t *constants;
    uint32_t constant_count;
    uint32_t subgroup; /* full subgroups of this size, where the device can promise them; or 0 */
    /* The list must keep its barriers: the pass writes packed weights, or is too long to gain. */
    bool needs_barriers;
};

/* Counters pay up to about this batch size. They also make the next submission wait. */
#define MAX_COUNTER_TOKENS 16

/* The push constants of an op's passes. */
struct push {
    const void *data;
    size_t bytes;
    uint64_t scratch_bytes;
    uint64_t *scratch; /* the member of `data` that gets the address of that much scratch memory */
};

/* Checks that the device has what every kernel needs. */
enum qmat_status kernels_probe(const qmat_vk *vk);

/* False if arithmetic in halves may flush subnormals to zero. */
bool keeps_subnormal_halves(const qmat_vk *vk);

/* True if a pipeline can require that a workgroup of `threads` has full subgroups of `size`. */
bool has_full_subgroups(const struct qmat_vk_info *gpu, uint32_t threads, uint32_t size);

/* Such a size, for a kernel that takes any; or 0 if there is none. */
uint32_t full_subgroup(const struct qmat_vk_info *gpu, uint32_t threads);

/* Folds a workgroup count into three axes. The few surplus workgroups must exit at once. */
enum qmat_status fold_grid(const struct qmat_vk_info *gpu, uint64_t workgroups, uint32_t *axes);

/* For up to MAX_PASSES passes, which are compiled in parallel. */
enum qmat_status prepare_dispatches(qmat_vk *vk, const struct dispatch *passes, size_t count,
                                    const qmat_vk_pipeline **pipelines);

/* Records passes with a barrier between each two. Records nothing if one cannot be prepared. */
enum qmat_status record_dispatches(qmat_vk_list *list, const struct dispatch *passes, size_t count,
                                   const struct push *push);

/* True if every row starts and ends at a multiple of `bytes`. */
bool is_aligned(const struct qmat_operand *tensor, uint64_t bytes);

/* Shaders take address 0 for an optional operand that is absent. */
static inline uint64_t address_or_0(const struct qmat_operand *operand)
{
    return operand ? qmat_vk_address(operand) : 0;
}

/* Round up or down to a power of 2. Both return at least 1. */
static inline uint32_t power_of_2_above(uint64_t value)
{
    return value <= 1 ? 1 : 1U << MIN(64 - __builtin_clzll(value - 1), 31);
}

static inline uint32_t power_of_2_below(uint64_t value)
{
    return power_of_2_above(value / 2 + 1);
}

#endif
