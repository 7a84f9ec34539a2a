/* Times by the device's clock: of a whole list, and at the timestamps that a host puts in it. */
#include "runtime.h"

#include <stdlib.h>

#define POOL_QUERIES 256

/* A list keeps them from one recording to the next. */
struct query_pool {
    struct query_pool *next;
    VkQueryPool handle;
};

static enum qmat_status check_clock(const qmat_vk_list *list)
{
    return list->timestamps ? QMAT_OK : FAIL(QMAT_UNSUPPORTED, "the device has no timestamps");
}

static enum qmat_status read_ticks(const qmat_vk *vk, VkQueryPool pool, uint32_t count,
                                   uint64_t *ticks)
{
    VK_TRY(vkGetQueryPoolResults, vk->info.logical, pool, 0, count, count * sizeof *ticks, ticks,
           sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    return QMAT_OK;
}

static uint64_t ns_between(const qmat_vk *vk, uint64_t start, uint64_t end)
{
    const uint64_t span = (end - start) & UINT64_MAX >> (64 - vk->timestamp_bits);
    return (uint64_t) ((double) span * vk->properties.limits.timestampPeriod);
}

enum qmat_status vk_list_elapsed(void *list, uint64_t *ns)
{
    const qmat_vk_list *self = list;
    uint64_t ticks[2];
    TRY(check_clock(self));
    TRY(read_ticks(self->vk, self->timestamps, 2, ticks));
    *ns = ns_between(self->vk, ticks[0], ticks[1]);
    return QMAT_OK;
}

enum qmat_status vk_list_timestamp(void *list, size_t index)
{
    qmat_vk_list *self = list;
    TRY(check_clock(self));
    struct query_pool **link = &self->host_timestamps;
    for (; index >= POOL_QUERIES; index -= POOL_QUERIES)
        link = &(*link)->next;
    if (!*link)
        *link = calloc(1, sizeof **link);
    struct query_pool *pool = *link;
    if (!pool)
        return NO_MEMORY();
    const VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                           .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                           .queryCount = POOL_QUERIES};
    if (!pool->handle)
        VK_CREATE(pool->handle, vkCreateQueryPool, self->vk->info.logical, &queries);

    vk_chain_break(self);
    VkCommandBuffer commands = self->last->commands.buffer;
    if (index == 0)
        vkCmdResetQueryPool(commands, pool->handle, 0, POOL_QUERIES);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool->handle,
                        (uint32_t) index);
    return QMAT_OK;
}

enum qmat_status vk_list_get_timestamps(void *list, uint64_t *ns, size_t count)
{
    const qmat_vk_list *self = list;
    uint64_t start;
    TRY(read_ticks(self->vk, self->timestamps, 1, &start));
    const struct query_pool *pool = self->host_timestamps;
    for (size_t i = 0; i < count; i += POOL_QUERIES, pool = pool->next)
        TRY(read_ticks(self->vk, pool->handle, (uint32_t) MIN(count - i, POOL_QUERIES), &ns[i]));
    for (size_t i = 0; i < count; i++)
        ns[i] = ns_between(self->vk, start, ns[i]);
    return QMAT_OK;
}

void vk_free_timestamps(qmat_vk_list *list)
{
    VkDevice logical = list->vk->info.logical;
    while (list->host_timestamps) {
        struct query_pool *pool = list->host_timestamps;
        list->host_timestamps = pool->next;
        vkDestroyQueryPool(logical, pool->handle, NULL);
        free(pool);
    }
}
