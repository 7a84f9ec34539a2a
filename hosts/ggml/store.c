/* The adapter's buffer type. A buffer is host memory, and a list of the tensors in it that are also
 * packed on the device.
 *
 * A model's weights are packed as they are loaded and never reach the host memory, whose pages cost
 * nothing until they are touched. Any other tensor, such as a LoRA matrix or a view, is packed when
 * it is first multiplied by. A read brings the bytes back, and a write drops the packing. */
#include "adapter.h"
#include "profile.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 64, /* a cache line */
};

struct packing {
    struct span span;
    enum ggml_type type;
    int64_t ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS];
    uint64_t ops;
    qmat_weights *weights;
    uint64_t serial;
    bool only_copy; /* the host memory does not hold these bytes */
};

struct store {
    struct adapter *adapter;
    struct span memory;
    pthread_mutex_t lock; /* several contexts may compute with one model */
    struct packing *packings;
    size_t count;
};

static struct store *store_of(const struct ggml_tensor *tensor)
{
    ggml_backend_buffer_t buffer = tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
    return buffer && is_store_type(buffer->buft) ? buffer->context : NULL;
}

/* Packings. The caller holds the lock. */

static struct packing *find(struct store *store, const struct ggml_tensor *w, uint64_t ops)
{
    for (struct packing *it = store->packings; it < store->packings + store->count; it++)
        if (it->span.start == w->data && it->type == w->type && it->ops & ops &&
            memcmp(it->ne, w->ne, sizeof it->ne) == 0 && memcmp(it->nb, w->nb, sizeof it->nb) == 0)
            return it;
    return NULL;
}

static struct packing *pack(struct store *store, const struct ggml_tensor *w, uint64_t ops,
                            const void *blocks)
{
    static _Atomic uint64_t last_serial;
    struct packing *grown = realloc(store->packings, (store->count + 1) * sizeof *grown);
    if (!allocated(grown))
        return NULL;
    store->packings = grown;

    struct packing made = {.span = span_of(w), .type = w->type, .ops = ops};
    made.serial = ++last_serial;
    memcpy(made.ne, w->ne, sizeof made.ne);
    memcpy(made.nb, w->nb, sizeof made.nb);
    const struct qmat_weights_params *params =
        QMAT_PARAMS(qmat_weights_params, .type = (enum qmat_type) w->type, .dims = QMAT_MAX_DIMS,
                    .shape = {w->ne[0], w->ne[1], w->ne[2], w->ne[3]}, .ops = ops,
                    .strictest = store->adapter->precision, .blocks = blocks);
    const enum qmat_status status =
        qmat_weights_create(store->adapter->device, params, &made.weights);
    if (status != QMAT_OK) {
        report(GGML_LOG_LEVEL_ERROR, "cannot pack %s: %s%s", w->name, qmat_last_error(),
               status == QMAT_NO_MEMORY ? "; leave some weights out with GGML_QMAT_SKIP" : "");
        return NULL;
    }
    store->packings[store->count] = made;
    return &store->packings[store->count++];
}

/* Makes the host memory of `span` valid, by reading back weights that are only on the device. */
static bool restore(struct store *store, struct span span)
{
    for (struct packing *it = store->packings; it < store->packings + store->count; it++) {
        if (!it->only_copy || !spans_overlap(it->span, span))
            continue;
        const uint64_t rows = it->ne[1] * it->ne[2] * it->ne[3];
        if (!succeeded(qmat_weights_read(it->weights, 0, rows, it->span.start)))
            return false;
        it->only_copy = false;
    }
    return true;
}

static void drop(struct store *store, struct span span)
{
    for (size_t i = store->count; i-- > 0;) {
        if (spans_overlap(store->packings[i].span, span)) {
            qmat_weights_destroy(store->packings[i].weights);
            store->packings[i] = store->packings[--store->count];
        }
    }
}

static struct packing *pack_from_host(struct store *store, const struct ggml_tensor *w,
                                      uint64_t ops)
{
    if (!restore(store, span_of(w)))
        return NULL;
    if (ggml_is_contiguous(w))
        return pack(store, w, ops, w->data);

    const size_t row_bytes = ggml_row_size(w->type, w->ne[0]);
    char *rows = malloc(row_bytes * ggml_nrows(w)), *next = rows;
    if (!allocated(rows))
        return NULL;
    for (int64_t c = 0; c < w->ne[3]; c++)
        for (int64_t b = 0; b < w->ne[2]; b++)
            for (int64_t i = 0; i < w->ne[1]; i++)
                next = mempcpy(next, (char *) w->data + i * w->nb[1] + b * w->nb[2] + c * w->nb[3],
                               row_bytes);
    struct packing *packing = pack(store, w, ops, rows);
    free(rows);
    return packing;
}

/* Access */

static bool prepare(struct store *store, struct span span, bool write)
{
    if (!store)
        return true;
    pthread_mutex_lock(&store->lock);
    const bool ok = restore(store, span);
    if (write)
        drop(store, span);
    pthread_mutex_unlock(&store->lock);
    if (!ok)
        store->adapter->failed = true;
    return ok;
}

bool store_will_read(const struct ggml_tensor *tensor)
{
    return prepare(store_of(tensor), span_of(tensor), false);
}

bool store_will_write(const struct ggml_tensor *tensor)
{
    return prepare(store_of(tensor), span_of(tensor), true);
}

bool store_weights(const struct ggml_tensor *product, struct packed *packed)
{
    const struct ggml_tensor *w = product->src[0];
    struct store *store = store_of(w);
    if (!store) {
        report(GGML_LOG_LEVEL_ERROR, "%s is in another back end's buffer", w->name);
        return false;
    }
    pthread_mutex_lock(&store->lock);
    const struct packing *packing = find(store, w, kind_of(product));
    if (!packing)
        packing = pack_from_host(store, w, kind_of(product));
    if (packing)
        *packed = (struct packed){packing->weights, packing->serial};
    pthread_mutex_unlock(&store->lock);
    return packing;
}

/* If this fails, the first product by the tensor tries again, and can tell ggml. */
static bool pack_at_load(struct store *store, const struct ggml_tensor *w, const void *blocks)
{
    if (w->type >= GGML_TYPE_COUNT || w->view_src || !ggml_is_contiguous(w))
        return false;
    const uint64_t wanted = QMAT_OP_MUL_MAT | (ggml_n_dims(w) == 3 ? QMAT_OP_MUL_MAT_ID : 0);
    const uint64_t ops = store->adapter->ops[w->type] & wanted;
    if (!ops)
        return false;
    pthread_mutex_lock(&store->lock);
    struct packing *packing = pack(store, w, ops, blocks);
    if (packing)
        packing->only_copy = true;
    pthread_mutex_unlock(&store->lock);
    return packing;
}

/* ggml's buffer */

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t bytes)
{
    const struct span span = {(char *) tensor->data + offset, bytes};
    prepare(buffer->context, span, true);
    const bool loading =
        buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS && bytes == ggml_nbytes(tensor);
    if (!loading || !pack_at_load(buffer->context, tensor, data))
        memcpy(span.start, data, bytes);
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t bytes)
{
    const uint64_t start = profile_clock();
    const struct span span = {(char *) tensor->data + offset, bytes};
    prepare(buffer->context, span, false);
    memcpy(data, span.start, bytes);
    profile_copy_out(start);
}

static void fill(struct store *store, struct span span, uint8_t value)
{
    prepare(store, span, true);
    memset(span.start, value, span.bytes);
}

static void memset_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t bytes)
{
    fill(buffer->context, (struct span){(char *) tensor->data + offset, bytes}, value);
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value)
{
    struct store *store = buffer->context;
    fill(store, store->memory, value);
}

static void *get_base(ggml_backend_buffer_t buffer)
{
    const struct store *store = buffer->context;
    return store->memory.start;
}

static void free_buffer(ggml_backend_buffer_t buffer)
{
    struct store *store = buffer->context;
    drop(store, store->memory);
    free(store->packings);
    munmap(store->memory.start, store->memory.bytes);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

static const struct ggml_backend_buffer_i buffer_interface = {
    .free_buffer = free_buffer,
    .get_base = get_base,
    .memset_tensor = memset_tensor,
    .set_tensor = set_tensor,
    .get_tensor = get_tensor,
    .clear = clear,
};

/* ggml's buffer type. It must not claim is_host: ggml would then bypass the functions above. */

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes)
{
    struct store *store = malloc(sizeof *store);
    if (!allocated(store))
        return NULL;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        report(GGML_LOG_LEVEL_ERROR, "cannot reserve %zu bytes of host memory", bytes);
        free(store);
        return NULL;
    }
    *store = (struct store){
        .adapter = type->context, .memory = {memory, bytes}, .lock = PTHREAD_MUTEX_INITIALIZER};
    return ggml_backend_buffer_init(type, buffer_interface, store, bytes);
}

static const char *get_name(ggml_backend_buffer_type_t type)
{
    (void) type;
    return ADAPTER_NAME;
}

static size_t get_alignment(ggml_backend_buffer_type_t type)
{
    (void) type;
    return ALIGNMENT;
}

const struct ggml_backend_buffer_type_i store_type_interface = {
    .get_name = get_name,
    .alloc_buffer = alloc_buffer,
    .get_alignment = get_alignment,
};

bool is_store_type(ggml_backend_buffer_type_t type)
{
    return type->iface.alloc_buffer == alloc_buffer;
}
