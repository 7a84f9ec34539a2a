/* ggml's buffer and buffer type for device memory. Each callback takes the lock, and leaves the
 * work to the store. */
#include "store.h"

#include <string.h>

struct store *store_of(const struct adapter *adapter, const struct ggml_tensor *tensor)
{
    /* ggml makes buffers of size 0 by itself, with no context. */
    ggml_backend_buffer_t buffer = root_of(tensor)->buffer;
    return buffer && buffer->buft == &adapter->device_type ? buffer->context : NULL;
}

static struct store *lock(ggml_backend_buffer_t buffer)
{
    struct store *store = buffer->context;
    pthread_mutex_lock(&store->adapter->lock);
    return store;
}

/* These callbacks return nothing, so the next graph reports a failure. */
static void unlock(struct store *store, bool ok)
{
    if (!ok)
        store->adapter->failed = true;
    pthread_mutex_unlock(&store->adapter->lock);
}

static struct range part_of(const struct ggml_tensor *tensor, size_t offset, size_t bytes)
{
    return (struct range){range_of(tensor).offset + offset, bytes};
}

static enum ggml_status init_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor)
{
    if (tensor->view_src || tensor->op != GGML_OP_NONE || is_compute_store(buffer->context))
        return GGML_STATUS_SUCCESS;
    struct store *store = lock(buffer);
    const bool ok = store_admit(store, tensor);
    unlock(store, true);
    return ok ? GGML_STATUS_SUCCESS : GGML_STATUS_ALLOC_FAILED;
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t bytes)
{
    struct store *store = lock(buffer);
    store_will_load(store, tensor);
    unlock(store, store_write(store, part_of(tensor, offset, bytes), data));
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t bytes)
{
    struct store *store = lock(buffer);
    unlock(store, store_read(store, part_of(tensor, offset, bytes), data));
}

static bool fill_packed(struct store *store, struct range range, uint8_t value)
{
    void *bytes = malloc(range.bytes);
    const bool ok =
        allocated(bytes) && store_write(store, range, memset(bytes, value, range.bytes));
    free(bytes);
    return ok;
}

static void memset_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t bytes)
{
    struct store *store = lock(buffer);
    const struct range range = part_of(tensor, offset, bytes);
    unlock(store, store_is_raw(store, range, true) ? raw_fill(store, range, value)
                                                   : fill_packed(store, range, value));
}

/* If this declines, ggml copies through the host. */
static bool copy_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *source,
                        struct ggml_tensor *target)
{
    struct store *to = lock(buffer), *from = store_of(to->adapter, source);
    const bool direct =
        from && (from != to || !ranges_overlap(range_of(source), range_of(target))) &&
        store_is_raw(from, range_of(source), false) && store_is_raw(to, range_of(target), true);
    unlock(to, !direct || raw_copy(to, range_of(target).offset, from, range_of(source)));
    return direct;
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value)
{
    struct store *store = lock(buffer);
    store_forget(store);
    unlock(store,
           store_keep_buffer(store) && raw_fill(store, (struct range){0, buffer->size}, value));
}

static void *get_base(ggml_backend_buffer_t buffer)
{
    (void) buffer;
    return (void *) STORE_BASE; /* NOLINT(performance-no-int-to-ptr) */
}

static void free_buffer(ggml_backend_buffer_t buffer)
{
    struct store *store = lock(buffer);
    drain_device(store->adapter);
    store_forget(store);
    store->adapter->epoch++;
    unlock(store, true);
    qmat_buffer_destroy(store->buffer);
    free(store->residents);
    free(store->views);
    free(store->retired);
    free(store->deferred.data);
    free(store);
}

static const struct ggml_backend_buffer_i buffer_interface = {
    .free_buffer = free_buffer,
    .get_base = get_base,
    .init_tensor = init_tensor,
    .memset_tensor = memset_tensor,
    .set_tensor = set_tensor,
    .get_tensor = get_tensor,
    .cpy_tensor = copy_tensor,
    .clear = clear,
};

/* The buffer type */

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes)
{
    struct store *store = calloc(1, sizeof *store);
    if (!allocated(store))
        return NULL;
    store->adapter = type->context;
    if (qmat_buffer_create(store->adapter->device, bytes, &store->buffer) != QMAT_OK) {
        report(GGML_LOG_LEVEL_ERROR,
               "%zu MiB do not fit on %s: %s; try fewer layers (-ngl) or a shorter context (-c)",
               howmany(bytes, (size_t) 1 << 20), store->adapter->description, qmat_last_error());
        free(store);
        return NULL;
    }
    store->owner = ggml_backend_buffer_init(type, buffer_interface, store, bytes);
    return store->owner;
}

static const char *get_name(ggml_backend_buffer_type_t type)
{
    const struct adapter *adapter = type->context;
    return adapter->name;
}

static size_t get_alignment(ggml_backend_buffer_type_t type)
{
    (void) type;
    return QMAT_WEIGHTS_ALIGNMENT;
}

static size_t get_max_size(ggml_backend_buffer_type_t type)
{
    const struct adapter *adapter = type->context;
    const size_t limit = MIN(qmat_device_get_max_buffer(adapter->device), SIZE_MAX);
    return limit - limit % QMAT_WEIGHTS_ALIGNMENT;
}

static size_t get_alloc_size(ggml_backend_buffer_type_t type, const struct ggml_tensor *tensor)
{
    const uint64_t room = room_for_copy(type->context, tensor);
    return room ? room : room_for(type->context, tensor);
}

const struct ggml_backend_buffer_type_i device_type_interface = {
    .get_name = get_name,
    .alloc_buffer = alloc_buffer,
    .get_alignment = get_alignment,
    .get_max_size = get_max_size,
    .get_alloc_size = get_alloc_size,
};
