/* A Vulkan driver with the GPUs of devices.c, which compiles nothing and runs nothing. For each
 * pipeline it prints what was asked for, and refuses what the GPU could not do. Its command buffers
 * are in commands.c. */
#include "commands.h"
#include "devices.h"
#include "record.h"

#include "shaders/mul_mat/interface.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <vulkan/vk_icd.h>

#define EXPORTED __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))
#define MAX_DEVICES 16

#define CONSTANT_ID(id, name) name = (id),
#define CONSTANT_NAME(id, name) [id] = #name,
enum {
    FOR_EACH_CONSTANT(CONSTANT_ID) CONSTANT_COUNT
};
static const char *const constant_names[] = {FOR_EACH_CONSTANT(CONSTANT_NAME)};

/* Any handle that the loader dispatches on. It writes to the first member. */
struct object {
    VK_LOADER_DATA loader;
    const struct described *gpu;
};

/* An instance with its GPUs, or a device with its queue. */
struct family {
    struct object self, members[MAX_DEVICES];
};

static const struct described *gpu_of(const void *handle)
{
    return ((const struct object *) handle)->gpu;
}

static void *member_of(void *handle, uint32_t index, const struct described *gpu)
{
    struct object *member = &((struct family *) handle)->members[index];
    if (!member->gpu)
        *member = (struct object){{ICD_LOADER_MAGIC}, gpu};
    return member;
}

static VkResult create_family(const struct described *gpu, void **handle)
{
    struct family *family = *handle = calloc(1, sizeof *family);
    if (!family)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    family->self = (struct object){{ICD_LOADER_MAGIC}, gpu};
    return VK_SUCCESS;
}

static VkResult give_list(const void *items, uint32_t count, size_t size, uint32_t *room, void *to)
{
    *room = to ? MIN(*room, count) : count;
    if (to && *room)
        memcpy(to, items, *room * size);
    return *room < count ? VK_INCOMPLETE : VK_SUCCESS;
}

/* The instance */

static VkResult create_instance(UNUSED const void *info, UNUSED const void *allocator,
                                void **handle)
{
    return create_family(NULL, handle);
}

static VkResult get_version(uint32_t *version)
{
    *version = VK_API_VERSION_1_3;
    return VK_SUCCESS;
}

static VkResult list_instance_extensions(UNUSED const char *layer, uint32_t *count, UNUSED void *to)
{
    *count = 0;
    return VK_SUCCESS;
}

static VkResult list_devices(VkInstance instance, uint32_t *count, VkPhysicalDevice *to)
{
    VkPhysicalDevice all[MAX_DEVICES];
    for (uint32_t i = 0; i < described_count; i++)
        all[i] = member_of(instance, i, &described_devices[i]);
    return give_list((void *) all, described_count, sizeof(VkPhysicalDevice), count, (void *) to);
}

static VkResult list_extensions(VkPhysicalDevice physical, UNUSED const char *layer,
                                uint32_t *count, VkExtensionProperties *to)
{
    VkExtensionProperties all[MAX_DESCRIBED_EXTENSIONS];
    return give_list(all, describe_extensions(gpu_of(physical), all), sizeof *all, count, to);
}

static VkResult list_matrices(VkPhysicalDevice physical, uint32_t *count,
                              VkCooperativeMatrixPropertiesKHR *to)
{
    VkCooperativeMatrixPropertiesKHR all[MAX_MATRIX_SHAPES];
    const struct matrix_shape *shapes = gpu_of(physical)->matrices;
    uint32_t i = 0;
    for (; i < MAX_MATRIX_SHAPES && shapes[i].m; i++)
        all[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR,
            .MSize = shapes[i].m,
            .NSize = shapes[i].n,
            .KSize = shapes[i].k,
            .AType = VK_COMPONENT_TYPE_FLOAT16_KHR,
            .BType = VK_COMPONENT_TYPE_FLOAT16_KHR,
            .CType = VK_COMPONENT_TYPE_FLOAT32_KHR,
            .ResultType = VK_COMPONENT_TYPE_FLOAT32_KHR,
            .scope = VK_SCOPE_SUBGROUP_KHR};
    return give_list(all, i, sizeof *all, count, to);
}

static void list_queues(UNUSED VkPhysicalDevice physical, uint32_t *count, void *to)
{
    const VkQueueFamilyProperties family = {.queueFlags = VK_QUEUE_COMPUTE_BIT, .queueCount = 1};
    give_list(&family, 1, sizeof family, count, to);
}

static void get_features(VkPhysicalDevice physical, VkPhysicalDeviceFeatures *features)
{
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    describe_features(gpu_of(physical), (VkBaseOutStructure *) &all);
    *features = all.features;
}

static void get_chained_features(VkPhysicalDevice physical, VkBaseOutStructure *link)
{
    for (; link; link = link->pNext)
        describe_features(gpu_of(physical), link);
}

static void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties)
{
    describe_device(gpu_of(physical), properties);
}

static void get_chained_properties(VkPhysicalDevice physical, VkBaseOutStructure *link)
{
    for (; link; link = link->pNext)
        describe_properties(gpu_of(physical), link);
}

static void get_memory(UNUSED VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory)
{
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 1,
        .memoryTypes = {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                             VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                         0}},
        .memoryHeapCount = 1,
        .memoryHeaps = {{UINT64_C(4) << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
}

/* The device */

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              UNUSED const void *allocator, void **handle)
{
    bool portability = false;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        portability |= strcmp(info->ppEnabledExtensionNames[i], PORTABILITY_SUBSET) == 0;
    if (portability != gpu_of(physical)->portability)
        return VK_ERROR_INITIALIZATION_FAILED;
    return create_family(gpu_of(physical), handle);
}

static void get_queue(VkDevice device, UNUSED uint32_t family, UNUSED uint32_t index,
                      VkQueue *queue)
{
    *queue = member_of(device, 0, gpu_of(device));
}

/* A buffer's handle is its size, and memory is only taken when it is mapped. */
struct memory {
    VkDeviceSize bytes;
    void *mapped;
};

static VkResult create_buffer(VkDevice device, const VkBufferCreateInfo *info,
                              UNUSED const void *allocator, uint64_t *buffer)
{
    const uint64_t limit = gpu_of(device)->max_buffer;
    *buffer = info->size;
    return limit && info->size > limit ? VK_ERROR_UNKNOWN : VK_SUCCESS;
}

static void get_needs(UNUSED VkDevice device, uint64_t buffer, VkMemoryRequirements *needs)
{
    *needs = (VkMemoryRequirements){.size = buffer, .alignment = 1, .memoryTypeBits = 1};
}

/* qmat asks once for each buffer, so every call can give a new address. */
static VkDeviceAddress get_address(UNUSED VkDevice device, UNUSED const void *info)
{
    static _Atomic uint64_t buffers;
    return (atomic_fetch_add(&buffers, 1) + 1) << 32;
}

static VkResult allocate(UNUSED VkDevice device, const VkMemoryAllocateInfo *info,
                         UNUSED const void *allocator, struct memory **memory)
{
    *memory = calloc(1, sizeof **memory);
    if (!*memory)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    (*memory)->bytes = info->allocationSize;
    return VK_SUCCESS;
}

static VkResult map(UNUSED VkDevice device, struct memory *memory, UNUSED VkDeviceSize offset,
                    UNUSED VkDeviceSize bytes, UNUSED VkFlags flags, void **mapped)
{
    *mapped = memory->mapped = calloc(1, memory->bytes);
    return *mapped ? VK_SUCCESS : VK_ERROR_MEMORY_MAP_FAILED;
}

static void free_memory(UNUSED VkDevice device, struct memory *memory, UNUSED const void *allocator)
{
    if (memory)
        free(memory->mapped);
    free(memory);
}

/* Pipelines. A module's handle is 1, plus the capabilities below that its code declares. A
 * pipeline's is its kernel's name. */

enum capability {
    NEEDS_FP16 = 2,
    NEEDS_MATRICES = 4,
};

static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              UNUSED const void *allocator, uint64_t *module)
{
    if (gpu_of(device)->vulkan_1_2 && info->pCode[1] > 0x10500)
        return VK_ERROR_UNKNOWN;
    /* From the SPIR-V specification: OpCapability, Float16 and CooperativeMatrixKHR. */
    *module = 1;
    for (const uint32_t *word = info->pCode + 5; word[0] == (2 << 16 | 17); word += 2)
        *module |= word[1] == 9 ? NEEDS_FP16 : word[1] == 6022 ? NEEDS_MATRICES : 0;
    return VK_SUCCESS;
}

static bool can_run(const struct described *gpu, uint64_t module, uint32_t subgroup,
                    const uint32_t *constant)
{
    bool has_shape = constant[MMA_M] == 0 && gpu->coopmat2;
    for (const struct matrix_shape *s = gpu->matrices; s < gpu->matrices + MAX_MATRIX_SHAPES; s++)
        has_shape |=
            s->m && s->m == constant[MMA_M] && s->n == constant[MMA_N] && s->k == constant[MMA_K];
    if ((module & NEEDS_FP16 && !gpu->fp16) || (module & NEEDS_MATRICES && !has_shape))
        return false;
    const uint32_t threads = constant[THREADS];
    return threads <= 1024 &&
           (!subgroup || (subgroup >= gpu->min_subgroup && subgroup <= gpu->max_subgroup &&
                          threads % subgroup == 0 && threads / subgroup <= gpu->max_subgroups));
}

static VkResult create_pipeline(VkDevice device, UNUSED uint64_t cache, UNUSED uint32_t count,
                                const VkComputePipelineCreateInfo *info,
                                UNUSED const void *allocator, char **pipeline)
{
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *required = info->stage.pNext;
    const uint32_t subgroup = required ? required->requiredSubgroupSize : 0;
    /* Kernels other than those of mul_mat have constants of their own, but for the first. The
     * runtime adds one to all. */
    const VkSpecializationInfo *given = info->stage.pSpecializationInfo;
    const size_t known = given->mapEntryCount == CONSTANT_COUNT + 1 ? CONSTANT_COUNT : 1;
    uint32_t constant[CONSTANT_COUNT] = {0};
    memcpy(constant, given->pData, known * sizeof *constant);
    const char *name = described_kernel ? described_kernel() : "";
    flockfile(stdout);
    printf("kernel %s: required=%u", name, subgroup);
    for (size_t i = 0; i < known; i++)
        printf(" %s=%u", constant_names[i], constant[i]);
    puts(" ");
    funlockfile(stdout);
    *pipeline = NULL;
    if (!can_run(gpu_of(device), (uint64_t) info->stage.module, subgroup, constant))
        return VK_ERROR_FEATURE_NOT_PRESENT;
    *pipeline = strdup(name);
    return *pipeline ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

static void destroy_pipeline(UNUSED VkDevice device, char *pipeline, UNUSED const void *allocator)
{
    free(pipeline);
}

/* The rest */

static VkResult create_other(UNUSED VkDevice device, UNUSED const void *info,
                             UNUSED const void *allocator, uint64_t *handle)
{
    *handle = 1;
    return VK_SUCCESS;
}

static void destroy_family(void *handle, UNUSED const void *allocator)
{
    free(handle);
}

static VkResult do_nothing(void)
{
    return VK_SUCCESS;
}

static PFN_vkVoidFunction find(UNUSED void *handle, const char *name)
{
#define SERVE(pattern, function)                 \
    {                                            \
        pattern, (PFN_vkVoidFunction) (function) \
    }
    static const struct {
        const char *pattern;
        PFN_vkVoidFunction function;
    } functions[] = {
        SERVE("vkGet*ProcAddr", find),
        SERVE("vkCreateInstance", create_instance),
        SERVE("vkEnumerateInstanceVersion", get_version),
        SERVE("vkEnumerateInstanceExtensionProperties", list_instance_extensions),
        SERVE("vkEnumeratePhysicalDevices", list_devices),
        SERVE("vkEnumerateDeviceExtensionProperties", list_extensions),
        SERVE("vkEnumerate*", NULL),
        SERVE("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR", list_matrices),
        SERVE("vkGetPhysicalDeviceQueueFamilyProperties", list_queues),
        SERVE("vkGetPhysicalDeviceFeatures", get_features),
        SERVE("vkGetPhysicalDeviceFeatures2", get_chained_features),
        SERVE("vkGetPhysicalDeviceProperties", get_properties),
        SERVE("vkGetPhysicalDeviceProperties2", get_chained_properties),
        SERVE("vkGetPhysicalDeviceMemoryProperties", get_memory),
        SERVE("vkCreateDevice", create_device),
        SERVE("vkGetDeviceQueue", get_queue),
        SERVE("vkCreateBuffer", create_buffer),
        SERVE("vkGetBufferMemoryRequirements", get_needs),
        SERVE("vkGetBufferDeviceAddress", get_address),
        SERVE("vkAllocateMemory", allocate),
        SERVE("vkMapMemory", map),
        SERVE("vkFreeMemory", free_memory),
        SERVE("vkCreateShaderModule", create_module),
        SERVE("vkCreateComputePipelines", create_pipeline),
        SERVE("vkDestroyPipeline", destroy_pipeline),
        SERVE("vkCreate*", create_other),
        SERVE("vkDestroyInstance", destroy_family),
        SERVE("vkDestroyDevice", destroy_family),
        SERVE("vk_icd*", NULL),
        SERVE("*", do_nothing),
    };
    const PFN_vkVoidFunction command_function = find_command_function(name);
    if (command_function)
        return command_function;
    size_t i = 0;
    while (fnmatch(functions[i].pattern, name, 0) != 0)
        i++;
    return functions[i].function;
}

EXPORTED VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version)
{
    *version = MIN(*version, 5);
    return VK_SUCCESS;
}

EXPORTED PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name)
{
    return find(instance, name);
}

EXPORTED PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance, const char *name)
{
    return fnmatch("vkGetPhysicalDevice*", name, 0) == 0 ? find(instance, name) : NULL;
}
