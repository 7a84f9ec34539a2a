#include "gguf.h"

#include "extents.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_ALIGNMENT 32

enum value_type {
    VALUE_U8,
    VALUE_I8,
    VALUE_U16,
    VALUE_I16,
    VALUE_U32,
    VALUE_I32,
    VALUE_F32,
    VALUE_BOOL,
    VALUE_STRING,
    VALUE_ARRAY,
    VALUE_U64,
    VALUE_I64,
    VALUE_F64,
    VALUE_TYPES,
};

static const uint8_t value_bytes[VALUE_TYPES] = {
    [VALUE_U8] = 1,  [VALUE_I8] = 1,  [VALUE_U16] = 2, [VALUE_I16] = 2,
    [VALUE_U32] = 4, [VALUE_I32] = 4, [VALUE_F32] = 4, [VALUE_BOOL] = 1,
    [VALUE_U64] = 8, [VALUE_I64] = 8, [VALUE_F64] = 8,
};

/* GGUF's types that are not weights. */
static const struct qmat_type_info other_types[] = {
    {.type = 9, "q8_1", 32, 36}, {.type = 15, "q8_K", 256, 292}, {.type = 24, "i8", 1, 1},
    {.type = 25, "i16", 1, 2},   {.type = 26, "i32", 1, 4},      {.type = 27, "i64", 1, 8},
    {.type = 28, "f64", 1, 8},
};

/* Those that ggml has dropped. Their numbers are not used again. */
static const char *const removed_types[] = {
    [4] = "Q4_2",      [5] = "Q4_3",        [31] = "Q4_0_4_4",   [32] = "Q4_0_4_8",
    [33] = "Q4_0_8_8", [36] = "IQ4_NL_4_4", [37] = "IQ4_NL_4_8", [38] = "IQ4_NL_8_8",
};

/* After the first failure every read gives zeros, so that callers need test only in loops. */
struct reader {
    struct bytes contents;
    size_t at;
    enum qmat_status status;
    uint64_t alignment;
};

/* A tensor as the header has it. */
struct entry {
    struct bytes name;
    uint32_t dims;
    struct matrices matrices;
    uint64_t offset; /* from the start of the data */
};

static const struct qmat_type_info *type_info(enum qmat_type type)
{
    for (size_t i = 0; i < COUNT_OF(other_types); i++) {
        if (other_types[i].type == type)
            return &other_types[i];
    }
    return qmat_type_get(type);
}

const char *gguf_type_name(enum qmat_type type)
{
    return type_info(type) ? type_info(type)->name : NULL;
}

enum qmat_status gguf_refuse_type(const struct gguf_tensor *tensor)
{
    const uint32_t type = tensor->matrices.type;
    if (type < COUNT_OF(removed_types) && removed_types[type])
        return qmat_fail(QMAT_UNSUPPORTED,
                         "tensor '%.200s' has type %s, which llama.cpp has removed; quantize the "
                         "model again, to %s",
                         tensor->name, removed_types[type], type < 36 ? "Q4_0" : "IQ4_NL");
    return qmat_fail(QMAT_UNSUPPORTED,
                     "tensor '%.200s' has unknown type %u, of a newer llama.cpp or of a fork",
                     tensor->name, type);
}

QMAT_PRINTF(2) static void refuse(struct reader *reader, const char *format, ...)
{
    if (reader->status)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *message = must_vformat(format, arguments);
    va_end(arguments);
    reader->status = qmat_fail(QMAT_INVALID, "%s", message);
    free(message);
}

/* This and the next three are inline, as a header can hold 33 million strings. */
static inline struct bytes take(struct reader *reader, uint64_t size)
{
    if (size > reader->contents.size - reader->at)
        refuse(reader, "truncated: the file ends within its header, after %zu bytes",
               reader->contents.size);
    else if (size > GGUF_MAX_HEADER - reader->at)
        refuse(reader, "the header is over the limit of %d bytes", GGUF_MAX_HEADER);
    if (reader->status)
        return (struct bytes){reader->contents.data, 0};
    reader->at += size;
    return (struct bytes){reader->contents.data + reader->at - size, size};
}

static inline uint64_t take_number(struct reader *reader, size_t size)
{
    struct bytes bytes = take(reader, size);
    uint64_t number = 0;
    if (bytes.size)
        memcpy(&number, bytes.data, size);
    return le64toh(number);
}

static inline uint64_t take_count(struct reader *reader, uint64_t limit, const char *what)
{
    uint64_t count = take_number(reader, 8);
    if (count > limit)
        refuse(reader, "%" PRIu64 " %s is over the limit of %" PRIu64 "; the file may be damaged",
               count, what, limit);
    return reader->status ? 0 : count;
}

static inline enum value_type take_value_type(struct reader *reader)
{
    uint64_t type = take_number(reader, 4);
    if (type >= VALUE_TYPES)
        refuse(reader, "the metadata has a value of unknown type %" PRIu64, type);
    return reader->status ? VALUE_U8 : (enum value_type) type;
}

static void skip_value(struct reader *reader, enum value_type type)
{
    /* The values that are still to come, in each array that has been entered. */
    struct run {
        enum value_type type;
        uint64_t left;
    } runs[GGUF_MAX_NESTING + 1] = {{type, 1}};

    for (int depth = 0; depth >= 0 && !reader->status;) {
        struct run *run = &runs[depth];
        if (value_bytes[run->type] || !run->left) {
            take(reader, run->left * value_bytes[run->type]);
            depth--;
        } else if (run->type == VALUE_STRING) {
            run->left--;
            take(reader, take_count(reader, GGUF_MAX_STRING, "bytes in a string"));
        } else if (depth == GGUF_MAX_NESTING) {
            refuse(reader, "arrays are nested over the limit of %d deep", GGUF_MAX_NESTING);
        } else {
            run->left--;
            depth++;
            runs[depth].type = take_value_type(reader);
            runs[depth].left = take_count(reader, GGUF_MAX_ARRAY, "elements in an array");
        }
    }
}

static bool ends_with(struct bytes key, const char *suffix)
{
    size_t length = strlen(suffix);
    return key.size >= length && memcmp(key.data + key.size - length, suffix, length) == 0;
}

static bool equals(struct bytes key, const char *text)
{
    return key.size == strlen(text) && ends_with(key, text);
}

static uint64_t *wanted_number(struct reader *reader, struct bytes key, struct gguf *gguf)
{
    if (equals(key, "general.alignment"))
        return &reader->alignment;
    if (equals(key, "split.count"))
        return &gguf->parts;
    if (equals(key, "split.tensors.count"))
        return &gguf->tensors_in_all_parts;
    return ends_with(key, ".expert_used_count") ? &gguf->experts_used : NULL;
}

static void read_key(struct reader *reader, struct gguf *gguf)
{
    struct bytes key = take(reader, take_count(reader, GGUF_MAX_KEY, "bytes in a key"));
    enum value_type type = take_value_type(reader);
    uint64_t *number = wanted_number(reader, key, gguf);
    if (number && (type <= VALUE_I32 || type == VALUE_U64 || type == VALUE_I64))
        *number = take_number(reader, value_bytes[type]);
    else if (number == &reader->alignment)
        refuse(reader, "general.alignment is not a whole number");
    else
        skip_value(reader, type);
}

static struct entry read_entry(struct reader *reader)
{
    struct entry entry = {
        .name = take(reader, take_count(reader, GGUF_MAX_NAME, "bytes in a tensor's name")),
    };
    entry.dims = (uint32_t) take_number(reader, 4);
    if (entry.dims > GGUF_MAX_DIMS)
        refuse(reader, "tensor '%.*s' has %" PRIu32 " dimensions, over the limit of %d",
               (int) entry.name.size, (const char *) entry.name.data, entry.dims, GGUF_MAX_DIMS);
    for (uint32_t dim = 0; dim < QMAT_MAX_DIMS; dim++)
        entry.matrices.shape[dim] = dim < entry.dims ? take_number(reader, 8) : 1;
    uint64_t *last = &entry.matrices.shape[QMAT_MAX_DIMS - 1];
    for (uint32_t dim = QMAT_MAX_DIMS; dim < entry.dims && !reader->status; dim++) {
        if (__builtin_mul_overflow(*last, take_number(reader, 8), last))
            *last = UINT64_MAX; /* an impossible size */
    }
    entry.matrices.type = (enum qmat_type) take_number(reader, 4);
    entry.offset = take_number(reader, 8);
    return entry;
}

static struct extent measure(struct reader *reader, const struct gguf_tensor *tensor,
                             uint64_t data_start, uint64_t offset)
{
    const uint64_t *shape = tensor->matrices.shape;
    const struct qmat_type_info *info = type_info(tensor->matrices.type);
    uint64_t bytes = 0;
    uint64_t end = 0;
    bool overflow =
        info && __builtin_mul_overflow(shape[0] / info->block_weights, info->block_bytes, &bytes);
    for (int dim = 1; dim < QMAT_MAX_DIMS; dim++)
        overflow |= __builtin_mul_overflow(bytes, shape[dim], &bytes);
    overflow |= __builtin_add_overflow(data_start, offset, &end);
    overflow |= __builtin_add_overflow(end, bytes, &end);

    if (info && shape[0] % info->block_weights)
        refuse(reader,
               "tensor '%s' has rows of %" PRIu64
               ", which is not a multiple of %s's block of %" PRIu32,
               tensor->name, shape[0], info->name, info->block_weights);
    else if (overflow)
        refuse(reader, "tensor '%s' has an impossible size or offset; the file is damaged",
               tensor->name);
    else if (offset % reader->alignment)
        refuse(reader,
               "tensor '%s' is at offset %" PRIu64
               ", which is not a multiple of the alignment, %" PRIu64,
               tensor->name, offset, reader->alignment);
    return (struct extent){tensor->name, info, shape[0], offset, bytes};
}

static bool is_empty(const struct matrices *w)
{
    return !w->shape[0] || !w->shape[1] || !w->shape[2] || !w->shape[3];
}

/* The first pass finds where the data starts, and refuses a header that is over a limit before any
 * memory is spent on it. */
static void read_tensors(struct reader *reader, uint64_t count, struct gguf *gguf)
{
    size_t first_entry = reader->at;
    for (uint64_t i = 0; i < count && !reader->status; i++)
        read_entry(reader);
    if (reader->status)
        return;
    uint64_t data_start = roundup(reader->at, reader->alignment);
    reader->at = first_entry;
    gguf->tensors = must_alloc(count, sizeof *gguf->tensors);
    struct extent *extents = must_alloc(count, sizeof *extents);
    size_t extent_count = 0;
    while (gguf->tensor_count < count && !reader->status) {
        struct entry entry = read_entry(reader);
        struct gguf_tensor *tensor = &gguf->tensors[gguf->tensor_count++];
        *tensor = (struct gguf_tensor){escape((const char *) entry.name.data, entry.name.size),
                                       entry.dims, entry.matrices};
        const struct extent extent = measure(reader, tensor, data_start, entry.offset);
        if (!is_empty(&tensor->matrices))
            extents[extent_count++] = extent;
        if (extent.type)
            tensor->matrices.blocks =
                reader->contents.data + MIN(data_start + entry.offset, reader->contents.size);
    }
    if (!reader->status)
        reader->status = extents_check(extents, extent_count, reader->alignment, data_start,
                                       reader->contents.size);
    free(extents);
}

static void read_version(struct reader *reader)
{
    take(reader, strlen("GGUF"));
    uint64_t version = take_number(reader, 4);
    if (version && version % 0x10000 == 0)
        refuse(reader, "the file is big-endian; gguf-convert-endian turns it little-endian");
    else if (version != 2 && version != 3)
        refuse(reader, "the file is GGUF version %" PRIu64 ", and qmat reads 2 and 3", version);
}

enum qmat_status gguf_parse(struct bytes contents, struct gguf *gguf)
{
    *gguf = (struct gguf){0};
    if (!bytes_start_with(contents, "GGUF"))
        return file_refuse(contents, "GGUF");
    struct reader reader = {.contents = contents, .alignment = USUAL_ALIGNMENT};
    read_version(&reader);
    uint64_t tensors = take_count(&reader, GGUF_MAX_TENSORS, "tensors");
    uint64_t keys = take_count(&reader, GGUF_MAX_KEYS, "metadata keys");
    for (uint64_t i = 0; i < keys && !reader.status; i++)
        read_key(&reader, gguf);
    if (reader.alignment == 0 || reader.alignment > UINT32_MAX)
        refuse(&reader, "general.alignment cannot be %" PRIu64, reader.alignment);
    read_tensors(&reader, tensors, gguf);
    return reader.status;
}

void gguf_free(struct gguf *gguf)
{
    for (size_t i = 0; i < gguf->tensor_count; i++)
        free(gguf->tensors[i].name);
    free(gguf->tensors);
    *gguf = (struct gguf){0};
}
