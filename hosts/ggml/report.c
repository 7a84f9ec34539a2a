/* Messages go to ggml's log, which the program may have redirected. */
#include "adapter.h"

#include <stdarg.h>
#include <stdio.h>

void report(enum ggml_log_level level, const char *format, ...)
{
    char message[1024], line[sizeof message + 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "ggml-qmat: %s\n", message);

    ggml_log_callback log;
    void *log_data;
    ggml_log_get(&log, &log_data);
    log(level, line, log_data);
}

bool succeeded(enum qmat_status status)
{
    if (status != QMAT_OK)
        report(GGML_LOG_LEVEL_ERROR, "%s", qmat_last_error());
    return status == QMAT_OK;
}
