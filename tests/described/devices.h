/* GPUs as their drivers describe them, as far as qmat asks. */
#ifndef QMAT_DESCRIBED_DEVICES_H
#define QMAT_DESCRIBED_DEVICES_H

#include <stdbool.h>
#include <vulkan/vulkan_core.h>

#define MAX_MATRIX_SHAPES 3
#define PORTABILITY_SUBSET "VK_KHR_portability_subset"

struct described {
    const char *name;
    uint32_t vendor, id;
    VkDriverId driver;
    uint32_t driver_version;
    uint32_t shared_bytes;
    uint32_t min_subgroup, max_subgroup; /* the larger is the usual one */
    uint32_t max_subgroups;
    uint32_t compute_units; /* 0 if the driver does not tell */
    struct matrix_shape {
        uint32_t m, n, k;
    } matrices[MAX_MATRIX_SHAPES]; /* f16, with f32 sums */
    uint64_t max_buffer;           /* 0 if it is no less than the limit on an allocation */
    bool integrated, fp16, fast_dot, mixed_dot, coopmat2;
    bool portability, vulkan_1_2;
};

extern const struct described described_devices[];
extern const uint32_t described_count;

/* Fill in a struct of any type that qmat asks for, and leave others alone. */
void describe_features(const struct described *gpu, VkBaseOutStructure *features);
void describe_properties(const struct described *gpu, VkBaseOutStructure *properties);

void describe_device(const struct described *gpu, VkPhysicalDeviceProperties *properties);

#define MAX_DESCRIBED_EXTENSIONS 8

uint32_t describe_extensions(const struct described *gpu,
                             VkExtensionProperties extensions[MAX_DESCRIBED_EXTENSIONS]);

#endif
