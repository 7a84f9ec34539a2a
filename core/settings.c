/* Settings: "name=number" lists, held against what runtimes and plugins declare. */
#include "core.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"

struct assignment {
    const char *name;
    size_t length; /* of the name */
    int64_t value;
    bool well_formed;
};

static bool next_assignment(const char **text, struct assignment *next)
{
    if (!*text)
        return false;
    const char *start = *text + strspn(*text, SEPARATORS);
    if (!*start)
        return false;
    *text = start + strcspn(start, SEPARATORS);
    *next = (struct assignment){.name = start, .length = strcspn(start, "=" SEPARATORS)};
    if (start[next->length] == '=') {
        const char *digits = start + next->length + 1;
        char *end;
        errno = 0;
        next->value = strtoll(digits, &end, 10);
        next->well_formed = errno == 0 && end > digits && end == *text;
    }
    return true;
}

static bool names(const struct assignment *assignment, const char *name)
{
    return strncmp(name, assignment->name, assignment->length) == 0 && !name[assignment->length];
}

/* With repeats, where plugins share kernels and so their settings. */
static const struct qmat_setting *declared_at(const qmat_context *context, size_t index)
{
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
    while ((setting = declared_at(context, index)) && !names(assignment, setting->name))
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

enum qmat_status qmat_check_settings(const qmat_context *context, const char *settings, bool open)
{
    struct assignment next;
    while (next_assignment(&settings, &next)) {
        const int shown = (int) MIN(next.length, 200);
        REQUIRE(next.well_formed, "setting \"%.*s\" must have the form name=number", shown,
                next.name);
        const struct qmat_setting *setting = declared_at(context, find_declared(context, &next));
        REQUIRE(setting, "no plugin has a setting named \"%.*s\"", shown, next.name);
        REQUIRE(next.value >= setting->min && next.value <= setting->max,
                "setting %s must be from %" PRId64 " to %" PRId64, setting->name, setting->min,
                setting->max);
        REQUIRE(!(open && setting->at_open), "setting %s can only be given when a device is opened",
                setting->name);
    }
    return QMAT_OK;
}

enum qmat_status qmat_device_set(qmat_device *device, const char *settings)
{
    REQUIRE(device, "the device is NULL");
    TRY(qmat_check_settings(device->context, settings, true));
    char *copy = strdup(settings ? settings : "");
    if (!copy)
        return NO_MEMORY();
    free(device->overrides);
    device->overrides = copy;
    return QMAT_OK;
}

int64_t qmat_setting_get(const qmat_device *device, const char *name, int64_t fallback)
{
    const char *lists[] = {device->settings, device->overrides};
    int64_t value = fallback;
    struct assignment next;
    for (size_t i = 0; i < COUNT(lists); i++)
        while (next_assignment(&lists[i], &next))
            if (names(&next, name))
                value = next.value;
    return value;
}

int64_t qmat_op_setting(const qmat_device *device, const struct qmat_op *op, const char *name,
                        int64_t fallback)
{
    (void) op;
    return qmat_setting_get(device, name, fallback);
}
