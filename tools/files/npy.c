#include "npy.h"

#include "tools/harness/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define LENGTH_AT 8 /* after the magic and two bytes of version */
#define WRITTEN_HEADER_BYTES 128

struct layout {
    size_t element_bytes;
    bool big_endian, fortran_order;
    struct bytes data;
};

static uint64_t load(const uint8_t *bytes, size_t size, bool big_endian)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[big_endian ? i : size - 1 - i];
    return number;
}

static enum qmat_status damaged(const char *key)
{
    return qmat_fail(QMAT_INVALID, "the .npy header is damaged: '%s' cannot be read", key);
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\n");
}

/* The header is a Python dictionary with three keys, in any order and in either kind of quotes.
 * Gives "" if the key is not there. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at || strspn(at + strlen(key), "'\"") != 1)
        return "";
    at = skip_spaces(at + strlen(key) + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

static enum qmat_status parse_type(const char *value, struct layout *layout)
{
    if (*value == '[')
        return qmat_fail(QMAT_INVALID, "the array holds records, not float16, float32 or float64");
    if (*value != '\'' && *value != '"')
        return damaged("descr");
    const char *type = value + 1;
    size_t length = strcspn(type, "'\"");
    if (length != 3 || !strchr("<>", type[0]) || type[1] != 'f' || !strchr("248", type[2]))
        return qmat_fail(QMAT_INVALID,
                         "the array's type is '%.*s', not float16, float32 or float64",
                         (int) MIN(length, 32), type);
    layout->big_endian = type[0] == '>';
    layout->element_bytes = (size_t) (type[2] - '0');
    return QMAT_OK;
}

static enum qmat_status parse_order(const char *value, struct layout *layout)
{
    layout->fortran_order = strncmp(value, "True", 4) == 0;
    return layout->fortran_order || strncmp(value, "False", 5) == 0 ? QMAT_OK
                                                                    : damaged("fortran_order");
}

static enum qmat_status parse_shape(const char *value, struct npy *array)
{
    if (*value != '(')
        return damaged("shape");
    array->columns = 1;
    for (value = skip_spaces(value + 1); *value != ')'; array->dims++) {
        if (*value < '0' || *value > '9')
            return damaged("shape");
        char *end = NULL;
        array->rows = array->columns;
        array->columns = strtoull(value, &end, 10);
        value = skip_spaces(end + (*end == 'L')); /* as Python 2 wrote long numbers */
        value = skip_spaces(value + (*value == ','));
    }
    if (array->dims != 1 && array->dims != 2)
        return qmat_fail(QMAT_INVALID, "the array has %u dimensions, not 1 or 2", array->dims);
    return QMAT_OK;
}

static enum qmat_status parse_header(struct bytes contents, struct layout *layout,
                                     struct npy *array)
{
    if (!bytes_start_with(contents, MAGIC))
        return file_refuse(contents, ".npy");
    unsigned version = contents.size > MAGIC_BYTES ? contents.data[MAGIC_BYTES] : 1;
    if (version < 1 || version > 3)
        return qmat_fail(QMAT_INVALID, "the file is .npy version %u, and qmat reads 1 to 3",
                         version);
    size_t length_bytes = version == 1 ? 2 : 4;
    size_t start = LENGTH_AT + length_bytes;
    uint64_t length =
        contents.size < start ? 0 : load(contents.data + LENGTH_AT, length_bytes, false);
    if (length > NPY_MAX_HEADER)
        return qmat_fail(QMAT_INVALID, "a header of %" PRIu64 " bytes is over the limit of %d",
                         length, NPY_MAX_HEADER);
    if (contents.size < start + length)
        return qmat_fail(QMAT_INVALID, "truncated: the file ends within its header");
    layout->data = (struct bytes){contents.data + start + length, contents.size - start - length};

    char *header = memcpy(must_alloc(length + 1, 1), contents.data + start, length);
    enum qmat_status status = parse_type(value_of(header, "descr"), layout);
    if (!status)
        status = parse_order(value_of(header, "fortran_order"), layout);
    if (!status)
        status = parse_shape(value_of(header, "shape"), array);
    free(header);
    return status;
}

static double element_at(const struct layout *layout, uint64_t index)
{
    size_t size = layout->element_bytes;
    union {
        uint64_t bits64;
        uint32_t bits32;
        uint16_t bits16;
        double f64;
        float f32;
    } element = {load(layout->data.data + index * size, size, layout->big_endian)};
    if (size == sizeof(double))
        return element.f64;
    if (size == sizeof(float))
        return element.f32;
    float value = 0;
    qmat_decode(QMAT_TYPE_F16, &element.bits16, 1, &value);
    return value;
}

static enum qmat_status convert(const struct layout *layout, uint64_t count, struct npy *array)
{
    for (uint64_t i = 0; i < count; i++) {
        uint64_t row = i / array->columns;
        uint64_t column = i % array->columns;
        double value = element_at(layout, layout->fortran_order ? column * array->rows + row : i);
        array->values[i] = (float) value;
        if (isfinite(value) && !isfinite(array->values[i]))
            return qmat_fail(QMAT_INVALID,
                             "%g, in row %" PRIu64 " and column %" PRIu64
                             ", is too large for float32",
                             value, row, column);
    }
    return QMAT_OK;
}

enum qmat_status npy_parse(struct bytes contents, struct npy *array)
{
    *array = (struct npy){0};
    struct layout layout = {0};
    enum qmat_status status = parse_header(contents, &layout, array);
    if (status)
        return status;
    uint64_t count = 0;
    uint64_t bytes = 0;
    if (__builtin_mul_overflow(array->rows, array->columns, &count) ||
        __builtin_mul_overflow(count, layout.element_bytes, &bytes) || bytes > layout.data.size)
        return qmat_fail(QMAT_INVALID,
                         "truncated: %zu bytes are too few for %" PRIu64 " x %" PRIu64 " values",
                         layout.data.size, array->rows, array->columns);
    array->values = must_alloc(count, sizeof *array->values);
    return convert(&layout, count, array);
}

enum qmat_status npy_write(const char *path, const struct npy *array)
{
    char *shape = array->dims == 1
                      ? must_format("%" PRIu64 ",", array->columns)
                      : must_format("%" PRIu64 ", %" PRIu64, array->rows, array->columns);
    char *dictionary =
        must_format("{'descr': '<f4', 'fortran_order': False, 'shape': (%s), }", shape);
    const int length = WRITTEN_HEADER_BYTES - LENGTH_AT - 2;
    char header[WRITTEN_HEADER_BYTES + 1];
    snprintf(header, sizeof header, MAGIC "%c%c%c%c%-*s\n", 1, 0, length, 0, length - 1,
             dictionary);
    free(dictionary);
    free(shape);

    const struct bytes parts[] = {
        {(const uint8_t *) header, WRITTEN_HEADER_BYTES},
        {(const uint8_t *) array->values, array->rows * array->columns * sizeof(float)},
    };
    return file_replace(path, parts, COUNT_OF(parts));
}
