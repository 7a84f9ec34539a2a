/* Which tensors of a store are packed.
 *
 * ggml allocates each matrix with room for its packed form, which then takes the place of ggml's
 * bytes. In a buffer that is marked as weights, matrices are packed as they are uploaded. Hosts do
 * not always mark them, so any other is packed when it is first a product's left operand.
 *
 * The host reads and writes packed weights row by row, and they stay packed. If a node needs ggml's
 * layout, they are unpacked for good. A product on such a tensor, or on a view, gets a packed copy.
 */
#include "resident.h"

#include <string.h>

struct packed_view {
    struct range range;
    enum ggml_type type;
    int64_t ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS];
    struct packing packing; /* in memory of its own */
};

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

static void destroy_buffer(struct store *store, qmat_buffer **buffer)
{
    if (!*buffer)
        return;
    drain_device(store->adapter);
    qmat_buffer_destroy(*buffer);
    *buffer = NULL;
    store->adapter->epoch++;
}

static void drop_bytes(struct store *store, struct resident *resident)
{
    drop(store, &resident->packing);
    destroy_buffer(store, &resident->own);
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

/* `blocks` may be NULL. */
static bool pack_in_place(struct store *store, struct resident *resident,
                          const struct ggml_tensor *w, struct requirements required,
                          const void *blocks)
{
    struct qmat_weights_params params = weights_params_of(w, required);
    params.blocks = blocks;
    params.buffer = store->buffer;
    params.offset = store->buffer ? resident->range.offset : 0;
    store->keeps_buffer = true;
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
        ok = move_unpacked(store, resident->range, blocks, true);
        if (!ok)
            store->adapter->failed = true;
    }
    free(blocks);
    return ok;
}

/* Residents */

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
    struct resident *resident = resident_in(store, first_resident(store, range.offset), range);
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

    const size_t first = first_resident(store, made.range.offset);
    size_t end = first;
    for (; resident_in(store, end, room_of(&made)); end++)
        if (!store_keep_buffer(store) || !unpack(store, &all[end]) ||
            !move_to_store(store, &all[end]))
            return NULL;
    made.fresh = end == first;
    memmove(&all[first + 1], &all[end], (store->resident_count - end) * sizeof *all);
    store->resident_count = store->resident_count + 1 - (end - first);
    all[first] = made;
    return &all[first];
}

/* A tensor that was placed without a call of init_tensor has no spare room. */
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
        drop_bytes(store, &store->residents[i]);
        store->residents[i].fresh = false;
    }
    while (store->retired_count)
        destroy_buffer(store, &store->retired[--store->retired_count]);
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

static bool move(struct store *store, struct range range, char *data, bool writing)
{
    uint64_t done = range.offset;
    struct resident *it;
    for (size_t i = first_resident(store, range.offset); (it = resident_in(store, i, range)); i++) {
        it->fresh &= !writing;
        if (!it->packing.weights)
            continue;
        const uint64_t begin = MAX(done, it->range.offset);
        const uint64_t end = MAX(begin, MIN(end_of(range), end_of(it->range)));
        if (!move_unpacked(store, (struct range){done, begin - done}, data + (done - range.offset),
                           writing) ||
            !move_packed(it, (struct range){begin - it->range.offset, end - begin},
                         data + (begin - range.offset), writing))
            return false;
        /* What follows the tensor in its room is packed data, and none of ggml's. */
        done = MIN(end_of(range), end_of(room_of(it)));
    }
    return move_unpacked(store, (struct range){done, end_of(range) - done},
                         data + (done - range.offset), writing);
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
    if (!store->buffer)
        return false;
    store->keeps_buffer = true;
    struct resident *it;
    for (size_t i = first_resident(store, range.offset); (it = resident_in(store, i, range)); i++) {
        if (it->packing.weights || it->own)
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
           packed_bytes(store->adapter, w, required) <=
               (store->buffer ? resident->room : room_for(store->adapter, w));
}

void store_will_load(struct store *store, const struct ggml_tensor *tensor)
{
    struct resident *resident = find(store, tensor);
    if (!resident && !is_compute_store(store) && may_be_weights(tensor)) {
        release_buffer(store);
        if (!store->buffer)
            resident = insert(store, tensor, ggml_nbytes(tensor));
    }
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
    for (size_t i = first_resident(store, range.offset); (it = resident_in(store, i, range)); i++) {
        it->fresh = false;
        it->written |= writing;
        it->exposed |= it->packing.weights || it->own || !store->buffer;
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
        drop_bytes(store, resident);
        if (!pack_in_place(store, resident, w, required, blocks)) {
            resident->exposed = true;
            if (!move_unpacked(store, resident->range, blocks, true))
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
    struct qmat_weights_params params = weights_params_of(w, required);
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
