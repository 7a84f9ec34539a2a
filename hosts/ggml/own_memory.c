/* Tensors that have device memory of their own, instead of a range of their store's buffer.
 *
 * ggml's RPC client lays most weights out without asking how much room they need, and its server
 * does not call init_tensor for them. Packed copies beside that buffer would double the model. So
 * the first such upload frees the buffer, and each tensor is allocated as it arrives. If a range
 * that no one tensor covers is ever used, the buffer is allocated again. */
#include "resident.h"

/* The resident that covers all of `range`, or NULL. */
static struct resident *container_of(const struct store *store, struct range range)
{
    struct resident *it = resident_in(store, first_resident(store, range.offset), range);
    return it && it->range.offset <= range.offset && end_of(range) <= end_of(it->range) ? it : NULL;
}

static bool allocate(const struct store *store, uint64_t bytes, qmat_buffer **buffer)
{
    return succeeded(qmat_buffer_create(store->adapter->device, bytes, buffer));
}

static bool move_out(struct store *store, struct resident *resident)
{
    qmat_buffer *own = NULL;
    if (!flush_deferred(store, resident->range) || !allocate(store, resident->range.bytes, &own) ||
        !copy_bytes(store->adapter, own, 0, store->buffer, resident->range)) {
        qmat_buffer_destroy(own);
        return false;
    }
    resident->own = own;
    store->adapter->epoch++;
    return true;
}

void release_buffer(struct store *store)
{
    if (!store->buffer || store->keeps_buffer)
        return;
    for (size_t i = 0; i < store->resident_count; i++) {
        if (!store->residents[i].fresh && !move_out(store, &store->residents[i])) {
            store->keeps_buffer = true;
            return;
        }
    }
    qmat_buffer_destroy(store->buffer);
    store->buffer = NULL;
    /* The client does not pass this on either. */
    store->owner->usage = GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

bool store_keep_buffer(struct store *store)
{
    store->keeps_buffer = true;
    return store->buffer || allocate(store, store->owner->size, &store->buffer);
}

/* A step that is being lowered may name the old buffer, so that stays until store_forget(). */
bool move_to_store(struct store *store, struct resident *resident)
{
    if (!resident->own)
        return true;
    qmat_buffer **retired = with_room(store->retired, store->retired_count, sizeof(qmat_buffer *));
    if (!retired)
        return false;
    store->retired = retired;
    if (!store_keep_buffer(store) ||
        !copy_bytes(store->adapter, store->buffer, resident->range.offset, resident->own,
                    (struct range){0, resident->range.bytes}))
        return false;
    retired[store->retired_count++] = resident->own;
    resident->own = NULL;
    store->adapter->epoch++;
    return true;
}

bool store_locate(struct store *store, struct range range, qmat_buffer **buffer, uint64_t *offset)
{
    struct resident *it = container_of(store, range);
    if (it && (it->own || !store->buffer)) {
        if (!it->own && !allocate(store, it->range.bytes, &it->own))
            return false;
        *buffer = it->own;
        *offset = range.offset - it->range.offset;
        return true;
    }
    if (!it && !store_keep_buffer(store))
        return false;
    for (size_t i = first_resident(store, range.offset); (it = resident_in(store, i, range)); i++)
        if (!move_to_store(store, it))
            return false;
    *buffer = store->buffer;
    *offset = range.offset;
    return true;
}

bool move_unpacked(struct store *store, struct range range, void *data, bool writing)
{
    qmat_buffer *buffer;
    uint64_t offset;
    if (!range.bytes)
        return true;
    if (!store_locate(store, range, &buffer, &offset))
        return false;
    if (buffer == store->buffer)
        return writing ? raw_write(store, range, data) : raw_read(store, range, data);
    return drain_device(store->adapter) &&
           succeeded(writing ? qmat_buffer_write(buffer, offset, data, range.bytes)
                             : qmat_buffer_read(buffer, offset, data, range.bytes));
}
