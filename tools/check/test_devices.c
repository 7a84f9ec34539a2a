#include "test_devices.h"

#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void listen(void *data, enum qmat_log_level level, const char *message)
{
    struct rig *rig = data;
    if (level == QMAT_LOG_DEBUG && strstr(message, "submission"))
        rig->cuts++;
    if (level == QMAT_LOG_WARNING)
        complain("warning: %s", message);
    else if (rig->arguments->value[OPTION_VERBOSE])
        complain("%s", message);
}

bool rig_open(const struct arguments *arguments, struct rig *rig)
{
    *rig = (struct rig){.arguments = arguments};
    if (qmat_context_create(QMAT_PARAMS(qmat_context_params, .log = listen, .log_data = rig),
                            &rig->context) ||
        host_open_device(arguments, rig->context, arguments->value[OPTION_DEVICE], &rig->device)) {
        complain("%s", qmat_last_error());
        return false;
    }
    rig->info = qmat_device_get_info(rig->device);
    return true;
}

void rig_close(struct rig *rig)
{
    qmat_device_close(rig->masked);
    qmat_device_close(rig->device);
    qmat_context_destroy(rig->context);
}

bool rig_is_gpu(const struct rig *rig)
{
    return !host_is_slow(&(struct host){.info = rig->info});
}

static char *full_name(const struct rig *rig, const struct mask *mask)
{
    return strchr(mask->name, '.') ? must_format("%s", mask->name)
                                   : must_format("%s.%s", rig->info->runtime, mask->name);
}

bool rig_has_mask(const struct rig *rig, const struct mask *mask)
{
    char *name = full_name(rig, mask);
    const struct qmat_setting *setting = NULL;
    for (size_t i = 0; (setting = qmat_setting_at(rig->context, i)); i++) {
        if (strcmp(setting->name, name) == 0)
            break;
    }
    free(name);
    return setting;
}

static enum qmat_status open_masked(struct rig *rig, const struct mask *mask)
{
    struct arguments arguments = *rig->arguments;
    const char *given = arguments.value[OPTION_SETTINGS];
    given = given ? given : secure_getenv("QMAT_SETTINGS");
    char *name = full_name(rig, mask);
    char *settings = must_format("%s,%s=%" PRId64, given ? given : "", name, mask->value);
    arguments.value[OPTION_SETTINGS] = settings;
    qmat_device_close(rig->masked);
    enum qmat_status status =
        host_open_device(&arguments, rig->context, rig->info->id, &rig->masked);
    rig->mask = status ? NULL : mask;
    free(settings);
    free(name);
    return status;
}

enum qmat_status rig_device(struct rig *rig, const struct mask *mask, qmat_device **device)
{
    enum qmat_status status = mask && mask != rig->mask ? open_masked(rig, mask) : QMAT_OK;
    *device = mask ? rig->masked : rig->device;
    return status;
}
