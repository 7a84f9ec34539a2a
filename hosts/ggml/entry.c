/* What ggml sees first: a registry with a device for each GPU, or for those that the user names. */
#include "core/common/names.h"
#include "timeline.h"

#include <stdio.h>
#include <string.h>

#define MAX_DEVICES 16 /* as in llama.cpp */

/* ggml has no call that closes a back end, so these stay until the process ends. */
static struct adapter adapters[MAX_DEVICES];
static size_t adapter_count;

/* The registry */

static const char *registry_name(ggml_backend_reg_t self)
{
    (void) self;
    return ADAPTER_NAME;
}

static size_t count_devices(ggml_backend_reg_t self)
{
    (void) self;
    return adapter_count;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t self, size_t index)
{
    (void) self;
    return index < adapter_count ? &adapters[index].ggml : NULL;
}

/* With --split-mode row, llama.cpp insists on this function. NULL selects the usual buffers, so
 * that the model is split by layers. */
static ggml_backend_buffer_type_t split_buffer_type(int main_device, const float *shares)
{
    (void) main_device;
    (void) shares;
    return NULL;
}

static void *get_function(ggml_backend_reg_t self, const char *name)
{
    (void) self;
    const union {
        ggml_backend_split_buffer_type_t function;
        void *address;
    } split = {split_buffer_type};
    return strcmp(name, "ggml_backend_split_buffer_type") == 0 ? split.address : NULL;
}

static struct ggml_backend_reg registry = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = {.get_name = registry_name,
              .get_device_count = count_devices,
              .get_device = get_device,
              .get_proc_address = get_function},
};

/* Starting */

static bool is_switched_on(const char *variable)
{
    const char *value = secure_getenv(variable);
    return !is_blank(value) && !name_is(value, "0");
}

static bool read_precision(enum qmat_precision *precision)
{
    const char *name = secure_getenv("GGML_QMAT_PRECISION");
    if (is_blank(name) || name_is(name, "default")) {
        *precision = QMAT_PRECISION_DEFAULT;
    } else if (name_is(name, "fast")) {
        *precision = QMAT_PRECISION_FAST;
    } else if (name_is(name, "exact")) {
        *precision = QMAT_PRECISION_EXACT;
    } else {
        report(GGML_LOG_LEVEL_ERROR, "GGML_QMAT_PRECISION is \"%s\", not fast, default or exact",
               name);
        return false;
    }
    return true;
}

/* The variable and its default are those of ggml's own GPU back ends. */
static bool read_offload_min_batch(int64_t *tokens)
{
    const char *text = secure_getenv("GGML_OP_OFFLOAD_MIN_BATCH");
    char *end = NULL;
    *tokens = is_blank(text) ? 32 : strtoll(text, &end, 10);
    if (is_blank(end) && *tokens >= 0)
        return true;
    report(GGML_LOG_LEVEL_ERROR, "GGML_OP_OFFLOAD_MIN_BATCH is \"%s\", not a number of tokens",
           text);
    return false;
}

static void forward_log(void *data, enum qmat_log_level level, const char *message)
{
    (void) data;
    if (level == QMAT_LOG_WARNING || is_switched_on("GGML_QMAT_VERBOSE"))
        report(GGML_LOG_LEVEL_WARN, "%s", message);
}

/* The next adapter, with the user's options and no device. */
static struct adapter *next_adapter(const struct adapter *options)
{
    struct adapter *adapter = &adapters[adapter_count];
    *adapter = *options;
    adapter->ggml = (struct ggml_backend_device){
        .iface = device_interface, .reg = &registry, .context = adapter};
    /* A precision of 0 prints nothing for the first. */
    snprintf(adapter->name, sizeof adapter->name, ADAPTER_NAME "%.0zu", adapter_count);
    snprintf(adapter->pinned_name, sizeof adapter->pinned_name, ADAPTER_NAME "%.0zu_Host",
             adapter_count);
    return adapter;
}

/* Opens the next adapter's device. `name` is as in qmat_device_params. */
static struct adapter *open_next(qmat_context *context, const struct adapter *options,
                                 const char *name)
{
    if (adapter_count == MAX_DEVICES) {
        report(GGML_LOG_LEVEL_ERROR, "%s is left out: the back end takes %d devices", name,
               MAX_DEVICES);
        return NULL;
    }
    struct adapter *adapter = next_adapter(options);
    const struct qmat_device_params *params = QMAT_PARAMS(qmat_device_params, .device = name);
    return succeeded(qmat_device_open(context, params, &adapter->device)) ? adapter : NULL;
}

/* Takes what open_next() gives. */
static bool add(struct adapter *adapter)
{
    const bool ok = adapter && set_up_device(adapter);
    if (ok)
        adapter_count++;
    else if (adapter)
        close_device(adapter);
    return ok;
}

static bool add_listed_devices(qmat_context *context, const struct adapter *options,
                               const char *list)
{
    char *copy = strdup(list), *rest = copy;
    bool ok = allocated(copy);
    for (const char *name; ok && (name = strsep(&rest, ","));)
        ok = is_blank(name) || add(open_next(context, options, name));
    free(copy);
    if (ok && !adapter_count)
        report(GGML_LOG_LEVEL_ERROR, "GGML_QMAT_DEVICES names no device");
    return ok && adapter_count;
}

/* Without UUIDs, devices of two runtimes may be one GPU, and are taken to be. */
static bool is_same_gpu(const struct qmat_device_info *a, const struct qmat_device_info *b)
{
    static const uint8_t none[sizeof a->uuid];
    if (memcmp(a->uuid, none, sizeof none) == 0 || memcmp(b->uuid, none, sizeof none) == 0)
        return a == b || strcmp(a->runtime, b->runtime) != 0;
    return memcmp(a->uuid, b->uuid, sizeof none) == 0;
}

/* Those of the first one's kind, so that an integrated GPU does not hold up a discrete one. One
 * that fails to open costs only itself. */
static void add_other_gpus(qmat_context *context, const struct adapter *options)
{
    const struct qmat_device_info *info;
    for (size_t i = 0; (info = qmat_device_at(context, i)); i++) {
        bool wanted = true;
        for (const struct adapter *it = adapters; it < adapters + adapter_count; it++) {
            const struct qmat_device_info *taken = qmat_device_get_info(it->device);
            wanted &= taken->kind == info->kind && !is_same_gpu(taken, info);
        }
        if (wanted)
            add(open_next(context, options, info->id));
    }
}

/* ggml's own CPU code is many times as fast as qmat's reference, or as an emulated GPU. */
static bool is_gpu(const qmat_device *device)
{
    const enum qmat_device_kind kind = qmat_device_get_info(device)->kind;
    return kind != QMAT_DEVICE_CPU && kind != QMAT_DEVICE_SOFTWARE;
}

static bool add_devices(qmat_context *context, const struct adapter *options)
{
    const char *list = secure_getenv("GGML_QMAT_DEVICES");
    if (!is_blank(list))
        return add_listed_devices(context, options, list);
    struct adapter *first = open_next(context, options, NULL);
    if (!first || !is_blank(secure_getenv("QMAT_DEVICE")))
        return add(first);
    if (!is_gpu(first->device)) {
        close_device(first);
        first->profile = first->profile_ops = false;
        snprintf(first->description, sizeof first->description, "no GPU");
        report(GGML_LOG_LEVEL_WARN,
               "no GPU was found, so ggml's CPU back end does the work; to use qmat anyway, set "
               "QMAT_DEVICE to a device that `qmat info` lists");
        adapter_count = 1;
    } else if (add(first) && first->has_nodes) {
        add_other_gpus(context, options);
    }
    return adapter_count;
}

static bool read_options(struct adapter *options)
{
    const char *skip = secure_getenv("GGML_QMAT_SKIP");
    if (!read_precision(&options->precision) ||
        !read_offload_min_batch(&options->offload_min_batch))
        return false;
    char *pattern = is_blank(skip) ? NULL : strdup(skip);
    options->skip = pattern ? fold_pattern(pattern) : NULL;
    options->explain = is_switched_on("GGML_QMAT_EXPLAIN");
    const char *fusion = secure_getenv("GGML_QMAT_FUSION");
    options->fusion = is_blank(fusion) || !name_is(fusion, "0");

    const char *level = secure_getenv("GGML_QMAT_PROFILE");
    const char *trace = secure_getenv("GGML_QMAT_TRACE");
    options->profile_ops = !is_blank(trace) || (!is_blank(level) && name_is(level, "ops"));
    options->profile = options->profile_ops || is_switched_on("GGML_QMAT_PROFILE");
    options->trace = is_blank(trace) ? NULL : trace_open(trace);
    return true;
}

static void start(void)
{
    struct adapter options = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    qmat_context *context = NULL;
    if (!ggml_matches() || !read_options(&options) ||
        !succeeded(
            qmat_context_create(QMAT_PARAMS(qmat_context_params, .log = forward_log), &context)))
        return;
    if (!add_devices(context, &options))
        while (adapter_count)
            close_device(&adapters[--adapter_count]);
    if (!adapter_count || !adapters[0].device)
        qmat_context_destroy(context);
}

/* The one symbol that is exported. ggml calls it each time that it looks for back ends. */
__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return adapter_count ? &registry : NULL;
}
