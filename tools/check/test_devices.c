#include "test_devices.h"

#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void on_log(void *data, enum qmat_log_level level, const char *message)
{
    struct test_devices *devices = data;
    if (level == QMAT_LOG_DEBUG && strstr(message, "submission"))
        devices->submission_splits++;
    if (level == QMAT_LOG_WARNING)
        complain("warning: %s", message);
    else if (devices->arguments->value[OPTION_VERBOSE])
        complain("%s", message);
}

bool test_devices_open(const struct arguments *arguments, struct test_devices *devices)
{
    *devices = (struct test_devices){.arguments = arguments};
    if (qmat_context_create(QMAT_PARAMS(qmat_context_params, .log = on_log, .log_data = devices),
                            &devices->context) ||
        host_open_device(arguments, devices->context, arguments->value[OPTION_DEVICE],
                         &devices->device)) {
        complain("%s", qmat_last_error());
        return false;
    }
    devices->info = qmat_device_get_info(devices->device);
    return true;
}

void test_devices_close(struct test_devices *devices)
{
    qmat_device_close(devices->limited);
    qmat_device_close(devices->device);
    qmat_context_destroy(devices->context);
}

static char *full_name(const struct test_devices *devices, const struct device_limit *limit)
{
    return strchr(limit->name, '.') ? must_format("%s", limit->name)
                                    : must_format("%s.%s", devices->info->runtime, limit->name);
}

bool test_devices_have_limit(const struct test_devices *devices, const struct device_limit *limit)
{
    char *name = full_name(devices, limit);
    const struct qmat_setting *setting = NULL;
    for (size_t i = 0; (setting = qmat_setting_at(devices->context, i)); i++) {
        if (strcmp(setting->name, name) == 0)
            break;
    }
    free(name);
    return setting;
}

static enum qmat_status open_limited(struct test_devices *devices, const struct device_limit *limit)
{
    struct arguments arguments = *devices->arguments;
    const char *given = arguments.value[OPTION_SETTINGS];
    given = given ? given : secure_getenv("QMAT_SETTINGS");
    char *name = full_name(devices, limit);
    char *settings = must_format("%s,%s=%" PRId64, given ? given : "", name, limit->value);
    arguments.value[OPTION_SETTINGS] = settings;
    qmat_device_close(devices->limited);
    enum qmat_status status =
        host_open_device(&arguments, devices->context, devices->info->id, &devices->limited);
    devices->limit = status ? NULL : limit;
    free(settings);
    free(name);
    return status;
}

enum qmat_status test_devices_get(struct test_devices *devices, const struct device_limit *limit,
                                  qmat_device **device)
{
    enum qmat_status status =
        limit && limit != devices->limit ? open_limited(devices, limit) : QMAT_OK;
    *device = limit ? devices->limited : devices->device;
    return status;
}
