/* qmat info. The facts are gathered as JSON, and the text is printed from that. */
#include "tools/cli/host.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"
#include "tools/ops/nodes/device_node.h"
#include "tools/ops/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WRAP_COLUMN 90

/* A node is explained for one token, and for a prompt of this many. */
#define PROMPT_TOKENS 64

static const char *const kind_names[] = {
    [QMAT_DEVICE_SOFTWARE] = "software",
    [QMAT_DEVICE_CPU] = "cpu",
    [QMAT_DEVICE_INTEGRATED] = "integrated",
    [QMAT_DEVICE_DISCRETE] = "discrete",
};

static const char *text_at(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
}

static void add_choice(void *choices, const struct qmat_choice *choice)
{
    cJSON *object = json_append_object(choices);
    json_add_text(object, "plugin", choice->plugin);
    cJSON_AddBoolToObject(object, "serves", choice->serves);
    json_add_text(object, "kernels", choice->kernels);
    json_add_text(object, "reason", choice->reason);
}

/* Returns the group that has `member` under `key`, or else starts one. Takes ownership of `member`.
 */
static cJSON *group_with(cJSON *groups, const char *key, cJSON *member)
{
    for (cJSON *group = groups->child; group; group = group->next) {
        if (cJSON_Compare(cJSON_GetObjectItem(group, key), member, true)) {
            cJSON_Delete(member);
            return group;
        }
    }
    cJSON *group = json_append_object(groups);
    cJSON_AddItemToObject(group, key, member);
    return group;
}

static void append_name(cJSON *object, const char *key, const char *name)
{
    cJSON *names = cJSON_GetObjectItem(object, key);
    cJSON_AddItemToArray(names ? names : cJSON_AddArrayToObject(object, key),
                         cJSON_CreateString(name));
}

/* The plugins' answers to one op, with the types that get the same ones together. */
static cJSON *explain_op(qmat_device *device, const struct op *op)
{
    cJSON *groups = cJSON_CreateArray();
    const struct qmat_type_info *info = NULL;
    for (size_t i = 0; (info = qmat_type_at(i)); i++) {
        if (op->float_types_only && !type_is_float(info->type))
            continue;
        cJSON *choices = cJSON_CreateArray();
        qmat_device_explain(device, info->type, op->kind, false, add_choice, choices);
        append_name(group_with(groups, "choices", choices), "types", info->name);
    }
    return groups;
}

/* Likewise for a node, with the operands that a model would give it. */
static cJSON *explain_node(qmat_device *device, const struct node_op *op, uint64_t n)
{
    cJSON *groups = cJSON_CreateArray();
    const struct qmat_type_info *info = NULL;
    for (size_t i = 0; (info = qmat_type_at(i)); i++) {
        if (!node_takes_type(op, info->type))
            continue;
        cJSON *choices = cJSON_CreateArray();
        struct node_problem problem = node_problem_typical(op, info->type, n);
        node_explain(device, &problem, QMAT_PRECISION_DEFAULT, false, add_choice, choices);
        node_problem_free(&problem);
        append_name(group_with(groups, "choices", choices), "types", info->name);
    }
    return groups;
}

static void add_node(cJSON *nodes, qmat_device *device, const struct op *op)
{
    cJSON *for_token = explain_node(device, op->node, 1);
    cJSON *for_prompt = explain_node(device, op->node, PROMPT_TOKENS);
    if (cJSON_Compare(for_token, for_prompt, true)) {
        cJSON_Delete(for_prompt);
        append_name(group_with(nodes, "groups", for_token), "ops", op->name);
        return;
    }
    char *token_name = must_format("%s at n=1", op->name);
    char *prompt_name = must_format("%s at n=%d", op->name, PROMPT_TOKENS);
    append_name(group_with(nodes, "groups", for_token), "ops", token_name);
    append_name(group_with(nodes, "groups", for_prompt), "ops", prompt_name);
    free(token_name);
    free(prompt_name);
}

static void describe_device(cJSON *object, const struct qmat_device_info *info, bool is_default)
{
    json_add_text(object, "id", info->id);
    json_add_text(object, "runtime", info->runtime);
    json_add_text(object, "name", info->name);
    json_add_text(object, "driver", info->driver);
    json_add_text(object, "kind",
                  info->kind < COUNT_OF(kind_names) ? kind_names[info->kind] : "other");
    cJSON_AddNumberToObject(object, "memory_bytes", (double) info->memory_bytes);
    cJSON_AddBoolToObject(object, "default", is_default);
}

static void add_tuning(cJSON *object, const qmat_device *device)
{
    const struct qmat_tuning_info *info = qmat_device_get_tuning(device);
    size_t entries = 0;
    while (qmat_tuning_entry_at(device, entries))
        entries++;
    cJSON *tuning = cJSON_AddObjectToObject(object, "tuning");
    json_add_text(tuning, "path", info ? info->path : NULL);
    cJSON_AddNumberToObject(tuning, "entries", (double) entries);
    json_add_text(tuning, "problem", info ? info->problem : NULL);
}

static void explain_device(cJSON *object, qmat_device *device)
{
    add_tuning(object, device);
    cJSON *selection = cJSON_AddArrayToObject(object, "selection");
    cJSON *nodes = cJSON_AddArrayToObject(object, "nodes");
    for (const struct op *const *op = op_registry; device && *op; op++) {
        if ((*op)->node)
            add_node(nodes, device, *op);
        else if ((*op)->kind)
            append_name(group_with(selection, "groups", explain_op(device, *op)), "ops",
                        (*op)->name);
    }
}

/* Returns false, with the cause under "problem", if the options open no device. */
static bool add_devices(cJSON *report, const struct arguments *arguments, qmat_context *context)
{
    qmat_device *chosen = NULL;
    bool opened = !host_open_device(arguments, context, arguments->value[OPTION_DEVICE], &chosen);
    json_add_text(report, "problem", opened ? NULL : qmat_last_error());

    cJSON *devices = cJSON_AddArrayToObject(report, "devices");
    const struct qmat_device_info *info = NULL;
    for (size_t i = 0; (info = qmat_device_at(context, i)); i++) {
        bool is_default = opened && strcmp(qmat_device_get_info(chosen)->id, info->id) == 0;
        qmat_device *other = NULL;
        bool failed = !is_default && host_open_device(arguments, context, info->id, &other);
        cJSON *object = json_append_object(devices);
        describe_device(object, info, is_default);
        json_add_text(object, "problem", failed ? qmat_last_error() : NULL);
        explain_device(object, is_default ? chosen : other);
        qmat_device_close(other);
    }
    qmat_device_close(chosen);
    return opened;
}

static void add_plugins(cJSON *report, const qmat_context *context)
{
    cJSON *plugins = cJSON_AddArrayToObject(report, "plugins");
    const struct qmat_plugin_info *info = NULL;
    for (size_t i = 0; (info = qmat_plugin_at(context, i)); i++) {
        cJSON *object = json_append_object(plugins);
        json_add_text(object, "name", info->name);
        json_add_text(object, "path", info->path);
        json_add_text(object, "problem", info->problem);
    }
}

static void add_settings(cJSON *report, const qmat_context *context)
{
    cJSON *settings = cJSON_AddArrayToObject(report, "settings");
    const struct qmat_setting *setting = NULL;
    for (size_t i = 0; (setting = qmat_setting_at(context, i)); i++) {
        cJSON *object = json_append_object(settings);
        json_add_text(object, "name", setting->name);
        json_add_text(object, "help", setting->help);
        cJSON_AddNumberToObject(object, "min", (double) setting->min);
        cJSON_AddNumberToObject(object, "max", (double) setting->max);
        cJSON_AddBoolToObject(object, "at_open", setting->at_open);
        cJSON *candidates = cJSON_AddArrayToObject(object, "candidates");
        for (size_t j = 0; j < setting->candidate_count; j++)
            cJSON_AddItemToArray(candidates, cJSON_CreateNumber((double) setting->candidates[j]));
    }
}

static const cJSON *first_of(const cJSON *object, const char *key)
{
    return cJSON_GetArrayItem(cJSON_GetObjectItem(object, key), 0);
}

static void print_names(int indent, const cJSON *first)
{
    int column = printf("%*s", indent - 1, "");
    for (const cJSON *name = first; name; name = name->next) {
        if (column > WRAP_COLUMN)
            column = printf("\n%*s", indent - 1, "");
        column += printf(" %s%s", name->valuestring, name->next ? "," : ":\n");
    }
}

static void print_choice(const cJSON *choice)
{
    const char *plugin = text_at(choice, "plugin");
    if (cJSON_IsTrue(cJSON_GetObjectItem(choice, "serves")))
        say("      %s serves (%s): %s", plugin, text_at(choice, "kernels"),
            text_at(choice, "reason"));
    else
        say("      not %s: %s", plugin, text_at(choice, "reason"));
}

static void print_group(const cJSON *group)
{
    print_names(4, first_of(group, "types"));
    if (!first_of(group, "choices"))
        say("      no plugin serves");
    for (const cJSON *choice = first_of(group, "choices"); choice; choice = choice->next)
        print_choice(choice);
}

static void print_selection(const cJSON *first)
{
    for (const cJSON *entry = first; entry; entry = entry->next) {
        print_names(2, first_of(entry, "ops"));
        for (const cJSON *group = first_of(entry, "groups"); group; group = group->next)
            print_group(group);
    }
}

static void print_tuning(const cJSON *tuning)
{
    double entries = cJSON_GetNumberValue(cJSON_GetObjectItem(tuning, "entries"));
    if (text_at(tuning, "problem"))
        say("  not tuned: ignoring %s", text_at(tuning, "problem"));
    else if (entries > 0)
        say("  tuned by %s (%.0f %s)", text_at(tuning, "path"), entries,
            entries > 1 ? "entries" : "entry");
    else
        say("  not tuned");
}

static void print_device(const cJSON *device)
{
    bool is_default = cJSON_IsTrue(cJSON_GetObjectItem(device, "default"));
    double bytes = cJSON_GetNumberValue(cJSON_GetObjectItem(device, "memory_bytes"));
    putchar('\n');
    say("Device %s%s: %s", text_at(device, "id"), is_default ? " (default)" : "",
        text_at(device, "name"));
    say("  %s, %.1f GiB, driver %s", text_at(device, "kind"), bytes / (1 << 30),
        text_at(device, "driver"));
    if (text_at(device, "problem"))
        say("  cannot be used: %s", text_at(device, "problem"));
    else
        print_tuning(cJSON_GetObjectItem(device, "tuning"));
    print_selection(first_of(device, "selection"));
    print_selection(first_of(device, "nodes"));
}

static void print_report(const cJSON *report)
{
    say("qmat %s", qmat_version());
    putchar('\n');
    say("Plugins:%s", first_of(report, "plugins") ? "" : " none");
    for (const cJSON *plugin = first_of(report, "plugins"); plugin; plugin = plugin->next) {
        say("  %-24s %s", text_at(plugin, "name"), text_at(plugin, "path"));
        if (text_at(plugin, "problem"))
            say("    cannot be used: %s", text_at(plugin, "problem"));
    }
    for (const cJSON *device = first_of(report, "devices"); device; device = device->next)
        print_device(device);
}

static void print_settings(const qmat_context *context)
{
    const struct qmat_setting *setting = NULL;
    for (size_t i = 0; (setting = qmat_setting_at(context, i)); i++) {
        say("%s = %" PRId64 " to %" PRId64 "%s", setting->name, setting->min, setting->max,
            setting->at_open           ? ", read when the device opens"
            : setting->candidate_count ? ", tunable"
                                       : "");
        say("    %s", setting->help);
    }
}

static int report_machine(const struct arguments *arguments, qmat_context *context)
{
    cJSON *report = json_create_report();
    add_plugins(report, context);
    bool usable = add_devices(report, arguments, context);
    add_settings(report, context);
    if (arguments->value[OPTION_JSON])
        json_print(report);
    else
        print_report(report);
    int status = usable ? EXIT_SUCCESS : complain("%s", text_at(report, "problem"));
    cJSON_Delete(report);
    return status;
}

static int info(const struct arguments *arguments)
{
    option_precision(arguments); /* only checked: the report covers every level */
    qmat_context *context = NULL;
    if (!host_open_context(arguments, &context))
        return EXIT_FAILURE;
    int status = EXIT_SUCCESS;
    if (arguments->value[OPTION_LIST_SETTINGS] && !arguments->value[OPTION_JSON])
        print_settings(context);
    else
        status = report_machine(arguments, context);
    qmat_context_destroy(context);
    return status;
}

const struct command info_command = {
    .name = "info",
    .operands = "",
    .summary = "Show the plugins, the devices, and what serves each type and why",
    .options = TAKES(JSON) | TAKES(LIST_SETTINGS),
    .run = info,
};
