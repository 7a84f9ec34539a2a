/* Error messages and the log. */
#include "core/device/device.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[MESSAGE_BYTES];

const char *qmat_version(void)
{
    return PACKAGE_VERSION;
}

const char *qmat_last_error(void)
{
    return last_error;
}

enum qmat_status qmat_fail(enum qmat_status status, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    (void) vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(last_error, message, strlen(message) + 1);
    return status;
}

static __attribute__((format(printf, 3, 0))) void
send_log(const qmat_context *context, enum qmat_log_level level, const char *format, va_list args)
{
    if (!context->params.log)
        return;
    char message[2 * MESSAGE_BYTES];
    (void) vsnprintf(message, sizeof message, format, args);
    context->params.log(context->params.log_data, level, message);
}

void qmat_context_log(const qmat_context *context, enum qmat_log_level level, const char *format,
                      ...)
{
    va_list args;
    va_start(args, format);
    send_log(context, level, format, args);
    va_end(args);
}

void qmat_log(const qmat_device *device, enum qmat_log_level level, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    send_log(device->context, level, format, args);
    va_end(args);
}

char *qmat_string(const char *format, ...)
{
    char *string;
    va_list args;
    va_start(args, format);
    const int length = vasprintf(&string, format, args);
    va_end(args);
    return length < 0 ? NULL : string;
}
