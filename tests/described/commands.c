#include "commands.h"

#include "shaders/attention/interface.h"
#include "shaders/mul_mat/interface.h"

#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_icd.h>

#define UNUSED __attribute__((unused))
#define MAX_COMMANDS 256 /* more than a test looks at; later ones are dropped */

/* qmat allocates one command buffer from each pool, so this is the handle of both. */
struct buffer {
    VK_LOADER_DATA loader;
    struct described_command next_dispatch;
    struct described_command commands[MAX_COMMANDS];
    size_t count;
};

static VkResult create_pool(UNUSED VkDevice device, UNUSED const void *info,
                            UNUSED const void *allocator, struct buffer **pool)
{
    *pool = calloc(1, sizeof **pool);
    return *pool ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

static void destroy_pool(UNUSED VkDevice device, struct buffer *pool, UNUSED const void *allocator)
{
    free(pool);
}

static VkResult allocate(UNUSED VkDevice device, const VkCommandBufferAllocateInfo *info,
                         struct buffer **buffer)
{
    *buffer = (struct buffer *) info->commandPool;
    set_loader_magic_value(*buffer);
    return VK_SUCCESS;
}

static VkResult begin(struct buffer *buffer, UNUSED const void *info)
{
    buffer->count = 0;
    return VK_SUCCESS;
}

static void append(struct buffer *buffer, struct described_command command)
{
    if (buffer->count < MAX_COMMANDS)
        buffer->commands[buffer->count++] = command;
}

static void bind_pipeline(struct buffer *buffer, UNUSED VkPipelineBindPoint point,
                          const char *kernel)
{
    buffer->next_dispatch =
        (struct described_command){.kind = DESCRIBED_DISPATCH, .kernel = kernel};
}

static uint64_t attention_scratch(const char *kernel, const struct AttentionArguments *arguments)
{
    if (arguments->heads_and_splits % (1 << SPLIT_BITS) == 1)
        return 0;
    return strcmp(kernel, "attention_reduce") == 0 ? arguments->v : arguments->dst;
}

static void push_constants(struct buffer *buffer, UNUSED uint64_t layout, UNUSED VkFlags stages,
                           UNUSED uint32_t offset, uint32_t bytes, const void *arguments)
{
    struct described_command *next = &buffer->next_dispatch;
    if (bytes > QMAT_VK_MAX_ARGUMENT_BYTES)
        memcpy(&next->counters, (const char *) arguments + QMAT_VK_MAX_ARGUMENT_BYTES,
               sizeof next->counters);
    if (strncmp(next->kernel, "attention_", strlen("attention_")) == 0)
        next->scratch = attention_scratch(next->kernel, arguments);
    else if (bytes >= sizeof(struct Arguments))
        next->scratch = ((const struct Arguments *) arguments)->scratch;
}

static void dispatch(struct buffer *buffer, UNUSED uint32_t x, UNUSED uint32_t y, UNUSED uint32_t z)
{
    append(buffer, buffer->next_dispatch);
}

static void copy(struct buffer *buffer, UNUSED uint64_t from, UNUSED uint64_t to,
                 UNUSED uint32_t count, UNUSED const void *regions)
{
    append(buffer, (struct described_command){.kind = DESCRIBED_COPY});
}

static void fill(struct buffer *buffer, uint64_t to, UNUSED uint64_t offset, UNUSED uint64_t bytes,
                 UNUSED uint32_t value)
{
    copy(buffer, 0, to, 0, NULL);
}

static void barrier(struct buffer *buffer, VkPipelineStageFlags src, VkPipelineStageFlags dst,
                    UNUSED VkFlags flags, uint32_t count, const VkMemoryBarrier *barriers,
                    UNUSED uint32_t buffer_count, UNUSED const void *buffers,
                    UNUSED uint32_t image_count, UNUSED const void *images)
{
    struct described_command command = {
        .kind = DESCRIBED_BARRIER, .src_stages = src, .dst_stages = dst};
    for (uint32_t i = 0; i < count; i++) {
        command.src_access |= barriers[i].srcAccessMask;
        command.dst_access |= barriers[i].dstAccessMask;
    }
    append(buffer, command);
}

static VkResult submit(UNUSED VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                       UNUSED uint64_t fence)
{
    if (count != 1 || info->commandBufferCount != 1)
        return VK_ERROR_FEATURE_NOT_PRESENT;
    const struct buffer *buffer = (const struct buffer *) info->pCommandBuffers[0];
    if (described_submitted)
        described_submitted(buffer->commands, buffer->count);
    return VK_SUCCESS;
}

PFN_vkVoidFunction find_command_function(const char *name)
{
    static const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } functions[] = {
        {"vkCreateCommandPool", (PFN_vkVoidFunction) create_pool},
        {"vkDestroyCommandPool", (PFN_vkVoidFunction) destroy_pool},
        {"vkAllocateCommandBuffers", (PFN_vkVoidFunction) allocate},
        {"vkBeginCommandBuffer", (PFN_vkVoidFunction) begin},
        {"vkCmdBindPipeline", (PFN_vkVoidFunction) bind_pipeline},
        {"vkCmdPushConstants", (PFN_vkVoidFunction) push_constants},
        {"vkCmdDispatch", (PFN_vkVoidFunction) dispatch},
        {"vkCmdCopyBuffer", (PFN_vkVoidFunction) copy},
        {"vkCmdFillBuffer", (PFN_vkVoidFunction) fill},
        {"vkCmdPipelineBarrier", (PFN_vkVoidFunction) barrier},
        {"vkQueueSubmit", (PFN_vkVoidFunction) submit},
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(functions[i].name, name) == 0)
            return functions[i].function;
    return NULL;
}
