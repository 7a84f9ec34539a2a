/* Reading a file through a mapping, and replacing one in a single step. As in the readers built on
 * this, a failure leaves its cause in qmat_last_error(), and the caller adds the path. */
#ifndef QMAT_TOOLS_FILE_H
#define QMAT_TOOLS_FILE_H

#include <qmat.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

enum qmat_status file_map(const char *path, struct bytes *contents);

/* Accepts a zeroed struct. */
void file_unmap(struct bytes contents);

bool bytes_start_with(struct bytes bytes, const char *prefix);

/* Fails with the reason why `contents` is not a `wanted` file, naming what it is if that is
 * something that users often bring by mistake. */
enum qmat_status file_refuse(struct bytes contents, const char *wanted);

/* Afterwards `path` has all of the parts, or is as it was. Devices and pipes are written to. */
enum qmat_status file_replace(const char *path, const struct bytes *parts, size_t count);

bool file_is_same(const char *a, const char *b);

#endif
