/* Holds each tensor's size against the offset of the next. A fork of llama.cpp may store another
 * layout under a known type number, and only this shows it. */
#ifndef QMAT_TOOLS_EXTENTS_H
#define QMAT_TOOLS_EXTENTS_H

#include <qmat.h>

struct extent {
    const char *name;
    const struct qmat_type_info *type; /* NULL if unknown, and `bytes` is then 0 */
    uint64_t row_length;
    uint64_t start, bytes; /* from the start of the data */
};

/* Sorts the extents, which must leave out empty tensors. `data_start` is in the file. */
enum qmat_status extents_check(struct extent *extents, size_t count, uint64_t alignment,
                               uint64_t data_start, uint64_t file_bytes);

#endif
