/* Queries a device's features and limits, applies the user's mask, and collects what to enable. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

/* Polling stops after this long: on longer runs, a late wake-up costs under 1%. */
#define POLL_US 20000

/* Its macro is among the beta headers. */
#define PORTABILITY_SUBSET "VK_KHR_portability_subset"

#define MASK(suffix, low, high, text)                                                 \
    QMAT_PARAMS(qmat_setting, .name = "vulkan." suffix, .help = (text), .min = (low), \
                .max = (high), .at_open = true)

const struct qmat_setting *const vk_settings[] = {
    MASK("fp16", 0, 1, "0 hides arithmetic on halves"),
    MASK("int8", 0, 1, "0 hides arithmetic on 8-bit integers"),
    MASK("integer_dot", 0, 1, "0 hides integer dot products"),
    MASK("coopmat", 0, 1, "0 hides every cooperative matrix extension"),
    MASK("subgroup_size_control", 0, 1, "0 hides the choice of a subgroup size"),
    MASK("denorm_preserve", 0, 1, "0 hides the promise to keep subnormal halves"),
    MASK("shared_bytes", 16384, INT32_MAX, "lowers the limit on shared memory"),
    MASK("max_threads", 128, INT32_MAX, "lowers the limit on the size of a workgroup"),
    MASK("max_groups", 64, INT32_MAX, "lowers the limit on workgroups along each axis"),
    MASK("max_allocation", 1 << 20, INT64_MAX,
         "lowers the limit on a buffer or a piece of weights"),
    MASK("compute_units", 1, 65536, "replaces the number of SMs"),
    MASK("poll_us", 0, 10000000, "how long a wait polls before it sleeps; 0 saves the most power"),
    MASK("counters", 0, 1, "1 lets short stages wait on counters instead of barriers"),
    QMAT_PARAMS(qmat_setting, .name = "vulkan.counter_polls",
                .help = "the polls after which a wait on a counter runs out", .max = 1 << 30),
    QMAT_PARAMS(qmat_setting, .name = "vulkan.counter_fault",
                .help = "for tests: the stage of each list whose wait runs out; 0 for none",
                .max = INT32_MAX),
    MASK("statistics", 0, 1, "1 logs the driver's figures, such as registers, for each kernel"),
    NULL,
};

#define STRUCT(type, TYPE, name) type name = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE}

/* Past its header, a features struct is all VkBool32. */
#define EACH_FEATURE(at, bytes)                                                     \
    for (size_t at = sizeof(VkBaseInStructure); (at) + sizeof(VkBool32) <= (bytes); \
         (at) += sizeof(VkBool32))

static VkStructureType type_of(const void *features)
{
    VkStructureType type;
    memcpy(&type, features, sizeof type);
    return type;
}

static bool unmasked(const qmat_vk *vk, const char *setting)
{
    return qmat_setting_get(vk->info.device, setting, 1) != 0;
}

static uint32_t masked_limit(const qmat_vk *vk, const char *setting, uint32_t limit)
{
    return (uint32_t) MIN(qmat_setting_get(vk->info.device, setting, limit), limit);
}

/* The device's own copy of the name, or NULL. */
static const char *find_extension(const qmat_vk *vk, const char *name)
{
    if (strstr(name, "_cooperative_matrix") && !unmasked(vk, "vulkan.coopmat"))
        return NULL;
    for (uint32_t i = 0; i < vk->extension_count; i++)
        if (strcmp(vk->extensions[i].extensionName, name) == 0)
            return vk->extensions[i].extensionName;
    return NULL;
}

enum qmat_status vk_require_extension(const qmat_vk *vk, const char *name)
{
    if (name && !find_extension(vk, name))
        return FAIL(QMAT_UNSUPPORTED, "the device lacks %s", name);
    return QMAT_OK;
}

enum qmat_status qmat_vk_get_features(const qmat_vk *vk, const char *extension, void *features,
                                      size_t bytes)
{
    TRY(vk_require_extension(vk, extension));
    const VkStructureType type = type_of(features);
    STRUCT(VkPhysicalDeviceFeatures2, FEATURES_2, all);
    all.pNext = features;
    vkGetPhysicalDeviceFeatures2(vk->info.physical, type == all.sType ? features : &all);
    EACH_FEATURE(at, bytes)
    if (vk->host.logical && !vk_host_enabled_feature(vk, type, at))
        memset((uint8_t *) features + at, 0, sizeof(VkBool32));
    return QMAT_OK;
}

enum qmat_status qmat_vk_get_properties(const qmat_vk *vk, const char *extension, void *properties)
{
    TRY(vk_require_extension(vk, extension));
    STRUCT(VkPhysicalDeviceProperties2, PROPERTIES_2, all);
    all.pNext = properties;
    vkGetPhysicalDeviceProperties2(vk->info.physical, &all);
    return QMAT_OK;
}

static enum qmat_status enable_extension(qmat_vk *vk, const char *extension)
{
    TRY(vk_require_extension(vk, extension));
    const char *name = find_extension(vk, extension);
    for (uint32_t i = 0; i < vk->enabled_count; i++)
        if (vk->enabled[i] == name)
            return QMAT_OK;
    REQUIRE(vk->enabled_count < MAX_EXTENSIONS, "plugins ask for over %d extensions",
            MAX_EXTENSIONS);
    vk->enabled[vk->enabled_count++] = name;
    return QMAT_OK;
}

/* Two structs of a type merge by OR. */
static enum qmat_status enable_features(qmat_vk *vk, const void *features, size_t bytes)
{
    REQUIRE(bytes >= sizeof(VkBaseInStructure), "a features struct cannot have %zu bytes", bytes);
    const VkStructureType type = type_of(features);
    VkBaseOutStructure *link = vk->features;
    while (link && link->sType != type)
        link = link->pNext;
    if (!link) {
        link = calloc(1, bytes);
        if (!link)
            return NO_MEMORY();
        *link = (VkBaseOutStructure){type, vk->features};
        vk->features = link;
    }
    EACH_FEATURE(at, bytes)
    {
        VkBool32 wanted;
        memcpy(&wanted, (const uint8_t *) features + at, sizeof wanted);
        if (wanted && vk->host.logical && !vk_host_enabled_feature(vk, type, at))
            return FAIL(QMAT_UNSUPPORTED,
                        "the host has not enabled feature %zu of structure type %d",
                        (at - sizeof *link) / sizeof wanted + 1, (int) type);
        if (wanted)
            memcpy((uint8_t *) link + at, &wanted, sizeof wanted);
    }
    return QMAT_OK;
}

enum qmat_status qmat_vk_enable(qmat_vk *vk, const char *extension, const void *features,
                                size_t bytes)
{
    REQUIRE(!vk->info.logical, "features can only be enabled during request()");
    /* Features that a host enabled need no extension where its version of Vulkan has them. */
    if (extension && !features && vk->host.logical && !vk_host_enabled_extension(vk, extension))
        return FAIL(QMAT_UNSUPPORTED, "the host has not enabled %s", extension);
    if (extension)
        TRY(enable_extension(vk, extension));
    return features ? enable_features(vk, features, bytes) : QMAT_OK;
}

static enum qmat_status inspect_core(qmat_vk *vk)
{
    STRUCT(VkPhysicalDeviceFeatures2, FEATURES_2, has10);
    STRUCT(VkPhysicalDeviceVulkan11Features, VULKAN_1_1_FEATURES, has11);
    STRUCT(VkPhysicalDeviceVulkan12Features, VULKAN_1_2_FEATURES, has12);
    TRY(qmat_vk_get_features(vk, NULL, &has10, sizeof has10));
    TRY(qmat_vk_get_features(vk, NULL, &has11, sizeof has11));
    TRY(qmat_vk_get_features(vk, NULL, &has12, sizeof has12));
    if (!has12.bufferDeviceAddress || !has10.features.shaderInt64)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks the feature %s",
                    has12.bufferDeviceAddress ? "shaderInt64" : "bufferDeviceAddress");
    vk->info.fp16 = has12.shaderFloat16 && unmasked(vk, "vulkan.fp16");
    vk->info.int8 = has12.shaderInt8 && unmasked(vk, "vulkan.int8");
    vk->info.memory_model = has12.vulkanMemoryModel;

    STRUCT(VkPhysicalDeviceFeatures2, FEATURES_2, use10);
    STRUCT(VkPhysicalDeviceVulkan11Features, VULKAN_1_1_FEATURES, use11);
    STRUCT(VkPhysicalDeviceVulkan12Features, VULKAN_1_2_FEATURES, use12);
    use10.features.shaderInt64 = VK_TRUE;
    use11.storageBuffer16BitAccess = has11.storageBuffer16BitAccess;
    use12.bufferDeviceAddress = VK_TRUE;
    use12.shaderFloat16 = vk->info.fp16;
    use12.shaderInt8 = vk->info.int8;
    use12.vulkanMemoryModel = has12.vulkanMemoryModel;
    use12.vulkanMemoryModelDeviceScope = has12.vulkanMemoryModelDeviceScope;
    TRY(enable_features(vk, &use10, sizeof use10));
    TRY(enable_features(vk, &use11, sizeof use11));
    return enable_features(vk, &use12, sizeof use12);
}

static enum qmat_status inspect_limits(qmat_vk *vk)
{
    STRUCT(VkPhysicalDeviceVulkan11Properties, VULKAN_1_1_PROPERTIES, core11);
    STRUCT(VkPhysicalDeviceVulkan12Properties, VULKAN_1_2_PROPERTIES, core12);
    TRY(qmat_vk_get_properties(vk, NULL, &core11));
    TRY(qmat_vk_get_properties(vk, NULL, &core12));
    const VkPhysicalDeviceLimits *limits = &vk->properties.limits;
    struct qmat_vk_info *info = &vk->info;

    info->vendor_id = vk->properties.vendorID;
    info->device_id = vk->properties.deviceID;
    info->driver_id = core12.driverID;
    info->driver_version = vk->properties.driverVersion;
    info->shared_bytes =
        masked_limit(vk, "vulkan.shared_bytes", limits->maxComputeSharedMemorySize);
    info->max_threads = masked_limit(
        vk, "vulkan.max_threads",
        MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]));
    for (size_t i = 0; i < COUNT(info->max_groups); i++)
        info->max_groups[i] =
            masked_limit(vk, "vulkan.max_groups", limits->maxComputeWorkGroupCount[i]);
    info->subgroup_size = info->min_subgroup_size = info->max_subgroup_size = core11.subgroupSize;
    info->max_subgroups = info->max_threads;
    info->subgroup_operations = core11.subgroupSupportedOperations;
    /* Without independence, the mode for halves would have to be that of f32 too. */
    vk->preserves_halves =
        core12.shaderDenormPreserveFloat16 &&
        core12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE &&
        unmasked(vk, "vulkan.denorm_preserve");

    STRUCT(VkPhysicalDeviceMaintenance4Properties, MAINTENANCE_4_PROPERTIES, buffers);
    buffers.maxBufferSize = UINT64_MAX;
    if (vk->api_version >= VK_API_VERSION_1_3 ||
        find_extension(vk, VK_KHR_MAINTENANCE_4_EXTENSION_NAME))
        TRY(qmat_vk_get_properties(vk, NULL, &buffers));
    const uint64_t limit = MIN(core11.maxMemoryAllocationSize, buffers.maxBufferSize);
    vk->max_allocation = (limit / ALIGNMENT - 1) * ALIGNMENT;
    return QMAT_OK;
}

static enum qmat_status inspect_subgroup_sizes(qmat_vk *vk)
{
    const char *name = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
    STRUCT(VkPhysicalDeviceSubgroupSizeControlFeatures, SUBGROUP_SIZE_CONTROL_FEATURES, has);
    STRUCT(VkPhysicalDeviceSubgroupSizeControlProperties, SUBGROUP_SIZE_CONTROL_PROPERTIES, sizes);
    if (!find_extension(vk, name))
        return QMAT_OK;
    TRY(qmat_vk_get_features(vk, name, &has, sizeof has));
    TRY(qmat_vk_get_properties(vk, name, &sizes));
    vk->info.min_subgroup_size = sizes.minSubgroupSize;
    vk->info.max_subgroup_size = sizes.maxSubgroupSize;
    vk->info.max_subgroups = sizes.maxComputeWorkgroupSubgroups;
    vk->info.subgroup_size_control =
        has.subgroupSizeControl && has.computeFullSubgroups &&
        sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
        unmasked(vk, "vulkan.subgroup_size_control");
    return vk->info.subgroup_size_control ? qmat_vk_enable(vk, name, &has, sizeof has) : QMAT_OK;
}

static enum qmat_status inspect_integer_dot(qmat_vk *vk)
{
    const char *name = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
    STRUCT(VkPhysicalDeviceShaderIntegerDotProductFeatures, SHADER_INTEGER_DOT_PRODUCT_FEATURES,
           has);
    STRUCT(VkPhysicalDeviceShaderIntegerDotProductProperties, SHADER_INTEGER_DOT_PRODUCT_PROPERTIES,
           speed);
    if (!find_extension(vk, name) || !unmasked(vk, "vulkan.integer_dot"))
        return QMAT_OK;
    TRY(qmat_vk_get_features(vk, name, &has, sizeof has));
    TRY(qmat_vk_get_properties(vk, name, &speed));
    vk->info.integer_dot = has.shaderIntegerDotProduct;
    vk->info.integer_dot_fast =
        vk->info.integer_dot && speed.integerDotProduct4x8BitPackedSignedAccelerated;
    return qmat_vk_enable(vk, name, &has, sizeof has);
}

/* Core Vulkan does not report the SM count, so ask the vendors' extensions. A struct that the
 * device does not support stays zero. */
static uint32_t count_compute_units(const qmat_vk *vk)
{
    STRUCT(VkPhysicalDeviceShaderSMBuiltinsPropertiesNV, SHADER_SM_BUILTINS_PROPERTIES_NV, nvidia);
    STRUCT(VkPhysicalDeviceShaderCoreProperties2AMD, SHADER_CORE_PROPERTIES_2_AMD, amd);
    (void) qmat_vk_get_properties(vk, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, &nvidia);
    (void) qmat_vk_get_properties(vk, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME, &amd);
    return (uint32_t) qmat_setting_get(vk->info.device, "vulkan.compute_units",
                                       MAX(nvidia.shaderSMCount, amd.activeComputeUnitCount));
}

static enum qmat_status inspect_statistics(qmat_vk *vk)
{
    STRUCT(VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR,
           PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, use);
    use.pipelineExecutableInfo = VK_TRUE;
    vk->statistics = qmat_setting_get(vk->info.device, "vulkan.statistics", 0);
    if (!vk->statistics)
        return QMAT_OK;
    return qmat_vk_enable(vk, VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME, &use,
                          sizeof use);
}

/* Only poll on a discrete GPU. Other devices share a power budget, or the cores themselves, with
 * the polling thread. */
static uint64_t choose_poll_ns(const qmat_vk *vk)
{
    const bool discrete = vk->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    const int64_t us = qmat_setting_get(vk->info.device, "vulkan.poll_us", discrete ? POLL_US : 0);
    return (uint64_t) us * 1000;
}

enum qmat_status vk_inspect(qmat_vk *vk)
{
    VkPhysicalDevice physical = vk->info.physical;
    vkGetPhysicalDeviceProperties(physical, &vk->properties);
    vkGetPhysicalDeviceMemoryProperties(physical, &vk->memory_types);
    if (vk->properties.apiVersion < VK_API_VERSION_1_2)
        return FAIL(QMAT_UNSUPPORTED, "the driver has Vulkan 1.%u, and qmat needs 1.2",
                    VK_API_VERSION_MINOR(vk->properties.apiVersion));

    VK_TRY(vkEnumerateDeviceExtensionProperties, physical, NULL, &vk->extension_count, NULL);
    vk->extensions = calloc(vk->extension_count + 1, sizeof *vk->extensions);
    if (!vk->extensions)
        return NO_MEMORY();
    VK_TRY(vkEnumerateDeviceExtensionProperties, physical, NULL, &vk->extension_count,
           vk->extensions);

    /* A device that lists it must have it enabled. What it leaves out is about graphics. */
    if (find_extension(vk, PORTABILITY_SUBSET))
        TRY(enable_extension(vk, PORTABILITY_SUBSET));
    vk->api_version =
        MIN(vk->properties.apiVersion, vk->host.logical ? vk_host_api_version(vk) : API_VERSION);
    vk->info.compute_units = count_compute_units(vk);
    vk->poll_ns = choose_poll_ns(vk);
    TRY(inspect_core(vk));
    TRY(inspect_limits(vk));
    TRY(inspect_subgroup_sizes(vk));
    TRY(inspect_integer_dot(vk));
    return inspect_statistics(vk);
}

const struct qmat_vk_info *qmat_vk_get_info(const qmat_vk *vk)
{
    return &vk->info;
}

uint32_t qmat_vk_get_api_version(const qmat_vk *vk)
{
    return vk->api_version;
}

bool qmat_vk_preserves_halves(const qmat_vk *vk)
{
    return vk->preserves_halves;
}
