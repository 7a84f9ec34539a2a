/* A host's own device and buffers: which GPU they are on, and what the host has enabled. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

#define HOST_ALIGNMENT 16
#define HEADER sizeof(VkBaseInStructure)
#define TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name##_FEATURES

/* A host may enable these through the extension's struct, or through the struct of the Vulkan
 * version that promoted it. The latter has them in the same order, from `first` to `last`. */
#define PROMOTED(name, major, minor, first, last)                            \
    {                                                                        \
        TYPE(name), TYPE(VULKAN_##major##_##minor),                          \
            offsetof(VkPhysicalDeviceVulkan##major##minor##Features, first), \
            offsetof(VkPhysicalDeviceVulkan##major##minor##Features, last)   \
    }

static const struct promotion {
    VkStructureType alone, version;
    size_t first, last;
} promotions[] = {
    PROMOTED(16BIT_STORAGE, 1, 1, storageBuffer16BitAccess, storageInputOutput16),
    PROMOTED(8BIT_STORAGE, 1, 2, storageBuffer8BitAccess, storagePushConstant8),
    PROMOTED(SHADER_FLOAT16_INT8, 1, 2, shaderFloat16, shaderInt8),
    PROMOTED(SHADER_SUBGROUP_EXTENDED_TYPES, 1, 2, shaderSubgroupExtendedTypes,
             shaderSubgroupExtendedTypes),
    PROMOTED(BUFFER_DEVICE_ADDRESS, 1, 2, bufferDeviceAddress, bufferDeviceAddressMultiDevice),
    PROMOTED(VULKAN_MEMORY_MODEL, 1, 2, vulkanMemoryModel,
             vulkanMemoryModelAvailabilityVisibilityChains),
    PROMOTED(MAINTENANCE_4, 1, 3, maintenance4, maintenance4),
    PROMOTED(SUBGROUP_SIZE_CONTROL, 1, 3, subgroupSizeControl, computeFullSubgroups),
    PROMOTED(SHADER_INTEGER_DOT_PRODUCT, 1, 3, shaderIntegerDotProduct, shaderIntegerDotProduct),
};

static bool is_set(const void *features, size_t at)
{
    VkBool32 set;
    memcpy(&set, (const uint8_t *) features + at, sizeof set);
    return set;
}

static bool is_chained(const VkDeviceCreateInfo *info, VkStructureType type, size_t at)
{
    for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext)
        if (link->sType == type)
            return is_set(link, at);
    return false;
}

/* Vulkan does not tell an instance's version, but only one of 1.3 may name the features of 1.3. */
uint32_t vk_host_api_version(const qmat_vk *vk)
{
    for (const VkBaseInStructure *link = vk->host.create_info->pNext; link; link = link->pNext)
        if (link->sType == TYPE(VULKAN_1_3))
            return VK_API_VERSION_1_3;
    return VK_API_VERSION_1_2;
}

/* `at` is the feature's offset in its struct. */
bool vk_host_enabled_feature(const qmat_vk *vk, VkStructureType type, size_t at)
{
    const VkDeviceCreateInfo *info = vk->host.create_info;
    if (type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2 && info->pEnabledFeatures)
        return at - HEADER < sizeof *info->pEnabledFeatures &&
               is_set(info->pEnabledFeatures, at - HEADER);
    bool enabled = is_chained(info, type, at);
    for (const struct promotion *p = promotions; p < promotions + COUNT(promotions); p++) {
        if (type == p->alone && at - HEADER <= p->last - p->first)
            enabled |= is_chained(info, p->version, p->first + at - HEADER);
        if (type == p->version && at >= p->first && at <= p->last)
            enabled |= is_chained(info, p->alone, HEADER + at - p->first);
    }
    return enabled;
}

bool vk_host_enabled_extension(const qmat_vk *vk, const char *name)
{
    const VkDeviceCreateInfo *info = vk->host.create_info;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        if (strcmp(info->ppEnabledExtensionNames[i], name) == 0)
            return true;
    return false;
}

static bool has_queue(const struct qmat_vk_host_device *host)
{
    for (uint32_t i = 0; i < host->create_info->queueCreateInfoCount; i++) {
        const VkDeviceQueueCreateInfo *queues = &host->create_info->pQueueCreateInfos[i];
        if (queues->queueFamilyIndex == host->queue_family && !queues->flags)
            return host->queue_index < queues->queueCount;
    }
    return false;
}

enum qmat_status vk_import_host(const void *native, struct qmat_vk_host_device *host)
{
    TRY(IMPORT(qmat_vk_host_device, lock_data, host, native));
    REQUIRE(host->instance && host->physical && host->logical && host->create_info,
            "the host's device lacks instance, physical, logical or create_info");
    REQUIRE(!host->lock_queue == !host->unlock_queue, "lock_queue and unlock_queue go together");
    REQUIRE(has_queue(host), "the host's device was created without queue %u of family %u",
            host->queue_index, host->queue_family);
    return QMAT_OK;
}

static VkPhysicalDeviceIDProperties identity_of(VkPhysicalDevice physical)
{
    VkPhysicalDeviceIDProperties id = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &id};
    vkGetPhysicalDeviceProperties2(physical, &all);
    return id;
}

/* Matches by UUID, because handles differ between instances. */
enum qmat_status vk_identify(void *instance, const void *native, size_t *number)
{
    const struct instance *ours = instance;
    struct qmat_vk_host_device host;
    TRY(vk_import_host(native, &host));
    const VkPhysicalDeviceIDProperties wanted = identity_of(host.physical);
    for (*number = 0; *number < ours->device_count; ++*number) {
        const VkPhysicalDeviceIDProperties id = identity_of(ours->devices[*number]);
        if (memcmp(id.deviceUUID, wanted.deviceUUID, VK_UUID_SIZE) == 0 &&
            memcmp(id.driverUUID, wanted.driverUUID, VK_UUID_SIZE) == 0)
            return QMAT_OK;
    }
    return FAIL(QMAT_UNSUPPORTED, "the host's device is none of those that Vulkan lists");
}

enum qmat_status vk_wrap(void *handle, const void *native, uint64_t bytes, void **memory)
{
    const qmat_vk *vk = handle;
    struct qmat_vk_host_buffer host;
    TRY(IMPORT(qmat_vk_host_buffer, offset, &host, native));
    REQUIRE(host.buffer, "the host's VkBuffer is null");

    /* Vulkan does not tell a buffer's size, but its memory is no smaller. */
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(vk->info.logical, host.buffer, &needs);
    REQUIRE(host.offset <= needs.size && bytes <= needs.size - host.offset,
            "%" PRIu64 " bytes at offset %" PRIu64 " reach outside the host's VkBuffer", bytes,
            host.offset);
    const VkBufferDeviceAddressInfo query = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                             .buffer = host.buffer};
    const VkDeviceAddress address =
        vkGetBufferDeviceAddress(vk->info.logical, &query) + host.offset;
    REQUIRE(address % HOST_ALIGNMENT == 0,
            "the address of the host's VkBuffer plus its offset must be a multiple of %d",
            HOST_ALIGNMENT);

    struct memory *range = malloc(sizeof *range);
    if (!range)
        return NO_MEMORY();
    *range = (struct memory){
        .buffer = host.buffer, .offset = host.offset, .bytes = bytes, .address = address};
    *memory = range;
    return QMAT_OK;
}
