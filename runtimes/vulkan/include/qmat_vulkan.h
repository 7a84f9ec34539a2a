/* libqmat-vulkan: the runtime that all Vulkan plugins share, so that they work on one VkDevice and
 * in the same buffers. A plugin names qmat_vk_runtime as its runtime. Then qmat_probe.handle is a
 * qmat_vk, and the list that record() gets is a qmat_vk_list.
 *
 * Kernels have no descriptors. They get device addresses (GL_EXT_buffer_reference) and sizes in
 * push constants. Every device has Vulkan 1.2, bufferDeviceAddress and shaderInt64.
 */
#ifndef QMAT_VULKAN_H
#define QMAT_VULKAN_H

#include <qmat_plugin.h>
#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For hosts that have a VkDevice already. They need these two structs and libqmat alone. */

/* For qmat_device_params.native, with `device` set to "vulkan". The instance has Vulkan 1.2 or
 * later, and plugins use only what `create_info` enabled. They use Vulkan 1.3 only if that has a
 * VkPhysicalDeviceVulkan13Features. All three objects outlive the qmat device. */
struct qmat_vk_host_device {
    size_t size;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice logical;
    const VkDeviceCreateInfo *create_info; /* of `logical`; read only while the device opens */
    uint32_t queue_family, queue_index;    /* of a queue that can compute */
    /* Called around each vkQueueSubmit(), from any thread; NULL if the host never uses the queue
     * during a call into qmat. */
    void (*lock_queue)(void *lock_data);
    void (*unlock_queue)(void *lock_data);
    void *lock_data;
};

/* For qmat_buffer_wrap(). The buffer is bound to memory, and was created for use as a storage
 * buffer, by device address, and as the source and target of transfers. Its address plus `offset`
 * is a multiple of 16.
 *
 * A list waits for the compute shaders and transfers that were submitted to its queue before it.
 * The host's later commands need a barrier behind those two stages; a mapping can be read as soon
 * as qmat_list_wait() returns. */
struct qmat_vk_host_buffer {
    size_t size;
    VkBuffer buffer;
    VkDeviceSize offset;
};

/* For plugins. */

typedef struct qmat_vk qmat_vk;
typedef struct qmat_vk_list qmat_vk_list;
typedef struct qmat_vk_pipeline qmat_vk_pipeline;

/* For qmat_plugin.runtime to point at. */
QMAT_API extern const struct qmat_runtime qmat_vk_runtime;

/* What kernels may use, after the user's mask (the vulkan.* settings). All of it is enabled. */
struct qmat_vk_info {
    size_t size;
    qmat_device *device;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice logical; /* not to be used during request() */
    uint32_t vendor_id, device_id;
    VkDriverId driver_id;
    uint32_t driver_version;

    uint32_t compute_units; /* SMs, or 0 if the driver does not tell */
    uint32_t shared_bytes;
    uint32_t max_threads;   /* in a workgroup of one dimension */
    uint32_t max_groups[3]; /* in a dispatch */
    uint32_t subgroup_size;
    uint32_t min_subgroup_size, max_subgroup_size;
    uint32_t max_subgroups; /* in a workgroup that requires their size */
    VkSubgroupFeatureFlags subgroup_operations;
    bool subgroup_size_control; /* qmat_vk_kernel.subgroup_size may be set */
    bool fp16;                  /* arithmetic on halves */
    bool int8;                  /* arithmetic on 8-bit integers */
    bool integer_dot;           /* dot products of four packed bytes */
    bool integer_dot_fast;      /* and the driver says that hardware computes them */
    bool memory_model;
};

/* The device owns the result. Any thread. */
QMAT_API const struct qmat_vk_info *qmat_vk_get_info(const qmat_vk *vk);

/* The version of Vulkan that may be used. SPIR-V 1.6 needs VK_API_VERSION_1_3. Any thread. */
QMAT_API uint32_t qmat_vk_get_api_version(const qmat_vk *vk);

/* Whether the device promises to keep subnormal halves (shaderDenormPreserveFloat16), after the
 * user's mask. Otherwise any conversion or arithmetic may flush them to zero. Any thread. */
QMAT_API bool qmat_vk_preserves_halves(const qmat_vk *vk);

/* Fills in a Vulkan features struct of `bytes`, whose sType is set and whose pNext is NULL.
 * `extension` is the one that defines it, or NULL for Vulkan 1.2. If the device lacks that, the
 * status is QMAT_UNSUPPORTED and the message says so. On a host's own device, only what the host
 * enabled is set. Only during request() and probe(). */
QMAT_API enum qmat_status qmat_vk_get_features(const qmat_vk *vk, const char *extension,
                                               void *features, size_t bytes);

/* The same for a properties struct. Any thread. */
QMAT_API enum qmat_status qmat_vk_get_properties(const qmat_vk *vk, const char *extension,
                                                 void *properties);

/* Asks for an extension, and for the features that are set in a struct of `bytes`; either may be
 * NULL. Both are copied, and the requests of all plugins are merged. For features promoted to
 * Vulkan 1.1 or 1.2, use VkPhysicalDeviceVulkan11Features and 12Features. Only during request(). */
QMAT_API enum qmat_status qmat_vk_enable(qmat_vk *vk, const char *extension, const void *features,
                                         size_t bytes);

/* The device address of an operand's first byte. Memory starts at a multiple of 16 bytes (packed
 * weights, of 256), and may be read up to the next such multiple past its end. Any thread. */
QMAT_API VkDeviceAddress qmat_vk_address(const struct qmat_operand *operand);

/* The address of a table of `bytes`, which the device keeps until it closes. `fill` writes it the
 * first time that these arguments are given, and must not call into the runtime. `source` has
 * static storage, or is NULL. Any thread. */
QMAT_API enum qmat_status qmat_vk_constant(qmat_vk *vk, const void *source, size_t bytes,
                                           void (*fill)(const void *source, void *table),
                                           VkDeviceAddress *address);

/* For qmat_impl.packing: the one in which this project's Vulkan plugins hold all weights, and which
 * qmat_tiled.glsl decodes. A release that changes either changes the number. */
#define QMAT_VK_TILED "vulkan-tiled-1"

/* The specialisation constants with ids below this belong to qmat_tiled.glsl. */
#define QMAT_VK_FORMAT_CONSTANTS 32

/* Gives what qmat_tiled.glsl needs for the weights of `impl`: that many `constants`, and the
 * address of the type's codebook, or 0. It fails if `impl->packing` is not this library's. Any
 * thread. */
QMAT_API enum qmat_status qmat_vk_describe_weights(qmat_vk *vk, const struct qmat_impl *impl,
                                                   uint32_t *constants, VkDeviceAddress *codebook);

#define QMAT_VK_MAX_CONSTANTS 128
#define QMAT_VK_MAX_ARGUMENT_BYTES 128

/* The id of a bool specialisation constant, for a kernel in SPIR-V 1.4 or later to declare as true.
 * Where qmat_vk_preserves_halves(), the runtime sets it to false, and adds the execution mode
 * DenormPreserve for halves. */
#define QMAT_VK_MAY_FLUSH_HALVES 1000

struct qmat_vk_kernel {
    size_t size;
    const char *name;      /* for messages */
    const uint32_t *spirv; /* static storage; its entry point is "main" */
    size_t spirv_bytes;
    const uint32_t *constants; /* the specialisation constants with ids 0, 1, 2 and so on */
    uint32_t constant_count;
    uint32_t subgroup_size; /* to require full subgroups of this size, or 0 */
    /* The same kernel with the protocol of qmat_vk_counters, for devices that use it; or NULL, as
     * for any that writes packed weights. */
    const uint32_t *counter_spirv;
    size_t counter_spirv_bytes;
};

/* A list whose kernels all have a `counter_spirv` may run with no barriers. Each stage then has a
 * 32-bit counter of its finished workgroups, and a kernel gets these push constants at the offset
 * QMAT_VK_MAX_ARGUMENT_BYTES. The installed common/entry_point.glsl implements the protocol.
 *
 * 1. Unless `awaited` is 0, a workgroup polls that counter until it is `awaited_count` or more.
 *    Until then it writes no global memory, and reads only packed weights, constants and
 *    arguments.
 * 2. After `max_polls`, it tries to set QMAT_VK_COUNTER_POISON by compare-and-swap, and polls on.
 * 3. If it has seen exactly `awaited_count`, it runs, and then adds 1 to `own`, unless that is 0.
 *    Otherwise it only sets the poison in `own`. */
struct qmat_vk_counters {
    VkDeviceAddress awaited, own;
    uint32_t awaited_count, max_polls;
};

#define QMAT_VK_COUNTER_POISON 0x80000000U

/* Makes 1 the default of the setting vulkan.counters. For a driver that is known to start
 * workgroups in order, and to make private accesses visible at a fence. Only during request(). */
QMAT_API void qmat_vk_prefer_counters(qmat_vk *vk);

/* The pipeline of a kernel: built on first use, and cached in memory and on disk. The device owns
 * it. Any thread. */
QMAT_API enum qmat_status qmat_vk_prepare(qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                          const qmat_vk_pipeline **pipeline);

/* The same for the `count` kernels of an op. Those that are not ready are compiled in parallel, on
 * threads that end before this returns. Any thread. */
QMAT_API enum qmat_status qmat_vk_prepare_all(qmat_vk *vk,
                                              const struct qmat_vk_kernel *const *kernels,
                                              size_t count, const qmat_vk_pipeline **pipelines);

/* Runs one workgroup now, for a probe. Its only push constant is the address of a copy of `data`,
 * which is copied back afterwards. Any thread. */
QMAT_API enum qmat_status qmat_vk_run_once(qmat_vk *vk, const qmat_vk_pipeline *pipeline,
                                           void *data, size_t bytes);

/* The rest is for record(), on the thread that called it. */

/* The device of a list. */
QMAT_API qmat_vk *qmat_vk_of_list(const qmat_vk_list *list);

/* Records x * y * z workgroups, within qmat_vk_info.max_groups. `arguments` are copied. */
QMAT_API enum qmat_status qmat_vk_dispatch(qmat_vk_list *list, const qmat_vk_pipeline *pipeline,
                                           const void *arguments, size_t bytes, uint32_t x,
                                           uint32_t y, uint32_t z);

/* Makes later dispatches wait for earlier ones. The core adds the barriers between ops. */
QMAT_API void qmat_vk_barrier(qmat_vk_list *list);

/* Scratch memory for the dispatches of one op. The list owns it, and reuses it for later ops: call
 * this once per op, before its first dispatch. */
QMAT_API enum qmat_status qmat_vk_scratch(qmat_vk_list *list, uint64_t bytes,
                                          VkDeviceAddress *address);

/* A copy of `data` in device memory, for arguments that do not fit the push constants. The list
 * owns it until it is reset. Kernels may only read it, since equal data may share one copy. Call
 * this before an op's first dispatch: it may record a barrier. */
QMAT_API enum qmat_status qmat_vk_arguments(qmat_vk_list *list, const void *data, size_t bytes,
                                            VkDeviceAddress *address);

#ifdef __cplusplus
}
#endif

#endif
