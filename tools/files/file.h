/* Replacing a file in a single step. A failure leaves its cause in qmat_last_error(), and the
 * caller adds the path. */
#ifndef QMAT_TOOLS_FILE_H
#define QMAT_TOOLS_FILE_H

#include "reader/mapping.h"

/* Afterwards `path` has all of the parts, or is as it was. Devices and pipes are written to. */
enum qmat_status file_replace(const char *path, const struct bytes *parts, size_t count);

bool file_is_same(const char *a, const char *b);

#endif
