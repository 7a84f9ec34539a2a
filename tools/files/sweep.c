#include "sweep.h"

#include "core/common/names.h"
#include "file.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Why the file cannot be read, or NULL. It may be a pipe. */
static const char *read_text(FILE *file, char **text)
{
    size_t capacity = 0;
    const ssize_t bytes = getdelim(text, &capacity, '\0', file);
    if (bytes < 0)
        return ferror(file) ? strerror(errno) : "it holds no settings";
    const struct bytes contents = {(const uint8_t *) *text, (size_t) bytes};
    if (bytes_start_with(contents, "\xff\xfe") || bytes_start_with(contents, "\xfe\xff"))
        return "it is saved as UTF-16, and must be UTF-8";
    return (*text)[bytes - 1] ? NULL : "it holds a zero byte, and so is not UTF-8 text";
}

/* Lines end in LF, CRLF or CR. */
static char *take_line(char **rest)
{
    const char *end = *rest + strcspn(*rest, "\r\n");
    const bool crlf = end[0] == '\r' && end[1] == '\n';
    char *line = strsep(rest, "\r\n");
    if (crlf)
        ++*rest;
    return line;
}

static bool add_lines(const char *path, qmat_device *device, struct sweep *sweep)
{
    char *rest = sweep->text;
    if (strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        rest += strlen(BYTE_ORDER_MARK);
    for (size_t number = 1; rest; number++) {
        char *line = take_line(&rest);
        line = trim(strsep(&line, "#"));
        if (!*line)
            continue;
        const char *settings = strcmp(line, "-") == 0 ? "" : line;
        if (qmat_device_set(device, settings) == QMAT_INVALID) {
            complain("%s, line %zu: %s", path, number, qmat_last_error());
            return false;
        }
        sweep->lines = (const char **) must_grow((void *) sweep->lines, sweep->count, sizeof line);
        sweep->lines[sweep->count++] = settings;
    }
    if (!sweep->count)
        complain("%s: it holds no settings", path);
    return sweep->count;
}

bool sweep_read(const char *path, qmat_device *device, struct sweep *sweep)
{
    *sweep = (struct sweep){0};
    FILE *file = fopen(path, "r");
    if (!file) {
        complain("%s: %s", path, strerror(errno));
        return false;
    }
    const char *problem = read_text(file, &sweep->text);
    fclose(file);
    if (problem)
        complain("%s: %s", path, problem);
    return !problem && add_lines(path, device, sweep);
}

void sweep_free(struct sweep *sweep)
{
    free(sweep->text);
    free((void *) sweep->lines);
}
