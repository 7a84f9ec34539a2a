/* Which tensors of a store are packed.
 *
 * ggml allocates each matrix with room for its packed form, which then takes the place of ggml's
 * bytes. In a buffer that is marked as weights, matrices are packed as they are uploaded. Hosts do
 * not always mark them, so any other is packed when it is first a product's left operand.
 *
 * The host reads and writes packed weights row by row, and they stay packed. If a node needs ggml's
 * layout, they are unpacked for good. A product on such a tensor, or on a view, gets a packed copy.
 */
#include "store.h"

#include <string.h>

#define MAX_ROUTER_PADDING (1 << 20)

struct packing {
    qmat_weights *weights; /* or NULL */
    struct requirements required;
};

/* A leaf tensor. A store's residents are sorted by offset, and their rooms do not overlap. */
struct resident {
    struct range range;
    uint64_t room;
    enum ggml_type type;
    int64_t ne[GGML_MAX_DIMS];
    struct packing packing; /* in place */
    bool fresh;             /* nothing has been stored in it yet */
    bool exposed;           /* it has been unpacked for a node */
    bool written;           /* by a node, so that a packed form would go stale */
};

struct packed_view {
    struct range range;
    enum ggml_type type;
    int64_t ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS];
    struct packing packing; /* in memory of its own */
};

/* Sizes */

static struct qmat_weights_params params_of(const struct ggml_tensor *w,
                                            struct requirements required)
{
    return *QMAT_PARAMS(qmat_weights_params, .type = (enum qmat_type) w->type,
                        .dims = QMAT_MAX_DIMS, .shape = {w->ne[0], w->ne[1], w->ne[2], w->ne[3]},
                        .ops = required.ops, .strictest = required.strictest);
}

uint64_t packed_bytes(const struct adapter *adapter, const struct ggml_tensor *w,
                      struct requirements required)
{
    const struct qmat_weights_params params = params_of(w, required);
    uint64_t bytes;
    if (!required.ops || required.ops & ~adapter->ops[w->type] ||
        qmat_weights_get_size(adapter->device, &params, &bytes) != QMAT_OK)
        return UINT64_MAX;
    return bytes;
}

bool can_pack(const struct adapter *adapter, const struct ggml_tensor *w,
              struct requirements required)
{
    return packed_bytes(adapter, w, required) <= qmat_device_get_max_buffer(adapter->device);
}

struct requirements likely_requirements(const struct adapter *adapter, const struct ggml_tensor *w)
{
    const int dims = ggml_n_dims(w);
    const uint64_t ops = dims == 1 ? 0 : QMAT_OP_MUL_MAT | (dims == 3 ? QMAT_OP_MUL_MAT_ID : 0);
    return (struct requirements){ops & adapter->ops[w->type], adapter->precision};
}

/* Caches and the scheduler's copies of inputs are leaves too, and only their names tell. Asking for
 * their packed size would compile a known answer for each type of float. */
static bool is_state_or_input(const struct ggml_tensor *tensor)
{
    return !ggml_is_quantized(tensor->type) &&
           (strncmp(tensor->name, "cache_", strlen("cache_")) == 0 || strchr(tensor->name, '#'));
}

uint64_t room_for(const struct adapter *adapter, const struct ggml_tensor *tensor)
{
    const uint64_t bytes = ggml_nbytes(tensor);
    if (tensor->op != GGML_OP_NONE || tensor->view_src || tensor->flags & GGML_TENSOR_FLAG_INPUT ||
        !bytes || is_state_or_input(tensor))
        return bytes;
    const uint64_t packed = packed_bytes(adapter, tensor, likely_requirements(adapter, tensor));
    /* Floats can be multiplied as they are, which beats padding a small or thin tensor. A router
     * has few rows too, but only packed weights are fused, and reach the tensor cores. */
    const uint64_t padding = MAX(bytes / 8, MIN(bytes / 4 * 5, MAX_ROUTER_PADDING));
    const uint64_t most = adapter->ops[tensor->type] & QMAT_OP_MUL_MAT_PLAIN
                              ? bytes + padding
                              : qmat_device_get_max_buffer(adapter->device);
    return packed <= most ? MAX(packed, bytes) : bytes;
}

/* Packings */

static bool meets(const struct packing *packing, struct requirements required)
{
    return packing->weights && !(required.ops & ~packing->required.ops) &&
           packing->required.strictest >= required.strictest;
}

static void drop(struct store *store, struct packing *packing)
{
    if (!packing->weights)
        return;
    drain_device(store->adapter);
    qmat_weights_destroy(packing->weights);
    packing->weights = NULL;
    store->adapter->epoch++;
}

static void drop_views(struct store *store, struct range range)
{
    for (size_t i = store->view_count; i-- > 0;) {
        if (ranges_overlap(store->views[i].range, range)) {
            drop(store, &store->views[i].packing);
            store->views[i] = store->views[--store->view_count];
        }
    }
}

static struct range room_of(const struct resident *resident)
{
    return (struct range){resident->range.offset, resident->room};
}

/* `blocks` may be NULL. */
static bool pack_in_place(struct store *store, struct resident *resident,
                          const struct ggml_tensor *w, struct requirements required,
                          const void *blocks)
{
    struct qmat_weights_params params = params_of(w, required);
    params.blocks = blocks;
    params.buffer = store->buffer;
    params.offset = resident->range.offset;
    resident->packing.required = required;
    resident->fresh = false;
    store->adapter->epoch++;
    return succeeded(
        qmat_weights_create(store->adapter->device, &params, &resident->packing.weights));
}

static bool unpack(struct store *store, struct resident *resident)
{
    if (!resident->packing.weights)
        return true;
    void *blocks = malloc(resident->range.bytes);
    bool ok = allocated(blocks) && store_read(store, resident->range, blocks);
    if (ok) {
        drop(store, &resident->packing);
        ok = raw_write(store, resident->range, blocks);
        if (!ok)
            store->adapter->failed = true;
    }
    free(blocks);
    return ok;
}

/* Residents */

/* The index of the first one whose room ends after `offset`. */
static size_t search(const struct store *store, uint64_t offset)
{
    size_t low = 0, high = store->resident_count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (end_of(room_of(&store->residents[middle])) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The one at `index`, if it starts before `range` ends. */
static struct resident *resident_in(const struct store *store, size_t index, struct range range)
{
    return index < store->resident_count && store->residents[index].range.offset < end_of(range)
               ? &store->residents[index]
               : NULL;
}

static bool is_tensor(const struct resident *resident, const struct ggml_tensor *tensor)
{
    const struct range range = range_of(tensor);
    return resident->range.offset == range.offset && resident->range.bytes == range.bytes &&
           resident->type == tensor->type &&
           memcmp(resident->ne, tensor->ne, sizeof tensor->ne) == 0;
}

static struct resident *find(const struct store *store, const struct ggml_tensor *tensor)
{
    const struct range range = range_of(tensor);
    struct resident *resident = resident_in(store, search(store, range.offset), range);
    return resident && is_tensor(resident, tensor) ? resident : NULL;
}

/* It replaces those that had its memory before. */
static struct resident *insert(struct store *store, const struct ggml_tensor *tensor, uint64_t room)
{
    struct resident *all = with_room(store->residents, store->resident_count, sizeof *all);
    if (!all)
        return NULL;
    store->residents = all;
    struct resident made = {.range = range_of(tensor), .room = room, .type = tensor->type};
    memcpy(made.ne, tensor->ne, sizeof made.ne);

    const size_t first = search(store, made.range.offset);
    size_t end = first;
    for (; resident_in(store, end, room_of(&made)); end++)
        if (!unpack(store, &all[end]))
            return NULL;
    made.fresh = end == first;
    memmove(&all[first + 1], &all[end], (store->resident_count - end) * sizeof *all);
    store->resident_count = store->resident_count + 1 - (end - first);
    all[first] = made;
    return &all[first];
}

/* The RPC server places tensors without a word to the buffer. They have no spare room. */
static struct resident *find_or_insert(struct store *store, const struct ggml_tensor *leaf)
{
    struct resident *resident = find(store, leaf);
    if (!resident && (resident = insert(store, leaf, ggml_nbytes(leaf))))
        resident->fresh = false;
    return resident;
}

bool store_admit(struct store *store, const struct ggml_tensor *tensor)
{
    return ggml_is_empty(tensor) || find(store, tensor) ||
           insert(store, tensor, room_for(store->adapter, tensor));
}

void store_forget(struct store *store)
{
    drop_views(store, (struct range){0, store->owner->size});
    for (size_t i = 0; i < store->resident_count; i++) {
        drop(store, &store->residents[i].packing);
        store->residents[i].fresh = false;
    }
}

/* The host's reads and writes */

/* `part` counts from the tensor's start. Uploads come in chunks that split rows and blocks, so a
 * row at either end may have to be read, changed and written back. */
static bool move_packed(const struct resident *resident, struct range part, char *data,
                        bool writing)
{
    qmat_weights *weights = resident->packing.weights;
    const uint64_t row_bytes = ggml_row_size(resident->type, resident->ne[0]);
    char *whole = malloc(row_bytes);
    bool ok = allocated(whole);
    for (uint64_t at = part.offset, moved; ok && at < end_of(part); at += moved, data += moved) {
        const uint64_t row = at / row_bytes, skip = at % row_bytes, left = end_of(part) - at;
        const uint64_t rows = skip ? 0 : left / row_bytes;
        moved = rows ? rows * row_bytes : MIN(left, row_bytes - skip);
        if (rows) {
            ok = succeeded(writing ? qmat_weights_write(weights, row, rows, data)
                                   : qmat_weights_read(weights, row, rows, data));
        } else if ((ok = succeeded(qmat_weights_read(weights, row, 1, whole)))) {
            memcpy(writing ? whole + skip : data, writing ? data : whole + skip, moved);
            ok = !writing || succeeded(qmat_weights_write(weights, row, 1, whole));
        }
    }
    free(whole);
    return ok;
}

static bool move_raw(struct store *store, uint64_t begin, uint64_t end, char *data, bool writing)
{
    const struct range range = {begin, end - begin};
    return begin == end || (writing ? raw_write(store, range, data) : raw_read(store, range, data));
}

static bool move(struct store *store, struct range range, char *data, bool writing)
{
    uint64_t done = range.offset;
    struct resident *it;
    for (size_t i = search(store, range.offset); (it = resident_in(store, i, range)); i++) {
        it->fresh &= !writing;
        if (!it->packing.weights)
            continue;
        const uint64_t begin = MAX(done, it->range.offset);
        const uint64_t end = MAX(begin, MIN(end_of(range), end_of(it->range)));
        if (!move_raw(store, done, begin, data + (done - range.offset), writing) ||
            !move_packed(it, (struct range){begin - it->range.offset, end - begin},
                         data + (begin - range.offset), writing))
            return false;
        /* What follows the tensor in its room is packed data, and none of ggml's. */
        done = MIN(end_of(range), end_of(room_of(it)));
    }
    return move_raw(store, done, end_of(range), data + (done - range.offset), writing);
}

bool store_write(struct store *store, struct range range, const void *data)
{
    drop_views(store, range);
    return move(store, range, (char *) data, true);
}

bool store_read(struct store *store, struct range range, void *data)
{
    return move(store, range, data, false);
}

bool store_is_raw(struct store *store, struct range range, bool writing)
{
    struct resident *it;
    for (size_t i = search(store, range.offset); (it = resident_in(store, i, range)); i++) {
        if (it->packing.weights)
            return false;
        it->fresh &= !writing;
    }
    if (writing)
        drop_views(store, range);
    return true;
}

static bool fits_in_place(const struct store *store, const struct resident *resident,
                          const struct ggml_tensor *w, struct requirements required)
{
    return !resident->exposed && is_tensor(resident, w) && ggml_is_contiguous(w) &&
           resident->range.offset % QMAT_WEIGHTS_ALIGNMENT == 0 &&
           packed_bytes(store->adapter, w, required) <= resident->room;
}

void store_will_load(struct store *store, const struct ggml_tensor *tensor)
{
    struct resident *resident = find(store, tensor);
    if (!resident || !resident->fresh || store->owner->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
        return;
    const struct requirements required = likely_requirements(store->adapter, tensor);
    /* After a failure it keeps ggml's layout, and its first product tries again. */
    if (fits_in_place(store, resident, tensor, required))
        pack_in_place(store, resident, tensor, required, NULL);
}

/* Nodes and products */

bool store_expose(struct store *store, const struct ggml_tensor *tensor, bool writing)
{
    if (is_compute_store(store) || ggml_is_empty(tensor))
        return true;
    const struct range range = range_of(tensor);
    if (writing) {
        drop_views(store, range);
        if (root_of(tensor)->op == GGML_OP_NONE && !find_or_insert(store, root_of(tensor)))
            return false;
    }
    struct resident *it;
    for (size_t i = search(store, range.offset); (it = resident_in(store, i, range)); i++) {
        it->fresh = false;
        it->written |= writing;
        it->exposed |= it->packing.weights != NULL;
        if (!unpack(store, it))
            return false;
    }
    return true;
}

/* The rows of `w`, one after the other. The caller frees them. */
static char *gather(struct store *store, const struct ggml_tensor *w)
{
    char *span = malloc(ggml_nbytes(w));
    if (!allocated(span) || !store_read(store, range_of(w), span)) {
        free(span);
        return NULL;
    }
    if (ggml_is_contiguous(w))
        return span;
    const size_t row_bytes = ggml_row_size(w->type, w->ne[0]);
    char *rows = malloc(row_bytes * ggml_nrows(w)), *next = rows;
    for (int64_t c = 0; allocated(rows) && c < w->ne[3]; c++)
        for (int64_t b = 0; b < w->ne[2]; b++)
            for (int64_t i = 0; i < w->ne[1]; i++)
                next = mempcpy(next, span + i * w->nb[1] + b * w->nb[2] + c * w->nb[3], row_bytes);
    free(span);
    return rows;
}

static const qmat_weights *repack(struct store *store, struct resident *resident,
                                  const struct ggml_tensor *w, struct requirements required)
{
    char *blocks = gather(store, w);
    if (blocks && flush_deferred(store, room_of(resident)) && drain_device(store->adapter)) {
        drop(store, &resident->packing);
        if (!pack_in_place(store, resident, w, required, blocks)) {
            resident->exposed = true;
            if (!raw_write(store, resident->range, blocks))
                store->adapter->failed = true;
        }
    }
    free(blocks);
    return meets(&resident->packing, required) ? resident->packing.weights : NULL;
}

static const qmat_weights *pack_view(struct store *store, const struct ggml_tensor *w,
                                     struct requirements required)
{
    struct packed_view made = {.range = range_of(w), .type = w->type, .packing.required = required};
    for (size_t i = 0; i < store->view_count; i++) {
        const struct packed_view *it = &store->views[i];
        if (it->range.offset == made.range.offset && it->type == w->type &&
            memcmp(it->ne, w->ne, sizeof w->ne) == 0 && memcmp(it->nb, w->nb, sizeof w->nb) == 0 &&
            meets(&it->packing, required))
            return it->packing.weights;
    }
    struct packed_view *all = with_room(store->views, store->view_count, sizeof *all);
    if (!all)
        return NULL;
    store->views = all;
    memcpy(made.ne, w->ne, sizeof made.ne);
    memcpy(made.nb, w->nb, sizeof made.nb);
    struct qmat_weights_params params = params_of(w, required);
    char *blocks = gather(store, w);
    params.blocks = blocks;
    if (blocks &&
        succeeded(qmat_weights_create(store->adapter->device, &params, &made.packing.weights)))
        all[store->view_count++] = made;
    free(blocks);
    return made.packing.weights;
}

const qmat_weights *store_pack(struct store *store, const struct ggml_tensor *w,
                               struct requirements required, bool may_copy)
{
    struct resident *resident = is_compute_store(store) ? NULL : find_or_insert(store, root_of(w));
    if (!resident || resident->written)
        return NULL;
    if (is_tensor(resident, w) && ggml_is_contiguous(w) && meets(&resident->packing, required))
        return resident->packing.weights;

    /* Asking for all that was ever asked keeps two products from repacking in turn. */
    const struct requirements before = resident->packing.required;
    const struct requirements both = {required.ops | before.ops,
                                      before.ops ? MAX(required.strictest, before.strictest)
                                                 : required.strictest};
    if (fits_in_place(store, resident, w, both))
        return repack(store, resident, w, both);
    return may_copy && can_pack(store->adapter, w, required) ? pack_view(store, w, required) : NULL;
}
