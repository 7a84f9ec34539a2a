/* Parses the header of one GGUF file that is in memory. */
#include "reader.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_ALIGNMENT 32

static const uint8_t kind_bytes[] = {
    [QMAT_GGUF_U8] = 1,  [QMAT_GGUF_I8] = 1,  [QMAT_GGUF_U16] = 2, [QMAT_GGUF_I16] = 2,
    [QMAT_GGUF_U32] = 4, [QMAT_GGUF_I32] = 4, [QMAT_GGUF_F32] = 4, [QMAT_GGUF_BOOL] = 1,
    [QMAT_GGUF_U64] = 8, [QMAT_GGUF_I64] = 8, [QMAT_GGUF_F64] = 8,
};

QMAT_PRINTF(2) static void refuse(struct cursor *cursor, const char *format, ...)
{
    if (cursor->status)
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cursor->status = FAIL(QMAT_INVALID, "%s", message);
}

/* This and the next three are inline, as a header can hold 33 million strings. */
static inline struct bytes take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->contents.size - cursor->at)
        refuse(cursor, "truncated: the file ends within its header, after %zu bytes",
               cursor->contents.size);
    else if (size > QMAT_GGUF_MAX_HEADER - cursor->at)
        refuse(cursor, "the header is over the limit of %d bytes", QMAT_GGUF_MAX_HEADER);
    if (cursor->status)
        return (struct bytes){cursor->contents.data, 0};
    cursor->at += size;
    return (struct bytes){cursor->contents.data + cursor->at - size, size};
}

static inline uint64_t take_number(struct cursor *cursor, size_t size)
{
    const struct bytes bytes = take(cursor, size);
    uint64_t number = 0;
    if (bytes.size)
        memcpy(&number, bytes.data, size);
    return le64toh(number);
}

static inline uint64_t take_count(struct cursor *cursor, uint64_t limit, const char *what)
{
    const uint64_t count = take_number(cursor, 8);
    if (count > limit)
        refuse(cursor, "%" PRIu64 " %s is over the limit of %" PRIu64 "; the file may be damaged",
               count, what, limit);
    return cursor->status ? 0 : count;
}

static inline enum qmat_gguf_kind take_kind(struct cursor *cursor)
{
    const uint64_t kind = take_number(cursor, 4);
    if (kind >= COUNT(kind_bytes))
        refuse(cursor, "the metadata has a value of unknown type %" PRIu64, kind);
    return cursor->status ? QMAT_GGUF_U8 : (enum qmat_gguf_kind) kind;
}

static void skip_elements(struct cursor *cursor, enum qmat_gguf_kind kind, uint64_t count)
{
    /* The values that are still to come, in each array that has been entered. */
    struct run {
        enum qmat_gguf_kind kind;
        uint64_t left;
    } runs[QMAT_GGUF_MAX_NESTING] = {{kind, count}};

    for (int depth = 0; depth >= 0 && !cursor->status;) {
        struct run *run = &runs[depth];
        if (kind_bytes[run->kind] || !run->left) {
            take(cursor, run->left * kind_bytes[run->kind]);
            depth--;
        } else if (run->kind == QMAT_GGUF_STRING) {
            run->left--;
            take(cursor, take_count(cursor, QMAT_GGUF_MAX_STRING, "bytes in a string"));
        } else if (depth + 1 == QMAT_GGUF_MAX_NESTING) {
            refuse(cursor, "arrays are nested over the limit of %d deep", QMAT_GGUF_MAX_NESTING);
        } else {
            run->left--;
            depth++;
            runs[depth].kind = take_kind(cursor);
            runs[depth].left = take_count(cursor, QMAT_GGUF_MAX_ARRAY, "elements in an array");
        }
    }
}

bool kind_is_integer(enum qmat_gguf_kind kind)
{
    return kind <= QMAT_GGUF_I32 || kind == QMAT_GGUF_U64 || kind == QMAT_GGUF_I64;
}

static struct qmat_gguf_value scalar(enum qmat_gguf_kind kind, uint64_t bits)
{
    struct qmat_gguf_value value = {.kind = kind};
    if (kind == QMAT_GGUF_F32) {
        float real;
        memcpy(&real, &(uint32_t){(uint32_t) bits}, sizeof real);
        value.real = real;
    } else if (kind == QMAT_GGUF_F64) {
        memcpy(&value.real, &bits, sizeof bits);
    } else if (kind == QMAT_GGUF_I8 || kind == QMAT_GGUF_I16 || kind == QMAT_GGUF_I32 ||
               kind == QMAT_GGUF_I64) {
        const uint64_t sign = UINT64_C(1) << (8 * kind_bytes[kind] - 1);
        value.integer = (int64_t) ((bits ^ sign) - sign);
        value.real = (double) value.integer;
    } else {
        value.integer = (int64_t) bits;
        value.real = (double) bits;
    }
    return value;
}

struct qmat_gguf_value take_value(struct cursor *cursor, enum qmat_gguf_kind kind)
{
    struct qmat_gguf_value value = {.kind = kind};
    if (kind == QMAT_GGUF_STRING) {
        value.count = take_count(cursor, QMAT_GGUF_MAX_STRING, "bytes in a string");
        value.data = (const char *) take(cursor, value.count).data;
    } else if (kind == QMAT_GGUF_ARRAY) {
        value.element_kind = take_kind(cursor);
        value.count = take_count(cursor, QMAT_GGUF_MAX_ARRAY, "elements in an array");
        value.data = (const char *) cursor->contents.data + cursor->at;
        skip_elements(cursor, value.element_kind, value.count);
    } else {
        value = scalar(kind, take_number(cursor, kind_bytes[kind]));
    }
    return value;
}

static struct bytes take_key(struct cursor *cursor, struct qmat_gguf_value *value)
{
    const struct bytes key = take(cursor, take_count(cursor, QMAT_GGUF_MAX_KEY, "bytes in a key"));
    *value = take_value(cursor, take_kind(cursor));
    return key;
}

static struct qmat_gguf_tensor take_tensor(struct cursor *cursor, struct bytes *name,
                                           uint64_t *offset)
{
    *name = take(cursor, take_count(cursor, QMAT_GGUF_MAX_NAME, "bytes in a tensor's name"));
    struct qmat_gguf_tensor tensor = {.size = sizeof tensor,
                                      .dims = (uint32_t) take_number(cursor, 4)};
    if (tensor.dims > QMAT_GGUF_MAX_DIMS)
        refuse(cursor, "tensor '%.*s' has %" PRIu32 " dimensions, over the limit of %d",
               (int) MIN(name->size, 200), (const char *) name->data, tensor.dims,
               QMAT_GGUF_MAX_DIMS);
    for (uint32_t dim = 0; dim < QMAT_GGUF_MAX_DIMS; dim++)
        tensor.shape[dim] = dim < tensor.dims ? take_number(cursor, 8) : 1;
    tensor.type = (enum qmat_type) take_number(cursor, 4);
    *offset = take_number(cursor, 8);
    return tensor;
}

static bool equals(struct bytes key, const char *text)
{
    return key.size == strlen(text) && bytes_start_with(key, text);
}

static void check_key(struct cursor *cursor, struct header *header)
{
    struct qmat_gguf_value value;
    const struct bytes key = take_key(cursor, &value);
    const uint64_t number = kind_is_integer(value.kind) ? (uint64_t) value.integer : 0;
    if (equals(key, "split.count")) {
        header->parts = number;
    } else if (equals(key, "split.tensors.count")) {
        header->tensors_in_all_parts = number;
    } else if (equals(key, "general.alignment")) {
        if (!kind_is_integer(value.kind))
            refuse(cursor, "general.alignment is not a whole number");
        else if (number == 0 || number > UINT32_MAX)
            refuse(cursor, "general.alignment cannot be %" PRId64, value.integer);
        else
            header->alignment = number;
    }
}

static void check_version(struct cursor *cursor)
{
    take(cursor, strlen("GGUF"));
    const uint64_t version = take_number(cursor, 4);
    if (version && version % 0x10000 == 0)
        refuse(cursor, "the file is big-endian; gguf-convert-endian turns it little-endian");
    else if (version != 2 && version != 3)
        refuse(cursor, "the file is GGUF version %" PRIu64 ", and qmat reads 2 and 3", version);
}

enum qmat_status header_check(struct bytes contents, struct header *header)
{
    *header = (struct header){.alignment = USUAL_ALIGNMENT};
    if (!bytes_start_with(contents, "GGUF"))
        return file_refuse(contents, "GGUF");
    struct cursor cursor = {.contents = contents};
    check_version(&cursor);
    header->tensors = take_count(&cursor, QMAT_GGUF_MAX_TENSORS, "tensors");
    header->keys = take_count(&cursor, QMAT_GGUF_MAX_KEYS, "metadata keys");
    header->first_key = cursor.at;
    for (uint64_t i = 0; i < header->keys && !cursor.status; i++)
        check_key(&cursor, header);
    header->first_tensor = cursor.at;
    struct bytes name;
    for (uint64_t i = 0, offset; i < header->tensors && !cursor.status; i++)
        take_tensor(&cursor, &name, &offset);
    header->data_start = roundup(cursor.at, header->alignment);
    return cursor.status;
}

/* A zero byte is spelled out, so that a C string can hold any name. */
static char *copy_name(struct bytes name)
{
    static const char zero[] = "\\x00";
    size_t size = 1;
    for (size_t i = 0; i < name.size; i++)
        size += name.data[i] ? 1 : strlen(zero);
    char *copy = calloc(size, 1);
    for (size_t i = 0, at = 0; copy && i < name.size; i++) {
        if (name.data[i])
            copy[at++] = (char) name.data[i];
        else
            at = (size_t) (stpcpy(copy + at, zero) - copy);
    }
    return copy;
}

enum qmat_status header_read_keys(struct bytes contents, const struct header *header,
                                  qmat_gguf *file)
{
    struct cursor cursor = {contents, .at = header->first_key};
    file->keys = calloc(header->keys + 1, sizeof *file->keys);
    if (!file->keys)
        return NO_MEMORY();
    while (file->key_count < header->keys) {
        struct key *key = &file->keys[file->key_count++];
        key->name = copy_name(take_key(&cursor, &key->value));
        if (!key->name)
            return NO_MEMORY();
    }
    return cursor.status;
}

/* Sets the tensor's `bytes`. */
static enum qmat_status measure(struct qmat_gguf_tensor *tensor, const struct extent *extent,
                                const struct header *header)
{
    const struct qmat_type_info *type = extent->type;
    const uint64_t *shape = tensor->shape;
    REQUIRE(!type || shape[0] % type->block_weights == 0,
            "tensor '%.200s' has rows of %" PRIu64
            ", which is not a multiple of %s's block of %" PRIu32,
            tensor->name, shape[0], type->name, type->block_weights);
    uint64_t end = 0;
    bool overflow = type && __builtin_mul_overflow(shape[0] / type->block_weights,
                                                   type->block_bytes, &tensor->bytes);
    for (int dim = 1; dim < QMAT_GGUF_MAX_DIMS; dim++)
        overflow |= __builtin_mul_overflow(tensor->bytes, shape[dim], &tensor->bytes);
    overflow |= __builtin_add_overflow(header->data_start, extent->start, &end);
    overflow |= __builtin_add_overflow(end, tensor->bytes, &end);
    REQUIRE(!overflow, "tensor '%.200s' has an impossible size or offset; the file is damaged",
            tensor->name);
    REQUIRE(extent->start % header->alignment == 0,
            "tensor '%.200s' is at offset %" PRIu64
            ", which is not a multiple of the alignment, %" PRIu64,
            tensor->name, extent->start, header->alignment);
    return QMAT_OK;
}

static bool is_empty(const struct qmat_gguf_tensor *tensor)
{
    for (uint32_t dim = 0; dim < tensor->dims; dim++)
        if (tensor->shape[dim] == 0)
            return true;
    return false;
}

static enum qmat_status read_tensors(struct bytes contents, const struct header *header,
                                     qmat_gguf *file, struct extent *extents)
{
    struct cursor cursor = {contents, .at = header->first_tensor};
    size_t count = 0;
    for (uint64_t i = 0; i < header->tensors; i++) {
        struct qmat_gguf_tensor *tensor = &file->tensors[file->tensor_count++];
        struct extent extent = {.tensor = tensor};
        struct bytes name;
        *tensor = take_tensor(&cursor, &name, &extent.start);
        tensor->name = copy_name(name);
        if (!tensor->name)
            return NO_MEMORY();
        extent.type = gguf_type_get(tensor->type);
        TRY(measure(tensor, &extent, header));
        if (!is_empty(tensor))
            extents[count++] = extent;
        if (extent.type) {
            tensor->type_name = extent.type->name;
            tensor->data = contents.data + MIN(header->data_start + extent.start, contents.size);
        }
    }
    return extents_check(extents, count, header, contents.size);
}

enum qmat_status header_add_tensors(struct bytes contents, const struct header *header,
                                    qmat_gguf *file)
{
    const size_t count = file->tensor_count + header->tensors;
    REQUIRE(count <= QMAT_GGUF_MAX_TENSORS, "the model is over the limit of %d tensors",
            QMAT_GGUF_MAX_TENSORS);
    struct qmat_gguf_tensor *tensors = reallocarray(file->tensors, count + 1, sizeof *tensors);
    if (!tensors)
        return NO_MEMORY();
    file->tensors = tensors;
    struct extent *extents = calloc(header->tensors + 1, sizeof *extents);
    const enum qmat_status status =
        extents ? read_tensors(contents, header, file, extents) : NO_MEMORY();
    free(extents);
    return status;
}
