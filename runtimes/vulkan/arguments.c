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
    size_t size, used;
    uint8_t bytes[];
};

static enum qmat_status add_block(qmat_vk_list *list, size_t size)
{
    struct memory range;
    TRY(vk_arena_take(list->vk, &list->arguments, size, MEMORY_DEVICE, &range));
    struct argument_block *block = calloc(1, sizeof *block + size);
    if (!block)
        return NO_MEMORY();
    block->older = list->argument_blocks;
    block->address = range.address;
    block->size = size;
    list->argument_blocks = block;
    TRY(vk_list_upload_early(list, &range, block->bytes));
    qmat_vk_barrier(list);
    return QMAT_OK;
}

/* Every layer of a model brings the same tables. Returns 0 if the block has no such bytes. */
static VkDeviceAddress find_copy(const struct argument_block *block, const void *data, size_t bytes)
{
    for (size_t at = 0; block && at + bytes <= block->used; at += ARGUMENT_ALIGNMENT)
        if (memcmp(block->bytes + at, data, bytes) == 0)
            return block->address + at;
    return 0;
}

enum qmat_status qmat_vk_arguments(qmat_vk_list *list, const void *data, size_t bytes,
                                   VkDeviceAddress *address)
{
    if (bytes == 0 || bytes > INT32_MAX)
        return FAIL(QMAT_FAILED, "a kernel cannot take %zu bytes of arguments", bytes);
    *address = find_copy(list->argument_blocks, data, bytes);
    if (*address)
        return QMAT_OK;
    if (!list->argument_blocks || list->argument_blocks->used + bytes > list->argument_blocks->size)
        TRY(add_block(list, MAX(roundup(bytes, ARGUMENT_ALIGNMENT), ARGUMENT_BLOCK_BYTES)));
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
