#include "host.h"

#include "text.h"
#include "tools/harness/util.h"

#include <stdlib.h>

static void log_everything(void *data, enum qmat_log_level level, const char *message)
{
    (void) data;
    complain("%s%s", level == QMAT_LOG_WARNING ? "warning: " : "", message);
}

static void log_warnings(void *data, enum qmat_log_level level, const char *message)
{
    if (level == QMAT_LOG_WARNING)
        log_everything(data, level, message);
}

bool host_open_context(const struct arguments *arguments, qmat_context **context)
{
    bool verbose = arguments->value[OPTION_VERBOSE];
    enum qmat_status status = qmat_context_create(
        QMAT_PARAMS(qmat_context_params, .log = verbose ? log_everything : log_warnings), context);
    if (status)
        complain("%s", qmat_last_error());
    return !status;
}

enum qmat_status host_open_device(const struct arguments *arguments, qmat_context *context,
                                  const char *name, qmat_device **device)
{
    /* A sweep judges each line's own result. A known answer would refuse a wrong line as if it did
     * not fit the device, and would set the plugin aside. */
    const char *given = arguments->value[OPTION_SETTINGS];
    given = given ? given : secure_getenv("QMAT_SETTINGS");
    char *settings = must_format(
        "%s%s", arguments->value[OPTION_SWEEP] ? "core.known_answers=0 " : "", given ? given : "");
    enum qmat_status status = qmat_device_open(
        context,
        QMAT_PARAMS(qmat_device_params, .device = name, .plugin = arguments->value[OPTION_PLUGIN],
                    .settings = settings),
        device);
    free(settings);
    return status;
}

bool host_open(const struct arguments *arguments, struct host *host)
{
    *host = (struct host){0};
    if (!host_open_context(arguments, &host->context))
        return false;
    if (host_open_device(arguments, host->context, arguments->value[OPTION_DEVICE],
                         &host->device)) {
        complain("%s", qmat_last_error());
        qmat_context_destroy(host->context);
        return false;
    }
    host->info = qmat_device_get_info(host->device);
    return true;
}

void host_close(struct host *host)
{
    qmat_device_close(host->device);
    qmat_context_destroy(host->context);
}

static void ignore_setting(void *data, const struct qmat_setting *setting, int64_t value)
{
    (void) data, (void) setting, (void) value;
}

enum qmat_status host_use_defaults(const struct host *host)
{
    qmat_device_watch(host->device, ignore_setting, NULL);
    return qmat_device_set(host->device, "");
}

bool device_kind_is_slow(enum qmat_device_kind kind)
{
    return kind == QMAT_DEVICE_CPU || kind == QMAT_DEVICE_SOFTWARE;
}
