/* ggml's host buffer type: pinned memory, which the device copies without staging. llama.cpp keeps
 * a graph's inputs and its logits there. To ggml these are ordinary CPU buffers. */
#include "store.h"

struct pinned {
    struct pinned *next;
    qmat_buffer *buffer;
    void *data;
    uint64_t bytes;
};

qmat_buffer *find_pinned(const struct adapter *adapter, const void *data, uint64_t bytes,
                         uint64_t *offset)
{
    for (const struct pinned *it = adapter->pinned; it; it = it->next) {
        *offset = (uintptr_t) data - (uintptr_t) it->data;
        if (*offset < it->bytes && bytes <= it->bytes - *offset)
            return it->buffer;
    }
    return NULL;
}

static void free_buffer(ggml_backend_buffer_t buffer)
{
    struct adapter *adapter = buffer->buft->context;
    pthread_mutex_lock(&adapter->lock);
    struct pinned **link = &adapter->pinned;
    while ((*link)->data != ggml_backend_buffer_get_base(buffer))
        link = &(*link)->next;
    struct pinned *pinned = *link;
    *link = pinned->next;
    drain_device(adapter);
    pthread_mutex_unlock(&adapter->lock);
    qmat_buffer_destroy(pinned->buffer);
    free(pinned);
}

static size_t get_alignment(ggml_backend_buffer_type_t type)
{
    (void) type;
    return ggml_backend_buft_get_alignment(ggml_backend_cpu_buffer_type());
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes)
{
    struct adapter *adapter = type->context;
    struct pinned *pinned = calloc(1, sizeof *pinned);
    if (!allocated(pinned))
        return NULL;
    if (qmat_buffer_create_pinned(adapter->device, bytes, &pinned->buffer, &pinned->data) !=
            QMAT_OK ||
        (uintptr_t) pinned->data % get_alignment(type) != 0) {
        /* Drivers limit what they pin. Other memory works as well, with slower copies. */
        qmat_buffer_destroy(pinned->buffer);
        free(pinned);
        return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), bytes);
    }
    pinned->bytes = bytes;
    pthread_mutex_lock(&adapter->lock);
    pinned->next = adapter->pinned;
    adapter->pinned = pinned;
    pthread_mutex_unlock(&adapter->lock);

    ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(pinned->data, bytes);
    buffer->buft = type;
    buffer->iface.free_buffer = free_buffer;
    return buffer;
}

static const char *get_name(ggml_backend_buffer_type_t type)
{
    const struct adapter *adapter = type->context;
    return adapter->pinned_name;
}

static bool is_host(ggml_backend_buffer_type_t type)
{
    (void) type;
    return true;
}

const struct ggml_backend_buffer_type_i pinned_type_interface = {
    .get_name = get_name,
    .alloc_buffer = alloc_buffer,
    .get_alignment = get_alignment,
    .is_host = is_host,
};
