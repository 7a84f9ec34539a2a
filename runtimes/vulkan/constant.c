/* Tables that kernels read, uploaded once for each device. */
#include "runtime.h"

#include <stdlib.h>

struct constant {
    struct constant *next;
    const void *source;
    size_t bytes;
    void (*fill)(const void *source, void *table);
    void *memory;
};

static enum qmat_status upload(qmat_vk *vk, struct constant *constant)
{
    TRY(vk_allocate(vk, constant->bytes, &constant->memory));
    void *table = malloc(constant->bytes);
    if (!table)
        return NO_MEMORY();
    constant->fill(constant->source, table);
    const enum qmat_status status = vk_write(vk, constant->memory, 0, table, constant->bytes);
    free(table);
    return status;
}

static void free_constant(qmat_vk *vk, struct constant *constant)
{
    if (constant->memory)
        vk_free(vk, constant->memory);
    free(constant);
}

static enum qmat_status find_or_upload(qmat_vk *vk, const struct constant *key,
                                       const struct memory **memory)
{
    for (const struct constant *known = vk->constants; known; known = known->next) {
        *memory = known->memory;
        if (known->source == key->source && known->bytes == key->bytes && known->fill == key->fill)
            return QMAT_OK;
    }
    struct constant *constant = malloc(sizeof *constant);
    if (!constant)
        return NO_MEMORY();
    *constant = *key;
    const enum qmat_status status = upload(vk, constant);
    if (status != QMAT_OK) {
        free_constant(vk, constant);
        return status;
    }
    constant->next = vk->constants;
    vk->constants = constant;
    *memory = constant->memory;
    return QMAT_OK;
}

enum qmat_status qmat_vk_constant(qmat_vk *vk, const void *source, size_t bytes,
                                  void (*fill)(const void *source, void *table),
                                  VkDeviceAddress *address)
{
    REQUIRE(fill && bytes > 0, "a constant needs a size, and a function that fills it");
    const struct constant key = {.source = source, .bytes = bytes, .fill = fill};
    const struct memory *memory;
    pthread_mutex_lock(&vk->kernel_lock);
    const enum qmat_status status = find_or_upload(vk, &key, &memory);
    pthread_mutex_unlock(&vk->kernel_lock);
    if (status == QMAT_OK)
        *address = memory->address;
    return status;
}

void vk_free_constants(qmat_vk *vk)
{
    while (vk->constants) {
        struct constant *next = vk->constants->next;
        free_constant(vk, vk->constants);
        vk->constants = next;
    }
}
