/* Memory. A store is the context of a ggml buffer on the device: one qmat buffer, in which tensors
 * have ggml's layout, except for weights that are packed in place. Behind ggml's RPC server, a
 * model's tensors have memory of their own instead.
 *
 * Callers hold the adapter's lock, except where a function says otherwise. */
#ifndef STORE_H
#define STORE_H

#include "adapter.h"

enum {
    /* ggml needs a base address that is not NULL. It only adds offsets to it. */
    STORE_BASE = 4096,
    MAX_DEFERRED_WRITES = 64,
    MAX_DEFERRED_BYTES = 1 << 20,
};

struct range {
    uint64_t offset, bytes;
};

/* Small writes that have not reached the device yet. A token's inputs wait here, and travel in its
 * graph's own submission. */
struct deferred {
    size_t count, bytes;
    struct range ranges[MAX_DEFERRED_WRITES];
    char *data; /* each write's bytes, one after the other */
};

struct store {
    struct adapter *adapter;
    ggml_backend_buffer_t owner;
    qmat_buffer *buffer; /* NULL while every tensor has memory of its own */
    struct deferred deferred;
    /* The rest belongs to weights.c and own_memory.c. */
    struct resident *residents;
    size_t resident_count;
    struct packed_view *views;
    size_t view_count;
    qmat_buffer **retired; /* residents' own buffers that are no longer in use */
    size_t retired_count;
    bool keeps_buffer; /* it may hold more than residents in ggml's layout */
};

static inline uint64_t end_of(struct range range)
{
    return range.offset + range.bytes;
}

static inline bool ranges_overlap(struct range a, struct range b)
{
    return a.offset < end_of(b) && b.offset < end_of(a);
}

/* Of a tensor in a store. */
static inline struct range range_of(const struct ggml_tensor *tensor)
{
    return (struct range){(uintptr_t) tensor->data - STORE_BASE, ggml_nbytes(tensor)};
}

/* Whether ggml's graph allocator owns the buffer, and so reuses its memory from node to node. */
static inline bool is_compute_store(const struct store *store)
{
    return store->owner->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE;
}

/* buffer.c: ggml's interface. These need no lock. */

extern const struct ggml_backend_buffer_type_i device_type_interface;

/* NULL for a tensor that is not allocated, or is not in that device's memory. */
struct store *store_of(const struct adapter *adapter, const struct ggml_tensor *tensor);

/* pinned.c */

extern const struct ggml_backend_buffer_type_i pinned_type_interface;

/* The pinned buffer that holds all of these bytes, and their offset in it; or NULL. */
qmat_buffer *find_pinned(const struct adapter *adapter, const void *data, uint64_t bytes,
                         uint64_t *offset);

/* transfer.c: the bytes as they lie on the device. Each call blocks, unless it defers a write. */

/* Waits for all that any stream has submitted. */
bool drain_device(struct adapter *adapter);

bool copy_bytes(struct adapter *adapter, qmat_buffer *to, uint64_t to_offset,
                const qmat_buffer *from, struct range range);

bool is_deferrable(uint64_t bytes);
bool record_deferred(qmat_list *list, qmat_buffer *buffer, const struct deferred *writes);
/* Completes the deferred writes, if any of them touches `range`. */
bool flush_deferred(struct store *store, struct range range);

bool raw_write(struct store *store, struct range range, const void *data);
bool raw_read(struct store *store, struct range range, void *data);
bool raw_fill(struct store *store, struct range range, uint8_t value);
bool raw_copy(struct store *to, uint64_t to_offset, struct store *from, struct range range);

/* own_memory.c */

/* Gives the store its buffer for good, and allocates that again if it was freed. */
bool store_keep_buffer(struct store *store);

/* Where the device holds `range`, which is in ggml's layout. */
bool store_locate(struct store *store, struct range range, qmat_buffer **buffer, uint64_t *offset);

/* room.c: sizes. These need no lock. */

/* What a product asks of its weights. */
struct requirements {
    uint64_t ops;
    enum qmat_precision strictest;
};

struct qmat_weights_params weights_params_of(const struct ggml_tensor *w,
                                             struct requirements required);

/* Whether it is a leaf that is not known to be an input or a cache. */
bool may_be_weights(const struct ggml_tensor *tensor);

/* A guess, for a tensor that no product has used yet. */
struct requirements likely_requirements(const struct adapter *adapter, const struct ggml_tensor *w);

/* UINT64_MAX if no plugin takes them. */
uint64_t packed_bytes(const struct adapter *adapter, const struct ggml_tensor *w,
                      struct requirements required);

/* Whether a plugin can pack `w` for that, within one buffer. */
bool can_pack(const struct adapter *adapter, const struct ggml_tensor *w,
              struct requirements required);

/* The bytes to allocate for a tensor, so that it can be packed in place. */
uint64_t room_for(const struct adapter *adapter, const struct ggml_tensor *tensor);

/* weights.c: the bytes as ggml lays them out, whether or not they are packed. */

/* Notes that ggml has allocated room_for() the tensor. */
bool store_admit(struct store *store, const struct ggml_tensor *tensor);

/* Before the host writes to a tensor: if it is a model's matrix, has it packed on the way in. */
void store_will_load(struct store *store, const struct ggml_tensor *tensor);

bool store_write(struct store *store, struct range range, const void *data);
bool store_read(struct store *store, struct range range, void *data);

/* Whether the store's buffer has `range` in ggml's layout, so that a copy can go straight to or
 * from it. If so, and `writing`, what was packed from its old bytes is dropped. */
bool store_is_raw(struct store *store, struct range range, bool writing);

/* Before a node uses the tensor other than as packed weights: brings back ggml's layout for good.
 */
bool store_expose(struct store *store, const struct ggml_tensor *tensor, bool writing);

/* The packed form of `w`, or NULL if it has none and cannot get one. With `may_copy`, a tensor that
 * cannot be packed in place is packed into memory of its own. */
const qmat_weights *store_pack(struct store *store, const struct ggml_tensor *w,
                               struct requirements required, bool may_copy);

/* Drops all packed weights and all tensors' own memory, and leaves their bytes undefined. */
void store_forget(struct store *store);

/* offload.c: the bytes to allocate for the scheduler's copy of weights in host memory, so that it
 * has room for its packed form too; 0 for any other tensor. It needs no lock. */
uint64_t room_for_copy(const struct adapter *adapter, const struct ggml_tensor *tensor);

#endif
