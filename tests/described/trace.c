#include "trace.h"

#include "commands.h"
#include "record.h"
#include "tests/support/tap.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char trace[8192];
static VkDeviceAddress scratch_addresses[26];
static _Thread_local char compiling[64];

const char *described_kernel(void)
{
    return compiling;
}

void trace_log(void *data, enum qmat_log_level level, const char *message)
{
    (void) data, (void) level;
    (void) sscanf(message, "compiling %63s", compiling);
}

QMAT_PRINTF(1) static void append(const char *format, ...)
{
    const size_t used = strlen(trace);
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(trace + used, sizeof trace - used, format, arguments);
    va_end(arguments);
}

struct flag {
    VkFlags bit;
    const char *name;
};

static void append_flags(VkFlags flags, const struct flag *known)
{
    for (; known->name; known++) {
        if (flags & known->bit)
            append(" %s", known->name);
        flags &= ~known->bit;
    }
    if (flags)
        append(" %#x", flags);
}

static void append_scope(VkPipelineStageFlags stages, VkAccessFlags access)
{
    static const struct flag stage_names[] = {{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, "compute"},
                                              {VK_PIPELINE_STAGE_TRANSFER_BIT, "transfer"},
                                              {VK_PIPELINE_STAGE_HOST_BIT, "host"},
                                              {0}};
    static const struct flag access_names[] = {{VK_ACCESS_SHADER_READ_BIT, "shader-read"},
                                               {VK_ACCESS_SHADER_WRITE_BIT, "shader-write"},
                                               {VK_ACCESS_TRANSFER_READ_BIT, "transfer-read"},
                                               {VK_ACCESS_TRANSFER_WRITE_BIT, "transfer-write"},
                                               {VK_ACCESS_HOST_READ_BIT, "host-read"},
                                               {0}};
    append_flags(stages, stage_names);
    append(":");
    append_flags(access, access_names);
}

static int scratch_letter(VkDeviceAddress address)
{
    int i = 0;
    while ('A' + i < 'Z' && scratch_addresses[i] && scratch_addresses[i] != address)
        i++;
    scratch_addresses[i] = address;
    return 'A' + i;
}

void described_submitted(const struct described_command *commands, size_t count)
{
    for (const struct described_command *it = commands; it < commands + count; it++) {
        switch (it->kind) {
        case DESCRIBED_DISPATCH:
            append("%s", it->kernel);
            if (it->scratch)
                append(" in scratch %c", scratch_letter(it->scratch));
            if (it->counters.awaited)
                append(" awaits %u", it->counters.awaited_count);
            break;
        case DESCRIBED_COPY:
            append("copy");
            break;
        case DESCRIBED_BARRIER:
            append("barrier");
            append_scope(it->src_stages, it->src_access);
            append(" ->");
            append_scope(it->dst_stages, it->dst_access);
            break;
        }
        append("\n");
    }
    append("submit\n");
}

void trace_clear(void)
{
    trace[0] = '\0';
    memset(scratch_addresses, 0, sizeof scratch_addresses);
}

static void show(const char *title, const char *lines)
{
    printf("# %s:\n", title);
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1)
        printf("#     %.*s\n", (int) (end - lines), lines);
}

void trace_expect(const char *name, const char *expected)
{
    if (!tap_ok(strcmp(trace, expected) == 0, "%s", name)) {
        show("expected", expected);
        show("submitted", trace);
    }
    trace_clear();
}
