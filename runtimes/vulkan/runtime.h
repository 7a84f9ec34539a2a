/* What the files of libqmat-vulkan share. None of it is exported. */
#ifndef QMAT_VULKAN_RUNTIME_H
#define QMAT_VULKAN_RUNTIME_H

#include <qmat_vulkan.h>

#include "core/common/import.h"

#include <pthread.h>

/* The highest version that a plugin may use; older devices are listed all the same. */
#define API_VERSION VK_API_VERSION_1_3
#define MAX_EXTENSIONS 64
#define ALIGNMENT 256 /* of the memory that we allocate */

struct instance {
    VkInstance handle;
    VkPhysicalDevice *devices;
    uint32_t device_count;
};

enum memory_kind {
    MEMORY_DEVICE,
    MEMORY_STAGING,
    MEMORY_PINNED,
    MEMORY_KINDS,
};

/* One allocation of the driver. */
struct block {
    enum memory_kind kind;
    bool shared; /* among several ranges */
    uint64_t bytes, allocated_bytes;
    VkDeviceMemory memory;
    uint32_t heap;
    bool coherent;
    VkBuffer buffer;
    VkDeviceAddress address;
    void *mapped;
};

/* A range of a block, or a gap between ranges. */
struct memory {
    struct block *block;           /* NULL for the host's own */
    struct memory *before, *after; /* in the block */
    struct memory **bin_link;      /* what points at a gap in its bin; NULL for a range in use */
    struct memory *next_in_bin;
    VkBuffer buffer;
    uint64_t offset, bytes;
    VkDeviceAddress address;
    uint8_t *mapped; /* for staging and pinned memory */
};

/* A command buffer, with what it takes to run it and to wait for it. */
struct commands {
    VkCommandPool pool;
    VkCommandBuffer buffer;
    VkFence fence;
    bool running;
};

#define TRANSFER_THREADS 4

struct stage {
    struct commands commands;
    struct memory *memory; /* NULL until the first transfer */
};

#define SPARE_LISTS 4

struct qmat_vk {
    struct qmat_vk_info info;
    struct qmat_vk_host_device host; /* zeros, unless the host created the device */
    uint32_t api_version;            /* of both the instance and the device */
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory_types;
    uint64_t max_allocation; /* of a range, which leaves room to align it */

    VkExtensionProperties *extensions; /* that the device has */
    uint32_t extension_count;
    const char *enabled[MAX_EXTENSIONS];
    uint32_t enabled_count;
    VkBaseOutStructure *features; /* the chain to enable; each link is allocated */

    uint32_t queue_family;
    uint32_t timestamp_bits;
    VkQueue queue;
    pthread_mutex_t queue_lock;
    _Atomic(qmat_vk_list *) unsettled; /* see resume.c; changes under queue_lock */
    uint64_t resumed_lists;
    bool prefers_counters, has_counters;
    uint64_t poll_ns;                /* how long a wait polls before it sleeps */
    _Atomic uint64_t latest_wait_ns; /* of those that polled */

    struct pool *pools[MEMORY_KINDS];
    uint64_t heap_used[VK_MAX_MEMORY_HEAPS];
    pthread_mutex_t memory_lock;

    /* A thread fills one while the device empties the other. */
    struct stage stages[TRANSFER_THREADS][2];
    pthread_mutex_t transfer_lock;

    qmat_vk_list *spare_lists[SPARE_LISTS]; /* see list.c; under memory_lock */

    VkPipelineLayout layout;
    bool statistics;
    bool preserves_halves;
    qmat_vk_pipeline *pipelines;
    struct constant *constants;
    pthread_mutex_t kernel_lock; /* guards both lists */
    pthread_cond_t built;
};

/* Memory that a list keeps from one recording to the next. */
struct arena {
    struct chunk *newest; /* older ones were outgrown, but recorded commands point into them */
    uint64_t used;        /* of the newest */
};

/* One submission of a list. */
struct segment {
    struct segment *next;
    struct commands commands;
};

/* Host memory that is copied to staging memory before each run, or from it afterwards. */
struct host_copy {
    struct host_copy *next;
    struct memory staging;
    void *data;
};

/* See chain.c. */
struct chain {
    struct command *commands;
    size_t count, capacity;
    uint32_t stages; /* that have dispatches */
    uint64_t workgroups;
    bool ends_stage; /* a barrier follows the last command */
    bool is_broken;
    struct memory final_counts; /* in staging memory; empty unless the list runs on counters */
    enum qmat_status status;    /* of settling the latest run */
};

#define SCRATCH_BUFFERS 2

struct qmat_vk_list {
    qmat_vk *vk;
    struct segment first, *last; /* any beyond `last` are left from an earlier recording */
    VkQueryPool timestamps;      /* its start and end */
    struct query_pool *host_timestamps;
    bool ended;
    bool writes_host_memory; /* staging or pinned memory, which the host reads after the wait */

    /* A barrier is recorded only when work follows it, and names only the stages that need it. */
    VkPipelineStageFlags busy; /* since the last barrier */
    VkPipelineStageFlags compute_awaits, transfer_awaits;

    /* Scratch is double-buffered: ops alternate between these. The barrier between an op's passes
     * also waits for the op before it, so that op's buffer is free when the next one needs it. */
    struct arena scratch[SCRATCH_BUFFERS];
    unsigned next_scratch;
    bool scratch_unfenced; /* no barrier since scratch was last handed out */

    struct arena staging;
    struct host_copy *uploads, *downloads;

    /* See arguments.c: the blocks on the device, and their copies on the host, newest first. */
    struct arena arguments;
    struct argument_block *argument_blocks;

    struct chain chain;
};

struct qmat_vk_pipeline {
    qmat_vk_pipeline *next;
    const uint32_t *spirv;
    bool has_counters;
    uint32_t subgroup_size;
    uint32_t constant_count;
    uint32_t constants[QMAT_VK_MAX_CONSTANTS];
    VkPipeline handle; /* VK_NULL_HANDLE while a thread builds it */
};

#define WORK_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)

#define VK_TRY(function, ...) TRY(vk_status(#function, function(__VA_ARGS__)))

/* A call that fails leaves its result undefined, so `handle` is set only after success. */
#define VK_CREATE(handle, function, ...)                \
    do {                                                \
        __typeof__(handle) created_;                    \
        VK_TRY(function, __VA_ARGS__, NULL, &created_); \
        (handle) = created_;                            \
    } while (0)

#pragma GCC visibility push(hidden)

/* runtime.c */
enum qmat_status vk_status(const char *function, VkResult result);

/* instance.c */
enum qmat_status vk_find(qmat_finder *finder, void **instance);
void vk_release(void *instance);

/* features.c */
extern const struct qmat_setting *const vk_settings[];
enum qmat_status vk_require_extension(const qmat_vk *vk, const char *name);
enum qmat_status vk_inspect(qmat_vk *vk);

/* host.c */
enum qmat_status vk_identify(void *instance, const void *native, size_t *number);
enum qmat_status vk_import_host(const void *native, struct qmat_vk_host_device *host);
uint32_t vk_host_api_version(const qmat_vk *vk);
bool vk_host_enabled_feature(const qmat_vk *vk, VkStructureType type, size_t at);
bool vk_host_enabled_extension(const qmat_vk *vk, const char *name);
enum qmat_status vk_wrap(void *handle, const void *native, uint64_t bytes, void **memory);

/* device.c */
enum qmat_status vk_adopt(void *instance, const void *native, qmat_device *device, void **handle);
enum qmat_status vk_open(void *instance, size_t number, qmat_device *device, void **handle);
enum qmat_status vk_start(void *handle);
void vk_close(void *handle);

/* block.c */

/* The heaps for MEMORY_DEVICE, as a set of bits. */
uint32_t vk_device_heaps(const VkPhysicalDeviceMemoryProperties *memory, VkPhysicalDeviceType kind);
/* With the memory locked. Reads `kind` and `bytes`. Release the block even if this fails. */
enum qmat_status vk_block_allocate(qmat_vk *vk, struct block *block);
void vk_block_release(qmat_vk *vk, const struct block *block);
/* Copy between the host's `data` and the start of a range of staging memory. */
enum qmat_status vk_stage_in(const qmat_vk *vk, const struct memory *staging, const void *data,
                             uint64_t bytes);
enum qmat_status vk_stage_out(const qmat_vk *vk, const struct memory *staging, void *data,
                              uint64_t bytes);
enum qmat_status vk_get_free_memory(void *handle, uint64_t *bytes);

/* memory.c */
enum qmat_status vk_allocate(void *handle, uint64_t bytes, void **memory);
enum qmat_status vk_allocate_range(qmat_vk *vk, uint64_t bytes, enum memory_kind kind,
                                   struct memory **memory);
enum qmat_status vk_allocate_pinned(void *handle, uint64_t bytes, void **memory, void **data);
uint64_t vk_max_allocation(void *handle);
void vk_free(void *handle, void *memory);
void vk_free_pools(qmat_vk *vk);

/* commands.c */
enum qmat_status vk_commands_create(qmat_vk *vk, struct commands *commands);
void vk_commands_destroy(qmat_vk *vk, struct commands *commands);
enum qmat_status vk_commands_begin(qmat_vk *vk, struct commands *commands);
void vk_commands_barrier(struct commands *commands, VkPipelineStageFlags before,
                         VkPipelineStageFlags after);
/* `unsettled` is the list of commands that run on counters, or NULL. */
enum qmat_status vk_commands_submit(qmat_vk *vk, struct commands *commands,
                                    qmat_vk_list *unsettled);
/* With the queue locked and settled. */
enum qmat_status vk_commands_enqueue(qmat_vk *vk, struct commands *commands);

/* wait.c */
enum qmat_status vk_commands_wait(qmat_vk *vk, struct commands *commands, uint64_t timeout_ns);

/* transfer.c */
enum qmat_status vk_write(void *handle, void *memory, uint64_t offset, const void *data,
                          uint64_t bytes);
enum qmat_status vk_read(void *handle, void *memory, uint64_t offset, void *data, uint64_t bytes);
void vk_free_stages(qmat_vk *vk);

/* pipeline.c, constant.c */
enum qmat_status vk_find_pipeline(qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                  const qmat_vk_pipeline **pipeline);
void vk_free_pipelines(qmat_vk *vk);
void vk_free_constants(qmat_vk *vk);

/* spirv.c. If the module asks for subnormal halves, points it at a changed `copy`, to free(). */
enum qmat_status vk_preserve_halves(VkShaderModuleCreateInfo *module, uint32_t **copy);

/* arena.c */
enum qmat_status vk_arena_take(qmat_vk *vk, struct arena *arena, uint64_t bytes,
                               enum memory_kind kind, struct memory *range);
void vk_arena_empty(qmat_vk *vk, struct arena *arena);
void vk_arena_free(qmat_vk *vk, struct arena *arena);

/* list.c, record.c */
enum qmat_status vk_list_create(void *handle, void **list);
void vk_list_destroy(void *list);
void vk_free_spare_lists(qmat_vk *vk);
enum qmat_status vk_list_reset(void *list);
void vk_list_barrier(void *list);
enum qmat_status vk_list_copy(void *list, void *to, uint64_t to_offset, void *from,
                              uint64_t from_offset, uint64_t bytes);
enum qmat_status vk_list_upload(void *list, void *to, uint64_t offset, const void *data,
                                uint64_t bytes);
enum qmat_status vk_list_download(void *list, void *from, uint64_t offset, void *data,
                                  uint64_t bytes);
/* Ahead of any commands that the chain holds back. */
enum qmat_status vk_list_upload_early(qmat_vk_list *list, struct memory *to, const void *data);
enum qmat_status vk_list_cut(void *list);
enum qmat_status vk_list_submit(void *list);
enum qmat_status vk_list_wait(void *list, uint64_t timeout_ns);

/* chain.c */
void vk_choose_counters(qmat_vk *vk);
/* Records the commands that were held back with barriers. So will all later ones be. */
void vk_chain_break(qmat_vk_list *list);
/* Records them at the end of the list, with counters if that pays. */
enum qmat_status vk_chain_end(qmat_vk_list *list);

/* resume.c. The first is called with the queue locked. */
enum qmat_status vk_settle_queue(qmat_vk *vk);
enum qmat_status vk_settle_list(qmat_vk_list *list);

/* arguments.c */
void vk_free_argument_blocks(qmat_vk_list *list);

/* timestamps.c */
enum qmat_status vk_list_elapsed(void *list, uint64_t *ns);
enum qmat_status vk_list_timestamp(void *list, size_t index);
enum qmat_status vk_list_get_timestamps(void *list, uint64_t *ns, size_t count);
void vk_free_timestamps(qmat_vk_list *list);

#pragma GCC visibility pop

#endif
