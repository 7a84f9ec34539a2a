/* Creates, adopts and destroys the VkDevice. */
#include "runtime.h"

#include <stdlib.h>

/* A family without graphics is preferred: its work does not hold up the desktop. */
static enum qmat_status choose_queue_family(qmat_vk *vk)
{
    VkQueueFamilyProperties families[32];
    uint32_t count = COUNT(families);
    vkGetPhysicalDeviceQueueFamilyProperties(vk->info.physical, &count, families);
    int best = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (vk->host.logical && i != vk->host.queue_family)
            continue;
        const VkQueueFlags flags = families[i].queueFlags;
        const int score =
            1 + !(flags & VK_QUEUE_GRAPHICS_BIT) + 2 * (families[i].timestampValidBits > 0);
        if (flags & VK_QUEUE_COMPUTE_BIT && score > best) {
            best = score;
            vk->queue_family = i;
            vk->timestamp_bits = families[i].timestampValidBits;
        }
    }
    REQUIRE(best || !vk->host.logical, "the host's queue cannot compute");
    return best ? QMAT_OK : FAIL(QMAT_UNSUPPORTED, "the device has no compute queue");
}

/* Without a logical device, `host` only says which GPU to use. */
static enum qmat_status open_on(const struct qmat_vk_host_device *host, qmat_device *device,
                                void **handle)
{
    qmat_vk *vk = calloc(1, sizeof *vk);
    if (!vk)
        return NO_MEMORY();
    vk->info = (struct qmat_vk_info){.size = sizeof vk->info,
                                     .device = device,
                                     .instance = host->instance,
                                     .physical = host->physical};
    vk->host = *host;
    pthread_mutex_init(&vk->queue_lock, NULL);
    pthread_mutex_init(&vk->memory_lock, NULL);
    pthread_mutex_init(&vk->transfer_lock, NULL);
    pthread_mutex_init(&vk->kernel_lock, NULL);
    pthread_cond_init(&vk->built, NULL);

    enum qmat_status status = vk_inspect(vk);
    if (status == QMAT_OK)
        status = choose_queue_family(vk);
    if (status == QMAT_OK)
        *handle = vk;
    else
        vk_close(vk);
    return status;
}

enum qmat_status vk_open(void *instance, size_t number, qmat_device *device, void **handle)
{
    const struct instance *owner = instance;
    return open_on(&(struct qmat_vk_host_device){.instance = owner->handle,
                                                 .physical = owner->devices[number]},
                   device, handle);
}

enum qmat_status vk_adopt(void *instance, const void *native, qmat_device *device, void **handle)
{
    (void) instance;
    struct qmat_vk_host_device host;
    TRY(vk_import_host(native, &host));
    return open_on(&host, device, handle);
}

static enum qmat_status create_logical(const qmat_vk *vk, VkDevice *logical)
{
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = vk->queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .pNext = vk->features,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue,
                                       .enabledExtensionCount = vk->enabled_count,
                                       .ppEnabledExtensionNames = vk->enabled};
    VK_TRY(vkCreateDevice, vk->info.physical, &device, NULL, logical);
    return QMAT_OK;
}

enum qmat_status vk_start(void *handle)
{
    qmat_vk *vk = handle;
    TRY(qmat_runtime_extend(
        vk->info.device,
        QMAT_PARAMS(qmat_runtime_extension, .get_free_memory = vk_get_free_memory,
                    .allocate_pinned = vk_allocate_pinned, .timestamp = vk_list_timestamp,
                    .get_timestamps = vk_list_get_timestamps)));
    VkDevice logical = vk->host.logical;
    if (!logical)
        TRY(create_logical(vk, &logical));
    vk->info.logical = logical;
    vkGetDeviceQueue(logical, vk->queue_family, vk->host.queue_index, &vk->queue);

    vk_choose_counters(vk);
    const VkPushConstantRange arguments = {
        VK_SHADER_STAGE_COMPUTE_BIT, 0,
        QMAT_VK_MAX_ARGUMENT_BYTES + (vk->has_counters ? sizeof(struct qmat_vk_counters) : 0)};
    const VkPipelineLayoutCreateInfo layout = {.sType =
                                                   VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &arguments};
    VK_CREATE(vk->layout, vkCreatePipelineLayout, logical, &layout);
    return QMAT_OK;
}

void vk_close(void *handle)
{
    qmat_vk *vk = handle;
    if (vk->info.logical) {
        vk_free_spare_lists(vk);
        vk_free_stages(vk);
        vk_free_pipelines(vk);
        vk_free_constants(vk);
        vk_free_pools(vk);
        vkDestroyPipelineLayout(vk->info.logical, vk->layout, NULL);
        if (!vk->host.logical)
            vkDestroyDevice(vk->info.logical, NULL);
    }
    while (vk->features) {
        VkBaseOutStructure *next = vk->features->pNext;
        free(vk->features);
        vk->features = next;
    }
    pthread_cond_destroy(&vk->built);
    pthread_mutex_destroy(&vk->kernel_lock);
    pthread_mutex_destroy(&vk->transfer_lock);
    pthread_mutex_destroy(&vk->memory_lock);
    pthread_mutex_destroy(&vk->queue_lock);
    free(vk->extensions);
    free(vk);
}
