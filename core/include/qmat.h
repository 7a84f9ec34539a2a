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
    QMAT_TYPE_I32 = 26, /* expert ids; not a weight type */
    QMAT_TYPE_IQ1_M = 29,
    QMAT_TYPE_BF16 = 30,
    QMAT_TYPE_TQ1_0 = 34,
    QMAT_TYPE_TQ2_0 = 35,
    QMAT_TYPE_MXFP4 = 39,
    QMAT_TYPE_NVFP4 = 40,
    QMAT_TYPE_Q1_0 = 41,
    QMAT_TYPE_Q2_0 = 42,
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
 * only that vector's result, and the same call gives the same bits every time. */
enum qmat_precision {
    QMAT_PRECISION_FAST = -1,   /* 1e-2; activations may be rounded to 8 bits */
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
    /* Folders separated by colons. NULL: QMAT_PLUGIN_PATH, or else the installed folder. */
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
};

/* The device at `index`, best first, or NULL past the last. The context owns it. Any thread. */
QMAT_API const struct qmat_device_info *qmat_device_at(const qmat_context *context, size_t index);

struct qmat_device_params {
    size_t size;
    /* An id, a runtime, or part of a device's name. NULL: QMAT_DEVICE, or else any. Of the devices
     * that match, the best one that a plugin serves is opened. */
    const char *device;
    /* Use this plugin alone, even on another vendor's device if that has the features. NULL:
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
};

struct qmat_choice {
    size_t size;
    const char *plugin;
    const char *kernels; /* what it would run, in a few words; "" if it offers nothing */
    const char *reason;  /* why it serves, or why it does not */
    bool serves;
};

/* Calls `each` with every plugin's answer to the `ops` on `type`, the one that serves first. A
 * choice is valid during that call. With `verify`, known-answer checks that are still due run now,
 * which may compile kernels; without it, they are taken to pass. Any thread. */
QMAT_API enum qmat_status
qmat_device_explain(qmat_device *device, enum qmat_type type, uint64_t ops, bool verify,
                    void (*each)(void *data, const struct qmat_choice *choice), void *data);

/* Buffers */

/* Device memory with undefined contents. The caller owns the buffer. Any thread. */
QMAT_API enum qmat_status qmat_buffer_create(qmat_device *device, uint64_t bytes,
                                             qmat_buffer **buffer);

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
    /* In bytes; 0 means contiguous with the dimension before. Elements of a row are adjacent. */
    uint64_t stride[QMAT_MAX_DIMS];
};

/* Weights */

struct qmat_weights_params {
    size_t size;
    enum qmat_type type;
    uint32_t dims;
    uint64_t shape[QMAT_MAX_DIMS]; /* k, m, then batch dimensions or experts, as in a GGUF file */
    /* What will be asked of them, so that a plugin that can do it is chosen. `ops` is a set of
     * qmat_op_kind; 0 means mul_mat, and for three dimensions mul_mat_id too. */
    uint64_t ops;
    enum qmat_precision strictest;
    const void *blocks; /* all rows, to be written at once; or NULL */
};

/* Chooses the plugin and takes the device memory. The caller owns the weights. Any thread. */
QMAT_API enum qmat_status qmat_weights_create(qmat_device *device,
                                              const struct qmat_weights_params *params,
                                              qmat_weights **weights);

/* One thread. */
QMAT_API void qmat_weights_destroy(qmat_weights *weights);

/* Packs and uploads GGUF blocks. Rows are numbered through all matrices, as they lie in the file.
 * Every row must be written before an op runs. `blocks` is not kept. One thread. */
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
    const char *plugin; /* that serves them */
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
 * failure, reset the list. An op with an empty result succeeds and does nothing. */

/* The caller owns the list. Any thread. */
QMAT_API enum qmat_status qmat_list_create(qmat_device *device, qmat_list **list);

/* Waits for the list if it is running. One thread. */
QMAT_API void qmat_list_destroy(qmat_list *list);

/* Waits for the list, then empties it. A submitted list takes new ops only after this. One
 * thread. */
QMAT_API enum qmat_status qmat_list_reset(qmat_list *list);

/* y[i, j, b, c] = sum over l of w[l, i, b / (B / B0), c / (C / C0)] * x[l, j, b, c] */
struct qmat_mul_mat {
    size_t size;
    const qmat_weights *weights; /* [k, m, B0, C0]; or NULL, and instead: */
    const struct qmat_tensor *w; /* [k, m, B0, C0], f32, f16 or bf16 */
    const struct qmat_tensor *x; /* [k, n, B, C], f32 or f16; B0 divides B and C0 divides C */
    const struct qmat_tensor *y; /* [m, n, B, C], f32; overlaps no input */
    enum qmat_precision precision;
};

/* One thread. */
QMAT_API enum qmat_status qmat_list_mul_mat(qmat_list *list, const struct qmat_mul_mat *op);

/* y[i, u, j] = sum over l of weights[l, i, ids[u, j]] * x[l, u % U0, j]
 * The ids are read when the list runs. One that is out of range gives a vector of zeros. */
struct qmat_mul_mat_id {
    size_t size;
    const qmat_weights *weights;   /* [k, m, experts] */
    const struct qmat_tensor *x;   /* [k, U0, n], f32 or f16; U0 divides U, and is often 1 */
    const struct qmat_tensor *ids; /* [U, n], i32 */
    const struct qmat_tensor *y;   /* [m, U, n], f32; overlaps no input */
    enum qmat_precision precision;
};

/* One thread. */
QMAT_API enum qmat_status qmat_list_mul_mat_id(qmat_list *list, const struct qmat_mul_mat_id *op);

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

/* Starts the list and returns. If its last run has not ended, waits for that first. One thread. */
QMAT_API enum qmat_status qmat_list_submit(qmat_list *list);

#define QMAT_FOREVER UINT64_MAX

/* Waits for the latest run, if there is one. One thread. */
QMAT_API enum qmat_status qmat_list_wait(qmat_list *list, uint64_t timeout_ns);

/* Waits for the latest run, and gives the time that it took by the device's clock. One thread. */
QMAT_API enum qmat_status qmat_list_elapsed(qmat_list *list, uint64_t *ns);

/* The whole job in one call, on host memory: `x` holds n vectors of k, and `y` gets n vectors of m.
 * The weights must be a single matrix. Any thread. */
QMAT_API enum qmat_status qmat_multiply(const qmat_weights *weights, const float *x, uint64_t n,
                                        enum qmat_precision precision, float *y);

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

/* The entry in use at `index`, or NULL past the last. Likewise. */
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

#ifdef __cplusplus
}
#endif

#endif
