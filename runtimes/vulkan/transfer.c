/* Copies between host and device memory, in pieces, through double-buffered staging memory. One
 * core copies more slowly than the bus does, so threads share a large transfer. */
#include "runtime.h"

#include "core/common/parallel.h"

#define STAGE_BYTES (UINT64_C(4) << 20)
#define MIN_PIECES_PER_THREAD 2

struct transfer {
    qmat_vk *vk;
    const struct memory *memory;
    uint64_t offset, bytes;
    const uint8_t *source; /* to write; or NULL */
    uint8_t *destination;  /* to read; or NULL */
    size_t threads;
};

static void free_stage(qmat_vk *vk, struct stage *stage)
{
    vk_commands_destroy(vk, &stage->commands);
    vk_free(vk, stage->memory);
    stage->memory = NULL;
}

void vk_free_stages(qmat_vk *vk)
{
    for (size_t thread = 0; thread < COUNT(vk->stages); thread++)
        for (size_t i = 0; i < COUNT(vk->stages[thread]); i++)
            free_stage(vk, &vk->stages[thread][i]);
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

static enum qmat_status start_piece(const struct transfer *transfer, struct stage *stage,
                                    uint64_t piece)
{
    qmat_vk *vk = transfer->vk;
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

static enum qmat_status finish_piece(const struct transfer *transfer, struct stage *stage,
                                     uint64_t piece)
{
    qmat_vk *vk = transfer->vk;
    TRY(vk_commands_wait(vk, &stage->commands, QMAT_FOREVER));
    if (transfer->destination)
        TRY(vk_stage_out(vk, stage->memory, transfer->destination + piece * STAGE_BYTES,
                         piece_bytes(transfer, piece)));
    return QMAT_OK;
}

static enum qmat_status run_share(void *data, size_t thread)
{
    const struct transfer *transfer = data;
    struct stage *stages = transfer->vk->stages[thread];
    const uint64_t pieces = howmany(transfer->bytes, STAGE_BYTES);
    const uint64_t first = pieces * thread / transfer->threads;
    const uint64_t end = pieces * (thread + 1) / transfer->threads;
    enum qmat_status status = start_piece(transfer, &stages[first % 2], first);
    for (uint64_t piece = first; piece < end && status == QMAT_OK; piece++) {
        if (piece + 1 < end)
            status = start_piece(transfer, &stages[(piece + 1) % 2], piece + 1);
        /* Even after a failure: the caller may free the memory as soon as we return. */
        const enum qmat_status finished = finish_piece(transfer, &stages[piece % 2], piece);
        if (finished != QMAT_OK)
            status = finished;
    }
    return status;
}

static enum qmat_status run(struct transfer transfer)
{
    const uint64_t shares = transfer.bytes / (MIN_PIECES_PER_THREAD * STAGE_BYTES);
    transfer.threads = MAX(MIN(shares, TRANSFER_THREADS), 1);
    pthread_mutex_lock(&transfer.vk->transfer_lock);
    const enum qmat_status status =
        parallel_for(transfer.threads, transfer.threads, run_share, &transfer);
    pthread_mutex_unlock(&transfer.vk->transfer_lock);
    return status;
}

enum qmat_status vk_write(void *handle, void *memory, uint64_t offset, const void *data,
                          uint64_t bytes)
{
    return run((struct transfer){handle, memory, offset, bytes, .source = data});
}

enum qmat_status vk_read(void *handle, void *memory, uint64_t offset, void *data, uint64_t bytes)
{
    return run((struct transfer){handle, memory, offset, bytes, .destination = data});
}
