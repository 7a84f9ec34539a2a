/* Readies a device that has been opened, and finds out what its plugins serve. */
#include "store.h"

#include <stdio.h>
#include <string.h>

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

static void survey_products(struct adapter *adapter, struct survey *survey)
{
    const struct qmat_type_info *info;
    adapter->shares_type[GGML_TYPE_I32] = adapter->shares_type[GGML_TYPE_I64] = true;
    for (size_t i = 0; (info = qmat_type_at(i)); i++) {
        /* Both take their numbers from GGUF, but a fork of ggml may use one for another type. */
        const enum ggml_type type = (enum ggml_type) info->type;
        if (type >= GGML_TYPE_COUNT || ggml_blck_size(type) != info->block_weights ||
            ggml_type_size(type) != info->block_bytes)
            continue;
        adapter->shares_type[type] = true;
        for (uint64_t kind = QMAT_OP_MUL_MAT; kind <= QMAT_OP_PACK; kind *= 2) {
            if (kind == QMAT_OP_MUL_MAT_PLAIN && ggml_is_quantized(type))
                continue;
            survey->served = false;
            qmat_device_explain(adapter->device, info->type, kind, false, note_choice, survey);
            adapter->ops[type] |= survey->served ? kind : 0;
        }
    }
}

/* Asks for a cache write and for attention. Without the first, layers are better off on the CPU. */
static void survey_nodes(struct adapter *adapter, struct survey *survey)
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
    qmat_device_explain_node(adapter->device, write, false, note_choice, survey);
    adapter->has_nodes = survey->served;
    qmat_device_explain_node(adapter->device, attention, false, note_choice, survey);
}

static bool can_pin(const struct adapter *adapter)
{
    qmat_buffer *buffer = NULL;
    void *data;
    const enum qmat_status status = qmat_buffer_create_pinned(adapter->device, 1, &buffer, &data);
    qmat_buffer_destroy(buffer);
    return status == QMAT_OK;
}

static bool has_timestamps(const struct adapter *adapter)
{
    qmat_list *list = NULL;
    const bool has =
        qmat_list_create(adapter->device, &list) == QMAT_OK && qmat_list_timestamp(list) == QMAT_OK;
    if (!has)
        report(GGML_LOG_LEVEL_WARN, "there is no profile by op: %s", qmat_last_error());
    qmat_list_destroy(list);
    return has;
}

static bool create_zero(struct adapter *adapter)
{
    const float zero = 0;
    return succeeded(qmat_buffer_create(adapter->device, sizeof zero, &adapter->zero)) &&
           succeeded(qmat_buffer_write(adapter->zero, 0, &zero, sizeof zero));
}

bool set_up_device(struct adapter *adapter)
{
    if (!succeeded(qmat_list_create(adapter->device, &adapter->transfers)) || !create_zero(adapter))
        return false;
    struct survey survey = {0};
    survey_products(adapter, &survey);
    survey_nodes(adapter, &survey);
    adapter->has_pinned = can_pin(adapter);
    adapter->fusion &= adapter->has_nodes;
    adapter->overlaps_ops = strcmp(qmat_device_get_info(adapter->device)->runtime, "vulkan") == 0;
    adapter->profile_ops = adapter->profile_ops && has_timestamps(adapter);
    adapter->device_type = (struct ggml_backend_buffer_type){
        .iface = device_type_interface, .device = &adapter->ggml, .context = adapter};
    adapter->pinned_type = (struct ggml_backend_buffer_type){
        .iface = pinned_type_interface, .device = &adapter->ggml, .context = adapter};

    const struct qmat_device_info *info = qmat_device_get_info(adapter->device);
    snprintf(adapter->description, sizeof adapter->description, "%s (%s)", info->name, info->id);
    /* llama.cpp hides ggml's messages below a warning, and the user should see that qmat is on. */
    report(GGML_LOG_LEVEL_WARN, "qmat %s on %s, with%.*s%s", qmat_version(), adapter->description,
           (int) strlen(survey.plugins) - 1, survey.plugins,
           adapter->has_nodes ? "" : "; products only, and the other ops on the CPU");
    return true;
}

void close_device(struct adapter *adapter)
{
    qmat_list_destroy(adapter->transfers);
    qmat_buffer_destroy(adapter->zero);
    qmat_device_close(adapter->device);
    adapter->transfers = NULL;
    adapter->zero = NULL;
    adapter->device = NULL;
}
