/* Device memory. Drivers allow only a few thousand allocations and round each one up, so small
 * requests are suballocated from shared blocks. Each block is one allocation under one VkBuffer. */
#include "runtime.h"

#include <stdlib.h>

#define SHARED_BLOCK_BYTES (UINT64_C(64) << 20)
#define SHARED_STAGING_BYTES (UINT64_C(16) << 20)   /* less, as the driver pins it */
#define MAX_SUBALLOCATION (SHARED_BLOCK_BYTES / 16) /* bounds the waste at a block's end */

struct block {
    struct block *next;
    bool staging, shared;
    VkDeviceMemory memory;
    VkBuffer buffer;
    uint64_t bytes;
    VkDeviceAddress address;
    void *mapped;
    struct memory *ranges; /* by offset */
};

/* Drivers list types with fewer properties first, so the first that fits is the plainest. */
static enum qmat_status choose_type(const qmat_vk *vk, uint32_t allowed, bool staging,
                                    uint32_t *type)
{
    const VkMemoryPropertyFlags host =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags preferences[] = {host | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, host};
    for (size_t i = 0; i < COUNT(preferences); i++) {
        const VkMemoryPropertyFlags flags =
            staging ? preferences[i] : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
        for (*type = 0; *type < vk->memory_types.memoryTypeCount; ++*type)
            if (allowed >> *type & 1 &&
                (vk->memory_types.memoryTypes[*type].propertyFlags & flags) == flags)
                return QMAT_OK;
    }
    return FAIL(QMAT_FAILED, "the device has no memory type for a buffer");
}

static enum qmat_status allocate_block(const qmat_vk *vk, struct block *block)
{
    VkDevice device = vk->info.logical;
    const VkBufferCreateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = block->bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    VK_CREATE(block->buffer, vkCreateBuffer, device, &buffer);

    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, block->buffer, &needs);
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo allocate = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .pNext = &flags,
                                     .allocationSize = needs.size};
    TRY(choose_type(vk, needs.memoryTypeBits, block->staging, &allocate.memoryTypeIndex));
    const uint32_t heap = vk->memory_types.memoryTypes[allocate.memoryTypeIndex].heapIndex;
    if (needs.size > vk->memory_types.memoryHeaps[heap].size)
        return FAIL(QMAT_NO_MEMORY, "%" PRIu64 " bytes are more than the device has", block->bytes);
    VK_CREATE(block->memory, vkAllocateMemory, device, &allocate);
    VK_TRY(vkBindBufferMemory, device, block->buffer, block->memory, 0);
    if (block->staging)
        VK_TRY(vkMapMemory, device, block->memory, 0, VK_WHOLE_SIZE, 0, &block->mapped);

    const VkBufferDeviceAddressInfo address = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = block->buffer};
    block->address = vkGetBufferDeviceAddress(device, &address);
    return QMAT_OK;
}

static void destroy_block(const qmat_vk *vk, struct block *block)
{
    vkDestroyBuffer(vk->info.logical, block->buffer, NULL);
    vkFreeMemory(vk->info.logical, block->memory, NULL);
    free(block);
}

/* Takes the first gap that is large enough. It is the address that is aligned, not the offset. */
static bool place(struct block *block, struct memory *range)
{
    uint64_t offset = -block->address % ALIGNMENT;
    struct memory **link = &block->ranges;
    for (; *link && (*link)->offset - offset < range->bytes; link = &(*link)->next)
        offset = (*link)->offset + (*link)->bytes;
    if (offset + range->bytes > block->bytes)
        return false;
    *range = (struct memory){
        .block = block,
        .next = *link,
        .buffer = block->buffer,
        .offset = offset,
        .bytes = range->bytes,
        .address = block->address + offset,
        .mapped = block->mapped ? (uint8_t *) block->mapped + offset : NULL,
    };
    *link = range;
    return true;
}

static enum qmat_status place_anywhere(qmat_vk *vk, bool staging, struct memory *range)
{
    const bool shared = range->bytes <= MAX_SUBALLOCATION;
    for (struct block *block = vk->blocks; block && shared; block = block->next)
        if (block->shared && block->staging == staging && place(block, range))
            return QMAT_OK;

    struct block *block = calloc(1, sizeof *block);
    if (!block)
        return NO_MEMORY();
    block->staging = staging;
    block->shared = shared;
    block->bytes = !shared   ? range->bytes + ALIGNMENT
                   : staging ? SHARED_STAGING_BYTES
                             : SHARED_BLOCK_BYTES;
    const enum qmat_status status = allocate_block(vk, block);
    if (status != QMAT_OK) {
        destroy_block(vk, block);
        return status;
    }
    block->next = vk->blocks;
    vk->blocks = block;
    place(block, range);
    return QMAT_OK;
}

enum qmat_status vk_allocate_range(qmat_vk *vk, uint64_t bytes, bool staging,
                                   struct memory **memory)
{
    if (bytes > vk->max_allocation)
        return FAIL(QMAT_NO_MEMORY,
                    "%" PRIu64 " bytes are more than the driver's limit of %" PRIu64
                    " for one allocation",
                    bytes, vk->max_allocation);
    struct memory *range = calloc(1, sizeof *range);
    if (!range)
        return NO_MEMORY();
    range->bytes = roundup(bytes, ALIGNMENT);
    pthread_mutex_lock(&vk->memory_lock);
    const enum qmat_status status = place_anywhere(vk, staging, range);
    pthread_mutex_unlock(&vk->memory_lock);
    if (status == QMAT_OK)
        *memory = range;
    else
        free(range);
    return status;
}

enum qmat_status vk_allocate(void *handle, uint64_t bytes, void **memory)
{
    struct memory *range;
    TRY(vk_allocate_range(handle, bytes, false, &range));
    *memory = range;
    return QMAT_OK;
}

enum qmat_status vk_allocate_pinned(void *handle, uint64_t bytes, void **memory, void **data)
{
    struct memory *range;
    TRY(vk_allocate_range(handle, bytes, true, &range));
    *memory = range;
    *data = range->mapped;
    return QMAT_OK;
}

/* The budget is a property of the physical device, so its extension need not be enabled. */
enum qmat_status vk_get_free_memory(void *handle, uint64_t *bytes)
{
    const qmat_vk *vk = handle;
    TRY(vk_require_extension(vk, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME));
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
    vkGetPhysicalDeviceMemoryProperties2(vk->info.physical, &properties);
    uint32_t type;
    TRY(choose_type(vk, UINT32_MAX, false, &type));
    const uint32_t heap = vk->memory_types.memoryTypes[type].heapIndex;
    *bytes = budget.heapBudget[heap] - MIN(budget.heapUsage[heap], budget.heapBudget[heap]);
    return QMAT_OK;
}

uint64_t vk_max_allocation(void *handle)
{
    const qmat_vk *vk = handle;
    const int64_t mask = qmat_setting_get(vk->info.device, "vulkan.max_allocation", INT64_MAX);
    return MIN(vk->max_allocation, (uint64_t) mask);
}

/* One empty shared block of each kind is kept, so that short-lived buffers do not each call the
 * driver. */
static void release_if_spare(qmat_vk *vk, struct block *block)
{
    bool spare = !block->shared;
    struct block **own_link = NULL;
    for (struct block **link = &vk->blocks; *link; link = &(*link)->next) {
        if (*link == block)
            own_link = link;
        else
            spare |= (*link)->shared && (*link)->staging == block->staging && !(*link)->ranges;
    }
    if (spare && own_link) {
        *own_link = block->next;
        destroy_block(vk, block);
    }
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
    struct memory **link = &range->block->ranges;
    while (*link != range)
        link = &(*link)->next;
    *link = range->next;
    if (!range->block->ranges)
        release_if_spare(vk, range->block);
    pthread_mutex_unlock(&vk->memory_lock);
    free(range);
}

void vk_free_blocks(qmat_vk *vk)
{
    while (vk->blocks) {
        struct block *next = vk->blocks->next;
        destroy_block(vk, vk->blocks);
        vk->blocks = next;
    }
}

VkDeviceAddress qmat_vk_address(const struct qmat_operand *operand)
{
    return ((const struct memory *) operand->memory)->address + operand->offset;
}
