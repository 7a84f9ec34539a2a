/* Internal to the attention launchers. A launcher begins a job, plans its tiles, and records it.
 * The first two steps also serve as accepts(), so they compile nothing. */
#ifndef QMAT_ATTENTION_LAUNCH_H
#define QMAT_ATTENTION_LAUNCH_H

#include "attention.h"
#include "interface.h"
#include "shaders/common/dispatch.h"

/* The shaders' names with a prefix, which keeps them apart from mul_mat's. */
#define ATTENTION_CONSTANT_ID(id, name) ATTN_##name = (id),
enum attention_constant {
    FOR_EACH_ATTENTION_CONSTANT(ATTENTION_CONSTANT_ID) ATTN_CONSTANT_COUNT
};

struct attention_job {
    const struct qmat_vk_info *gpu;
    const struct qmat_node_op *op;
    struct AttentionArguments args; /* the addresses and splits are left to attention_record() */
    uint32_t constant[ATTN_CONSTANT_COUNT];
    uint32_t compute_units; /* SMs: the device's count, or a guess */
    /* The node as `matrices` products of `rows` rows: see common/tile.glsl. */
    uint64_t matrices;
    uint32_t rows;
    uint32_t splits;
};

/* Declines what no kernel takes, and fills in all but the plan. */
enum qmat_status attention_begin(struct attention_job *job, const qmat_vk *vk,
                                 const struct qmat_node_op *op);

uint32_t attention_setting(const struct attention_job *job, const char *name, uint32_t fallback);

/* The workgroups of one split, once ATTN_TILE_Q and ATTN_TILE_DV are set. */
uint64_t attention_tiles(const struct attention_job *job);

/* Ends a plan. It splits the keys, in tiles of `tile_kv`, until there are about `workgroups`, but
 * leaves each split `least_kv` keys. */
enum qmat_status attention_split(struct attention_job *job, uint32_t tile_kv, uint32_t least_kv,
                                 uint32_t workgroups);

enum qmat_status attention_record(struct attention_job *job, qmat_vk_list *list,
                                  const struct shader *shader);

/* Rejects a plan that a user's settings have made impossible. The message quotes the condition, so
 * write it with the names of the settings. */
#define ATTENTION_NEEDS(condition)                                                             \
    do {                                                                                       \
        if (!(condition))                                                                      \
            return FAIL(QMAT_UNSUPPORTED, "attention's settings must satisfy %s", #condition); \
    } while (0)

#endif
