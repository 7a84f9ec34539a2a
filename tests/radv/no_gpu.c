/* With RADV_FORCE_FAMILY, AMD's driver describes that chip and compiles for it, but has no memory
 * and no queue. Linked into a program, these take the place of the calls that would need them. */
#include "tests/faults/interpose.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define UNUSED __attribute__((unused))

INTERPOSED void vkGetPhysicalDeviceMemoryProperties(UNUSED VkPhysicalDevice physical,
                                                    VkPhysicalDeviceMemoryProperties *memory)
{
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 1,
        .memoryTypes = {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                             VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                         0}},
        .memoryHeapCount = 1,
        .memoryHeaps = {{UINT64_C(16) << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
}

INTERPOSED void vkGetBufferMemoryRequirements(UNUSED VkDevice device, UNUSED VkBuffer buffer,
                                              VkMemoryRequirements *needs)
{
    *needs = (VkMemoryRequirements){.size = 1, .alignment = 1, .memoryTypeBits = 1};
}

/* Nothing reads what is staged, so all blocks can have the same bytes. */
INTERPOSED VkResult vkMapMemory(UNUSED VkDevice device, UNUSED VkDeviceMemory memory,
                                UNUSED VkDeviceSize offset, UNUSED VkDeviceSize bytes,
                                UNUSED VkFlags flags, void **mapped)
{
    static char block[16 << 20];
    *mapped = block;
    return VK_SUCCESS;
}

#define CREATE(function)                                                          \
    INTERPOSED VkResult function(UNUSED VkDevice device, UNUSED const void *info, \
                                 UNUSED const void *allocator, uint64_t *handle)  \
    {                                                                             \
        *handle = 1;                                                              \
        return VK_SUCCESS;                                                        \
    }

#define IGNORE(function)               \
    INTERPOSED uint64_t function(void) \
    {                                  \
        return 0;                      \
    }

/* clang-format off */
CREATE(vkAllocateMemory) CREATE(vkCreateBuffer) CREATE(vkCreateCommandPool) CREATE(vkCreateFence)
CREATE(vkCreateQueryPool)
IGNORE(vkFreeMemory) IGNORE(vkDestroyBuffer) IGNORE(vkDestroyCommandPool) IGNORE(vkDestroyFence)
IGNORE(vkDestroyQueryPool)
IGNORE(vkBindBufferMemory) IGNORE(vkGetBufferDeviceAddress)
IGNORE(vkAllocateCommandBuffers) IGNORE(vkResetCommandPool) IGNORE(vkBeginCommandBuffer)
IGNORE(vkEndCommandBuffer) IGNORE(vkQueueSubmit) IGNORE(vkResetFences) IGNORE(vkGetFenceStatus)
IGNORE(vkWaitForFences)
IGNORE(vkCmdBindPipeline) IGNORE(vkCmdCopyBuffer) IGNORE(vkCmdDispatch) IGNORE(vkCmdPipelineBarrier)
IGNORE(vkCmdPushConstants) IGNORE(vkCmdResetQueryPool) IGNORE(vkCmdWriteTimestamp)
