/* Copies to and from a store's memory, for the calls of ggml that have no stream. */
#include "profile.h"
#include "store.h"

#include <string.h>

enum {
    FILL_SEED_BYTES = 1 << 16,
};

static bool begin(struct adapter *adapter)
{
    return succeeded(qmat_list_reset(adapter->transfers));
}

static bool finish(struct adapter *adapter)
{
    return succeeded(qmat_list_submit(adapter->transfers)) &&
           succeeded(qmat_list_wait(adapter->transfers, QMAT_FOREVER));
}

/* A list starts after all that were submitted before it, so an empty one is a fence. */
bool drain_device(struct adapter *adapter)
{
    return begin(adapter) && finish(adapter);
}

static void count(struct adapter *adapter, uint64_t bytes, uint64_t start)
{
    adapter->traffic.copies++;
    adapter->traffic.bytes += bytes;
    adapter->traffic.ns += profile_clock() - start;
}

bool copy_bytes(struct adapter *adapter, qmat_buffer *to, uint64_t to_offset,
                const qmat_buffer *from, struct range range)
{
    return begin(adapter) &&
           succeeded(qmat_list_copy(adapter->transfers, to, to_offset, from, range.offset,
                                    range.bytes)) &&
           finish(adapter);
}

/* Deferred writes */

bool is_deferrable(uint64_t bytes)
{
    return bytes <= MAX_DEFERRED_BYTES / 2;
}

bool record_deferred(qmat_list *list, qmat_buffer *buffer, const struct deferred *writes)
{
    const char *data = writes->data;
    for (size_t i = 0; i < writes->count; i++) {
        const struct range range = writes->ranges[i];
        if (!succeeded(qmat_list_write(list, buffer, range.offset, data, range.bytes)))
            return false;
        data += range.bytes;
    }
    return true;
}

static bool flush_all(struct store *store)
{
    struct adapter *adapter = store->adapter;
    struct deferred *writes = &store->deferred;
    const uint64_t start = profile_clock();
    const bool ok = begin(adapter) && record_deferred(adapter->transfers, store->buffer, writes) &&
                    finish(adapter);
    count(adapter, writes->bytes, start);
    writes->count = writes->bytes = 0;
    if (!ok)
        adapter->failed = true;
    return ok;
}

bool flush_deferred(struct store *store, struct range range)
{
    for (size_t i = 0; i < store->deferred.count; i++)
        if (ranges_overlap(store->deferred.ranges[i], range))
            return flush_all(store);
    return true;
}

static bool defer(struct store *store, struct range range, const void *data)
{
    struct deferred *writes = &store->deferred;
    if (!writes->data)
        writes->data = malloc(MAX_DEFERRED_BYTES);
    const bool full =
        writes->count == MAX_DEFERRED_WRITES || writes->bytes + range.bytes > MAX_DEFERRED_BYTES;
    if (!allocated(writes->data) || (full && !flush_all(store)))
        return false;
    memcpy(writes->data + writes->bytes, data, range.bytes);
    writes->ranges[writes->count++] = range;
    writes->bytes += range.bytes;
    return true;
}

/* Copies */

bool raw_write(struct store *store, struct range range, const void *data)
{
    if (is_deferrable(range.bytes))
        return defer(store, range, data);
    if (!flush_deferred(store, range))
        return false;
    const uint64_t start = profile_clock();
    struct range source = {.bytes = range.bytes};
    const qmat_buffer *pinned = find_pinned(store->adapter, data, range.bytes, &source.offset);
    const bool ok =
        pinned ? copy_bytes(store->adapter, store->buffer, range.offset, pinned, source)
               : succeeded(qmat_buffer_write(store->buffer, range.offset, data, range.bytes));
    count(store->adapter, range.bytes, start);
    return ok;
}

bool raw_read(struct store *store, struct range range, void *data)
{
    if (!flush_deferred(store, range))
        return false;
    const uint64_t start = profile_clock();
    uint64_t offset;
    qmat_buffer *pinned = find_pinned(store->adapter, data, range.bytes, &offset);
    const bool ok =
        pinned ? copy_bytes(store->adapter, pinned, offset, store->buffer, range)
               : succeeded(qmat_buffer_read(store->buffer, range.offset, data, range.bytes));
    count(store->adapter, range.bytes, start);
    return ok;
}

/* Uploads a small piece, and doubles it on the device: a KV cache can have gigabytes. */
bool raw_fill(struct store *store, struct range range, uint8_t value)
{
    char seed[FILL_SEED_BYTES];
    qmat_list *list = store->adapter->transfers;
    uint64_t filled = MIN(range.bytes, sizeof seed);
    memset(seed, value, filled);
    bool ok = flush_deferred(store, range) && begin(store->adapter) &&
              succeeded(qmat_list_write(list, store->buffer, range.offset, seed, filled));
    for (; ok && filled < range.bytes; filled *= 2)
        ok = succeeded(qmat_list_copy(list, store->buffer, range.offset + filled, store->buffer,
                                      range.offset, MIN(filled, range.bytes - filled)));
    return ok && finish(store->adapter);
}

bool raw_copy(struct store *to, uint64_t to_offset, struct store *from, struct range range)
{
    return flush_deferred(from, range) &&
           flush_deferred(to, (struct range){to_offset, range.bytes}) &&
           copy_bytes(to->adapter, to->buffer, to_offset, from->buffer, range);
}
