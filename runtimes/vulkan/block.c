/* Blocks: one allocation of the driver under one VkBuffer, and the memory type that it gets. */
#include "runtime.h"

#include <string.h>

#define DEVICE_LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define VISIBLE VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
#define COHERENT VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
#define CACHED VK_MEMORY_PROPERTY_HOST_CACHED_BIT

#define NO_TYPE VK_MAX_MEMORY_TYPES

/* Drivers list types with fewer properties first, so the first that fits is the plainest. */
static uint32_t first_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                           VkMemoryPropertyFlags flags)
{
    for (uint32_t type = 0; type < memory->memoryTypeCount; type++)
        if (allowed >> type & 1 && (memory->memoryTypes[type].propertyFlags & flags) == flags)
            return type;
    return NO_TYPE;
}

/* A discrete GPU keeps to its own memory, since any other is across the bus. On other devices the
 * local heap is often a small carve-out, and the rest of the RAM is as near. */
uint32_t vk_device_heaps(const VkPhysicalDeviceMemoryProperties *memory, VkPhysicalDeviceType kind)
{
    if (kind != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
        return (1U << memory->memoryHeapCount) - 1;
    const uint32_t type = first_type(memory, UINT32_MAX, DEVICE_LOCAL);
    return type == NO_TYPE ? 0 : 1U << memory->memoryTypes[type].heapIndex;
}

static uint32_t types_in(const VkPhysicalDeviceMemoryProperties *memory, uint32_t heaps)
{
    uint32_t types = 0;
    for (uint32_t type = 0; type < memory->memoryTypeCount; type++)
        types |= (heaps >> memory->memoryTypes[type].heapIndex & 1) << type;
    return types;
}

/* The host reads uncached memory many times more slowly, so staging memory is rather cached than
 * coherent. Pinned memory must be coherent: the host does not say when it touches that. */
static uint32_t choose_type(const qmat_vk *vk, uint32_t allowed, enum memory_kind kind)
{
    static const VkMemoryPropertyFlags preferences[MEMORY_KINDS][3] = {
        [MEMORY_DEVICE] = {DEVICE_LOCAL, 0, 0},
        [MEMORY_STAGING] = {VISIBLE | CACHED | COHERENT, VISIBLE | CACHED, VISIBLE},
        [MEMORY_PINNED] = {VISIBLE | CACHED | COHERENT, VISIBLE | COHERENT, VISIBLE | COHERENT},
    };
    uint32_t type = NO_TYPE;
    for (size_t i = 0; i < COUNT(*preferences) && type == NO_TYPE; i++)
        type = first_type(&vk->memory_types, allowed, preferences[kind][i]);
    return type;
}

static enum qmat_status allocate_in(const qmat_vk *vk, uint32_t type, struct block *block)
{
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocate = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                           .pNext = &flags,
                                           .allocationSize = block->allocated_bytes,
                                           .memoryTypeIndex = type};
    VK_CREATE(block->memory, vkAllocateMemory, vk->info.logical, &allocate);
    block->heap = vk->memory_types.memoryTypes[type].heapIndex;
    block->coherent = vk->memory_types.memoryTypes[type].propertyFlags & COHERENT;
    return QMAT_OK;
}

/* Goes on to the next heap when one is full. Some drivers would overcommit it instead of failing,
 * so only the last is asked for more than it has left. */
static enum qmat_status allocate(const qmat_vk *vk, uint32_t allowed, struct block *block)
{
    const VkPhysicalDeviceMemoryProperties *memory = &vk->memory_types;
    if (block->kind == MEMORY_DEVICE)
        allowed &= types_in(memory, vk_device_heaps(memory, vk->properties.deviceType));
    uint32_t type = choose_type(vk, allowed, block->kind);
    if (type == NO_TYPE)
        return FAIL(QMAT_FAILED, "the device has no memory type for a buffer");
    enum qmat_status status = QMAT_NO_MEMORY;
    for (uint32_t next; type != NO_TYPE && status == QMAT_NO_MEMORY; type = next) {
        const uint32_t heap = memory->memoryTypes[type].heapIndex;
        allowed &= ~types_in(memory, 1U << heap);
        next = vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                   ? NO_TYPE
                   : choose_type(vk, allowed, block->kind);
        const uint64_t used = next == NO_TYPE ? 0 : vk->heap_used[heap];
        status = used + block->allocated_bytes <= memory->memoryHeaps[heap].size
                     ? allocate_in(vk, type, block)
                     : FAIL(QMAT_NO_MEMORY, "%" PRIu64 " bytes are more than the device has",
                            block->bytes);
    }
    return status;
}

enum qmat_status vk_block_allocate(qmat_vk *vk, struct block *block)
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
    block->allocated_bytes = needs.size;
    TRY(allocate(vk, needs.memoryTypeBits, block));
    vk->heap_used[block->heap] += block->allocated_bytes;
    VK_TRY(vkBindBufferMemory, device, block->buffer, block->memory, 0);
    if (block->kind != MEMORY_DEVICE)
        VK_TRY(vkMapMemory, device, block->memory, 0, VK_WHOLE_SIZE, 0, &block->mapped);

    const VkBufferDeviceAddressInfo address = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = block->buffer};
    block->address = vkGetBufferDeviceAddress(device, &address);
    return QMAT_OK;
}

void vk_block_release(qmat_vk *vk, const struct block *block)
{
    if (block->memory)
        vk->heap_used[block->heap] -= block->allocated_bytes;
    vkDestroyBuffer(vk->info.logical, block->buffer, NULL);
    vkFreeMemory(vk->info.logical, block->memory, NULL);
}

/* No device has a nonCoherentAtomSize above ALIGNMENT. */
static VkMappedMemoryRange mapped_range(const struct memory *range, uint64_t bytes)
{
    return (VkMappedMemoryRange){.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
                                 .memory = range->block->memory,
                                 .offset = range->offset,
                                 .size = roundup(bytes, ALIGNMENT)};
}

enum qmat_status vk_stage_in(const qmat_vk *vk, const struct memory *staging, const void *data,
                             uint64_t bytes)
{
    memcpy(staging->mapped, data, bytes);
    const VkMappedMemoryRange range = mapped_range(staging, bytes);
    if (!staging->block->coherent)
        VK_TRY(vkFlushMappedMemoryRanges, vk->info.logical, 1, &range);
    return QMAT_OK;
}

enum qmat_status vk_stage_out(const qmat_vk *vk, const struct memory *staging, void *data,
                              uint64_t bytes)
{
    const VkMappedMemoryRange range = mapped_range(staging, bytes);
    if (!staging->block->coherent)
        VK_TRY(vkInvalidateMappedMemoryRanges, vk->info.logical, 1, &range);
    memcpy(data, staging->mapped, bytes);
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
    const uint32_t heaps = vk_device_heaps(&vk->memory_types, vk->properties.deviceType);
    *bytes = 0;
    for (uint32_t heap = 0; heap < vk->memory_types.memoryHeapCount; heap++)
        if (heaps >> heap & 1)
            *bytes +=
                budget.heapBudget[heap] - MIN(budget.heapUsage[heap], budget.heapBudget[heap]);
    return QMAT_OK;
}
