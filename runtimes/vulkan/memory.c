/* Device memory. Drivers allow only a few thousand allocations and round each one up, so small
 * requests are suballocated from shared blocks.
 *
 * A shared block is a chain of ranges and gaps, and no two gaps are neighbours. Gaps are also in
 * bins by size, so neither finding the best fit nor freeing depends on how many ranges there are.
 */
#include "runtime.h"

#include <stdlib.h>

#define SHARED_BLOCK_BYTES (UINT64_C(64) << 20)
#define SHARED_MAPPED_BYTES (UINT64_C(16) << 20)    /* less, as the driver pins it */
#define MAX_SUBALLOCATION (SHARED_BLOCK_BYTES / 16) /* bounds the waste at a block's end */

/* A bin for each size. The last also has all larger gaps. */
#define BINS (MAX_SUBALLOCATION / ALIGNMENT)

struct pool {
    struct memory *bins[BINS];
    uint64_t filled[BINS / 64]; /* a bit for each bin that has a gap */
    /* One empty block is kept, so that short-lived buffers do not each call the driver. */
    struct memory *spare;
};

static size_t bin_of(uint64_t bytes)
{
    return MIN(bytes / ALIGNMENT, BINS) - 1;
}

static void add_gap(struct pool *pool, struct memory *gap)
{
    const size_t bin = bin_of(gap->bytes);
    gap->bin_link = &pool->bins[bin];
    gap->next_in_bin = pool->bins[bin];
    if (gap->next_in_bin)
        gap->next_in_bin->bin_link = &gap->next_in_bin;
    pool->bins[bin] = gap;
    pool->filled[bin / 64] |= UINT64_C(1) << bin % 64;
}

static void remove_gap(struct pool *pool, struct memory *gap)
{
    const size_t bin = bin_of(gap->bytes);
    *gap->bin_link = gap->next_in_bin;
    if (gap->next_in_bin)
        gap->next_in_bin->bin_link = gap->bin_link;
    gap->bin_link = NULL;
    if (!pool->bins[bin])
        pool->filled[bin / 64] &= ~(UINT64_C(1) << bin % 64);
    if (pool->spare == gap)
        pool->spare = NULL;
}

static struct memory *smallest_gap(const struct pool *pool, uint64_t bytes)
{
    const size_t first = bin_of(bytes);
    uint64_t mask = UINT64_MAX << first % 64;
    for (size_t word = first / 64; word < COUNT(pool->filled); word++, mask = UINT64_MAX)
        if (pool->filled[word] & mask)
            return pool->bins[64 * word + (size_t) __builtin_ctzll(pool->filled[word] & mask)];
    return NULL;
}

static void place(struct memory *range, struct block *block, uint64_t offset, uint64_t bytes)
{
    range->block = block;
    range->buffer = block->buffer;
    range->offset = offset;
    range->bytes = bytes;
    range->address = block->address + offset;
    range->mapped = block->mapped ? (uint8_t *) block->mapped + offset : NULL;
}

static void free_block(qmat_vk *vk, struct memory *whole)
{
    vk_block_release(vk, whole->block);
    free(whole->block);
    free(whole);
}

/* Gives a range over the whole of a new block. Shaders need their addresses aligned, and flushes of
 * mapped memory their offsets. */
static enum qmat_status add_block(qmat_vk *vk, struct block wanted, struct memory **result)
{
    struct memory *whole = calloc(1, sizeof *whole);
    if (!whole || !(whole->block = malloc(sizeof wanted))) {
        free(whole);
        return NO_MEMORY();
    }
    struct block *block = whole->block;
    *block = wanted;
    const enum qmat_status status = vk_block_allocate(vk, block);
    if (status != QMAT_OK) {
        free_block(vk, whole);
        return status;
    }
    const uint64_t offset = block->mapped ? 0 : -block->address % ALIGNMENT;
    place(whole, block, offset, (block->bytes - offset) / ALIGNMENT * ALIGNMENT);
    *result = whole;
    return QMAT_OK;
}

/* Gives the gap's first `bytes`. */
static enum qmat_status cut_from(struct pool *pool, struct memory *gap, uint64_t bytes,
                                 struct memory **range)
{
    struct memory *rest = NULL;
    if (gap->bytes > bytes && !(rest = malloc(sizeof *rest)))
        return NO_MEMORY();
    remove_gap(pool, gap);
    if (rest) {
        *rest = (struct memory){.before = gap, .after = gap->after};
        place(rest, gap->block, gap->offset + bytes, gap->bytes - bytes);
        if (rest->after)
            rest->after->before = rest;
        gap->after = rest;
        gap->bytes = bytes;
        add_gap(pool, rest);
    }
    *range = gap;
    return QMAT_OK;
}

static enum qmat_status allocate_locked(qmat_vk *vk, uint64_t bytes, enum memory_kind kind,
                                        struct memory **range)
{
    if (bytes > MAX_SUBALLOCATION)
        return add_block(vk, (struct block){.kind = kind, .bytes = bytes + ALIGNMENT}, range);
    if (!vk->pools[kind] && !(vk->pools[kind] = calloc(1, sizeof(struct pool))))
        return NO_MEMORY();
    struct pool *pool = vk->pools[kind];
    struct memory *gap = smallest_gap(pool, bytes);
    if (!gap) {
        const uint64_t size = kind == MEMORY_DEVICE ? SHARED_BLOCK_BYTES : SHARED_MAPPED_BYTES;
        TRY(add_block(vk, (struct block){.kind = kind, .shared = true, .bytes = size}, &gap));
        add_gap(pool, gap);
        pool->spare = gap;
    }
    return cut_from(pool, gap, bytes, range);
}

enum qmat_status vk_allocate_range(qmat_vk *vk, uint64_t bytes, enum memory_kind kind,
                                   struct memory **memory)
{
    if (bytes > vk->max_allocation)
        return FAIL(QMAT_NO_MEMORY,
                    "%" PRIu64 " bytes are more than the driver's limit of %" PRIu64
                    " for one allocation",
                    bytes, vk->max_allocation);
    pthread_mutex_lock(&vk->memory_lock);
    const enum qmat_status status = allocate_locked(vk, roundup(bytes, ALIGNMENT), kind, memory);
    pthread_mutex_unlock(&vk->memory_lock);
    return status;
}

enum qmat_status vk_allocate(void *handle, uint64_t bytes, void **memory)
{
    struct memory *range = NULL;
    TRY(vk_allocate_range(handle, bytes, MEMORY_DEVICE, &range));
    *memory = range;
    return QMAT_OK;
}

enum qmat_status vk_allocate_pinned(void *handle, uint64_t bytes, void **memory, void **data)
{
    struct memory *range = NULL;
    TRY(vk_allocate_range(handle, bytes, MEMORY_PINNED, &range));
    *memory = range;
    *data = range->mapped;
    return QMAT_OK;
}

uint64_t vk_max_allocation(void *handle)
{
    const qmat_vk *vk = handle;
    const int64_t mask = qmat_setting_get(vk->info.device, "vulkan.max_allocation", INT64_MAX);
    return MIN(vk->max_allocation, (uint64_t) mask);
}

static void absorb_next(struct memory *range)
{
    struct memory *next = range->after;
    range->bytes += next->bytes;
    range->after = next->after;
    if (range->after)
        range->after->before = range;
    free(next);
}

static void free_shared(qmat_vk *vk, struct memory *range)
{
    struct pool *pool = vk->pools[range->block->kind];
    if (range->after && range->after->bin_link) {
        remove_gap(pool, range->after);
        absorb_next(range);
    }
    if (range->before && range->before->bin_link) {
        range = range->before;
        remove_gap(pool, range);
        absorb_next(range);
    }
    const bool is_whole = !range->before && !range->after;
    if (is_whole && pool->spare) {
        free_block(vk, range);
        return;
    }
    add_gap(pool, range);
    if (is_whole)
        pool->spare = range;
}

void vk_free(void *handle, void *memory)
{
    qmat_vk *vk = handle;
    struct memory *range = memory;
    if (!range || !range->block) {
        free(range);
        return;
    }
    pthread_mutex_lock(&vk->memory_lock);
    if (range->block->shared)
        free_shared(vk, range);
    else
        free_block(vk, range);
    pthread_mutex_unlock(&vk->memory_lock);
}

void vk_free_pools(qmat_vk *vk)
{
    for (size_t kind = 0; kind < MEMORY_KINDS; kind++) {
        if (vk->pools[kind] && vk->pools[kind]->spare)
            free_block(vk, vk->pools[kind]->spare);
        free(vk->pools[kind]);
    }
}

VkDeviceAddress qmat_vk_address(const struct qmat_operand *operand)
{
    return ((const struct memory *) operand->memory)->address + operand->offset;
}
