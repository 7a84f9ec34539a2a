/* What ggml sees first: a registry with one device, which is qmat's default or QMAT_DEVICE. */
#include "core/common/names.h"
#include "timeline.h"

#include <stdio.h>
#include <string.h>

/* ggml has no call that closes a back end, so these stay until the process ends. */
static struct adapter adapter = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
static struct ggml_backend_device device;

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

/* With --split-mode row, llama.cpp insists on this function. One device has nothing to split, and
 * NULL selects its usual buffers. */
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

static void forward_log(void *data, enum qmat_log_level level, const char *message)
{
    (void) data;
    if (level == QMAT_LOG_WARNING)
        report(GGML_LOG_LEVEL_WARN, "%s", message);
}

/* What the plugins serve */

struct survey {
    char plugins[256]; /* each that serves something, after a space */
    bool served;       /* the latest thing that was asked for */
};

static void note_choice(void *data, const struct qmat_choice *choice)
{
    struct survey *survey = data;
    if (!choice->serves)
        return;
    survey->served = true;
    char entry[128];
    snprintf(entry, sizeof entry, " %s,", choice->plugin);
    const size_t used = strlen(survey->plugins);
    if (!strstr(survey->plugins, entry))
        snprintf(survey->plugins + used, sizeof survey->plugins - used, "%s", entry);
}

static void survey_products(struct survey *survey)
{
    const struct qmat_type_info *info;
    adapter.shares_type[GGML_TYPE_I32] = adapter.shares_type[GGML_TYPE_I64] = true;
    for (size_t i = 0; (info = qmat_type_at(i)); i++) {
        /* Both take their numbers from GGUF, but a fork of ggml may use one for another type. */
        const enum ggml_type type = (enum ggml_type) info->type;
        if (type >= GGML_TYPE_COUNT || ggml_blck_size(type) != info->block_weights ||
            ggml_type_size(type) != info->block_bytes)
            continue;
        adapter.shares_type[type] = true;
        const uint64_t last = ggml_is_quantized(type) ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT_PLAIN;
        for (uint64_t kind = QMAT_OP_MUL_MAT; kind <= last; kind *= 2) {
            survey->served = false;
            qmat_device_explain(adapter.device, info->type, kind, false, note_choice, survey);
            adapter.ops[type] |= survey->served ? kind : 0;
        }
    }
}

/* Asks for a cache write and for attention. Without the first, layers are better off on the CPU. */
static void survey_nodes(struct survey *survey)
{
    const struct qmat_tensor *row = QMAT_PARAMS(qmat_tensor, .dims = 1, .shape = {128});
    const struct qmat_tensor *index =
        QMAT_PARAMS(qmat_tensor, .type = QMAT_TYPE_I64, .dims = 1, .shape = {1});
    const struct qmat_tensor *cache =
        QMAT_PARAMS(qmat_tensor, .type = QMAT_TYPE_F16, .dims = 2, .shape = {128, 256});
    const struct qmat_node *write =
        QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_SET_ROWS, .src = {row, index}, .dst = cache);
    const struct qmat_node *attention =
        QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ATTENTION, .src = {row, cache, cache},
                    .dst = row, .params = QMAT_PARAMS(qmat_softmax_params, .scale = 1));
    survey->served = false;
    qmat_device_explain_node(adapter.device, write, false, note_choice, survey);
    adapter.has_nodes = survey->served;
    qmat_device_explain_node(adapter.device, attention, false, note_choice, survey);
}

static bool can_pin(void)
{
    qmat_buffer *buffer = NULL;
    void *data;
    const enum qmat_status status = qmat_buffer_create_pinned(adapter.device, 1, &buffer, &data);
    qmat_buffer_destroy(buffer);
    return status == QMAT_OK;
}

static bool create_zero(void)
{
    const float zero = 0;
    return succeeded(qmat_buffer_create(adapter.device, sizeof zero, &adapter.zero)) &&
           succeeded(qmat_buffer_write(adapter.zero, 0, &zero, sizeof zero));
}

static bool set_up_device(void)
{
    if (!succeeded(qmat_list_create(adapter.device, &adapter.transfers)) || !create_zero())
        return false;
    struct survey survey = {0};
    survey_products(&survey);
    survey_nodes(&survey);
    adapter.has_pinned = can_pin();
    adapter.device_type = (struct ggml_backend_buffer_type){
        .iface = device_type_interface, .device = &device, .context = &adapter};
    adapter.pinned_type = (struct ggml_backend_buffer_type){
        .iface = pinned_type_interface, .device = &device, .context = &adapter};

    const struct qmat_device_info *info = qmat_device_get_info(adapter.device);
    snprintf(adapter.description, sizeof adapter.description, "%s (%s)", info->name, info->id);
    /* llama.cpp hides ggml's messages below a warning, and the user should see that qmat is on. */
    report(GGML_LOG_LEVEL_WARN, "qmat %s on %s, with%.*s%s", qmat_version(), adapter.description,
           (int) strlen(survey.plugins) - 1, survey.plugins,
           adapter.has_nodes ? "" : "; products only, and the other ops on the CPU");
    return true;
}

static void close_device(qmat_context *context)
{
    qmat_list_destroy(adapter.transfers);
    qmat_buffer_destroy(adapter.zero);
    qmat_device_close(adapter.device);
    qmat_context_destroy(context);
    adapter.device = NULL;
}

/* ggml's own CPU code is many times as fast as qmat's reference, or as an emulated GPU. */
static bool is_worth_using(void)
{
    const char *named = secure_getenv("QMAT_DEVICE");
    const enum qmat_device_kind kind = qmat_device_get_info(adapter.device)->kind;
    return !is_blank(named) || (kind != QMAT_DEVICE_CPU && kind != QMAT_DEVICE_SOFTWARE);
}

static void read_profiling(void)
{
    const char *level = secure_getenv("GGML_QMAT_PROFILE");
    const char *trace = secure_getenv("GGML_QMAT_TRACE");
    if (!adapter.device)
        return;
    adapter.profile_ops = !is_blank(trace) || (!is_blank(level) && name_is(level, "ops"));
    adapter.profile = adapter.profile_ops || is_switched_on("GGML_QMAT_PROFILE");
    qmat_list *list = NULL;
    if (adapter.profile_ops && (qmat_list_create(adapter.device, &list) != QMAT_OK ||
                                qmat_list_timestamp(list) != QMAT_OK)) {
        report(GGML_LOG_LEVEL_WARN, "there is no profile by op: %s", qmat_last_error());
        adapter.profile_ops = false;
    }
    qmat_list_destroy(list);
    if (adapter.profile_ops && !is_blank(trace))
        adapter.trace = trace_open(trace);
}

static void start(void)
{
    qmat_context *context = NULL;
    if (!ggml_matches() || !read_precision(&adapter.precision) ||
        !succeeded(
            qmat_context_create(QMAT_PARAMS(qmat_context_params, .log = forward_log), &context)) ||
        !succeeded(qmat_device_open(context, NULL, &adapter.device)) ||
        (is_worth_using() && !set_up_device())) {
        close_device(context);
        return;
    }
    if (!is_worth_using()) {
        close_device(context);
        snprintf(adapter.description, sizeof adapter.description, "no GPU");
        report(GGML_LOG_LEVEL_WARN,
               "no GPU was found, so ggml's CPU back end does the work; to use qmat anyway, set "
               "QMAT_DEVICE to a device that `qmat info` lists");
    }
    const char *skip = secure_getenv("GGML_QMAT_SKIP");
    char *pattern = is_blank(skip) ? NULL : strdup(skip);
    adapter.skip = pattern ? fold_pattern(pattern) : NULL;
    adapter.explain = is_switched_on("GGML_QMAT_EXPLAIN");
    const char *fusion = secure_getenv("GGML_QMAT_FUSION");
    adapter.fusion = adapter.has_nodes && (is_blank(fusion) || !name_is(fusion, "0"));
    read_profiling();
    device = (struct ggml_backend_device){
        .iface = device_interface, .reg = &registry, .context = &adapter};
}

/* The one symbol that is exported. ggml calls it each time that it looks for back ends. */
__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return device.reg ? &registry : NULL;
}
