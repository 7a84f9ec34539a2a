/* A Vulkan layer that gives lavapipe the quirks of other drivers. QMAT_TEST_QUIRKS names them:
 *
 *     flush-halves, scramble-ids   see rewrite.h
 *     unified-memory               see memory.c
 *     denorm-preserve              the device reports shaderDenormPreserveFloat16
 */
#include "memory.h"
#include "rewrite.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

#define EXPORTED __attribute__((visibility("default")))

/* There is one driver below, so all instances and devices have the same functions. */
static PFN_vkGetInstanceProcAddr next_instance_function;
static PFN_vkGetDeviceProcAddr next_device_function;
static PFN_vkGetPhysicalDeviceProperties2 next_get_properties;

static bool has_quirk(const char *name)
{
    const char *quirks = getenv("QMAT_TEST_QUIRKS");
    return quirks && strstr(quirks, name);
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *instance)
{
    VkLayerInstanceCreateInfo *link = (VkLayerInstanceCreateInfo *) info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO ||
           link->function != VK_LAYER_LINK_INFO)
        link = (VkLayerInstanceCreateInfo *) link->pNext;
    next_instance_function = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    const VkResult result =
        ((PFN_vkCreateInstance) next_instance_function(NULL, "vkCreateInstance"))(info, allocator,
                                                                                  instance);
    if (result == VK_SUCCESS)
        next_get_properties = (PFN_vkGetPhysicalDeviceProperties2) next_instance_function(
            *instance, "vkGetPhysicalDeviceProperties2");
    return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkLayerDeviceCreateInfo *link = (VkLayerDeviceCreateInfo *) info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO ||
           link->function != VK_LAYER_LINK_INFO)
        link = (VkLayerDeviceCreateInfo *) link->pNext;
    const PFN_vkCreateDevice next =
        (PFN_vkCreateDevice) link->u.pLayerInfo->pfnNextGetInstanceProcAddr(NULL, "vkCreateDevice");
    next_device_function = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    (void) fprintf(stderr, "quirks: %s\n", getenv("QMAT_TEST_QUIRKS"));
    return next(physical, info, allocator, device);
}

static void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *properties)
{
    next_get_properties(physical, properties);
    for (VkBaseOutStructure *link = properties->pNext; link; link = link->pNext) {
        VkPhysicalDeviceVulkan12Properties *core = (VkPhysicalDeviceVulkan12Properties *) link;
        if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES) {
            core->shaderDenormPreserveFloat16 = has_quirk("denorm-preserve");
            core->denormBehaviorIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
        }
    }
}

static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *module)
{
    size_t words = info->codeSize / sizeof *info->pCode;
    uint32_t *code = rewrite(info->pCode, &words,
                             (has_quirk("flush-halves") ? FLUSH_HALVES : 0) |
                                 (has_quirk("scramble-ids") ? SCRAMBLE_IDS : 0));
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = code;
    changed.codeSize = words * sizeof *code;
    const VkResult result = ((PFN_vkCreateShaderModule) next_device_function(
        device, "vkCreateShaderModule"))(device, &changed, allocator, module);
    free(code);
    return result;
}

static PFN_vkVoidFunction with_memory_quirk(const char *name, PFN_vkVoidFunction next)
{
    return next && has_quirk("unified-memory") ? unified_memory_function(name, next) : next;
}

#define SERVE(wanted, function)    \
    if (strcmp(name, wanted) == 0) \
    return (PFN_vkVoidFunction) (function)

EXPORTED PFN_vkVoidFunction quirks_device_function(VkDevice device, const char *name);
EXPORTED PFN_vkVoidFunction quirks_instance_function(VkInstance instance, const char *name);

PFN_vkVoidFunction quirks_device_function(VkDevice device, const char *name)
{
    SERVE("vkGetDeviceProcAddr", quirks_device_function);
    SERVE("vkCreateShaderModule", create_module);
    return with_memory_quirk(name, next_device_function(device, name));
}

PFN_vkVoidFunction quirks_instance_function(VkInstance instance, const char *name)
{
    SERVE("vkGetInstanceProcAddr", quirks_instance_function);
    SERVE("vkCreateInstance", create_instance);
    SERVE("vkCreateDevice", create_device);
    SERVE("vkGetPhysicalDeviceProperties2", get_properties);
    return next_instance_function ? with_memory_quirk(name, next_instance_function(instance, name))
                                  : NULL;
}
