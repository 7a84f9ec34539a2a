/* The figures are typical of each GPU's driver, and were not read from the hardware. */
#include "devices.h"

#include <stdio.h>

#define AMD 0x1002
#define APPLE 0x106b
#define NVIDIA 0x10de
#define INTEL 0x8086

#define ANV .vendor = INTEL, .driver = VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, .fp16 = true
#define INTEL_WINDOWS(build)                                           \
    .vendor = INTEL, .driver = VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS, \
    .driver_version = 101 << 14 | (build), .fp16 = true, .shared_bytes = 49152
#define RADV .vendor = AMD, .driver = VK_DRIVER_ID_MESA_RADV, .shared_bytes = 65536
#define GEFORCE                                                                         \
    .vendor = NVIDIA, .driver = VK_DRIVER_ID_NVIDIA_PROPRIETARY, .shared_bytes = 49152, \
    SUBGROUPS(32, 32, 32), .fast_dot = true
#define H100(release)                                                                  \
    GEFORCE, .id = 0x2330, .driver_version = (release##U) << 22, .compute_units = 132, \
             .fp16 = true, .coopmat2 = true, .matrices = {{16, 8, 16}}
#define SUBGROUPS(least, most, count) \
    .min_subgroup = (least), .max_subgroup = (most), .max_subgroups = (count)
#define XE SUBGROUPS(8, 32, 64), .fast_dot = true, .matrices = {{8, 8, 16}}
#define XE2 SUBGROUPS(16, 32, 64), .fast_dot = true, .matrices = {{8, 16, 16}}

const struct described described_devices[] = {
    {"Intel(R) Arc(tm) A770 Graphics (DG2)", ANV, XE, .shared_bytes = 65536},
    {"Intel(R) Arc(tm) B580 Graphics (BMG G21)", ANV, XE2, .shared_bytes = 131072},
    {"Intel(R) Arc(TM) B570 with driver 101.8859", INTEL_WINDOWS(8859), XE2},
    {"Intel(R) Arc(TM) B570 with driver 101.8860", INTEL_WINDOWS(8860), XE2},
    {"Intel(R) Arc(tm) 140T (ARL)", ANV, XE, .shared_bytes = 32768, .integrated = true},
    {"Intel(R) UHD Graphics 620 (KBL GT2)", ANV, SUBGROUPS(8, 32, 56), .shared_bytes = 65536,
     .integrated = true},
    {"AMD Radeon RX 470 Graphics (RADV POLARIS10)", RADV, SUBGROUPS(64, 64, 16),
     .compute_units = 32},
    {"AMD Radeon RX 7900 XTX (RADV NAVI31)", RADV, SUBGROUPS(32, 64, 32), .compute_units = 96,
     .fp16 = true, .fast_dot = true, .mixed_dot = true, .matrices = {{16, 16, 16}}},
    {"AMD Radeon RX 6800 with emulated matrices", RADV, SUBGROUPS(32, 64, 32), .compute_units = 60,
     .fp16 = true, .fast_dot = true, .matrices = {{16, 16, 16}}},
    {"NVIDIA Tesla T4 without coopmat2", GEFORCE, .compute_units = 40, .fp16 = true,
     .matrices = {{16, 8, 16}}},
    {"NVIDIA GeForce RTX 3070", GEFORCE, .compute_units = 46, .fp16 = true, .coopmat2 = true,
     .matrices = {{16, 16, 16}, {16, 8, 16}, {16, 8, 8}}},
    {"NVIDIA H100 with driver 580", H100(580)},
    {"NVIDIA H100 with driver 590", H100(590)},
    {"NVIDIA GeForce GTX 1080", GEFORCE, .compute_units = 20},
    {"NVIDIA GeForce RTX 2060 under Vulkan 1.2", GEFORCE, .compute_units = 30, .fp16 = true,
     .coopmat2 = true, .matrices = {{16, 8, 16}}, .vulkan_1_2 = true},
    {"Apple M2", .vendor = APPLE, .driver = VK_DRIVER_ID_MOLTENVK, SUBGROUPS(32, 32, 32),
     .shared_bytes = 32768, .max_buffer = 1 << 30, .integrated = true, .fp16 = true,
     .portability = true},
};

const uint32_t described_count = sizeof described_devices / sizeof *described_devices;

#define IS(TYPE) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE
#define AS(Type) ((VkPhysicalDevice##Type *) link)

void describe_features(const struct described *gpu, VkBaseOutStructure *link)
{
    switch (link->sType) {
    case IS(FEATURES_2):
        AS(Features2)->features = (VkPhysicalDeviceFeatures){.shaderInt64 = VK_TRUE};
        break;
    case IS(VULKAN_1_1_FEATURES):
        AS(Vulkan11Features)->storageBuffer16BitAccess = VK_TRUE;
        break;
    case IS(VULKAN_1_2_FEATURES):
        AS(Vulkan12Features)->bufferDeviceAddress = VK_TRUE;
        AS(Vulkan12Features)->vulkanMemoryModel = VK_TRUE;
        AS(Vulkan12Features)->shaderInt8 = VK_TRUE;
        AS(Vulkan12Features)->shaderFloat16 = gpu->fp16;
        break;
    case IS(MAINTENANCE_4_FEATURES):
        AS(Maintenance4Features)->maintenance4 = VK_TRUE;
        break;
    case IS(SUBGROUP_SIZE_CONTROL_FEATURES):
        AS(SubgroupSizeControlFeatures)->subgroupSizeControl = VK_TRUE;
        AS(SubgroupSizeControlFeatures)->computeFullSubgroups = VK_TRUE;
        break;
    case IS(SHADER_INTEGER_DOT_PRODUCT_FEATURES):
        AS(ShaderIntegerDotProductFeatures)->shaderIntegerDotProduct = VK_TRUE;
        break;
    case IS(COOPERATIVE_MATRIX_FEATURES_KHR):
        AS(CooperativeMatrixFeaturesKHR)->cooperativeMatrix = gpu->matrices[0].m != 0;
        break;
    case IS(COOPERATIVE_MATRIX_2_FEATURES_NV):
        AS(CooperativeMatrix2FeaturesNV)->cooperativeMatrixWorkgroupScope = gpu->coopmat2;
        AS(CooperativeMatrix2FeaturesNV)->cooperativeMatrixFlexibleDimensions = gpu->coopmat2;
        AS(CooperativeMatrix2FeaturesNV)->cooperativeMatrixTensorAddressing = gpu->coopmat2;
        AS(CooperativeMatrix2FeaturesNV)->cooperativeMatrixPerElementOperations = gpu->coopmat2;
        break;
    default:
        break;
    }
}

void describe_device(const struct described *gpu, VkPhysicalDeviceProperties *properties)
{
    *properties = (VkPhysicalDeviceProperties){
        .apiVersion = gpu->vulkan_1_2 ? VK_API_VERSION_1_2 : VK_API_VERSION_1_3,
        .driverVersion = gpu->driver_version,
        .vendorID = gpu->vendor,
        .deviceID = gpu->id,
        .deviceType = gpu->integrated ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
                                      : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
        .limits = {.maxComputeSharedMemorySize = gpu->shared_bytes,
                   .maxComputeWorkGroupCount = {65535, 65535, 65535},
                   .maxComputeWorkGroupInvocations = 1024,
                   .maxComputeWorkGroupSize = {1024, 1024, 64},
                   .maxPushConstantsSize = gpu->vendor == NVIDIA ? 256 : 128,
                   .timestampPeriod = 1},
    };
    (void) snprintf(properties->deviceName, sizeof properties->deviceName, "%s", gpu->name);
}

void describe_properties(const struct described *gpu, VkBaseOutStructure *link)
{
    switch (link->sType) {
    case IS(PROPERTIES_2):
        describe_device(gpu, &AS(Properties2)->properties);
        break;
    case IS(VULKAN_1_1_PROPERTIES):
        AS(Vulkan11Properties)->subgroupSize = gpu->max_subgroup;
        AS(Vulkan11Properties)->subgroupSupportedOperations =
            VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
            VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
        AS(Vulkan11Properties)->maxMemoryAllocationSize = 1U << 31;
        break;
    case IS(VULKAN_1_2_PROPERTIES):
        AS(Vulkan12Properties)->driverID = gpu->driver;
        AS(Vulkan12Properties)->shaderDenormPreserveFloat16 = gpu->fp16;
        break;
    case IS(MAINTENANCE_4_PROPERTIES):
        AS(Maintenance4Properties)->maxBufferSize = gpu->max_buffer ? gpu->max_buffer : UINT64_MAX;
        break;
    case IS(ID_PROPERTIES):
        AS(IDProperties)->deviceUUID[0] = (uint8_t) (1 + (gpu - described_devices));
        break;
    case IS(DRIVER_PROPERTIES):
        snprintf(AS(DriverProperties)->driverName, VK_MAX_DRIVER_NAME_SIZE, "described");
        snprintf(AS(DriverProperties)->driverInfo, VK_MAX_DRIVER_INFO_SIZE, "1.0");
        break;
    case IS(SUBGROUP_SIZE_CONTROL_PROPERTIES):
        AS(SubgroupSizeControlProperties)->minSubgroupSize = gpu->min_subgroup;
        AS(SubgroupSizeControlProperties)->maxSubgroupSize = gpu->max_subgroup;
        AS(SubgroupSizeControlProperties)->maxComputeWorkgroupSubgroups = gpu->max_subgroups;
        AS(SubgroupSizeControlProperties)->requiredSubgroupSizeStages = VK_SHADER_STAGE_COMPUTE_BIT;
        break;
    case IS(SHADER_INTEGER_DOT_PRODUCT_PROPERTIES):
        AS(ShaderIntegerDotProductProperties)->integerDotProduct4x8BitPackedSignedAccelerated =
            gpu->fast_dot;
        AS(ShaderIntegerDotProductProperties)
            ->integerDotProduct4x8BitPackedMixedSignednessAccelerated = gpu->mixed_dot;
        break;
    case IS(SHADER_SM_BUILTINS_PROPERTIES_NV):
        AS(ShaderSMBuiltinsPropertiesNV)->shaderSMCount = gpu->compute_units;
        break;
    case IS(SHADER_CORE_PROPERTIES_2_AMD):
        AS(ShaderCoreProperties2AMD)->activeComputeUnitCount = gpu->compute_units;
        break;
    default:
        break;
    }
}

uint32_t describe_extensions(const struct described *gpu,
                             VkExtensionProperties extensions[MAX_DESCRIBED_EXTENSIONS])
{
    const struct {
        bool present;
        VkExtensionProperties extension;
    } all[] = {
        {true, {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, 1}},
        {true, {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, 1}},
        {true, {VK_KHR_MAINTENANCE_4_EXTENSION_NAME, 1}},
        {gpu->matrices[0].m != 0, {VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, 1}},
        {gpu->coopmat2, {VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME, 1}},
        {gpu->vendor == NVIDIA, {VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, 1}},
        {gpu->portability, {PORTABILITY_SUBSET, 1}},
        {gpu->vendor == AMD, {VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME, 1}},
    };
    uint32_t count = 0;
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (all[i].present)
            extensions[count++] = all[i].extension;
    return count;
}
