/* An open model, and what the files of libqmat-gguf share. */
#ifndef QMAT_READER_H
#define QMAT_READER_H

#include "core/common/status.h"
#include "mapping.h"

#include <qmat_gguf.h>

/* A place in a header. After the first failure every read gives zeros, so that callers need test
 * only in loops. */
struct cursor {
    struct bytes contents;
    size_t at;
    enum qmat_status status;
};

/* What a header says, without its lists. */
struct header {
    uint64_t keys, tensors;
    size_t first_key, first_tensor; /* where their entries are */
    uint64_t alignment, data_start;
    uint64_t parts, tensors_in_all_parts; /* 0 where the metadata is silent */
};

struct part {
    char *path; /* NULL if the contents are the host's, and not mapped */
    struct bytes contents;
};

struct key {
    char *name;
    struct qmat_gguf_value value;
};

struct qmat_gguf {
    struct part *parts;
    size_t part_count;
    struct key *keys;
    size_t key_count;
    struct qmat_gguf_tensor *tensors; /* own their names */
    size_t tensor_count;
    const struct qmat_gguf_tensor **by_name;
};

/* Where a tensor that is not empty lies. */
struct extent {
    const struct qmat_gguf_tensor *tensor;
    const struct qmat_type_info *type; /* NULL if unknown */
    uint64_t start;                    /* from the start of the data */
};

#pragma GCC visibility push(hidden)

/* header.c */

/* Walks the whole header, and so refuses one that is over a limit before any memory is spent. The
 * next two need that to have passed. */
enum qmat_status header_check(struct bytes contents, struct header *header);
enum qmat_status header_read_keys(struct bytes contents, const struct header *header,
                                  qmat_gguf *file);
enum qmat_status header_add_tensors(struct bytes contents, const struct header *header,
                                    qmat_gguf *file);

/* Moves past the whole value. */
struct qmat_gguf_value take_value(struct cursor *cursor, enum qmat_gguf_kind kind);

bool kind_is_integer(enum qmat_gguf_kind kind);

/* extents.c */

/* Sorts the extents, and holds each tensor's size against the offset of the next. */
enum qmat_status extents_check(struct extent *extents, size_t count, const struct header *header,
                               uint64_t file_bytes);

/* types.c */

/* Of any type that GGUF has, not only weight types. NULL for another number. */
const struct qmat_type_info *gguf_type_get(enum qmat_type type);

/* Fails, with what is known of its type, if the tensor has no data. */
enum qmat_status require_known_type(const struct qmat_gguf_tensor *tensor);

/* names.c */

/* Sets `by_name`, and refuses a name that two tensors have. */
enum qmat_status index_names(qmat_gguf *file);

#pragma GCC visibility pop

#endif
