/* What a qmat plugin implements, and what the core lends it. The rules of qmat.h on structs,
 * errors and threads hold here too; docs/plugins.md has the contract as a whole.
 *
 * A plugin is a shared object that links to libqmat and exports qmat_plugin_entry(). It names a
 * runtime, which owns the memory and queues of some kind of device, and on each such device it
 * offers implementations: a packing of one weight type with the kernels that read it; kernels for
 * some ops on another plugin's packing; or the kernels of one node.
 *
 * The core checks every argument of the host first. A callback never sees an empty op, a range
 * outside its buffer or a result that overlaps an input, except as a node allows. A callback that
 * fails returns qmat_fail(...).
 */
#ifndef QMAT_PLUGIN_H
#define QMAT_PLUGIN_H

#include <qmat.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QMAT_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* Services of the core. All may be called from any thread, and none keeps its arguments. */

/* Sets this thread's qmat_last_error(), which may be among the arguments, and returns `status`. */
QMAT_API enum qmat_status qmat_fail(enum qmat_status status, const char *format, ...)
    QMAT_PRINTF(2);

QMAT_API void qmat_log(const qmat_device *device, enum qmat_log_level level, const char *format,
                       ...) QMAT_PRINTF(3);

/* The value that the user gave to a declared setting, or else `fallback`. */
QMAT_API int64_t qmat_setting_get(const qmat_device *device, const char *name, int64_t fallback);

struct qmat_op;

/* The same during record(), for a setting that affects the kernels of `op`. Where the user gave
 * none, the value that `qmat tune` found for such ops comes before `fallback`.
 *
 * `qmat tune` tries the candidates of the settings that an op reads through here, so read only
 * those that bear on it. Refuse values that do not fit together, or do not fit the op, as
 * QMAT_UNSUPPORTED: if any of them was tuned, the core calls record() again without those. */
QMAT_API int64_t qmat_op_setting(const qmat_device *device, const struct qmat_op *op,
                                 const char *name, int64_t fallback);

struct qmat_node_op;

/* The same for a node; of nodes, attention is tuned. Tuned values come only during record(), so
 * they do not change which implementation serves. */
QMAT_API int64_t qmat_node_setting(const qmat_device *device, const struct qmat_node_op *op,
                                   const char *name, int64_t fallback);

/* A digest for cache keys. Start with `digest` 0, and pass the result on to add more bytes. */
QMAT_API uint64_t qmat_digest(uint64_t digest, const void *data, size_t bytes);

/* A cache on disk, apart for each device and driver. Loading gives memory for the caller to free(),
 * or NULL if the entry is missing or damaged. Storing is atomic, and a failure is only logged. */
QMAT_API void *qmat_cache_load(const qmat_device *device, uint64_t key, size_t *bytes);
QMAT_API void qmat_cache_store(const qmat_device *device, uint64_t key, const void *data,
                               size_t bytes);

/* Weight formats. Every quantized weight is `scale * value + offset`, with a small integer value,
 * and a scale and offset that a group of 16 or 32 weights shares. */

enum qmat_family {
    QMAT_FAMILY_FLOAT = 0,   /* f32, f16, bf16: no fields */
    QMAT_FAMILY_LINEAR = 1,  /* value = code - zero */
    QMAT_FAMILY_LOOKUP = 2,  /* value = table[code] */
    QMAT_FAMILY_GRID = 3,    /* a code stands for `grid_width` values, at table[code * width] */
    QMAT_FAMILY_TERNARY = 4, /* 52 codes of one byte hold 256 values, as digits to base 3 */
    QMAT_FAMILY_FP8 = 5,     /* f8_e4m3: a code is a float, with no value or scale */
};

enum qmat_scale_kind {
    QMAT_SCALE_INTEGER = 0, /* scale = d * (field * scale_step + scale_base) */
    QMAT_SCALE_E8M0 = 1,    /* scale = 2^(field - 127) * scale_step */
    QMAT_SCALE_UE4M3 = 2,   /* scale = the unsigned 8-bit float in the field * scale_step */
};

struct qmat_format {
    size_t size;
    const struct qmat_type_info *info;
    enum qmat_family family;
    uint32_t code_bits;
    int32_t zero;
    const int8_t *table;
    uint32_t grid_width;
    /* Sign bits for every 8 weights: 0, 8, or 7 where the eighth makes their parity even. */
    uint32_t sign_bits;
    /* If not 0, this many weights share a bit that adds 1 to their values, or if set takes 1. */
    uint32_t nudge_weights;
    uint32_t group_weights;
    enum qmat_scale_kind scale_kind;
    uint32_t scale_bits;
    float scale_step, scale_base;
    /* The halves in a block: none, d, or d and dmin. With dmin, offset = dmin if `min_bits` is 0,
     * and -dmin * min otherwise. */
    uint32_t halves;
    uint32_t min_bits;
};

#define QMAT_SPAN 256 /* weights that qmat_fields holds; every block length divides it */

/* The fields of consecutive blocks, each in an array of its own. The size is fixed for good. */
struct qmat_fields {
    uint8_t code[QMAT_SPAN];          /* the low 8 bits */
    uint8_t code_high[QMAT_SPAN / 4]; /* of grid codes */
    uint8_t sign[QMAT_SPAN / 8];      /* bit i set: weight i of the eight is negative */
    uint8_t nudge[QMAT_SPAN / 8];
    uint8_t scale[QMAT_SPAN / 16];
    uint8_t min[QMAT_SPAN / 16];
    uint8_t half[QMAT_SPAN / 32][2][2]; /* [block][d or dmin], an f16 with its low byte first */
};

/* NULL unless `type` is a weight type. Static storage. */
QMAT_API const struct qmat_format *qmat_format_get(enum qmat_type type);

/* Between GGUF bytes and fields, without loss, for any family but FLOAT. `count` weights are whole
 * blocks, and at most QMAT_SPAN. Fields that the format lacks are left alone. */
QMAT_API void qmat_format_split(const struct qmat_format *format, const void *blocks, size_t count,
                                struct qmat_fields *fields);
QMAT_API void qmat_format_join(const struct qmat_format *format, const struct qmat_fields *fields,
                               size_t count, void *blocks);

/* The integer values of `count` weights. Neither this nor the next is for FLOAT or FP8. */
QMAT_API void qmat_format_values(const struct qmat_format *format, const struct qmat_fields *fields,
                                 size_t count, int8_t *values);

/* The scale and the offset of each group among `count` weights. */
QMAT_API void qmat_format_scales(const struct qmat_format *format, const struct qmat_fields *fields,
                                 size_t count, float *scales, float *offsets);

/* Runtimes. `handle`, `memory` and `list` are the runtime's own pointers. */

typedef struct qmat_finder qmat_finder;

/* Reports a device during qmat_runtime.find(); `id` and `runtime` are filled in by the core. Among
 * devices of one kind, the higher `rank` is the default; 0 is usual. */
QMAT_API enum qmat_status qmat_device_found(qmat_finder *finder,
                                            const struct qmat_device_info *info, int32_t rank);

struct qmat_runtime {
    size_t size;
    const char *name;
    const struct qmat_setting *const *settings; /* ends with NULL; or NULL */

    /* Once for each context. Devices are numbered in the order in which they are reported. */
    enum qmat_status (*find)(qmat_finder *finder, void **instance);
    void (*release)(void *instance);

    /* Between open() and the optional start(), plugins ask for features. close() follows any open()
     * that succeeded. */
    enum qmat_status (*open)(void *instance, size_t number, qmat_device *device, void **handle);
    enum qmat_status (*start)(void *handle);
    void (*close)(void *handle);

    /* Any thread. `bytes` is never 0. Transfers are done when they return. */
    enum qmat_status (*allocate)(void *handle, uint64_t bytes, void **memory);
    void (*free)(void *handle, void *memory);
    enum qmat_status (*write)(void *handle, void *memory, uint64_t offset, const void *data,
                              uint64_t bytes);
    enum qmat_status (*read)(void *handle, void *memory, uint64_t offset, void *data,
                             uint64_t bytes);

    /* One thread for each list. The core finds the dependencies and calls barrier(): what is
     * recorded after it waits for all that was recorded before. It resets, destroys or submits a
     * list only when that is not running, and calls wait() only when it is. */
    enum qmat_status (*list_create)(void *handle, void **list);
    void (*list_destroy)(void *list);
    enum qmat_status (*list_reset)(void *list);
    void (*barrier)(void *list);
    enum qmat_status (*copy)(void *list, void *to, uint64_t to_offset, void *from,
                             uint64_t from_offset, uint64_t bytes);
    /* See qmat_list_write() and qmat_list_read(). */
    enum qmat_status (*upload)(void *list, void *to, uint64_t offset, const void *data,
                               uint64_t bytes);
    enum qmat_status (*download)(void *list, void *from, uint64_t offset, void *data,
                                 uint64_t bytes);
    enum qmat_status (*submit)(void *list);
    enum qmat_status (*wait)(void *list, uint64_t timeout_ns);
    enum qmat_status (*elapsed)(void *list, uint64_t *ns);

    /* The rest is optional. */

    /* The most that allocate() can give. The core refuses a larger buffer, and stores larger
     * weights as several pieces of whole bands, each of which gets an op of its own. */
    uint64_t (*max_allocation)(void *handle);
    /* What is recorded from now on goes to the device as another submission, with the same barriers
     * as if it did not. The core calls it, and slices large ops, so that no submission lasts long
     * enough for a watchdog to reset the device. */
    enum qmat_status (*cut)(void *list);

    /* For a host's own objects, all three or none. identify() gives the number of the device that
     * qmat_device_params.native is on, and adopt() takes the place of open(). wrap() serves
     * qmat_buffer_wrap(), and its memory goes to free() like any other. */
    enum qmat_status (*identify)(void *instance, const void *native, size_t *number);
    enum qmat_status (*adopt)(void *instance, const void *native, qmat_device *device,
                              void **handle);
    enum qmat_status (*wrap)(void *handle, const void *native, uint64_t bytes, void **memory);
};

/* Further functions of a runtime, all optional. They are not members of qmat_runtime because that
 * is the type of an exported variable, qmat_vk_runtime, whose size must not change. */
struct qmat_runtime_extension {
    size_t size;
    /* See qmat_device_get_free_memory(). Without it, the core subtracts its own buffers from the
     * device's memory. Fail as QMAT_UNSUPPORTED to get the same. Any thread. */
    enum qmat_status (*get_free_memory)(void *handle, uint64_t *bytes);
    /* See qmat_buffer_create_pinned(). The memory reaches only copy() and free(). Any thread. */
    enum qmat_status (*allocate_pinned)(void *handle, uint64_t bytes, void **memory, void **data);
    /* Both or neither: see qmat_list_timestamp(). `index` counts a list's timestamps from 0, and
     * `count` is at least 1. One thread for each list. */
    enum qmat_status (*timestamp)(void *list, size_t index);
    enum qmat_status (*get_timestamps)(void *list, uint64_t *ns, size_t count);
};

/* During open(), adopt() or start(). The core copies the struct. */
QMAT_API enum qmat_status qmat_runtime_extend(qmat_device *device,
                                              const struct qmat_runtime_extension *extension);

/* Implementations */

/* A tensor with every length and stride filled in. For packed weights, stride[1] is the distance
 * between bands and stride[0] is 0. */
struct qmat_operand {
    size_t size;
    void *memory;
    uint64_t offset;
    enum qmat_type type;
    uint64_t shape[QMAT_MAX_DIMS];
    uint64_t stride[QMAT_MAX_DIMS];
};

/* See qmat_mul_mat and qmat_mul_mat_id. Ops of later kinds add their operands at the end, and reach
 * only the implementations that name their kind. */
struct qmat_op {
    size_t size;
    enum qmat_op_kind kind;
    enum qmat_precision precision;
    const struct qmat_operand *w, *x, *y;
    const struct qmat_operand *ids; /* NULL, except for mul_mat_id */
    struct qmat_steering *steering; /* the op's tuning, opaque; copy it with the op */
};

/* A qmat_fused_output, with operands in place of its weights and tensors, and parameters as in
 * qmat_node_op. */
struct qmat_fused_output_op {
    size_t size;
    struct qmat_steering *steering; /* for a qmat_op of these weights; NULL in accepts_fused() */
    const struct qmat_operand *w, *y, *bias;
    const struct qmat_operand *gate, *gate_bias;
    const struct qmat_activation_params *activation;
    const struct qmat_rope_params *rope;
    uint64_t head_size;
    const struct qmat_operand *positions, *factors;
    const struct qmat_operand *residual, *indices;
};

/* A qmat_fused_mul_mat that the core has validated, or a part of one. No result is empty, and none
 * overlaps x. Decline an op in which any struct is larger than you know, unless the rest is zeros.
 */
struct qmat_fused_op {
    size_t size;
    enum qmat_precision precision;
    const struct qmat_operand *x;
    const struct qmat_norm_params *norm;
    const struct qmat_operand *norm_weight;
    const struct qmat_fused_output_op *outputs[QMAT_MAX_FUSED_OUTPUTS];
};

/* A qmat_experts that the core has validated, or some of its tokens. y is not empty, and x is not
 * bf16. y may lie over x, so read all of x first. Decline it as you would a qmat_fused_op. */
struct qmat_experts_op {
    size_t size;
    enum qmat_precision precision;
    const struct qmat_operand *x, *ids, *router_weights;
    const struct qmat_operand *gate, *up;
    const struct qmat_activation_params *activation;
    const struct qmat_operand *down, *y;
    const struct qmat_operand *gate_biases, *up_biases, *down_biases, *residual;
    /* For a qmat_op of those weights; NULL in accepts_experts(). */
    struct qmat_steering *up_steering, *down_steering;
    /* NULL, unless the implementation has `overlaps_router`. Otherwise it may be [experts, n], f32:
     * the logits of a router that is still running. Its ids will be QMAT_NODE_TOP_K of these, so
     * kernels can rank them and start at once. The op must then record a barrier before it uses
     * ids, router_weights or y. NULL in accepts_experts(). */
    const struct qmat_operand *logits;
};

#define QMAT_RANK_GENERIC 100 /* runs on any device of its runtime */
#define QMAT_RANK_VENDOR 200  /* tuned for the device's vendor */

struct qmat_impl {
    size_t size;
    enum qmat_type type;
    uint64_t ops;                  /* a set of qmat_op_kind */
    enum qmat_precision strictest; /* it serves every looser precision too */
    int32_t rank;                  /* the highest serves; then the first plugin by name */
    const char *kernels;           /* a few words for `qmat info`; lives until the device closes */
    const void *data;              /* the plugin's own; likewise */

    /* Records kernels into a list of the runtime. It records nothing if it returns
     * QMAT_UNSUPPORTED. Any thread, on different lists. */
    enum qmat_status (*record)(const struct qmat_impl *impl, void *list, const struct qmat_op *op);

    /* The packing. Each matrix is stored as bands of `band_rows` rows, the last one padded. The
     * core allocates, uploads and spreads the work over threads. If `band_rows` is 0, a band is one
     * row of GGUF bytes and the three functions are not needed. */
    uint32_t band_rows;
    /* The size of a band, or 0 to leave rows of this length to another implementation. The
     * known-answer check needs k = 512. */
    uint64_t (*band_bytes)(const struct qmat_impl *impl, uint64_t k);
    /* Between `rows` rows of GGUF blocks and a band, which is zeroed before pack(). Any thread. */
    void (*pack)(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *blocks,
                 void *band);
    void (*unpack)(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *band,
                   void *blocks);

    /* Fused products; both or neither. They are called as those of qmat_node_impl are, on the
     * implementation of the first weights. Any other weights belong to implementations of the same
     * plugin with the same record_fused(). Where an op is declined, the core asks again with fewer
     * steps at the end of an epilogue, without the norm, and for each output alone. */
    enum qmat_status (*accepts_fused)(const struct qmat_impl *impl, void *handle,
                                      const struct qmat_fused_op *op);
    enum qmat_status (*record_fused)(const struct qmat_impl *impl, void *list,
                                     const struct qmat_fused_op *op);

    /* Optional, for qmat_list_pack(): records kernels that write to `w` what pack() would make of
     * `blocks`, which are contiguous and at any offset. The core adds QMAT_OP_PACK to `ops` where
     * this is given, and where `band_rows` is 0 and a copy does the job. Called as record() is. */
    enum qmat_status (*record_pack)(const struct qmat_impl *impl, void *list,
                                    const struct qmat_operand *w,
                                    const struct qmat_operand *blocks);

    /* The name of the packing, with its version, such as QMAT_VK_TILED. Any change of the layout
     * needs a new name. NULL: the packing is private, or with `band_rows` 0, the GGUF bytes. Lives
     * until the device closes. */
    const char *packing;

    /* Makes this a partial implementation. It holds no weights, and its `band_rows` is 0. It is
     * asked about each op on weights whose own implementation has a lower rank and the same
     * `packing`; on a plain tensor, only the rank counts. It declines with
     * qmat_fail(QMAT_UNSUPPORTED, ...), and the next is asked. It is never asked at precision
     * exact, where one kernel must serve all batch sizes.
     *
     * It sees each part of an op that record() would get. It compiles nothing, and does not look at
     * `memory`, which may be NULL. `handle` is the runtime's. Any thread.
     *
     * A fused product whose plain product it accepts goes to its own accepts_fused(), or else is
     * lowered to plain ops. */
    enum qmat_status (*accepts)(const struct qmat_impl *impl, void *handle,
                                const struct qmat_op *op);

    /* qmat_list_experts(); both or neither. They are called as the two for fused products are, on
     * the implementation of `up`. An op that is declined becomes products and nodes, and so does
     * one on a type for which a partial implementation has mul_mat_id. */
    enum qmat_status (*accepts_experts)(const struct qmat_impl *impl, void *handle,
                                        const struct qmat_experts_op *op);
    enum qmat_status (*record_experts)(const struct qmat_impl *impl, void *list,
                                       const struct qmat_experts_op *op);
    bool overlaps_router; /* record_experts() handles qmat_experts_op.logits */
};

/* A qmat_node that the core has validated. Its result is not empty. `params` has this core's size,
 * with its defaults filled in. Decline a node whose `params` are larger than you know, unless the
 * rest is zeros, and one that has a source, type or enum value that you do not handle. */
struct qmat_node_op {
    size_t size;
    enum qmat_opcode opcode;
    enum qmat_precision precision;
    const struct qmat_operand *src[QMAT_MAX_SOURCES]; /* NULL where there is none */
    const struct qmat_operand *dst;
    const void *params;
    const struct qmat_operand *dst2; /* NULL unless the opcode has a second result */
    struct qmat_steering *steering;  /* as in qmat_op; NULL in accepts() */
};

/* Kernels for one opcode. They may serve only some types, shapes or precisions. */
struct qmat_node_impl {
    size_t size;
    enum qmat_opcode opcode;
    int32_t rank;        /* of those that accept, the highest serves; then as for qmat_impl */
    const char *kernels; /* a few words for `qmat info`; lives until the device closes */
    const void *data;    /* the plugin's own; likewise */

    /* Declines with qmat_fail(QMAT_UNSUPPORTED, ...), and the next implementation is asked. It
     * compiles nothing, and does not look at `memory`, which may be NULL. `handle` is the
     * runtime's. Any thread. */
    enum qmat_status (*accepts)(const struct qmat_node_impl *impl, void *handle,
                                const struct qmat_node_op *op);
    /* Records a node that was accepted. Any thread, on different lists. */
    enum qmat_status (*record)(const struct qmat_node_impl *impl, void *list,
                               const struct qmat_node_op *op);
};

/* Plugins */

struct qmat_probe {
    size_t size;
    qmat_device *device;
    void *handle; /* the runtime's */
    bool forced;  /* the user named this plugin: skip the vendor check, not the feature checks */
    void *state;  /* for the plugin to set; NULL at first, and given to finish() */
};

/* Offers an implementation during qmat_plugin.probe(). The core copies the struct. */
QMAT_API enum qmat_status qmat_offer(struct qmat_probe *probe, const struct qmat_impl *impl);

/* The same for a node. A plugin may offer several implementations of one opcode. Each computes
 * those of the core's known answers that it accepts, before it first serves. */
QMAT_API enum qmat_status qmat_offer_node(struct qmat_probe *probe,
                                          const struct qmat_node_impl *impl);

struct qmat_plugin {
    size_t size;
    uint32_t abi; /* QMAT_PLUGIN_ABI, as the plugin was built */
    const char *name;
    const struct qmat_runtime *runtime;         /* plugins of one runtime give the same pointer */
    const struct qmat_setting *const *settings; /* ends with NULL; or NULL */

    /* For each device that is opened, on the opening thread. The optional request() runs before the
     * runtime starts the device, and probe() after. Either declines by failing, and its message is
     * the reason that users read. */
    enum qmat_status (*request)(struct qmat_probe *probe);
    enum qmat_status (*probe)(struct qmat_probe *probe);
    /* Optional. Frees `state`, if that was set, before the device closes. */
    void (*finish)(void *state);
};

/* Raised when plugins gain something that an older core would silently ignore. A core takes every
 * version up to its own. */
#define QMAT_PLUGIN_ABI 1

/* The one symbol that a plugin exports. It returns a static struct, or NULL if the core's version
 * is too old for it. It must not touch a driver. Any thread. */
QMAT_API const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi);

#ifdef __cplusplus
}
#endif

#endif
