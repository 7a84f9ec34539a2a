/* Reading a file through a mapping; the qmat command uses this too. A failure leaves its cause in
 * qmat_last_error(), and the caller adds the path. */
#ifndef QMAT_MAPPING_H
#define QMAT_MAPPING_H

#include <qmat.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

#pragma GCC visibility push(hidden)

enum qmat_status file_map(const char *path, struct bytes *contents);

/* Accepts a zeroed struct. */
void file_unmap(struct bytes contents);

bool bytes_start_with(struct bytes bytes, const char *prefix);

/* Fails with the reason why `contents` is not a `wanted` file, naming what it is if that is
 * something that users often bring by mistake. */
enum qmat_status file_refuse(struct bytes contents, const char *wanted);

#pragma GCC visibility pop

#endif
