/* What ggml sees first: a registry with one device, which is qmat's default or QMAT_DEVICE. */
#include "adapter.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ggml has no call that closes a back end, so these stay until the process ends. */
static struct adapter adapter;
static char description[256];
static struct ggml_backend_device device;
static struct ggml_backend_buffer_type buffer_type;

/* The device */

static const char *device_name(ggml_backend_dev_t self)
{
    (void) self;
    return ADAPTER_NAME;
}

static const char *device_description(ggml_backend_dev_t self)
{
    (void) self;
    return description;
}

/* qmat does not know how much is free. */
static void device_memory(ggml_backend_dev_t self, size_t *available, size_t *total)
{
    (void) self;
    *available = *total = qmat_device_get_info(adapter.device)->memory_bytes;
}

/* llama.cpp offers such a device the weights of all layers that it keeps on the CPU. */
static enum ggml_backend_dev_type device_type(ggml_backend_dev_t self)
{
    (void) self;
    return GGML_BACKEND_DEVICE_TYPE_ACCEL;
}

static void device_properties(ggml_backend_dev_t self, struct ggml_backend_dev_props *properties)
{
    *properties = (struct ggml_backend_dev_props){
        .name = ADAPTER_NAME, .description = description, .type = device_type(self)};
    device_memory(self, &properties->memory_free, &properties->memory_total);
}

static ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t self)
{
    (void) self;
    return &buffer_type;
}

static bool supports_op(ggml_backend_dev_t self, const struct ggml_tensor *node)
{
    (void) self;
    const char *why = unsupported_reason(&adapter, node);
    if (why && adapter.explain)
        report(GGML_LOG_LEVEL_WARN, "declined %s \"%s\": %s", ggml_op_desc(node), node->name, why);
    /* ggml is about to abort, and its own message names no remedy. */
    const struct ggml_tensor *target = node->view_src;
    if (why && target && target->buffer && is_store_type(target->buffer->buft))
        report(GGML_LOG_LEVEL_ERROR, "only weights can be kept here, not %s: add -ngl 0",
               target->name);
    return !why;
}

/* Activations are uploaded from where the CPU back end left them. */
static bool supports_buffer_type(ggml_backend_dev_t self, ggml_backend_buffer_type_t type)
{
    (void) self;
    return is_store_type(type) || ggml_backend_buft_is_host(type);
}

static const struct ggml_backend_device_i device_interface = {
    .get_name = device_name,
    .get_description = device_description,
    .get_memory = device_memory,
    .get_type = device_type,
    .get_props = device_properties,
    .init_backend = stream_create,
    .get_buffer_type = device_buffer_type,
    .supports_op = supports_op,
    .supports_buft = supports_buffer_type,
};

/* The registry */

static const char *registry_name(ggml_backend_reg_t self)
{
    (void) self;
    return ADAPTER_NAME;
}

static size_t count_devices(ggml_backend_reg_t self)
{
    (void) self;
    return 1;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t self, size_t index)
{
    (void) self;
    return index == 0 ? &device : NULL;
}

static struct ggml_backend_reg registry = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = {.get_name = registry_name,
              .get_device_count = count_devices,
              .get_device = get_device},
};

/* Starting */

static bool is_switched_on(const char *variable)
{
    const char *value = secure_getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

static bool read_precision(enum qmat_precision *precision)
{
    const char *name = secure_getenv("GGML_QMAT_PRECISION");
    if (!name || !*name || strcmp(name, "default") == 0) {
        *precision = QMAT_PRECISION_DEFAULT;
    } else if (strcmp(name, "fast") == 0) {
        *precision = QMAT_PRECISION_FAST;
    } else if (strcmp(name, "exact") == 0) {
        *precision = QMAT_PRECISION_EXACT;
    } else {
        report(GGML_LOG_LEVEL_ERROR, "GGML_QMAT_PRECISION is \"%s\", not fast, default or exact",
               name);
        return false;
    }
    return true;
}

static void forward_log(void *data, enum qmat_log_level level, const char *message)
{
    (void) data;
    if (level == QMAT_LOG_WARNING)
        report(GGML_LOG_LEVEL_WARN, "%s", message);
}

static void start(void)
{
    qmat_context *context = NULL;
    if (!ggml_matches() || !read_precision(&adapter.precision) ||
        !succeeded(
            qmat_context_create(QMAT_PARAMS(qmat_context_params, .log = forward_log), &context)) ||
        !succeeded(qmat_device_open(context, NULL, &adapter.device))) {
        qmat_context_destroy(context);
        return;
    }
    const char *skip = secure_getenv("GGML_QMAT_SKIP");
    adapter.skip = skip && *skip ? strdup(skip) : NULL;
    adapter.explain = is_switched_on("GGML_QMAT_EXPLAIN");
    adapter.profile = is_switched_on("GGML_QMAT_PROFILE");
    find_served_ops(&adapter);

    const struct qmat_device_info *info = qmat_device_get_info(adapter.device);
    snprintf(description, sizeof description, "%s (%s)", info->name, info->id);
    report(GGML_LOG_LEVEL_INFO, "qmat %s on %s", qmat_version(), description);
    if (info->kind == QMAT_DEVICE_CPU || info->kind == QMAT_DEVICE_SOFTWARE)
        report(GGML_LOG_LEVEL_WARN, "that is no GPU; `qmat info` lists the devices");

    device = (struct ggml_backend_device){
        .iface = device_interface, .reg = &registry, .context = &adapter};
    buffer_type = (struct ggml_backend_buffer_type){
        .iface = store_type_interface, .device = &device, .context = &adapter};
}

/* The one symbol that is exported. ggml calls it each time that it looks for back ends. */
__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return adapter.device ? &registry : NULL;
}
