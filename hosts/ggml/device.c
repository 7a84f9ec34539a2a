/* The ggml device. What it is to ggml depends on what qmat has:
 *
 *   plugins with nodes   a GPU, to which llama.cpp gives whole layers and their KV cache
 *   products only        an accelerator, to which it gives the matrices of layers on the CPU
 *   no GPU               an accelerator that declines everything, so that --device QMAT still works
 */
#include "plan.h"

static const char *get_name(ggml_backend_dev_t self)
{
    const struct adapter *adapter = self->context;
    return adapter->name;
}

static const char *get_description(ggml_backend_dev_t self)
{
    const struct adapter *adapter = self->context;
    return adapter->description;
}

static void get_memory(ggml_backend_dev_t self, size_t *available, size_t *total)
{
    const struct adapter *adapter = self->context;
    uint64_t free_bytes = 0, total_bytes = 0;
    if (adapter->device) {
        total_bytes = qmat_device_get_info(adapter->device)->memory_bytes;
        if (!succeeded(qmat_device_get_free_memory(adapter->device, &free_bytes)))
            free_bytes = total_bytes;
    }
    *total = MIN(total_bytes, SIZE_MAX);
    *available = MIN(free_bytes, *total);
}

static enum ggml_backend_dev_type get_type(ggml_backend_dev_t self)
{
    const struct adapter *adapter = self->context;
    if (!adapter->has_nodes)
        return GGML_BACKEND_DEVICE_TYPE_ACCEL;
    return qmat_device_get_info(adapter->device)->kind == QMAT_DEVICE_INTEGRATED
               ? GGML_BACKEND_DEVICE_TYPE_IGPU
               : GGML_BACKEND_DEVICE_TYPE_GPU;
}

/* It gives no device_id. Of two devices with one id llama.cpp keeps the first, which would be its
 * own back end for the same GPU. */
static void get_properties(ggml_backend_dev_t self, struct ggml_backend_dev_props *properties)
{
    const struct adapter *adapter = self->context;
    *properties = (struct ggml_backend_dev_props){
        .name = adapter->name,
        .description = adapter->description,
        .type = get_type(self),
        .caps = {.async = adapter->has_pinned,
                 .host_buffer = adapter->has_pinned,
                 .events = adapter->device != NULL},
    };
#ifdef HAVE_MMAP_SUPPORT_CAP
    properties->caps.mmap_support = true;
#endif
    get_memory(self, &properties->memory_free, &properties->memory_total);
}

static ggml_backend_buffer_type_t get_buffer_type(ggml_backend_dev_t self)
{
    struct adapter *adapter = self->context;
    return adapter->device ? &adapter->device_type : ggml_backend_cpu_buffer_type();
}

static ggml_backend_buffer_type_t get_host_buffer_type(ggml_backend_dev_t self)
{
    struct adapter *adapter = self->context;
    return adapter->has_pinned ? &adapter->pinned_type : NULL;
}

static bool supports_buffer_type(ggml_backend_dev_t self, ggml_backend_buffer_type_t type)
{
    const struct adapter *adapter = self->context;
    return adapter->device ? type == &adapter->device_type : ggml_backend_buft_is_host(type);
}

/* Whether the tensor that a node overwrites is on the device, as far as that is known yet. The
 * scheduler copies sources between back ends, but never such a result. */
static bool writes_to_device(struct adapter *adapter, const struct ggml_tensor *target)
{
    if (target->buffer)
        return !is_on_cpu(target);
    return target->op != GGML_OP_NONE && !why_unsupported(adapter, target);
}

/* Whether the graph in hand is of a model with --split-mode tensor, whose nodes ggml cannot move to
 * the CPU. That shows only in the buffers of its weights. The scheduler asks about those first, so
 * the latest that this thread has seen decide. */
static bool is_split_by_tensor(const struct ggml_tensor *node)
{
    static _Thread_local bool split;
    const struct ggml_tensor *const tensors[] = {node, node->src[0], node->src[1], node->src[2]};
    for (size_t i = 0; i < sizeof tensors / sizeof(struct ggml_tensor *); i++)
        if (tensors[i] && tensors[i]->buffer && !is_on_cpu(tensors[i]))
            split = ggml_backend_buft_is_meta(tensors[i]->buffer->buft);
    return split;
}

static bool supports_op(ggml_backend_dev_t self, const struct ggml_tensor *node)
{
    struct adapter *adapter = self->context;
    if (!adapter->device)
        return false;
    const bool split = is_split_by_tensor(node);
    if (is_view_op(node))
        return true;
    const struct ggml_tensor *target = node->view_src;
    const bool stays = target && writes_to_device(adapter, target);
    const char *why = target && target->op != GGML_OP_NONE && !stays
                          ? "it runs in place on a result of the CPU"
                          : why_unsupported(adapter, node);
    /* What the scheduler cannot move to the CPU is accepted all the same, for fallback.c. */
    if (!why || (fallback_exists() && (stays || split)))
        return true;
    if (adapter->explain)
        report(GGML_LOG_LEVEL_WARN, "declined %s \"%s\": %s", ggml_op_desc(node), node->name, why);
    return false;
}

static bool offload_op(ggml_backend_dev_t self, const struct ggml_tensor *node)
{
    return is_worth_offloading(self->context, node);
}

/* Events. stream.c records them. */

static ggml_backend_event_t event_new(ggml_backend_dev_t self)
{
    const struct adapter *adapter = self->context;
    qmat_list *list;
    if (!adapter->device || !succeeded(qmat_list_create(adapter->device, &list)))
        return NULL;
    ggml_backend_event_t event = malloc(sizeof *event);
    if (allocated(event))
        *event = (struct ggml_backend_event){.device = self, .context = list};
    else
        qmat_list_destroy(list);
    return event;
}

static void event_free(ggml_backend_dev_t self, ggml_backend_event_t event)
{
    (void) self;
    qmat_list_destroy(event->context);
    free(event);
}

static void event_synchronize(ggml_backend_dev_t self, ggml_backend_event_t event)
{
    struct adapter *adapter = self->context;
    if (!succeeded(qmat_list_wait(event->context, QMAT_FOREVER)))
        adapter->failed = true;
}

const struct ggml_backend_device_i device_interface = {
    .get_name = get_name,
    .get_description = get_description,
    .get_memory = get_memory,
    .get_type = get_type,
    .get_props = get_properties,
    .init_backend = stream_create,
    .get_buffer_type = get_buffer_type,
    .get_host_buffer_type = get_host_buffer_type,
    .supports_op = supports_op,
    .supports_buft = supports_buffer_type,
    .offload_op = offload_op,
    .event_new = event_new,
    .event_free = event_free,
    .event_synchronize = event_synchronize,
};
