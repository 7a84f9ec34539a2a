/* Settings: "name=number" lists, held against what runtimes and plugins declare. */
#include "core/common/assignments.h"
#include "core/device/device.h"
#include "tuning.h"

#include <stdlib.h>
#include <string.h>

static const struct qmat_setting *const core_settings[] = {
    QMAT_PARAMS(qmat_setting, .name = "core.max_work",
                .help = "one submission holds up to 2 to this power of multiply-adds", .min = 10,
                .max = 62, .at_open = true),
    QMAT_PARAMS(qmat_setting, .name = "core.known_answers",
                .help = "0 lets an implementation serve without its known-answer check", .max = 1,
                .at_open = true),
    QMAT_PARAMS(qmat_setting, .name = "core.fusion",
                .help = "0 records fused products as separate ops", .max = 1),
    NULL,
};

/* With repeats, where plugins share kernels and so their settings. */
static const struct qmat_setting *declared_at(const qmat_context *context, size_t index)
{
    for (const struct qmat_setting *const *list = core_settings; *list; list++)
        if (index-- == 0)
            return *list;
    for (size_t i = 0; i < context->runtime_count + context->plugin_count; i++) {
        const struct qmat_setting *const *list = NULL;
        if (i < context->runtime_count)
            list = context->runtimes[i].api.settings;
        else if (context->plugins[i - context->runtime_count].runtime)
            list = context->plugins[i - context->runtime_count].api.settings;
        for (; list && *list; list++)
            if (index-- == 0)
                return *list;
    }
    return NULL;
}

/* The index of its first declaration, or else the index past the last. */
static size_t find_declared(const qmat_context *context, const struct assignment *assignment)
{
    size_t index = 0;
    const struct qmat_setting *setting;
    while ((setting = declared_at(context, index)) && !assignment_is_for(assignment, setting->name))
        index++;
    return index;
}

const struct qmat_setting *qmat_setting_at(const qmat_context *context, size_t index)
{
    const struct qmat_setting *setting;
    for (size_t i = 0; context && (setting = declared_at(context, i)); i++) {
        const struct assignment same = {.name = setting->name, .length = strlen(setting->name)};
        if (find_declared(context, &same) == i && index-- == 0)
            return setting;
    }
    return NULL;
}

static const struct qmat_setting *declared_by(const struct plugin *plugin,
                                              const struct assignment *assignment)
{
    const struct qmat_setting *const *lists[] = {plugin->api.settings,
                                                 plugin->runtime->api.settings};
    for (size_t i = 0; i < COUNT(lists); i++)
        for (const struct qmat_setting *const *list = lists[i]; list && *list; list++)
            if (assignment_is_for(assignment, (*list)->name))
                return *list;
    return NULL;
}

/* `setting` is the one that it names, or NULL; `missing` then starts the message. */
static enum qmat_status check_assignment(const struct assignment *assignment,
                                         const struct qmat_setting *setting, const char *missing,
                                         bool open)
{
    const int shown = (int) MIN(assignment->length, 200);
    REQUIRE(assignment->well_formed && !assignment->overflows,
            "setting \"%.*s\" must have the form name=number", shown, assignment->name);
    REQUIRE(setting, "%s named \"%.*s\"", missing, shown, assignment->name);
    REQUIRE(assignment->value >= setting->min && assignment->value <= setting->max,
            "setting %s must be from %" PRId64 " to %" PRId64, setting->name, setting->min,
            setting->max);
    REQUIRE(!(open && setting->at_open), "setting %s can only be given when a device is opened",
            setting->name);
    return QMAT_OK;
}

enum qmat_status qmat_check_settings(const qmat_context *context, const char *settings, bool open)
{
    struct assignment next;
    while (next_assignment(&settings, &next))
        TRY(check_assignment(&next, declared_at(context, find_declared(context, &next)),
                             "no plugin has a setting", open));
    return QMAT_OK;
}

enum qmat_status qmat_check_tuned_settings(const struct plugin *plugin, const char *settings)
{
    struct assignment next;
    while (next_assignment(&settings, &next))
        TRY(check_assignment(&next, declared_by(plugin, &next), "the plugin has no setting", true));
    return QMAT_OK;
}

enum qmat_status qmat_device_set(qmat_device *device, const char *settings)
{
    REQUIRE(device, "the device is NULL");
    TRY(qmat_check_settings(device->context, settings, true));
    char *copy = strdup(settings ? settings : "");
    if (!copy)
        return NO_MEMORY();
    if (strcmp(copy, device->overrides ? device->overrides : "") != 0)
        forget_verdicts(device);
    free(device->overrides);
    device->overrides = copy;
    return QMAT_OK;
}

static bool given_by_user(const qmat_device *device, const char *name, int64_t *value)
{
    return find_assignment(device->overrides, name, value) ||
           find_assignment(device->settings, name, value);
}

int64_t qmat_setting_get(const qmat_device *device, const char *name, int64_t fallback)
{
    given_by_user(device, name, &fallback);
    return fallback;
}

static void notify_watcher(const qmat_device *device, const struct qmat_steering *op_tuning,
                           const char *name, int64_t value)
{
    const struct qmat_setting *setting =
        declared_by(op_tuning->plugin, &(struct assignment){.name = name, .length = strlen(name)});
    if (setting && setting->candidate_count &&
        !find_assignment(device->settings, name, &(int64_t){0}))
        op_tuning->watcher(op_tuning->watcher_data, setting, value);
}

static int64_t read_setting(const qmat_device *device, struct qmat_steering *op_tuning,
                            const char *name, int64_t fallback)
{
    int64_t value = fallback;
    if (!given_by_user(device, name, &value) && op_tuning &&
        find_assignment(op_tuning->tuned, name, &value))
        op_tuning->was_tuned = true;
    if (op_tuning && op_tuning->watcher)
        notify_watcher(device, op_tuning, name, value);
    return value;
}

int64_t qmat_op_setting(const qmat_device *device, const struct qmat_op *op, const char *name,
                        int64_t fallback)
{
    return read_setting(device, op->steering, name, fallback);
}

int64_t qmat_node_setting(const qmat_device *device, const struct qmat_node_op *op,
                          const char *name, int64_t fallback)
{
    return read_setting(device, op->steering, name, fallback);
}
