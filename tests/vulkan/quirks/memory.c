/* The local heap is small, and refuses what it cannot hold. The only cached type is not coherent:
 * the host maps a copy of it, which only flushes and invalidations bring in line. For one thread.
 */
#include "memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOCAL_BYTES (UINT64_C(96) << 20)
#define SYSTEM_BYTES (UINT64_C(1) << 30)

enum type {
    LOCAL,
    UNCACHED,
    CACHED,
    TYPES,
};

static struct allocation {
    VkDeviceMemory memory;
    enum type type;
    uint64_t bytes;
    char *real, *cached;
} allocations[64];
static uint64_t used[2];

static PFN_vkGetPhysicalDeviceMemoryProperties2 next_get_budget;
static PFN_vkGetBufferMemoryRequirements next_get_needs;
static PFN_vkAllocateMemory next_allocate;
static PFN_vkFreeMemory next_free;
static PFN_vkMapMemory next_map;

static struct allocation *find(VkDeviceMemory memory)
{
    for (size_t i = 0; i < sizeof allocations / sizeof *allocations; i++)
        if (allocations[i].memory == memory)
            return &allocations[i];
    abort();
}

static void get_memory(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory)
{
    (void) physical;
    const VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = TYPES,
        .memoryTypes = {[LOCAL] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
                        [UNCACHED] = {visible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 1},
                        [CACHED] = {visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1}},
        .memoryHeapCount = 2,
        .memoryHeaps = {{LOCAL_BYTES, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {SYSTEM_BYTES, 0}}};
}

static void get_budget(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties2 *properties)
{
    next_get_budget(physical, properties);
    get_memory(physical, &properties->memoryProperties);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = properties->pNext;
    for (size_t heap = 0; budget && heap < 2; heap++) {
        budget->heapBudget[heap] = properties->memoryProperties.memoryHeaps[heap].size;
        budget->heapUsage[heap] = used[heap];
    }
}

static void get_needs(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs)
{
    next_get_needs(device, buffer, needs);
    needs->memoryTypeBits = (1 << TYPES) - 1;
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo *info,
                         const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    const enum type type = info->memoryTypeIndex;
    if (type == LOCAL && used[0] + info->allocationSize > LOCAL_BYTES)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkMemoryAllocateInfo real = *info;
    real.memoryTypeIndex = 0;
    const VkResult result = next_allocate(device, &real, allocator, memory);
    if (result == VK_SUCCESS) {
        *find(VK_NULL_HANDLE) = (struct allocation){*memory, type, .bytes = info->allocationSize};
        used[type != LOCAL] += info->allocationSize;
    }
    return result;
}

static void free_memory(VkDevice device, VkDeviceMemory memory,
                        const VkAllocationCallbacks *allocator)
{
    struct allocation *it = find(memory);
    used[it->type != LOCAL] -= it->bytes;
    free(it->cached);
    *it = (struct allocation){0};
    next_free(device, memory, allocator);
}

static VkResult map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize bytes,
                    VkMemoryMapFlags flags, void **mapped)
{
    struct allocation *it = find(memory);
    const VkResult result = next_map(device, memory, offset, bytes, flags, mapped);
    if (result != VK_SUCCESS || it->type != CACHED)
        return result;
    (void) fputs("quirks: cached memory is mapped\n", stderr);
    it->real = *mapped;
    *mapped = it->cached = calloc(1, it->bytes);
    return it->cached ? VK_SUCCESS : VK_ERROR_MEMORY_MAP_FAILED;
}

static VkResult flush(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void) device;
    for (const VkMappedMemoryRange *range = ranges; range < ranges + count; range++) {
        const struct allocation *it = find(range->memory);
        memcpy(it->real + range->offset, it->cached + range->offset, range->size);
    }
    return VK_SUCCESS;
}

static VkResult invalidate(VkDevice device, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void) device;
    for (const VkMappedMemoryRange *range = ranges; range < ranges + count; range++) {
        const struct allocation *it = find(range->memory);
        memcpy(it->cached + range->offset, it->real + range->offset, range->size);
    }
    return VK_SUCCESS;
}

PFN_vkVoidFunction unified_memory_function(const char *name, PFN_vkVoidFunction next)
{
#define REPLACE(name, function, next)                          \
    {                                                          \
        name, (PFN_vkVoidFunction) (function), (void *) (next) \
    }
    static const struct {
        const char *name;
        PFN_vkVoidFunction function;
        void *next;
    } functions[] = {
        REPLACE("vkGetPhysicalDeviceMemoryProperties", get_memory, NULL),
        REPLACE("vkGetPhysicalDeviceMemoryProperties2", get_budget, &next_get_budget),
        REPLACE("vkGetBufferMemoryRequirements", get_needs, &next_get_needs),
        REPLACE("vkAllocateMemory", allocate, &next_allocate),
        REPLACE("vkFreeMemory", free_memory, &next_free),
        REPLACE("vkMapMemory", map, &next_map),
        REPLACE("vkFlushMappedMemoryRanges", flush, NULL),
        REPLACE("vkInvalidateMappedMemoryRanges", invalidate, NULL),
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (strcmp(functions[i].name, name) != 0)
            continue;
        if (functions[i].next)
            memcpy(functions[i].next, (const void *) &next, sizeof next);
        return functions[i].function;
    }
    return next;
}
