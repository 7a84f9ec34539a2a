/* The dispatches of a list that may wait on counters instead of barriers. */
#ifndef QMAT_VULKAN_CHAIN_H
#define QMAT_VULKAN_CHAIN_H

#include "runtime.h"

/* Polls slow down the signals to any counter in the same line of the L2. */
#define COUNTER_STRIDE 128

/* A dispatch, or without a pipeline a download. Downloads come last. */
struct command {
    const qmat_vk_pipeline *pipeline;
    uint32_t stage;
    union {
        struct {
            uint32_t grid[3], bytes;
            uint8_t arguments[QMAT_VK_MAX_ARGUMENT_BYTES];
        };
        struct {
            VkBuffer from, to;
            VkBufferCopy region;
        };
    };
};

static inline uint64_t workgroups_of(const struct command *command)
{
    return command->pipeline ? (uint64_t) command->grid[0] * command->grid[1] * command->grid[2]
                             : 0;
}

#pragma GCC visibility push(hidden)

/* record.c */
void vk_emit(VkCommandBuffer buffer, const qmat_vk *vk, const struct command *command,
             const struct qmat_vk_counters *counters);
/* Behind any barrier that the list owes. */
void vk_list_emit(qmat_vk_list *list, const struct command *command,
                  const struct qmat_vk_counters *counters);

/* chain.c. Holds the command back if it can join the chain, and otherwise records it. */
enum qmat_status vk_chain_add(qmat_vk_list *list, const struct command *command);

#pragma GCC visibility pop

#endif
