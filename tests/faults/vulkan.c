/* Every Vulkan call that can fail does. The program stands between libqmat-vulkan and the loader.
 */
#include "interpose.h"
#include "session.h"
#include "tests/support/tap.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

/* These faults cost a session for each site, so the stack is cut short: after the line in qmat that
 * called the driver, and at about the runtime's entry points. */
#define ERROR_FRAMES 4
#define LOSS_FRAMES 7

/* What a failed call leaves in a handle is undefined. */
static char garbage;

static atomic_long live_objects, misuses;
static atomic_bool device_lost;
static atomic_uint waits_until_done;
static bool most_workgroups;

static size_t loose_objects(void)
{
    size_t loose = (size_t) (live_objects != 0) + (size_t) misuses;
    live_objects = misuses = 0;
    device_lost = false;
    return loose;
}

__attribute__((noinline)) static VkResult fault_in(const char *function)
{
    if (site_fails(DRIVER_MEMORY, function))
        return sites_failed() % 2 ? VK_ERROR_OUT_OF_HOST_MEMORY : VK_ERROR_OUT_OF_DEVICE_MEMORY;
    return site_fails(DRIVER_ERROR, function) ? VK_ERROR_UNKNOWN : VK_SUCCESS;
}

/* For the calls that report a lost device, as all of them do from then on. */
static VkResult fault_or_loss_in(const char *function)
{
    if (!device_lost && site_fails(DEVICE_LOSS, function))
        device_lost = true;
    return device_lost ? VK_ERROR_DEVICE_LOST : fault_in(function);
}

static bool may_destroy(const void *handle, const char *function)
{
    if (handle == &garbage) {
        printf("# %s got the handle that a failed call left\n", function);
        misuses++;
        return false;
    }
    live_objects -= handle != NULL;
    return true;
}

/* The macros' arguments are types and lists. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */

#define FALLIBLE(function, parameters, arguments)        \
    INTERPOSED VkResult function parameters              \
    {                                                    \
        VkResult fault = fault_in(#function);            \
        return fault ? fault : REAL(function) arguments; \
    }

#define CREATOR(function, parameters, arguments)             \
    INTERPOSED VkResult function parameters                  \
    {                                                        \
        *made = (void *) &garbage;                           \
        VkResult result = fault_in(#function);               \
        result = result ? result : REAL(function) arguments; \
        live_objects += result == VK_SUCCESS;                \
        return result;                                       \
    }

#define DESTROYER(function, parameters, arguments) \
    INTERPOSED void function parameters            \
    {                                              \
        if (may_destroy(handle, #function))        \
            REAL(function) arguments;              \
    }

#define HEAP const VkAllocationCallbacks *heap

#define OBJECT(create, destroy, Info, Handle)                                \
    CREATOR(create, (VkDevice device, const Info *info, HEAP, Handle *made), \
            (device, info, heap, made))                                      \
    DESTROYER(destroy, (VkDevice device, Handle handle, HEAP), (device, handle, heap))

/* clang-format off */
OBJECT(vkAllocateMemory, vkFreeMemory, VkMemoryAllocateInfo, VkDeviceMemory)
OBJECT(vkCreateBuffer, vkDestroyBuffer, VkBufferCreateInfo, VkBuffer)
OBJECT(vkCreateCommandPool, vkDestroyCommandPool, VkCommandPoolCreateInfo, VkCommandPool)
OBJECT(vkCreateFence, vkDestroyFence, VkFenceCreateInfo, VkFence)
OBJECT(vkCreatePipelineCache, vkDestroyPipelineCache, VkPipelineCacheCreateInfo, VkPipelineCache)
OBJECT(vkCreatePipelineLayout, vkDestroyPipelineLayout, VkPipelineLayoutCreateInfo,
       VkPipelineLayout)
OBJECT(vkCreateQueryPool, vkDestroyQueryPool, VkQueryPoolCreateInfo, VkQueryPool)
OBJECT(vkCreateShaderModule, vkDestroyShaderModule, VkShaderModuleCreateInfo, VkShaderModule)

CREATOR(vkCreateInstance, (const VkInstanceCreateInfo *info, HEAP, VkInstance *made),
        (info, heap, made))
DESTROYER(vkDestroyInstance, (VkInstance handle, HEAP), (handle, heap))
CREATOR(vkCreateDevice,
        (VkPhysicalDevice physical, const VkDeviceCreateInfo *info, HEAP, VkDevice *made),
        (physical, info, heap, made))
DESTROYER(vkDestroyDevice, (VkDevice handle, HEAP), (handle, heap))
DESTROYER(vkDestroyPipeline, (VkDevice device, VkPipeline handle, HEAP), (device, handle, heap))

FALLIBLE(vkEnumeratePhysicalDevices, (VkInstance instance, uint32_t *count, VkPhysicalDevice *all),
         (instance, count, all))
FALLIBLE(vkEnumerateDeviceExtensionProperties,
         (VkPhysicalDevice physical, const char *layer, uint32_t *count,
          VkExtensionProperties *all),
         (physical, layer, count, all))
FALLIBLE(vkBindBufferMemory,
         (VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset),
         (device, buffer, memory, offset))
FALLIBLE(vkMapMemory,
         (VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
          VkMemoryMapFlags flags, void **data),
         (device, memory, offset, size, flags, data))
FALLIBLE(vkGetPipelineCacheData, (VkDevice device, VkPipelineCache cache, size_t *size, void *data),
         (device, cache, size, data))
FALLIBLE(vkAllocateCommandBuffers,
         (VkDevice device, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *buffers),
         (device, info, buffers))
FALLIBLE(vkResetCommandPool, (VkDevice device, VkCommandPool pool, VkCommandPoolResetFlags flags),
         (device, pool, flags))
FALLIBLE(vkBeginCommandBuffer, (VkCommandBuffer buffer, const VkCommandBufferBeginInfo *info),
         (buffer, info))
FALLIBLE(vkEndCommandBuffer, (VkCommandBuffer buffer), (buffer))
FALLIBLE(vkResetFences, (VkDevice device, uint32_t count, const VkFence *fences),
         (device, count, fences))
/* clang-format on */

INTERPOSED VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                             const VkComputePipelineCreateInfo *info, HEAP,
                                             VkPipeline *made)
{
    *made = VK_NULL_HANDLE; /* as this call alone promises */
    VkResult result = fault_in(__func__);
    result =
        result ? result : REAL(vkCreateComputePipelines)(device, cache, count, info, heap, made);
    live_objects += result == VK_SUCCESS;
    return result;
}

INTERPOSED VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                                  VkFence fence)
{
    VkResult fault = fault_or_loss_in(__func__);
    return fault ? fault : REAL(vkQueueSubmit)(queue, count, info, fence);
}

INTERPOSED VkResult vkWaitForFences(VkDevice device, uint32_t count, const VkFence *fences,
                                    VkBool32 all, uint64_t timeout)
{
    if (timeout != UINT64_MAX && waits_until_done > 0) {
        waits_until_done--;
        return VK_TIMEOUT;
    }
    VkResult fault = fault_or_loss_in(__func__);
    /* The work of a lost device has ended. After any other failure it goes on. */
    if (fault == VK_ERROR_DEVICE_LOST)
        REAL(vkWaitForFences)(device, count, fences, all, UINT64_MAX);
    return fault ? fault : REAL(vkWaitForFences)(device, count, fences, all, timeout);
}

INTERPOSED VkResult vkGetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first,
                                          uint32_t count, size_t size, void *data,
                                          VkDeviceSize stride, VkQueryResultFlags flags)
{
    VkResult fault = fault_or_loss_in(__func__);
    return fault
               ? fault
               : REAL(vkGetQueryPoolResults)(device, pool, first, count, size, data, stride, flags);
}

static void raise_limits(VkPhysicalDeviceLimits *limits)
{
    for (size_t axis = 0; most_workgroups && axis < 3; axis++)
        limits->maxComputeWorkGroupCount[axis] = UINT32_MAX;
}

INTERPOSED void vkGetPhysicalDeviceProperties(VkPhysicalDevice physical,
                                              VkPhysicalDeviceProperties *properties)
{
    REAL(vkGetPhysicalDeviceProperties)(physical, properties);
    raise_limits(&properties->limits);
}

INTERPOSED void vkGetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                               VkPhysicalDeviceProperties2 *properties)
{
    REAL(vkGetPhysicalDeviceProperties2)(physical, properties);
    raise_limits(&properties->properties.limits);
}

/* NOLINTEND(bugprone-macro-parentheses) */

static bool has_resumed;

static void note_resumption(void *data, enum qmat_log_level level, const char *message)
{
    (void) data, (void) level;
    if (strstr(message, "a list resumes with barriers"))
        has_resumed = true;
}

/* With an argument, only memory runs out. */
int main(int argc, char **argv)
{
    (void) argv;
    /* A call of its own keeps the loader among the program's libraries. */
    vkEnumerateInstanceVersion(&(uint32_t){0});
    const struct target target = {
        .has_layer_ops = true,
        .plugin = "vulkan-generic-simt",
        .settings =
            "core.max_work=18,vulkan.max_allocation=1048576,mat_vec.tile_n=1,simt.tile_n=16,"
            "vulkan.counters=1,vulkan.counter_polls=9,vulkan.counter_fault=3",
        .loose_objects = loose_objects,
        .log = note_resumption,
    };
    waits_until_done = 3;
    session_test_sound(&target, "a session without faults");
    tap_ok(waits_until_done == 0, "a wait that timed out was taken up again");
    tap_ok(has_resumed, "and so was a list whose wait on a counter ran out");
    most_workgroups = true;
    session_test_sound(&target, "a device that reports 2^32 - 1 workgroups");
    most_workgroups = false;

    session_test_faults(&target, HOST_MEMORY, WHOLE_STACK, QMAT_NO_MEMORY, "host memory runs out");
    session_test_faults(&target, DRIVER_MEMORY, WHOLE_STACK, QMAT_NO_MEMORY,
                        "the driver runs out of memory");
    if (argc > 1)
        return tap_done();
    session_test_faults(&target, DRIVER_ERROR, ERROR_FRAMES, QMAT_FAILED, "the driver fails");
    session_test_faults(&target, DEVICE_LOSS,
                        getenv("QMAT_TEST_THOROUGH") ? WHOLE_STACK : LOSS_FRAMES, QMAT_DEVICE_LOST,
                        "the device is lost");
    return tap_done();
}
