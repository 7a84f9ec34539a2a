/* Lists: one command buffer between two timestamps, with the scratch memory of its ops. */
#include "runtime.h"

#include <stdlib.h>

#define COMPUTE VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
#define TRANSFER VK_PIPELINE_STAGE_TRANSFER_BIT

#define TURNS 2 /* chains of scratch memory */

/* The newest is in use. Older ones were outgrown, but recorded ops still point into them. */
struct scratch {
    struct scratch *older;
    struct memory *memory;
};

struct qmat_vk_list {
    qmat_vk *vk;
    struct commands commands;
    VkQueryPool timestamps;
    bool ended;

    /* A barrier is recorded only when work follows it, and names only the stages that need it. */
    VkPipelineStageFlags busy; /* since the last barrier */
    VkPipelineStageFlags compute_awaits, transfer_awaits;

    /* Ops take the two in turn. An op has a barrier among its dispatches, which also ends the op
     * before it, so by the next op that one's scratch is free again. */
    struct scratch *scratch[TURNS];
    unsigned turn;
    bool scratch_unfenced; /* no barrier has followed the latest loan */
};

static void free_scratch(qmat_vk *vk, struct scratch **chain)
{
    while (*chain) {
        struct scratch *scratch = *chain;
        *chain = scratch->older;
        vk_free(vk, scratch->memory);
        free(scratch);
    }
}

enum qmat_status vk_list_reset(void *list)
{
    qmat_vk_list *self = list;
    TRY(vk_commands_begin(self->vk, &self->commands));
    for (size_t i = 0; i < TURNS; i++)
        if (self->scratch[i])
            free_scratch(self->vk, &self->scratch[i]->older);
    self->ended = self->scratch_unfenced = false;
    self->busy = self->compute_awaits = self->transfer_awaits = 0;
    if (self->timestamps) {
        vkCmdResetQueryPool(self->commands.buffer, self->timestamps, 0, 2);
        vkCmdWriteTimestamp(self->commands.buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                            self->timestamps, 0);
    }
    return QMAT_OK;
}

static enum qmat_status set_up(qmat_vk_list *list)
{
    const VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                           .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                           .queryCount = 2};
    if (list->vk->timestamp_bits)
        VK_TRY(vkCreateQueryPool, list->vk->info.logical, &queries, NULL, &list->timestamps);
    TRY(vk_commands_create(list->vk, &list->commands));
    return vk_list_reset(list);
}

enum qmat_status vk_list_create(void *handle, void **list)
{
    qmat_vk_list *created = calloc(1, sizeof *created);
    if (!created)
        return NO_MEMORY();
    created->vk = handle;
    const enum qmat_status status = set_up(created);
    if (status == QMAT_OK)
        *list = created;
    else
        vk_list_destroy(created);
    return status;
}

void vk_list_destroy(void *list)
{
    qmat_vk_list *self = list;
    vk_commands_destroy(self->vk, &self->commands);
    vkDestroyQueryPool(self->vk->info.logical, self->timestamps, NULL);
    for (size_t i = 0; i < TURNS; i++)
        free_scratch(self->vk, &self->scratch[i]);
    free(self);
}

qmat_vk *qmat_vk_of_list(const qmat_vk_list *list)
{
    return list->vk;
}

void qmat_vk_barrier(qmat_vk_list *list)
{
    list->compute_awaits |= list->busy;
    list->transfer_awaits |= list->busy;
    list->busy = 0;
    list->scratch_unfenced = false;
}

void vk_list_barrier(void *list)
{
    qmat_vk_barrier(list);
}

static void enter_stage(qmat_vk_list *list, VkPipelineStageFlags stage)
{
    VkPipelineStageFlags *awaits =
        stage == COMPUTE ? &list->compute_awaits : &list->transfer_awaits;
    if (*awaits)
        vk_commands_barrier(&list->commands, *awaits, stage);
    *awaits = 0;
    list->busy |= stage;
}

enum qmat_status qmat_vk_dispatch(qmat_vk_list *list, const qmat_vk_pipeline *pipeline,
                                  const void *arguments, size_t bytes, uint32_t x, uint32_t y,
                                  uint32_t z)
{
    const uint32_t *limit = list->vk->info.max_groups;
    if (x > limit[0] || y > limit[1] || z > limit[2])
        return FAIL(QMAT_FAILED, "%u by %u by %u workgroups are over the device's limit", x, y, z);
    if (bytes > QMAT_VK_MAX_ARGUMENT_BYTES || bytes % 4 != 0)
        return FAIL(QMAT_FAILED, "a kernel cannot take %zu bytes of arguments", bytes);
    VkCommandBuffer commands = list->commands.buffer;
    enter_stage(list, COMPUTE);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    if (bytes > 0)
        vkCmdPushConstants(commands, list->vk->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           (uint32_t) bytes, arguments);
    vkCmdDispatch(commands, x, y, z);
    return QMAT_OK;
}

enum qmat_status vk_list_copy(void *list, void *to, uint64_t to_offset, void *from,
                              uint64_t from_offset, uint64_t bytes)
{
    qmat_vk_list *self = list;
    const struct memory *target = to;
    const struct memory *source = from;
    enter_stage(self, TRANSFER);
    vkCmdCopyBuffer(
        self->commands.buffer, source->buffer, target->buffer, 1,
        &(VkBufferCopy){source->offset + from_offset, target->offset + to_offset, bytes});
    return QMAT_OK;
}

enum qmat_status qmat_vk_scratch(qmat_vk_list *list, uint64_t bytes, VkDeviceAddress *address)
{
    struct scratch **newest = &list->scratch[list->turn];
    const uint64_t held = *newest ? (*newest)->memory->bytes : 0;
    if (!*newest || held < bytes) {
        /* Growing by a factor keeps the outgrown ones in proportion. */
        void *memory;
        TRY(vk_allocate(list->vk, MAX(MAX(bytes, 1), held + held / 2), &memory));
        struct scratch *grown = malloc(sizeof *grown);
        if (!grown) {
            vk_free(list->vk, memory);
            return NO_MEMORY();
        }
        *grown = (struct scratch){*newest, memory};
        *newest = grown;
    }
    if (list->scratch_unfenced)
        qmat_vk_barrier(list);
    list->scratch_unfenced = true;
    list->turn ^= 1;
    *address = (*newest)->memory->address;
    return QMAT_OK;
}

enum qmat_status vk_list_submit(void *list)
{
    qmat_vk_list *self = list;
    if (!self->ended) {
        if (self->timestamps)
            vkCmdWriteTimestamp(self->commands.buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                self->timestamps, 1);
        VK_TRY(vkEndCommandBuffer, self->commands.buffer);
        self->ended = true;
    }
    return vk_commands_submit(self->vk, &self->commands);
}

enum qmat_status vk_list_wait(void *list, uint64_t timeout_ns)
{
    qmat_vk_list *self = list;
    return vk_commands_wait(self->vk, &self->commands, timeout_ns);
}

enum qmat_status vk_list_elapsed(void *list, uint64_t *ns)
{
    const qmat_vk_list *self = list;
    const qmat_vk *vk = self->vk;
    if (!self->timestamps)
        return FAIL(QMAT_UNSUPPORTED, "the device has no timestamps");
    uint64_t ticks[2];
    VK_TRY(vkGetQueryPoolResults, vk->info.logical, self->timestamps, 0, 2, sizeof ticks, ticks,
           sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    const uint64_t span = (ticks[1] - ticks[0]) & UINT64_MAX >> (64 - vk->timestamp_bits);
    *ns = (uint64_t) ((double) span * vk->properties.limits.timestampPeriod);
    return QMAT_OK;
}

static enum qmat_status run_on(qmat_vk_list *list, const qmat_vk_pipeline *pipeline, void *data,
                               size_t bytes)
{
    VkDeviceAddress address;
    TRY(qmat_vk_scratch(list, bytes, &address));
    struct memory *memory = list->scratch[list->turn ^ 1]->memory;
    TRY(vk_write(list->vk, memory, 0, data, bytes));
    TRY(qmat_vk_dispatch(list, pipeline, &address, sizeof address, 1, 1, 1));
    TRY(vk_list_submit(list));
    TRY(vk_list_wait(list, QMAT_FOREVER));
    return vk_read(list->vk, memory, 0, data, bytes);
}

enum qmat_status qmat_vk_run_once(qmat_vk *vk, const qmat_vk_pipeline *pipeline, void *data,
                                  size_t bytes)
{
    REQUIRE(data && bytes > 0, "a probe kernel needs data");
    void *list;
    TRY(vk_list_create(vk, &list));
    const enum qmat_status status = run_on(list, pipeline, data, bytes);
    vk_list_destroy(list);
    return status;
}
