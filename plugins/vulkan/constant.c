/* Tables that kernels read, uploaded once for each device. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

struct constant {
    struct constant *next;
    struct memory *memory;
    size_t bytes;
    uint8_t data[];
};

static enum qmat_status find_or_upload(qmat_vk *vk, const void *data, size_t bytes,
                                       VkDeviceAddress *address)
{
    for (const struct constant *known = vk->constants; known; known = known->next) {
        if (known->bytes == bytes && memcmp(known->data, data, bytes) == 0) {
            *address = known->memory->address;
            return QMAT_OK;
        }
    }
    void *memory;
    TRY(vk_allocate(vk, bytes, &memory));
    struct constant *constant = malloc(sizeof *constant + bytes);
    const enum qmat_status status = constant ? vk_write(vk, memory, 0, data, bytes) : NO_MEMORY();
    if (status != QMAT_OK) {
        vk_free(vk, memory);
        free(constant);
        return status;
    }
    *constant = (struct constant){vk->constants, memory, bytes};
    memcpy(constant->data, data, bytes);
    vk->constants = constant;
    *address = constant->memory->address;
    return QMAT_OK;
}

enum qmat_status qmat_vk_constant(qmat_vk *vk, const void *data, size_t bytes,
                                  VkDeviceAddress *address)
{
    REQUIRE(data && bytes > 0, "a constant cannot be empty");
    pthread_mutex_lock(&vk->kernel_lock);
    const enum qmat_status status = find_or_upload(vk, data, bytes, address);
    pthread_mutex_unlock(&vk->kernel_lock);
    return status;
}

void vk_free_constants(qmat_vk *vk)
{
    while (vk->constants) {
        struct constant *next = vk->constants->next;
        vk_free(vk, vk->constants->memory);
        free(vk->constants);
        vk->constants = next;
    }
}
