/* Arguments that do not fit the push constants. Kernels would read staging memory over the bus, so
 * a list uploads them to the device as it runs, a block at a time. The upload is recorded where a
 * block begins, and later ops fill in their parts before it first runs. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

/* One block holds the arguments of a model of 40 layers. */
#define ARGUMENT_BLOCK_BYTES (32 << 10)
/* A line of NVIDIA's caches, so that a kernel's first load brings in the rest. */
#define ARGUMENT_ALIGNMENT 128

struct argument_block {
    struct argument_block *older;
    VkDeviceAddress address;
    size_t used;
    uint8_t bytes[ARGUMENT_BLOCK_BYTES];
};

static enum qmat_status add_block(qmat_vk_list *list)
{
    struct memory range;
    TRY(vk_arena_take(list->vk, &list->arguments, ARGUMENT_BLOCK_BYTES, MEMORY_DEVICE, &range));
    struct argument_block *block = calloc(1, sizeof *block);
    if (!block)
        return NO_MEMORY();
    block->older = list->argument_blocks;
    block->address = range.address;
    list->argument_blocks = block;
    TRY(vk_list_upload(list, &range, 0, block->bytes, sizeof block->bytes));
    qmat_vk_barrier(list);
    return QMAT_OK;
}

enum qmat_status qmat_vk_arguments(qmat_vk_list *list, const void *data, size_t bytes,
                                   VkDeviceAddress *address)
{
    if (bytes == 0 || bytes > QMAT_VK_MAX_EXTRA_ARGUMENT_BYTES)
        return FAIL(QMAT_FAILED, "a kernel cannot take %zu bytes of arguments", bytes);
    if (!list->argument_blocks || list->argument_blocks->used + bytes > ARGUMENT_BLOCK_BYTES)
        TRY(add_block(list));
    struct argument_block *block = list->argument_blocks;
    memcpy(block->bytes + block->used, data, bytes);
    *address = block->address + block->used;
    block->used += roundup(bytes, ARGUMENT_ALIGNMENT);
    return QMAT_OK;
}

void vk_free_argument_blocks(qmat_vk_list *list)
{
    while (list->argument_blocks) {
        struct argument_block *block = list->argument_blocks;
        list->argument_blocks = block->older;
        free(block);
    }
}
