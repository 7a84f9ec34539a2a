/* Command buffers on the device's one queue. Each has a pool of its own, so that threads can record
 * without a lock. */
#include "runtime.h"

enum qmat_status vk_commands_create(qmat_vk *vk, struct commands *commands)
{
    VkDevice device = vk->info.logical;
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = vk->queue_family};
    VK_CREATE(commands->pool, vkCreateCommandPool, device, &pool);
    const VkCommandBufferAllocateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = commands->pool,
        .commandBufferCount = 1,
    };
    VK_TRY(vkAllocateCommandBuffers, device, &buffer, &commands->buffer);
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VK_CREATE(commands->fence, vkCreateFence, device, &fence);
    return QMAT_OK;
}

void vk_commands_destroy(qmat_vk *vk, struct commands *commands)
{
    (void) vk_commands_wait(vk, commands, QMAT_FOREVER);
    vkDestroyFence(vk->info.logical, commands->fence, NULL);
    vkDestroyCommandPool(vk->info.logical, commands->pool, NULL);
    *commands = (struct commands){0};
}

/* The opening barrier orders these commands after everything submitted earlier. */
enum qmat_status vk_commands_begin(qmat_vk *vk, struct commands *commands)
{
    TRY(vk_commands_wait(vk, commands, QMAT_FOREVER));
    VK_TRY(vkResetCommandPool, vk->info.logical, commands->pool, 0);
    const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VK_TRY(vkBeginCommandBuffer, commands->buffer, &begin);
    vk_commands_barrier(commands, WORK_STAGES, WORK_STAGES);
    return QMAT_OK;
}

static VkAccessFlags writes_of(VkPipelineStageFlags stages)
{
    return (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
           (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
}

static VkAccessFlags reads_of(VkPipelineStageFlags stages)
{
    return (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_READ_BIT : 0) |
           (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_READ_BIT : 0) |
           (stages & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT : 0);
}

/* A global memory barrier. Narrower access masks, or recording it after the pipeline is bound, were
 * no faster on an H100. */
void vk_commands_barrier(struct commands *commands, VkPipelineStageFlags before,
                         VkPipelineStageFlags after)
{
    const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask = writes_of(before),
                                     .dstAccessMask = reads_of(after) | writes_of(after)};
    vkCmdPipelineBarrier(commands->buffer, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}

enum qmat_status vk_commands_enqueue(qmat_vk *vk, struct commands *commands)
{
    VK_TRY(vkResetFences, vk->info.logical, 1, &commands->fence);
    const VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                 .commandBufferCount = 1,
                                 .pCommandBuffers = &commands->buffer};
    if (vk->host.lock_queue)
        vk->host.lock_queue(vk->host.lock_data);
    const VkResult result = vkQueueSubmit(vk->queue, 1, &submit, commands->fence);
    if (vk->host.unlock_queue)
        vk->host.unlock_queue(vk->host.lock_data);
    commands->running = result == VK_SUCCESS;
    return vk_status("vkQueueSubmit", result);
}

enum qmat_status vk_commands_submit(qmat_vk *vk, struct commands *commands, qmat_vk_list *unsettled)
{
    pthread_mutex_lock(&vk->queue_lock);
    enum qmat_status status = vk_settle_queue(vk);
    if (status == QMAT_OK)
        status = vk_commands_enqueue(vk, commands);
    if (status == QMAT_OK)
        vk->unsettled = unsettled;
    pthread_mutex_unlock(&vk->queue_lock);
    return status;
}
