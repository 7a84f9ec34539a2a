/* Copies between host and device memory, in pieces, through double-buffered staging memory. */
#include "runtime.h"

#define STAGE_BYTES (UINT64_C(4) << 20)

struct transfer {
    const struct memory *memory;
    uint64_t offset, bytes;
    const uint8_t *source; /* to write; or NULL */
    uint8_t *destination;  /* to read; or NULL */
};

static void free_stage(qmat_vk *vk, struct stage *stage)
{
    vk_commands_destroy(vk, &stage->commands);
    vk_free(vk, stage->memory);
    stage->memory = NULL;
}

void vk_free_stages(qmat_vk *vk)
{
    for (size_t i = 0; i < COUNT(vk->stages); i++)
        free_stage(vk, &vk->stages[i]);
}

static enum qmat_status create_stage(qmat_vk *vk, struct stage *stage)
{
    enum qmat_status status = vk_commands_create(vk, &stage->commands);
    if (status == QMAT_OK)
        status = vk_allocate_range(vk, STAGE_BYTES, MEMORY_STAGING, &stage->memory);
    if (status != QMAT_OK)
        free_stage(vk, stage);
    return status;
}

static uint64_t piece_bytes(const struct transfer *transfer, uint64_t piece)
{
    return MIN(STAGE_BYTES, transfer->bytes - piece * STAGE_BYTES);
}

static enum qmat_status start_piece(qmat_vk *vk, const struct transfer *transfer, uint64_t piece)
{
    struct stage *stage = &vk->stages[piece % 2];
    if (!stage->memory)
        TRY(create_stage(vk, stage));
    TRY(vk_commands_begin(vk, &stage->commands));

    VkCommandBuffer commands = stage->commands.buffer;
    const struct memory *staging = stage->memory;
    const struct memory *device = transfer->memory;
    const uint64_t bytes = piece_bytes(transfer, piece);
    const uint64_t device_offset = device->offset + transfer->offset + piece * STAGE_BYTES;
    if (transfer->source) {
        TRY(vk_stage_in(vk, staging, transfer->source + piece * STAGE_BYTES, bytes));
        vkCmdCopyBuffer(commands, staging->buffer, device->buffer, 1,
                        &(VkBufferCopy){staging->offset, device_offset, bytes});
    } else {
        vkCmdCopyBuffer(commands, device->buffer, staging->buffer, 1,
                        &(VkBufferCopy){device_offset, staging->offset, bytes});
        vk_commands_barrier(&stage->commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                            VK_PIPELINE_STAGE_HOST_BIT);
    }
    VK_TRY(vkEndCommandBuffer, commands);
    return vk_commands_submit(vk, &stage->commands, NULL);
}

static enum qmat_status finish_piece(qmat_vk *vk, const struct transfer *transfer, uint64_t piece)
{
    struct stage *stage = &vk->stages[piece % 2];
    TRY(vk_commands_wait(vk, &stage->commands, QMAT_FOREVER));
    if (transfer->destination)
        TRY(vk_stage_out(vk, stage->memory, transfer->destination + piece * STAGE_BYTES,
                         piece_bytes(transfer, piece)));
    return QMAT_OK;
}

static enum qmat_status run(qmat_vk *vk, const struct transfer *transfer)
{
    const uint64_t pieces = howmany(transfer->bytes, STAGE_BYTES);
    pthread_mutex_lock(&vk->transfer_lock);
    enum qmat_status status = start_piece(vk, transfer, 0);
    for (uint64_t piece = 0; piece < pieces && status == QMAT_OK; piece++) {
        if (piece + 1 < pieces)
            status = start_piece(vk, transfer, piece + 1);
        /* Even after a failure: the caller may free the memory as soon as we return. */
        const enum qmat_status finished = finish_piece(vk, transfer, piece);
        if (finished != QMAT_OK)
            status = finished;
    }
    pthread_mutex_unlock(&vk->transfer_lock);
    return status;
}

enum qmat_status vk_write(void *handle, void *memory, uint64_t offset, const void *data,
                          uint64_t bytes)
{
    return run(handle, &(struct transfer){memory, offset, bytes, data, NULL});
}

enum qmat_status vk_read(void *handle, void *memory, uint64_t offset, void *data, uint64_t bytes)
{
    return run(handle, &(struct transfer){memory, offset, bytes, NULL, data});
}
