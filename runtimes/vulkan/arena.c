/* A list's scratch and staging memory, which grows to what its recordings need. */
#include "runtime.h"

#include <stdlib.h>

struct chunk {
    struct chunk *older;
    struct memory *memory;
};

static enum qmat_status grow(qmat_vk *vk, struct arena *arena, uint64_t bytes,
                             enum memory_kind kind)
{
    struct chunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return NO_MEMORY();
    const enum qmat_status status = vk_allocate_range(vk, bytes, kind, &chunk->memory);
    if (status != QMAT_OK) {
        free(chunk);
        return status;
    }
    chunk->older = arena->newest;
    *arena = (struct arena){.newest = chunk};
    return QMAT_OK;
}

enum qmat_status vk_arena_take(qmat_vk *vk, struct arena *arena, uint64_t bytes,
                               enum memory_kind kind, struct memory *range)
{
    /* Geometric growth bounds the memory that outgrown chunks still hold. */
    const uint64_t held = arena->newest ? arena->newest->memory->bytes : 0;
    if (!arena->newest || held - arena->used < bytes)
        TRY(grow(vk, arena, MAX(MAX(bytes, 1), MIN(held + held / 2, vk->max_allocation)), kind));
    const struct memory *whole = arena->newest->memory;
    *range = (struct memory){.block = whole->block,
                             .buffer = whole->buffer,
                             .offset = whole->offset + arena->used,
                             .bytes = bytes,
                             .address = whole->address + arena->used,
                             .mapped = whole->mapped ? whole->mapped + arena->used : NULL};
    arena->used += roundup(bytes, ALIGNMENT);
    return QMAT_OK;
}

static void free_chunks(qmat_vk *vk, struct chunk **chain)
{
    while (*chain) {
        struct chunk *chunk = *chain;
        *chain = chunk->older;
        vk_free(vk, chunk->memory);
        free(chunk);
    }
}

void vk_arena_empty(qmat_vk *vk, struct arena *arena)
{
    if (arena->newest)
        free_chunks(vk, &arena->newest->older);
    arena->used = 0;
}

void vk_arena_free(qmat_vk *vk, struct arena *arena)
{
    free_chunks(vk, &arena->newest);
}
