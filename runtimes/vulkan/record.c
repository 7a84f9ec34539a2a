/* What goes into a list: dispatches, copies, and the barriers between them. */
#include "chain.h"

#include <stdlib.h>
#include <string.h>

#define COMPUTE VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
#define TRANSFER VK_PIPELINE_STAGE_TRANSFER_BIT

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
    list->chain.ends_stage = list->chain.count > 0;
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
        vk_commands_barrier(&list->last->commands, *awaits, stage);
    *awaits = 0;
    list->busy |= stage;
}

void vk_emit(VkCommandBuffer buffer, const qmat_vk *vk, const struct command *command,
             const struct qmat_vk_counters *counters)
{
    if (!command->pipeline) {
        vkCmdCopyBuffer(buffer, command->from, command->to, 1, &command->region);
        return;
    }
    struct {
        uint8_t arguments[QMAT_VK_MAX_ARGUMENT_BYTES];
        struct qmat_vk_counters counters;
    } push = {.counters = counters ? *counters : (struct qmat_vk_counters){0}};
    memcpy(push.arguments, command->arguments, sizeof push.arguments);
    const uint32_t bytes = command->pipeline->has_counters ? sizeof push : command->bytes;
    vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, command->pipeline->handle);
    if (bytes > 0)
        vkCmdPushConstants(buffer, vk->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, bytes, &push);
    vkCmdDispatch(buffer, command->grid[0], command->grid[1], command->grid[2]);
}

void vk_list_emit(qmat_vk_list *list, const struct command *command,
                  const struct qmat_vk_counters *counters)
{
    enter_stage(list, command->pipeline ? COMPUTE : TRANSFER);
    vk_emit(list->last->commands.buffer, list->vk, command, counters);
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
    struct command command = {.pipeline = pipeline, .grid = {x, y, z}, .bytes = (uint32_t) bytes};
    if (bytes > 0)
        memcpy(command.arguments, arguments, bytes);
    return vk_chain_add(list, &command);
}

static struct command copy_command(const struct memory *to, uint64_t to_offset,
                                   const struct memory *from, uint64_t from_offset, uint64_t bytes)
{
    return (struct command){.from = from->buffer,
                            .to = to->buffer,
                            .region = {from->offset + from_offset, to->offset + to_offset, bytes}};
}

enum qmat_status vk_list_copy(void *list, void *to, uint64_t to_offset, void *from,
                              uint64_t from_offset, uint64_t bytes)
{
    qmat_vk_list *self = list;
    const struct memory *target = to;
    self->writes_host_memory |= target->mapped != NULL;
    if (self->chain.count)
        vk_chain_break(self);
    const struct command copy = copy_command(to, to_offset, from, from_offset, bytes);
    vk_list_emit(self, &copy, NULL);
    return QMAT_OK;
}

/* Reserves staging memory for a transfer, and queues the memcpy that fills or drains it. */
static enum qmat_status stage(qmat_vk_list *list, struct host_copy **chain, void *data,
                              uint64_t bytes)
{
    struct memory staging;
    TRY(vk_arena_take(list->vk, &list->staging, bytes, MEMORY_STAGING, &staging));
    struct host_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return NO_MEMORY();
    *copy = (struct host_copy){*chain, staging, data};
    *chain = copy;
    return QMAT_OK;
}

enum qmat_status vk_list_upload(void *list, void *to, uint64_t offset, const void *data,
                                uint64_t bytes)
{
    qmat_vk_list *self = list;
    TRY(stage(self, &self->uploads, (void *) data, bytes));
    return vk_list_copy(list, to, offset, &self->uploads->staging, 0, bytes);
}

enum qmat_status vk_list_upload_early(qmat_vk_list *list, struct memory *to, const void *data)
{
    TRY(stage(list, &list->uploads, (void *) data, to->bytes));
    const struct command copy = copy_command(to, 0, &list->uploads->staging, 0, to->bytes);
    vk_list_emit(list, &copy, NULL);
    return QMAT_OK;
}

enum qmat_status vk_list_download(void *list, void *from, uint64_t offset, void *data,
                                  uint64_t bytes)
{
    qmat_vk_list *self = list;
    TRY(stage(self, &self->downloads, data, bytes));
    self->writes_host_memory = true;
    const struct command copy = copy_command(&self->downloads->staging, 0, from, offset, bytes);
    return vk_chain_add(list, &copy);
}

static enum qmat_status acquire_scratch(qmat_vk_list *list, uint64_t bytes, struct memory *range)
{
    struct arena *arena = &list->scratch[list->next_scratch];
    arena->used = 0;
    TRY(vk_arena_take(list->vk, arena, bytes, MEMORY_DEVICE, range));
    if (list->scratch_unfenced)
        qmat_vk_barrier(list);
    list->scratch_unfenced = true;
    list->next_scratch = (list->next_scratch + 1) % SCRATCH_BUFFERS;
    return QMAT_OK;
}

enum qmat_status qmat_vk_scratch(qmat_vk_list *list, uint64_t bytes, VkDeviceAddress *address)
{
    struct memory range;
    TRY(acquire_scratch(list, bytes, &range));
    *address = range.address;
    return QMAT_OK;
}

static enum qmat_status run_on(qmat_vk_list *list, const qmat_vk_pipeline *pipeline, void *data,
                               size_t bytes)
{
    struct memory range;
    TRY(acquire_scratch(list, bytes, &range));
    TRY(vk_list_upload(list, &range, 0, data, bytes));
    qmat_vk_barrier(list);
    TRY(qmat_vk_dispatch(list, pipeline, &range.address, sizeof range.address, 1, 1, 1));
    qmat_vk_barrier(list);
    TRY(vk_list_download(list, &range, 0, data, bytes));
    TRY(vk_list_submit(list));
    return vk_list_wait(list, QMAT_FOREVER);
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
