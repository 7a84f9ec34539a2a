/* Holds each tensor's size against the offset of the next. A fork of llama.cpp may store another
 * layout under a known type number, and only this shows it. */
#include "reader.h"

#include <stdlib.h>

static int by_start(const void *a, const void *b)
{
    const struct extent *left = a;
    const struct extent *right = b;
    return (left->start > right->start) - (left->start < right->start);
}

/* Whether `room` is `bytes`, with no more than the padding after them. */
static bool fills(uint64_t bytes, uint64_t room, uint64_t alignment)
{
    return room >= bytes && room - bytes < alignment;
}

/* The last tensor has no neighbour, and a file may be cut short or have something appended. But if
 * it ends just where blocks of another size would, of 1 to 32 bits a weight, that is no chance. */
static bool fits_other_blocks(const struct extent *last, uint64_t room, uint64_t alignment)
{
    const struct qmat_type_info *type = last->type;
    /* No fork gives the numbers of the old float and integer types another meaning. */
    if (type->block_weights == 1 && type->type <= QMAT_TYPE_BF16)
        return false;
    /* Any block length that a row allows divides this one. */
    const uint64_t span = MIN(last->tensor->shape[0] & -last->tensor->shape[0], QMAT_SPAN);
    const uint64_t spans = last->tensor->bytes / type->block_bytes / (span / type->block_weights);
    const uint64_t span_bytes = room / MAX(spans, 1);
    const uint64_t bytes = spans * span_bytes;
    return span_bytes >= howmany(span, 8) && span_bytes <= span * 4 &&
           (room == bytes || room == roundup(bytes, alignment));
}

static enum qmat_status mismatch(const struct extent *extent, uint64_t room, const char *until)
{
    return FAIL(QMAT_INVALID,
                "the size of tensor '%.200s' does not match its type: as %s it takes %" PRIu64
                " bytes, but there are %" PRIu64 " up to %s; the file is damaged, or from a fork "
                "of llama.cpp in which type %u is something else",
                extent->tensor->name, extent->type->name, extent->tensor->bytes, room, until,
                extent->type->type);
}

enum qmat_status extents_check(struct extent *extents, size_t count, const struct header *header,
                               uint64_t file_bytes)
{
    const uint64_t alignment = header->alignment;
    qsort(extents, count, sizeof *extents, by_start);
    for (size_t i = 0; i + 1 < count; i++) {
        const struct extent *extent = &extents[i];
        const struct extent *next = extent + 1;
        const uint64_t room = next->start - extent->start;
        /* Tied weights may be stored once, under two names. */
        if (room == 0 && extent->type == next->type && extent->tensor->bytes == next->tensor->bytes)
            continue;
        if (room == 0 && !extent->type)
            extent = next;
        if (extent->type && !fills(extent->tensor->bytes, room, alignment))
            return mismatch(extent, room, "the next tensor");
    }

    for (const struct extent *extent = extents; extent < extents + count; extent++) {
        const uint64_t start = header->data_start + extent->start;
        const uint64_t room = file_bytes - MIN(start, file_bytes);
        if (extent == extents + count - 1 && extent->type &&
            !fills(extent->tensor->bytes, room, alignment) &&
            fits_other_blocks(extent, room, alignment))
            return mismatch(extent, room, "the end of the file");
        REQUIRE(room >= MAX(extent->tensor->bytes, 1),
                "truncated: tensor '%.200s' ends %s byte %" PRIu64 ", but the file has %" PRIu64
                "; was the download cut short?",
                extent->tensor->name, extent->type ? "at" : "after", start + extent->tensor->bytes,
                file_bytes);
    }
    return QMAT_OK;
}
