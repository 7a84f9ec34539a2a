/* qmat: GGUF weights times activations, on any GPU. This header is all that a host needs.
 *
 * Terms. A product multiplies weights by a batch of n tokens. A token's activations are one vector
 * of k values, and its result one vector of m.
 *
 * Objects. A context holds the plugins. A device is opened from a context. Buffers, weights and
 * lists belong to a device. Destroy them in the reverse order, and keep buffers and weights alive
 * for as long as a list that names them may run. Every destructor accepts NULL.
 *
 * Errors. A function that can fail returns a status, and qmat_last_error() gives the cause in
 * words. The library never prints, exits or aborts.
 *
 * Structs. Each starts with its size and only ever grows at the end, where zero means what it
 * meant before the field existed. Zero a struct, set `size`, then fill in what you need; in C,
 * QMAT_PARAMS does that. The library copies what it keeps from a struct that it is given.
 *
 * Threads. "Any thread" means that calls may overlap, on the same object too. "One thread" means
 * that nothing else may use that object during the call.
 *
 * Processes. After fork(), a child can only destroy the devices that it inherits and their objects:
 * any other use is QMAT_DEVICE_LOST. From an inherited context it can open only the processor.
 */
#ifndef QMAT_H
#define QMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QMAT_API __attribute__((visibility("default")))

/* A pointer to a temporary `struct name` with its size set: QMAT_PARAMS(qmat_tensor, .dims = 2). */
#define QMAT_PARAMS(name, ...) (&(struct name){.size = sizeof(struct name), __VA_ARGS__})

typedef struct qmat_context qmat_context;
typedef struct qmat_device qmat_device;
typedef struct qmat_buffer qmat_buffer;
typedef struct qmat_weights qmat_weights;
typedef struct qmat_list qmat_list;

/* Status. Later versions may add values: treat any that you do not know as a failure. */

enum qmat_status {
    QMAT_OK = 0,
    QMAT_INVALID = 1,     /* a wrong argument; nothing was changed */
    QMAT_UNSUPPORTED = 2, /* a valid request that no plugin or device here can serve */
    QMAT_NO_MEMORY = 3,   /* on the host or on the device */
    QMAT_DEVICE_LOST = 4, /* destroy the device's objects and open it again */
    QMAT_TIMEOUT = 5,     /* the work is still running */
    QMAT_FAILED = 6,      /* any other failure of a driver or of the system */
};

/* The cause of this thread's latest failure, valid until its next qmat call. Any thread. */
QMAT_API const char *qmat_last_error(void);

/* The library's version, such as "0.1.0". Static storage; any thread. */
QMAT_API const char *qmat_version(void);

/* Types. The numbers are GGUF's. */

enum qmat_type {
    QMAT_TYPE_F32 = 0,
    QMAT_TYPE_F16 = 1,
    QMAT_TYPE_Q4_0 = 2,
    QMAT_TYPE_Q4_1 = 3,
    QMAT_TYPE_Q5_0 = 6,
    QMAT_TYPE_Q5_1 = 7,
    QMAT_TYPE_Q8_0 = 8,
    QMAT_TYPE_Q2_K = 10,
    QMAT_TYPE_Q3_K = 11,
    QMAT_TYPE_Q4_K = 12,
    QMAT_TYPE_Q5_K = 13,
    QMAT_TYPE_Q6_K = 14,
    QMAT_TYPE_IQ2_XXS = 16,
    QMAT_TYPE_IQ2_XS = 17,
    QMAT_TYPE_IQ3_XXS = 18,
    QMAT_TYPE_IQ1_S = 19,
    QMAT_TYPE_IQ4_NL = 20,
    QMAT_TYPE_IQ3_S = 21,
    QMAT_TYPE_IQ2_S = 22,
    QMAT_TYPE_IQ4_XS = 23,
    QMAT_TYPE_I32 = 26, /* indices and positions; not a weight type */
    QMAT_TYPE_I64 = 27, /* likewise */
    QMAT_TYPE_IQ1_M = 29,
    QMAT_TYPE_BF16 = 30,
    QMAT_TYPE_TQ1_0 = 34,
    QMAT_TYPE_TQ2_0 = 35,
    QMAT_TYPE_MXFP4 = 39,
    QMAT_TYPE_NVFP4 = 40,
    QMAT_TYPE_Q1_0 = 41,
    QMAT_TYPE_Q2_0 = 42,
    QMAT_TYPE_F8_E4M3 = 43,          /* packed weights only */
    QMAT_TYPE_MAX_ENUM = 0x7fffffff, /* lets C++ hold any number that a file brings */
};

struct qmat_type_info {
    size_t size;
    enum qmat_type type;
    const char *name;       /* as llama.cpp spells it: "q4_K" */
    uint32_t block_weights; /* k must be a multiple of this */
    uint32_t block_bytes;
};

/* The weight type at `index`, counting from 0, or NULL past the last. Static; any thread. */
QMAT_API const struct qmat_type_info *qmat_type_at(size_t index);

/* NULL unless `type` is a weight type of this library. Static storage; any thread. */
QMAT_API const struct qmat_type_info *qmat_type_get(enum qmat_type type);

/* Decodes `count` weights (whole blocks, at any alignment) on the host. Any thread. */
QMAT_API enum qmat_status qmat_decode(enum qmat_type type, const void *blocks, size_t count,
                                      float *weights);

/* The most error that a result vector may have: |y - ref| / |ref| in the 2-norm, against float64
 * on the decoded weights. Where terms cancel, the norm of |W|.|x| is the denominator.
 *
 * At every level, activations may have any finite magnitude, NaN or infinity in one vector spoils
 * only that vector's result, and the same call gives the same bits every time.
 *
 * Within one vector, a few activations may be up to 1e3 times the others at precision fast, and 1e5
 * times at default, even where their weights are zero. The same holds for the weights of one row.
 * Beyond that a level may miss its bound. Precision exact has no such limit. */
enum qmat_precision {
    QMAT_PRECISION_FAST = -1,   /* 1e-2; short sums may have 16 bits */
    QMAT_PRECISION_DEFAULT = 0, /* 1e-3 (3e-3 for bf16 weights); operands may have 16 bits */
    QMAT_PRECISION_EXACT = 1,   /* 1e-5; a vector's bits do not depend on the rest of the batch */
};

/* Contexts */

enum qmat_log_level {
    QMAT_LOG_WARNING = 1,
    QMAT_LOG_INFO = 2,
    QMAT_LOG_DEBUG = 3,
};

struct qmat_context_params {
    size_t size;
    /* Folders separated by colons. NULL: QMAT_PLUGIN_PATH, or else qmat/ beside libqmat. */
    const char *plugin_path;
    /* Where compiled kernels are kept; "" keeps none. NULL: QMAT_CACHE_DIR, or else qmat/ in
     * XDG_CACHE_HOME or ~/.cache. */
    const char *cache_dir;
    /* Called from any thread, until the context is destroyed. It must not call into qmat. */
    void (*log)(void *log_data, enum qmat_log_level level, const char *message);
    void *log_data;
    /* Where the results of tuning are kept; "" uses none. NULL: QMAT_TUNING_DIR, or else qmat/ in
     * XDG_CONFIG_HOME or ~/.config. */
    const char *tuning_dir;
};

/* Loads the plugins and lists their devices. `params` may be NULL. A plugin that cannot be used is
 * no failure: see qmat_plugin_at(). The caller owns the context. Any thread. */
QMAT_API enum qmat_status qmat_context_create(const struct qmat_context_params *params,
                                              qmat_context **context);

/* One thread. */
QMAT_API void qmat_context_destroy(qmat_context *context);

struct qmat_plugin_info {
    size_t size;
    const char *name; /* the file's name, if the plugin could not give its own */
    const char *path;
    const char *problem; /* why it cannot be used, or NULL */
};

/* The plugin file at `index`, or NULL past the last. The context owns it. Any thread. */
QMAT_API const struct qmat_plugin_info *qmat_plugin_at(const qmat_context *context, size_t index);

/* Devices */

enum qmat_device_kind {
    QMAT_DEVICE_SOFTWARE = 0, /* a GPU interface emulated on the processor */
    QMAT_DEVICE_CPU = 1,
    QMAT_DEVICE_INTEGRATED = 2,
    QMAT_DEVICE_DISCRETE = 3,
};

struct qmat_device_info {
    size_t size;
    const char *id;      /* the runtime and a number: "vulkan:0", "cpu:0" */
    const char *runtime; /* "vulkan" */
    const char *name;    /* "NVIDIA H100 80GB HBM3" */
    const char *driver;  /* its name and version */
    enum qmat_device_kind kind;
    uint64_t memory_bytes;
    /* The same for one GPU through any runtime or driver. All zeros if the driver has none. */
    uint8_t uuid[16];
};

/* The device at `index`, best first, or NULL past the last. The context owns it. Any thread. */
QMAT_API const struct qmat_device_info *qmat_device_at(const qmat_context *context, size_t index);

struct qmat_device_params {
    size_t size;
    /* An id, a runtime, or part of a device's name. NULL: QMAT_DEVICE, or else any. Of the devices
     * that match, the best one that a plugin serves is opened. */
    const char *device;
    /* Use this plugin alone, even on another vendor's device if that has the features. If it has
     * kernels for only some shapes, it comes first, and the others serve what it declines. NULL:
     * QMAT_PLUGIN, or else all plugins; "" is all plugins. */
    const char *plugin;
    /* "name=number,name=number": see qmat_setting_at(). NULL: QMAT_SETTINGS. */
    const char *settings;
    /* A device that the host has created, for qmat to work on; or NULL. `device` names the runtime,
     * whose header defines the struct: for "vulkan", qmat_vk_host_device. */
    const void *native;
};

/* `params` may be NULL. The caller owns the device. Any thread. */
QMAT_API enum qmat_status qmat_device_open(qmat_context *context,
                                           const struct qmat_device_params *params,
                                           qmat_device **device);

/* One thread. */
QMAT_API void qmat_device_close(qmat_device *device);

/* The context owns the result. Any thread. */
QMAT_API const struct qmat_device_info *qmat_device_get_info(const qmat_device *device);

/* An estimate of the device memory that can still be allocated. Where the driver does not count
 * what other processes use, only this device's own allocations are subtracted. Any thread. */
QMAT_API enum qmat_status qmat_device_get_free_memory(qmat_device *device, uint64_t *bytes);

/* The size of the largest buffer that the device can allocate, if it has the memory. Any thread. */
QMAT_API uint64_t qmat_device_get_max_buffer(const qmat_device *device);

/* A parameter of a runtime or a plugin: a tile size, a kernel variant, a hidden feature. */
struct qmat_setting {
    size_t size;
    const char *name;
    const char *help;
    int64_t min, max;
    bool at_open; /* read only while the device opens */
    /* The values that a tuner should try; none if it should leave the setting alone. */
    const int64_t *candidates;
    size_t candidate_count;
};

/* In the initialiser of a static qmat_setting, in C: QMAT_CANDIDATES(64, 128, 256). */
#define QMAT_CANDIDATES(...)                      \
    .candidates = (const int64_t[]){__VA_ARGS__}, \
    .candidate_count = sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

/* The setting at `index`, or NULL past the last. The context owns it. Any thread. */
QMAT_API const struct qmat_setting *qmat_setting_at(const qmat_context *context, size_t index);

/* Overrides the settings that the device was opened with, and replaces any earlier call's. They
 * apply to ops recorded from now on. One thread, for the device and all that belongs to it. */
QMAT_API enum qmat_status qmat_device_set(qmat_device *device, const char *settings);

/* Selection */

/* Values are single bits, so that they can be joined into a set. */
enum qmat_op_kind {
    QMAT_OP_MUL_MAT = 1,       /* on packed weights */
    QMAT_OP_MUL_MAT_ID = 2,    /* on packed weights */
    QMAT_OP_MUL_MAT_PLAIN = 4, /* on a float tensor in a buffer */
    QMAT_OP_PACK = 8,          /* of weights, on the device: see qmat_list_pack() */
};

struct qmat_choice {
    size_t size;
    const char *plugin;
    const char *kernels; /* what it would run, in a few words; "" if it offers nothing */
    const char *reason;  /* why it serves, or why it does not */
    bool serves;
};

/* Calls `each` with every plugin's answer to the `ops` on `type`, the one that serves first. A
 * later one serves too if it takes some shapes from the first. A choice is valid during that call.
 * With `verify`, known-answer checks that are still due run now, which may compile kernels; without
 * it, they are taken to pass. Any thread. */
QMAT_API enum qmat_status
qmat_device_explain(qmat_device *device, enum qmat_type type, uint64_t ops, bool verify,
                    void (*each)(void *data, const struct qmat_choice *choice), void *data);

/* Buffers */

/* Device memory with undefined contents. The caller owns the buffer. Any thread. */
QMAT_API enum qmat_status qmat_buffer_create(qmat_device *device, uint64_t bytes,
                                             qmat_buffer **buffer);

/* A buffer in pinned host memory, which the host reads and writes at `*data`. qmat_list_copy()
 * moves it to and from the device with no staging copy; ops do not take it. The host leaves a range
 * alone from the submission of a list that copies it until the wait. QMAT_UNSUPPORTED if the
 * runtime has no such memory. The caller owns the buffer. Any thread. */
QMAT_API enum qmat_status qmat_buffer_create_pinned(qmat_device *device, uint64_t bytes,
                                                    qmat_buffer **buffer, void **data);

/* A buffer on the host's own memory, with no copy, for a device that was opened with `native`. The
 * runtime's header defines the struct: for "vulkan", qmat_vk_host_buffer. The caller owns the
 * buffer, and its memory still. No two buffers may cover the same bytes. Any thread. */
QMAT_API enum qmat_status qmat_buffer_wrap(qmat_device *device, const void *native, uint64_t bytes,
                                           qmat_buffer **buffer);

/* One thread. */
QMAT_API void qmat_buffer_destroy(qmat_buffer *buffer);

/* Both return when the copy is done. Wait first for any list that uses the range. Any thread. */
QMAT_API enum qmat_status qmat_buffer_write(qmat_buffer *buffer, uint64_t offset, const void *data,
                                            uint64_t bytes);
QMAT_API enum qmat_status qmat_buffer_read(const qmat_buffer *buffer, uint64_t offset, void *data,
                                           uint64_t bytes);

/* Shapes are given as in ggml, with the dimension that lies contiguous in memory first. */
#define QMAT_MAX_DIMS 4
#define QMAT_MAX_K (1 << 22)       /* weights in a row */
#define QMAT_MAX_ROWS (1 << 30)    /* rows of one tensor, over all its batch dimensions */
#define QMAT_MAX_EXPERTS (1 << 11) /* matrices that mul_mat_id chooses from */

struct qmat_tensor {
    size_t size;
    qmat_buffer *buffer;
    uint64_t offset; /* in bytes; like the strides, a multiple of the element's size */
    enum qmat_type type;
    uint32_t dims; /* 1 to QMAT_MAX_DIMS; further dimensions have length 1 */
    uint64_t shape[QMAT_MAX_DIMS];
    /* In bytes; 0 means contiguous with the dimension before. Elements of a row are adjacent,
     * except where an op says otherwise. In a quantized tensor, which only nodes take, stride[0]
     * steps from block to block, and the offset and strides are multiples of 2. */
    uint64_t stride[QMAT_MAX_DIMS];
};

/* Weights */

struct qmat_weights_params {
    size_t size;
    enum qmat_type type;
    uint32_t dims;
    uint64_t shape[QMAT_MAX_DIMS]; /* k, m, then batch dimensions or experts, as in a GGUF file */
    /* What will be asked of them, so that a plugin that can do it is chosen. `ops` is a set of
     * qmat_op_kind. With no product in it, they get mul_mat, and for three dimensions mul_mat_id
     * too. */
    uint64_t ops;
    enum qmat_precision strictest;
    const void *blocks; /* all rows, to be written at once; or NULL */
    /* If not NULL, the weights take no memory of their own, and lie in this buffer: at `offset`, a
     * multiple of QMAT_WEIGHTS_ALIGNMENT, for as many bytes as qmat_weights_get_size() gives. The
     * buffer outlives them, and nothing else touches that range; but see qmat_list_pack(). */
    qmat_buffer *buffer;
    uint64_t offset;
};

#define QMAT_WEIGHTS_ALIGNMENT 256

/* The device memory that such weights would take. This chooses their plugin, and so may run a
 * known-answer check. Any thread. */
QMAT_API enum qmat_status qmat_weights_get_size(qmat_device *device,
                                                const struct qmat_weights_params *params,
                                                uint64_t *bytes);

/* Chooses the plugin and takes the device memory. The caller owns the weights. Any thread. */
QMAT_API enum qmat_status qmat_weights_create(qmat_device *device,
                                              const struct qmat_weights_params *params,
                                              qmat_weights **weights);

/* One thread. */
QMAT_API void qmat_weights_destroy(qmat_weights *weights);

/* Packs and uploads GGUF blocks. Rows are numbered through all matrices, as they lie in the file.
 * Every row must be written before a list that uses them is submitted. `blocks` is not kept. One
 * thread. */
QMAT_API enum qmat_status qmat_weights_write(qmat_weights *weights, uint64_t first_row,
                                             uint64_t rows, const void *blocks);

/* Gives back the very bytes that were written. Any thread. */
QMAT_API enum qmat_status qmat_weights_read(const qmat_weights *weights, uint64_t first_row,
                                            uint64_t rows, void *blocks);

struct qmat_weights_info {
    size_t size;
    enum qmat_type type;
    uint64_t shape[QMAT_MAX_DIMS];
    uint64_t device_bytes;
    const char *plugin; /* that holds them, and serves unless qmat_list_get_plugin() differs */
    const char *kernels;
};

/* The weights own the result. Any thread. */
QMAT_API const struct qmat_weights_info *qmat_weights_get_info(const qmat_weights *weights);

/* Lists. A list is recorded once and submitted any number of times. Within it, an op that touches
 * memory that an earlier op writes, or writes what an earlier op reads, waits for that op; others
 * may overlap. A list starts after those submitted before it on the device. Different lists may be
 * used from different threads; each list takes one thread.
 *
 * An op refused as QMAT_INVALID or QMAT_UNSUPPORTED leaves the list as it was. After any other
 * failure, reset the list. An op with an empty result succeeds and does nothing.
 *
 * Recording an op may run a known-answer check on the device, and wait for it. If the plugin of
 * packed weights fails that, the op is QMAT_UNSUPPORTED, and weights created anew go to the next.
 */

/* The caller owns the list. Any thread. */
QMAT_API enum qmat_status qmat_list_create(qmat_device *device, qmat_list **list);

/* Waits for the list if it is running. One thread. */
QMAT_API void qmat_list_destroy(qmat_list *list);

/* Waits for the list, then empties it. A submitted list takes new ops only after this. One
 * thread. */
QMAT_API enum qmat_status qmat_list_reset(qmat_list *list);

/* y[i, j, b, c] = sum over l of w[l, i, b / (B / B0), c / (C / C0)] * x[l, j, b, c]
 *
 * "Float" is f32, f16 or bf16. An x in bf16 and a y in f16 or bf16 each cost a QMAT_NODE_COPY, and
 * a temporary in f32. Such a y is the f32 result rounded to nearest, which adds to its error. */
struct qmat_mul_mat {
    size_t size;
    const qmat_weights *weights; /* [k, m, B0, C0]; or NULL, and instead: */
    const struct qmat_tensor *w; /* [k, m, B0, C0], f32, f16 or bf16 */
    const struct qmat_tensor *x; /* [k, n, B, C], float; B0 divides B and C0 divides C */
    const struct qmat_tensor *y; /* [m, n, B, C], float; overlaps no input */
    enum qmat_precision precision;
};

/* One thread. */
QMAT_API enum qmat_status qmat_list_mul_mat(qmat_list *list, const struct qmat_mul_mat *op);

/* y[i, u, j] = sum over l of weights[l, i, ids[u, j]] * x[l, u % U0, j]
 * The ids are read when the list runs. One that is out of range gives a vector of zeros. */
struct qmat_mul_mat_id {
    size_t size;
    const qmat_weights *weights;   /* [k, m, experts] */
    const struct qmat_tensor *x;   /* [k, U0, n], float; U0 divides U, and is often 1 */
    const struct qmat_tensor *ids; /* [U, n], i32 */
    const struct qmat_tensor *y;   /* [m, U, n], float; overlaps no input */
    enum qmat_precision precision;
};

/* One thread. */
QMAT_API enum qmat_status qmat_list_mul_mat_id(qmat_list *list, const struct qmat_mul_mat_id *op);

/* Packs all rows of `weights` on the device, each time that the list runs, from GGUF blocks at
 * `offset` in a buffer. This is for weights that are uploaded for every batch. They must have been
 * created with QMAT_OP_PACK among their ops, and not overlap the blocks. They count as written from
 * this call on. Lists order the ops on them as on a tensor, so their range of a buffer may hold
 * other data until the next packing. One thread, for the list and the weights. */
QMAT_API enum qmat_status qmat_list_pack(qmat_list *list, qmat_weights *weights,
                                         const qmat_buffer *from, uint64_t offset);

/* The plugin that serves the list's latest product, or NULL if it has none. That may depend on the
 * op's shape. The context owns the name. One thread. */
QMAT_API const char *qmat_list_get_plugin(const qmat_list *list);

/* Copies between two ranges that do not overlap. One thread. */
QMAT_API enum qmat_status qmat_list_copy(qmat_list *list, qmat_buffer *to, uint64_t to_offset,
                                         const qmat_buffer *from, uint64_t from_offset,
                                         uint64_t bytes);

/* Copies from and to host memory, each time that the list runs, so that one wait covers it all.
 * `data` is the list's from qmat_list_submit() until a wait succeeds, and only then holds what was
 * read. Within one list, nothing else may use the bytes that a read fills. One thread. */
QMAT_API enum qmat_status qmat_list_write(qmat_list *list, qmat_buffer *to, uint64_t offset,
                                          const void *data, uint64_t bytes);
QMAT_API enum qmat_status qmat_list_read(qmat_list *list, const qmat_buffer *from, uint64_t offset,
                                         void *data, uint64_t bytes);

/* Starts the list and returns. If its last run has not ended, waits for that first; likewise for
 * another list that runs on counters (docs/counters.md). QMAT_INVALID if weights in it have rows
 * that were never written. One thread. */
QMAT_API enum qmat_status qmat_list_submit(qmat_list *list);

#define QMAT_FOREVER UINT64_MAX

/* Waits for the latest run, if there is one. One thread. */
QMAT_API enum qmat_status qmat_list_wait(qmat_list *list, uint64_t timeout_ns);

/* Waits for the latest run, and gives the time that it took by the device's clock. One thread. */
QMAT_API enum qmat_status qmat_list_elapsed(qmat_list *list, uint64_t *ns);

/* For profiles: notes the device's clock once all that was recorded before has ended. That may keep
 * the ops on either side from overlapping. QMAT_UNSUPPORTED if the device cannot. One thread. */
QMAT_API enum qmat_status qmat_list_timestamp(qmat_list *list);

/* Waits for the latest run, and gives its first `count` timestamps, in nanoseconds from its start.
 * One thread. */
QMAT_API enum qmat_status qmat_list_get_timestamps(qmat_list *list, uint64_t *ns, size_t count);

/* The whole job in one call, on host memory: `x` holds n vectors of k, and `y` gets n vectors of m.
 * The weights must be a single matrix. Any thread. */
QMAT_API enum qmat_status qmat_multiply(const qmat_weights *weights, const float *x, uint64_t n,
                                        enum qmat_precision precision, float *y);

/* Nodes: the ops between a model's products. Each has an opcode, sources, a result and a struct
 * of parameters. A few have a second result, dst2. The first dimension of a tensor is its row.
 *
 * Types. "Float" is f32, f16 or bf16, and each operand has its own. Arithmetic is in f32. A "row
 * type" is a float or any quantized type; the plugins of this project take q8_0, q4_0, q4_1, q5_0,
 * q5_1 and iq4_nl. A quantized result is rounded as by ggml's reference quantizers.
 *
 * Broadcasting. A source that "repeats over" another tensor has lengths that divide the other's,
 * and is indexed modulo its own.
 *
 * Overlap. Where an op is "in place", the result may be that very source: the same bytes, type,
 * shape and strides. Otherwise the bytes from the result's first to its last hold nothing of a
 * source, nor of the other result.
 *
 * Error. Each op states the most error of a result row, |y - ref| / |ref| in the 2-norm, against
 * float64. Where terms cancel, the denominator is the result with each term's absolute value. A
 * result in f16 adds 5e-4 to the bound and one in bf16 4e-3, and values that are subnormal in the
 * result's type, or in a source of f32 or bf16, may be flushed. NaN or infinity spoils only the
 * rows that depend on it. The same call gives the same bits every time, and at precision exact a
 * row's bits do not depend on how many rows there are. Only attention computes differently at each
 * precision. */

enum qmat_opcode {
    /* dst = src[0], converted. The shapes may differ: elements pair up in order, first dimension
     * first. Both are row types, or both i32 or i64. Floats and integers may have any stride[0],
     * unless the other side is quantized; its blocks then divide the rows of both. Exact, but for
     * the rounding of the result. An i32 may also become a float, and is exact up to +-2^24. */
    QMAT_NODE_COPY = 1,

    /* dst[:, i, b, c] = src[0][:, src[1][i, b, c], b, c]
     * src[0] is [d, rows, B, C] of a row type; src[1] is [n, B, C], i32 or i64, with any strides;
     * dst is [d, n, B, C], float. Or src[0] and dst are both i32. An index out of range gives
     * zeros. Exact, as a copy is. */
    QMAT_NODE_GET_ROWS = 2,

    /* dst[:, src[1][i, b, c], b, c] = src[0][:, i, b, c]
     * src[0] is [d, n, B, C], float; src[1] repeats over [n, B, C] with its own n, i32 or i64, with
     * any strides; dst is [d, rows, B, C] of a row type, and keeps its other rows. An index out of
     * range writes nothing. A row that two indices name is undefined. Exact, as a copy is. */
    QMAT_NODE_SET_ROWS = 3,

    /* dst = src[0] + src[1], or their product. Floats with any strides; src[1] repeats over src[0].
     * In place on either. Error 1e-6. */
    QMAT_NODE_ADD = 4,
    QMAT_NODE_MUL = 5,

    /* dst = src[0] * scale + bias, with qmat_scale_params. Floats; in place. src[0] repeats over
     * dst, so this also tiles a tensor, or fills one from a single zero. Error 1e-6. */
    QMAT_NODE_SCALE = 6,

    /* dst = f(src[0]), with qmat_activation_params. Floats; in place. Error 1e-5; the terms of
     * x * Phi(x) in the GELUs are x / 2 and the rest. */
    QMAT_NODE_ACTIVATION = 7,

    /* dst = f(src[0]) * src[1], with qmat_activation_params: SwiGLU, GEGLU and their kind. Floats
     * of one shape; in place on either. Error as for the activation. */
    QMAT_NODE_GLU = 8,

    /* dst = x / sqrt(mean(x^2) + epsilon) * src[1] + src[2] for each row x of src[0], with
     * qmat_norm_params. The weight src[1] and the bias src[2] are optional, have whole rows, and
     * repeat over src[0]. Floats whose squares need not fit f32; in place on src[0]. Error 1e-5. */
    QMAT_NODE_RMS_NORM = 9,

    /* The same, where x is the row less its mean. */
    QMAT_NODE_LAYER_NORM = 10,

    /* Rotary position embedding, with qmat_rope_params. src[0] and dst are [d, heads, n, B], float;
     * in place. src[1] is [n] positions, i32. The optional src[2] is [dims / 2] frequency factors,
     * f32. With sections, src[1] is [n, 4]. Error 1e-5, for positions within +-2^24 and frequencies
     * up to 1. */
    QMAT_NODE_ROPE = 11,

    /* dst = softmax(src[0] * scale + slope * mask) for each row, with qmat_softmax_params.
     * src[0] and dst are [kv, n, heads, B], float; in place. The optional mask src[1] is float, has
     * the same kv and n, and repeats over the rest. The optional src[2] is [heads] sinks, f32: a
     * further logit in each row, whose probability is dropped. An element whose mask is -infinity
     * is 0 whatever src[0] holds, even if that is so for the whole row. Error 1e-5 * (1 + S), where
     * S is the largest |src[0] * scale| + |slope * mask| that is not masked, over 16. */
    QMAT_NODE_SOFTMAX = 12,

    /* Flash attention, with qmat_softmax_params: each query's softmax over its dot products with
     * the keys, as above, and the values summed with those weights.
     *
     * - src[0]  queries  [dk, n, heads, B], float
     * - src[1]  keys     [dk, kv, H0, B0], a row type; head h uses h / (heads / H0), and likewise b
     * - src[2]  values   [dv, kv, H0, B0], a row type
     * - src[3]  mask     optional, as for softmax
     * - src[4]  sinks    optional, as for softmax
     * - dst              [dv, n, heads, B], f32
     *
     * A key and value whose mask is -infinity may hold anything, NaN included, if they are masked
     * for all n queries. A query that sees no key gives zeros. Sums are in f32.
     *
     * Error 1e-3 * (1 + S), or 1e-5 * (1 + S) at precision exact, where S is the largest
     * scale * sum of |q * k| among the keys that the query sees. Below precision exact, a result
     * may miss that if it consists only of terms too small for halves: weights under 2^-22 of the
     * largest in the row, or keys and values under 2^-18, or under 2^-28 of the largest in their
     * head. */
    QMAT_NODE_ATTENTION = 13,

    /* dst = src[0] - src[1], or their quotient. All else is as for a sum. The quotient's bound
     * holds for divisors of a magnitude up to 2^126. */
    QMAT_NODE_SUB = 14,
    QMAT_NODE_DIV = 15,

    /* dst[:, u, j, b] = src[0][:, u, j, b] + src[1][:, src[2][u, j, b]], the biases of experts.
     *
     * - src[0], dst  [d, U, n, B], float; in place
     * - src[1]       [d, experts], float
     * - src[2]       [U, n, B], i32, with any strides; an id out of range adds nothing
     *
     * Error 1e-6. */
    QMAT_NODE_ADD_ID = 16,

    /* As rms_norm, but x is divided by max(sqrt(sum(x^2)), epsilon). */
    QMAT_NODE_L2_NORM = 17,

    /* dst[0, i, b, c] = the sum, mean or maximum of src[0][:, i, b, c], with qmat_reduce_params.
     * Floats; a row has at least one element. Error 1e-5, if the terms' sum fits f32. */
    QMAT_NODE_REDUCE = 18,

    /* dst[:, i, b, c] = the indices of the k largest elements of src[0][:, i, b, c], largest first.
     * src[0] is float, with rows of d; dst is i32, with rows of k <= d. With k = d it is an
     * argsort. Of equal elements the first comes first, and NaN ranks below -infinity. Exact. */
    QMAT_NODE_TOP_K = 19,

    /* The router of a mixture of experts, with qmat_router_params: gating, top-k and normalisation.
     *
     * - src[0]  logits   [experts, n, B, C], float
     * - src[1]  bias     optional, float; has whole rows, and repeats over src[0]
     * - dst     weights  [k, n, B, C], f32; k <= experts
     * - dst2    ids      [k, n, B, C], i32; always different, and in range
     *
     * The ids are the top_k of the logits or, with a bias, of p + bias; there, two scores within
     * 1e-5 * (1 + S) of each other, relative to their terms, may change places. The bias has no
     * part in the weights. Error 1e-5 * (1 + S), where S is the largest finite |logit| over 16, for
     * weights whose p is a normal number of f32. */
    QMAT_NODE_ROUTER = 20,

    /* dst[c, t, b] = sum over i of src[0][t + i, c, b] * src[1][i, c], a depthwise convolution.
     *
     * - src[0]  [taps - 1 + n, channels, B], f32: the tokens before these n, and then these
     * - src[1]  [taps, channels], f32; at least one tap
     * - dst     [channels, n, B], f32
     *
     * Error 1e-5. */
    QMAT_NODE_SSM_CONV = 21,

    /* Two recurrences over the n tokens of B sequences. All operands but the ids are f32.
     *
     * - src[0]  x, or v     [dv, heads, n, B]
     * - src[1]  B, or k     [dk, H0, n, B]; H0 divides heads
     * - src[2]  C, or q     [dk, H0, n, B]
     * - src[3]  dt, or beta [1, heads, n, B]
     * - src[4]  A           [1 or dk, heads]; or g, [1 or dk, heads, n, B]
     * - src[5]  states      [dk, dv, heads, slots], contiguous
     * - src[6]  ids         [B], i32: each sequence's slot, or if out of range a state of zeros;
     *                       optional if slots = B
     * - dst     y           [dv, heads, n, B], contiguous but for its last dimension
     * - dst2    new states  [dk, dv, heads, B], contiguous; without ids, in place on src[5]
     *
     * Each of a head's dv channels has a row s of the state, which every token updates. Mamba's
     * selective scan, where head h uses the B and C of h / (heads / H0):
     *
     * - s = s * exp(softplus(dt) * A) + B * softplus(dt) * x
     * - y = dot(s, C)
     *
     * The gated delta rule, where head h uses the k and q of h % H0:
     *
     * - s = s * exp(g)
     * - s = s + k * beta * (v - dot(s, k))
     * - y = dot(s, q) / sqrt(dk)
     *
     * Error 1e-5 * (1 + n / 128) in both results, if the state does not grow by itself: A and g are
     * at most 0, and beta * |k|^2 is from 0 to 2. The terms of s are its first value and each
     * token's update, as they have decayed. A result may miss the bound if all its terms have
     * decayed below 2^-16 of what they were. Any split of the tokens gives the same bits. */
    QMAT_NODE_SSM_SCAN = 22,
    QMAT_NODE_GATED_DELTA_NET = 23,

    /* dst[:, j, b] = sum over u of src[0][:, u, j, b] * src[1][u, j, b], plus src[2][:, j, b]: the
     * results of a token's experts, mixed by the router's weights.
     *
     * - src[0]  [d, U, n, B], float; U is 1 to QMAT_MAX_EXPERTS
     * - src[1]  [U, n, B], f32
     * - src[2]  [d, n, B], float; an optional residual, in place
     * - dst     [d, n, B], float
     *
     * Error 1e-5 * (1 + U / 128). */
    QMAT_NODE_WEIGHTED_SUM = 24,

    /* rms_norm of each head, then rope, with qmat_rope_params; and for keys, the write to a cache.
     *
     * - src[0]  [d, heads, n], float; in place, if there are no indices
     * - src[1]  positions, and src[2] the optional factors, as for rope
     * - src[3]  [d], float; the norm's optional weight
     * - src[4]  [n], i32 or i64; optional indices. Token j goes to dst[:, :, src[4][j]], as in
     *           set_rows
     * - dst     [d, heads, n], or with indices [d, heads, rows]; float
     *
     * Error 2e-5, within the ranges of those two ops. */
    QMAT_NODE_NORM_ROPE = 25,
};

struct qmat_scale_params {
    size_t size;
    float scale, bias;
};

enum qmat_activation {
    QMAT_ACTIVATION_SILU = 1,
    QMAT_ACTIVATION_GELU = 2,       /* the approximation by tanh */
    QMAT_ACTIVATION_GELU_ERF = 3,   /* the exact function */
    QMAT_ACTIVATION_GELU_QUICK = 4, /* x * sigmoid(1.702 * x) */
    QMAT_ACTIVATION_RELU = 5,
    QMAT_ACTIVATION_SIGMOID = 6,
    QMAT_ACTIVATION_TANH = 7,
    QMAT_ACTIVATION_SOFTPLUS = 8, /* log(1 + exp(x)) */
    QMAT_ACTIVATION_EXP = 9,
    QMAT_ACTIVATION_LOG = 10,
    QMAT_ACTIVATION_SQRT = 11,
    QMAT_ACTIVATION_ABS = 12,
    QMAT_ACTIVATION_STEP = 13, /* 1 if x > 0, or else 0 */
    QMAT_ACTIVATION_CEIL = 14,
    QMAT_ACTIVATION_CLAMP = 15, /* to `min` and `max`, which may be infinite, as x may */
};

struct qmat_activation_params {
    size_t size;
    enum qmat_activation function;
    float min, max; /* for the clamp alone */
    /* For the GLU alone, which is f(min(src[0], limit)) * (clamp(src[1], -limit, limit) + up_bias).
     * A limit of 0 means none. gpt-oss has the quick GELU, a limit of 7 and an up_bias of 1. */
    float limit, up_bias;
};

struct qmat_norm_params {
    size_t size;
    float epsilon; /* 0 or more. With 0, a row x of zeros stays zeros. */
};

enum qmat_rope_layout {
    QMAT_ROPE_ADJACENT = 0, /* pair i is the channels 2i and 2i + 1; ggml's normal mode */
    QMAT_ROPE_NEOX = 1,     /* the channels i and i + dims / 2 */
};

/* Pair i is rotated by position * frequency radians, and multiplied by `magnitude`:
 *   frequency = base^(-2i / dims) / factors[i] * (frequency_scale * (1 - r) + r)
 *   r = yarn_mix * (1 - clamp((i - yarn_low) / max(yarn_high - yarn_low, 0.001), 0, 1)) */
struct qmat_rope_params {
    size_t size;
    enum qmat_rope_layout layout;
    uint32_t dims; /* even, and at most d; the channels beyond are copied */
    float base;
    float frequency_scale, magnitude; /* 0 means 1 */
    float yarn_mix, yarn_low, yarn_high;
    uint32_t offset; /* even; so many channels are copied before the `dims` that are rotated */
    /* Multi-section rope, unless all are 0. A token then has four positions. With j = i modulo the
     * sum of the sections, pair i takes the position of the section that j lies in. If they are
     * interleaved, it takes position j % 3 while j / 3 is within that section, or else the last. */
    uint32_t sections[4];
    uint32_t interleaved; /* 0 or 1 */
    double epsilon;       /* of QMAT_NODE_NORM_ROPE's norm, rounded to f32; otherwise 0 */
};

struct qmat_softmax_params {
    size_t size;
    float scale;
    /* ALiBi. If 0, each slope is 1. Otherwise, with P the largest power of 2 up to `heads`, head h
     * has the slope 2^(-max_bias * (h + 1) / P), or from P on 2^(-max_bias * (h - P + 1/2) / P). */
    float max_bias;
    /* If not 0, a scaled score s becomes soft_cap * tanh(s / soft_cap) before the mask is added. */
    float soft_cap;
};

enum qmat_reduction {
    QMAT_REDUCE_SUM = 1,
    QMAT_REDUCE_MEAN = 2,
    QMAT_REDUCE_MAX = 3, /* -infinity spoils nothing here */
};

struct qmat_reduce_params {
    size_t size;
    enum qmat_reduction reduction;
};

/* How a router gets each expert's p from the logits. A logit may be -infinity. */
enum qmat_gating {
    QMAT_GATING_SOFTMAX = 1,
    QMAT_GATING_SIGMOID = 2,
    QMAT_GATING_TOP_K_SOFTMAX = 3, /* p is the logit; then the k chosen go through a softmax */
};

/* A chosen expert's weight is p * scale. With `normalize`, that is divided by
 * max(sum of the k chosen p + epsilon, min_sum). */
struct qmat_router_params {
    size_t size;
    enum qmat_gating gating;
    bool normalize;
    float epsilon, min_sum; /* 0 or more */
    float scale;            /* 0 means 1 */
};

#define QMAT_MAX_SOURCES 8

struct qmat_node {
    size_t size;
    enum qmat_opcode opcode;
    enum qmat_precision precision;
    const struct qmat_tensor *src[QMAT_MAX_SOURCES]; /* NULL where the op has none */
    const struct qmat_tensor *dst;
    const void *params;             /* the opcode's struct, or NULL if it has none */
    const struct qmat_tensor *dst2; /* NULL unless the op has a second result */
};

/* "rms_norm", or NULL for an opcode that this library lacks. Opcodes count from 1 with no gaps.
 * Static storage; any thread. */
QMAT_API const char *qmat_opcode_name(enum qmat_opcode opcode);

/* Records a node, with the implementation of the highest rank that accepts its operands. One
 * thread. */
QMAT_API enum qmat_status qmat_list_node(qmat_list *list, const struct qmat_node *node);

/* QMAT_OK if a plugin accepts the node; otherwise the status and message with which it would be
 * refused. Nothing is recorded or compiled, and known-answer checks that are due are taken to pass.
 * A tensor's buffer may be NULL: its offset then only gives the alignment. Any thread. */
QMAT_API enum qmat_status qmat_device_supports_node(qmat_device *device,
                                                    const struct qmat_node *node);

/* qmat_device_explain() for a node, whose buffers may be NULL likewise. `each` is called for every
 * implementation of the opcode, the one that serves first. Any thread. */
QMAT_API enum qmat_status
qmat_device_explain_node(qmat_device *device, const struct qmat_node *node, bool verify,
                         void (*each)(void *data, const struct qmat_choice *choice), void *data);

/* Fused products: several matrices on one input, with the norm before them and the small ops after.
 * Only the host knows that nothing else reads the values in between, so it asks for this. Plugins
 * fuse what they can, and qmat records the rest as products and nodes, with memory of the list.
 *
 * Error. Each step keeps the bound of the op that it stands for, and hands f32 to the next. The
 * bits may differ from those of separate ops. At precision exact a token's do not depend on the
 * batch.
 *
 * Overlap. A result may lie over x in any way, though that may cost a pass, and may be its own
 * residual, in place. Otherwise the bytes from its first to its last hold nothing of a source or of
 * another result. */

/* One product and its epilogue. All but `weights` and `y` is optional. For token j, in this order:
 *   v = weights . x[:, j] + bias
 *   v = f(gate . x[:, j] + gate_bias) * v     with `gate` and `activation`, as in QMAT_NODE_GLU
 *   v = rope(v, positions[j])                 with `rope`, on each head, as in QMAT_NODE_ROPE
 *   v = v + residual[:, j]
 *   y[:, j] = v;  or with `indices`, y[:, indices[j]] = v, as in QMAT_NODE_SET_ROWS */
struct qmat_fused_output {
    size_t size;
    const qmat_weights *weights;    /* [k, m] */
    const struct qmat_tensor *y;    /* [m, n], or with indices [m, rows]; of a row type */
    const struct qmat_tensor *bias; /* [m], float */

    const qmat_weights *gate;            /* [k, m], of any type */
    const struct qmat_tensor *gate_bias; /* [m], float */
    const struct qmat_activation_params *activation;

    const struct qmat_rope_params *rope; /* with no offset and no sections */
    uint64_t head_size;                  /* it divides m */
    const struct qmat_tensor *positions; /* [n], i32 */
    const struct qmat_tensor *factors;   /* [dims / 2], f32; optional */

    const struct qmat_tensor *residual; /* [m, n], float */
    const struct qmat_tensor *indices;  /* [n], i32 or i64 */
};

#define QMAT_MAX_FUSED_OUTPUTS 4

struct qmat_fused_mul_mat {
    size_t size;
    enum qmat_precision precision;
    const struct qmat_tensor *x; /* [k, n], float */
    /* If not NULL, the products take QMAT_NODE_RMS_NORM of x, with the optional weight. */
    const struct qmat_norm_params *norm;
    const struct qmat_tensor *norm_weight; /* [k], float */
    /* At least one, and NULL after the last. */
    const struct qmat_fused_output *outputs[QMAT_MAX_FUSED_OUTPUTS];
};

/* One thread. */
QMAT_API enum qmat_status qmat_list_fused_mul_mat(qmat_list *list,
                                                  const struct qmat_fused_mul_mat *op);

/* As qmat_device_supports_node(). Such an op is refused where a step is not fused and no plugin has
 * its node. Any thread. */
QMAT_API enum qmat_status qmat_device_supports_fused_mul_mat(qmat_device *device,
                                                             const struct qmat_fused_mul_mat *op);

/* The feed-forward part of a mixture of experts, as one op. For token j, with e = ids[u, j]:
 *   h[u] = f(gate[e] . x[:, j] + gate_biases[:, e]) * (up[e] . x[:, j] + up_biases[:, e])
 *   y[:, j] = sum over u of router_weights[u, j] * (down[e] . h[u] + down_biases[:, e])
 *             + residual[:, j]
 * The first line is as in QMAT_NODE_GLU. An id out of range adds nothing. Errors and overlap are as
 * for a fused product, and so is what happens if no plugin fuses it. */
struct qmat_experts {
    size_t size;
    enum qmat_precision precision;
    const struct qmat_tensor *x;              /* [k, n], float */
    const struct qmat_tensor *ids;            /* [U, n], i32; U is 1 to QMAT_MAX_EXPERTS */
    const struct qmat_tensor *router_weights; /* [U, n], f32 */
    const qmat_weights *gate, *up;            /* [k, hidden, experts] */
    const struct qmat_activation_params *activation;
    const qmat_weights *down;    /* [hidden, m, experts] */
    const struct qmat_tensor *y; /* [m, n], float */

    /* Optional, and float. */
    const struct qmat_tensor *gate_biases, *up_biases; /* [hidden, experts] */
    const struct qmat_tensor *down_biases;             /* [m, experts] */
    const struct qmat_tensor *residual;                /* [m, n] */
};

/* One thread. */
QMAT_API enum qmat_status qmat_list_experts(qmat_list *list, const struct qmat_experts *op);

/* As qmat_device_supports_fused_mul_mat(). Any thread. */
QMAT_API enum qmat_status qmat_device_supports_experts(qmat_device *device,
                                                       const struct qmat_experts *op);

/* Tuning. A device reads its tuning file as it opens, and hosts need do nothing about it. What
 * follows is for tuners, such as `qmat tune`. Precision exact is never tuned: its bits would come
 * to depend on the size of the batch. */

/* Settings for some of one plugin's ops. The user's own settings come before them. */
struct qmat_tuned {
    size_t size;
    const char *plugin;
    enum qmat_op_kind op;
    enum qmat_type type;
    enum qmat_precision precision;
    uint32_t least_n, most_n; /* the range of batch sizes, in tokens */
    const char *settings;     /* "name=number name=number" */
    const char *note;         /* for people who read the file; or NULL */
};

struct qmat_tuning_info {
    size_t size;
    const char *path;    /* whether or not the file exists; NULL without a folder for it */
    const char *problem; /* why a file is ignored, or NULL */
};

/* The device owns the result, until it is next tuned. Any thread. */
QMAT_API const struct qmat_tuning_info *qmat_device_get_tuning(const qmat_device *device);

/* The entry in use at `index`, or NULL past the last. Likewise. It counts only those that this
 * struct can describe: see qmat_tuning_entry_at(). */
QMAT_API const struct qmat_tuned *qmat_tuned_at(const qmat_device *device, size_t index);

/* Saves `tuned` in the file, atomically, and uses it from now on. It replaces the entry for the
 * very same ops, and comes before others that overlap; with empty settings it only removes. NULL
 * changes no entry, and so tests that saving works. One thread, for the device and all that belongs
 * to it; other devices and processes may save at the same time. */
QMAT_API enum qmat_status qmat_device_tune(qmat_device *device, const struct qmat_tuned *tuned);

/* Until this is called with a NULL `each`, ops ignore the tuning file, and report every setting
 * with candidates that they read, but for those that the device was opened with. `each` gets the
 * value that the plugin gets, maybe more than once, on the thread that records. It must not call
 * into qmat. One thread, for the device and all that belongs to it. */
QMAT_API enum qmat_status
qmat_device_watch(qmat_device *device,
                  void (*each)(void *data, const struct qmat_setting *setting, int64_t value),
                  void *data);

/* A qmat_tuned that may name shapes, and may be for fused products or attention. One with a shape
 * comes before all that have none. docs/settings.md lists each op's lengths. */
struct qmat_tuning_entry {
    size_t size;
    const char *plugin;
    const char *op;      /* mul_mat, mul_mat_id, mul_mat_plain, fused_mul_mat or attention */
    const char *shape;   /* such as "m=4096,k=1024-2048"; NULL for all shapes */
    enum qmat_type type; /* of the largest weights, or of the keys */
    enum qmat_precision precision;
    uint32_t least_n, most_n;
    const char *settings;
    const char *note;
};

/* As qmat_tuned_at() and qmat_device_tune(), for all entries. */
QMAT_API const struct qmat_tuning_entry *qmat_tuning_entry_at(const qmat_device *device,
                                                              size_t index);
QMAT_API enum qmat_status qmat_device_save_tuning(qmat_device *device,
                                                  const struct qmat_tuning_entry *entry);

/* Until this is called with a NULL `each`, reports every op that could be tuned as it reaches its
 * plugin, after any lowering and slicing, but none of a known-answer check. `op` is
 * an entry for that shape alone, with n and the length of a KV cache to a factor of 2. Its settings
 * are those that the tuning file has for the op now, or "". It lives for the call, which is on the
 * thread that records, and must not call into qmat. Watching ops changes nothing. One thread, for
 * the device and all that belongs to it. */
QMAT_API enum qmat_status
qmat_device_watch_ops(qmat_device *device,
                      void (*each)(void *data, const struct qmat_tuning_entry *op), void *data);

#ifdef __cplusplus
}
#endif

#endif
