/* The Vulkan instance of a context, and its devices. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>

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
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &driver};
    vkGetPhysicalDeviceProperties(physical, &all.properties);
    if (all.properties.apiVersion >= VK_API_VERSION_1_2)
        vkGetPhysicalDeviceProperties2(physical, &all);

    const uint64_t memory = device_memory(physical, all.properties.deviceType);
    char text[sizeof driver.driverName + sizeof driver.driverInfo];
    (void) snprintf(text, sizeof text, "%s %s", driver.driverName, driver.driverInfo);
    return qmat_device_found(finder,
                             QMAT_PARAMS(qmat_device_info, .name = all.properties.deviceName,
                                         .driver = text, .kind = kind_of(all.properties.deviceType),
                                         .memory_bytes = memory),
                             0);
}

static enum qmat_status set_up(qmat_finder *finder, struct instance *instance)
{
    /* The highest version that a plugin may use; older devices are listed all the same. */
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pEngineName = "qmat",
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo create = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                         .pApplicationInfo = &application};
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
