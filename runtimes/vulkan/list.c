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
    return vk_settle_list(list);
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
    self->chain =
        (struct chain){.commands = self->chain.commands, .capacity = self->chain.capacity};
    self->ended = self->writes_host_memory = false;
    if (self->timestamps) {
        VkCommandBuffer commands = self->first.commands.buffer;
        vkCmdResetQueryPool(commands, self->timestamps, 0, 2);
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self->timestamps, 0);
    }
    return QMAT_OK;
}

static void free_segment(qmat_vk *vk, struct segment *segment)
{
    vk_commands_destroy(vk, &segment->commands);
    free(segment);
}

/* Leaves only the first segment's commands and the two timestamps. */
static void free_contents(qmat_vk_list *list)
{
    for (struct segment *segment = list->first.next, *next; segment; segment = next) {
        next = segment->next;
        free_segment(list->vk, segment);
    }
    vk_free_timestamps(list);
    for (size_t i = 0; i < SCRATCH_BUFFERS; i++)
        vk_arena_free(list->vk, &list->scratch[i]);
    vk_arena_free(list->vk, &list->staging);
    vk_arena_free(list->vk, &list->arguments);
    vk_free_argument_blocks(list);
    free_host_copies(&list->uploads);
    free_host_copies(&list->downloads);
    free(list->chain.commands);
    *list = (qmat_vk_list){
        .vk = list->vk, .first.commands = list->first.commands, .timestamps = list->timestamps};
}

static void free_list(qmat_vk_list *list)
{
    (void) vk_settle_list(list);
    vk_commands_destroy(list->vk, &list->first.commands);
    free_contents(list);
    vkDestroyQueryPool(list->vk->info.logical, list->timestamps, NULL);
    free(list);
}

/* A driver can take milliseconds to create and destroy a list's pools, so a few lists are kept for
 * reuse. Given NULL, this returns a spare if there is one. Given a list, it keeps that and returns
 * NULL if there is room. */
static qmat_vk_list *swap_with_spare(qmat_vk *vk, qmat_vk_list *list)
{
    qmat_vk_list *result = list;
    pthread_mutex_lock(&vk->memory_lock);
    for (size_t i = 0; i < SPARE_LISTS && result == list; i++) {
        if (!vk->spare_lists[i] != !list) {
            result = vk->spare_lists[i];
            vk->spare_lists[i] = list;
        }
    }
    pthread_mutex_unlock(&vk->memory_lock);
    return result;
}

void vk_free_spare_lists(qmat_vk *vk)
{
    for (qmat_vk_list *list; (list = swap_with_spare(vk, NULL));)
        free_list(list);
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
    qmat_vk_list *spare = swap_with_spare(handle, NULL);
    qmat_vk_list *created = spare ? spare : calloc(1, sizeof *created);
    if (!created)
        return NO_MEMORY();
    created->vk = handle;
    const enum qmat_status status = spare ? vk_list_reset(created) : set_up(created);
    if (status == QMAT_OK)
        *list = created;
    else
        free_list(created);
    return status;
}

void vk_list_destroy(void *list)
{
    qmat_vk_list *self = list;
    if (wait_for_segments(self) == QMAT_OK) {
        free_contents(self);
        self = swap_with_spare(self->vk, self);
    }
    if (self)
        free_list(self);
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
    vk_chain_break(self);
    if (!self->last->next)
        TRY(add_segment(self));
    VK_TRY(vkEndCommandBuffer, self->last->commands.buffer);
    return begin_segment(self, self->last->next);
}

static enum qmat_status end_recording(qmat_vk_list *list)
{
    struct commands *commands = &list->last->commands;
    TRY(vk_chain_end(list));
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
        TRY(vk_commands_submit(self->vk, &segment->commands,
                               self->chain.final_counts.bytes ? self : NULL));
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
