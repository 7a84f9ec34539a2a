/* The Vulkan instance of a context, and its devices. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static enum qmat_device_kind kind_of(VkPhysicalDeviceType type)
{
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return QMAT_DEVICE_DISCRETE;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
        return QMAT_DEVICE_SOFTWARE;
    default:
        return QMAT_DEVICE_INTEGRATED;
    }
}

static uint64_t device_memory(VkPhysicalDevice physical, VkPhysicalDeviceType kind)
{
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    const uint32_t heaps = vk_device_heaps(&memory, kind);
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < memory.memoryHeapCount; i++)
        bytes += heaps >> i & 1 ? memory.memoryHeaps[i].size : 0;
    return bytes;
}

static enum qmat_status report(qmat_finder *finder, VkPhysicalDevice physical)
{
    VkPhysicalDeviceIDProperties id = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES, .pNext = &id};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &driver};
    vkGetPhysicalDeviceProperties(physical, &all.properties);
    if (all.properties.apiVersion >= VK_API_VERSION_1_2)
        vkGetPhysicalDeviceProperties2(physical, &all);

    const uint64_t memory = device_memory(physical, all.properties.deviceType);
    char text[sizeof driver.driverName + sizeof driver.driverInfo];
    (void) snprintf(text, sizeof text, "%s %s", driver.driverName, driver.driverInfo);
    struct qmat_device_info *info =
        QMAT_PARAMS(qmat_device_info, .name = all.properties.deviceName, .driver = text,
                    .kind = kind_of(all.properties.deviceType), .memory_bytes = memory);
    memcpy(info->uuid, id.deviceUUID, sizeof info->uuid);
    return qmat_device_found(finder, info, 0);
}

static enum qmat_status loader_has(const char *extension, bool *has)
{
    uint32_t count = 0;
    VK_TRY(vkEnumerateInstanceExtensionProperties, NULL, &count, NULL);
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    if (!all)
        return NO_MEMORY();
    const VkResult result = vkEnumerateInstanceExtensionProperties(NULL, &count, all);
    *has = false;
    for (uint32_t i = 0; result >= VK_SUCCESS && i < count; i++)
        *has |= strcmp(all[i].extensionName, extension) == 0;
    free(all);
    return vk_status("vkEnumerateInstanceExtensionProperties", result);
}

static enum qmat_status set_up(qmat_finder *finder, struct instance *instance)
{
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pEngineName = "qmat",
                                           .apiVersion = API_VERSION};
    /* The loader hides drivers such as MoltenVK unless they are asked for. */
    const char *const extension = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    bool portability;
    TRY(loader_has(extension, &portability));
    const VkInstanceCreateInfo create = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portability ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &application,
        .enabledExtensionCount = portability,
        .ppEnabledExtensionNames = &extension};
    VK_CREATE(instance->handle, vkCreateInstance, &create);
    VK_TRY(vkEnumeratePhysicalDevices, instance->handle, &instance->device_count, NULL);
    if (instance->device_count == 0)
        return FAIL(QMAT_UNSUPPORTED, "no Vulkan driver found a device");
    instance->devices = calloc(instance->device_count, sizeof(VkPhysicalDevice));
    if (!instance->devices)
        return NO_MEMORY();
    VK_TRY(vkEnumeratePhysicalDevices, instance->handle, &instance->device_count,
           instance->devices);
    for (uint32_t i = 0; i < instance->device_count; i++)
        TRY(report(finder, instance->devices[i]));
    return QMAT_OK;
}

enum qmat_status vk_find(qmat_finder *finder, void **instance)
{
    struct instance *created = calloc(1, sizeof *created);
    if (!created)
        return NO_MEMORY();
    const enum qmat_status status = set_up(finder, created);
    if (status == QMAT_OK)
        *instance = created;
    else
        vk_release(created);
    return status;
}

void vk_release(void *instance)
{
    struct instance *self = instance;
    vkDestroyInstance(self->handle, NULL);
    free(self->devices);
    free(self);
}
