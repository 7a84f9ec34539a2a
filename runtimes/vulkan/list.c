/* Creates, submits and waits for lists. A list is a chain of segments between two timestamps, and
 * each segment is one command buffer and one vkQueueSubmit. */
#include "runtime.h"

#include <stdlib.h>

static void free_host_copies(struct host_copy **chain)
{
    while (*chain) {
        struct host_copy *copy = *chain;
        *chain = copy->next;
        free(copy);
    }
}

/* A segment opens with a full barrier, so no earlier barrier is still pending. */
static enum qmat_status begin_segment(qmat_vk_list *list, struct segment *segment)
{
    TRY(vk_commands_begin(list->vk, &segment->commands));
    list->last = segment;
    list->scratch_unfenced = false;
    list->busy = list->compute_awaits = list->transfer_awaits = 0;
    return QMAT_OK;
}

/* A run that failed may have left any of its segments running. */
static enum qmat_status wait_for_segments(qmat_vk_list *list)
{
    for (struct segment *segment = &list->first; segment; segment = segment->next)
        TRY(vk_commands_wait(list->vk, &segment->commands, QMAT_FOREVER));
    return QMAT_OK;
}

enum qmat_status vk_list_reset(void *list)
{
    qmat_vk_list *self = list;
    TRY(wait_for_segments(self));
    TRY(begin_segment(self, &self->first));
    for (size_t i = 0; i < SCRATCH_BUFFERS; i++)
        vk_arena_empty(self->vk, &self->scratch[i]);
    vk_arena_empty(self->vk, &self->staging);
    vk_arena_empty(self->vk, &self->arguments);
    vk_free_argument_blocks(self);
    free_host_copies(&self->uploads);
    free_host_copies(&self->downloads);
    self->ended = self->writes_host_memory = false;
    if (self->timestamps) {
        VkCommandBuffer commands = self->first.commands.buffer;
        vkCmdResetQueryPool(commands, self->timestamps, 0, 2);
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self->timestamps, 0);
    }
    return QMAT_OK;
}

static enum qmat_status set_up(qmat_vk_list *list)
{
    const VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                           .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                           .queryCount = 2};
    if (list->vk->timestamp_bits)
        VK_CREATE(list->timestamps, vkCreateQueryPool, list->vk->info.logical, &queries);
    TRY(vk_commands_create(list->vk, &list->first.commands));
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

static void free_segment(qmat_vk *vk, struct segment *segment)
{
    vk_commands_destroy(vk, &segment->commands);
    free(segment);
}

void vk_list_destroy(void *list)
{
    qmat_vk_list *self = list;
    for (struct segment *segment = self->first.next, *next; segment; segment = next) {
        next = segment->next;
        free_segment(self->vk, segment);
    }
    vk_commands_destroy(self->vk, &self->first.commands);
    vk_free_timestamps(self);
    for (size_t i = 0; i < SCRATCH_BUFFERS; i++)
        vk_arena_free(self->vk, &self->scratch[i]);
    vk_arena_free(self->vk, &self->staging);
    vk_arena_free(self->vk, &self->arguments);
    vk_free_argument_blocks(self);
    free_host_copies(&self->uploads);
    free_host_copies(&self->downloads);
    free(self);
}

static enum qmat_status add_segment(qmat_vk_list *list)
{
    struct segment *segment = calloc(1, sizeof *segment);
    if (!segment)
        return NO_MEMORY();
    const enum qmat_status status = vk_commands_create(list->vk, &segment->commands);
    if (status == QMAT_OK)
        list->last->next = segment;
    else
        free_segment(list->vk, segment);
    return status;
}

enum qmat_status vk_list_cut(void *list)
{
    qmat_vk_list *self = list;
    if (!self->last->next)
        TRY(add_segment(self));
    VK_TRY(vkEndCommandBuffer, self->last->commands.buffer);
    return begin_segment(self, self->last->next);
}

static enum qmat_status end_recording(qmat_vk_list *list)
{
    struct commands *commands = &list->last->commands;
    /* A host may have mapped its own buffers. */
    if (list->writes_host_memory || list->vk->host.logical)
        vk_commands_barrier(commands, WORK_STAGES, VK_PIPELINE_STAGE_HOST_BIT);
    if (list->timestamps)
        vkCmdWriteTimestamp(commands->buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                            list->timestamps, 1);
    VK_TRY(vkEndCommandBuffer, commands->buffer);
    list->ended = true;
    return QMAT_OK;
}

enum qmat_status vk_list_submit(void *list)
{
    qmat_vk_list *self = list;
    if (!self->ended)
        TRY(end_recording(self));
    for (const struct host_copy *copy = self->uploads; copy; copy = copy->next)
        TRY(vk_stage_in(self->vk, &copy->staging, copy->data, copy->staging.bytes));
    for (struct segment *segment = &self->first; segment != self->last->next;
         segment = segment->next)
        TRY(vk_commands_submit(self->vk, &segment->commands));
    return QMAT_OK;
}

enum qmat_status vk_list_wait(void *list, uint64_t timeout_ns)
{
    qmat_vk_list *self = list;
    TRY(vk_commands_wait(self->vk, &self->last->commands, timeout_ns));
    TRY(wait_for_segments(self));
    for (const struct host_copy *copy = self->downloads; copy; copy = copy->next)
        TRY(vk_stage_out(self->vk, &copy->staging, copy->data, copy->staging.bytes));
    return QMAT_OK;
}
