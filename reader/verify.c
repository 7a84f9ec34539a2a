/* Finds weights that no plugin could multiply, so that a damaged file is not taken for a faulty
 * plugin. */
#include "reader.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* With a larger scale or weight, the product of a row may not fit f32. */
#define LARGEST 1e28F

/* Puts the scales and offsets of a span in `numbers`, or its values, and gives how many. */
static size_t read_numbers(const struct qmat_format *format, const uint8_t *blocks, size_t count,
                           float numbers[QMAT_SPAN])
{
    if (format->info->block_weights == 1) {
        (void) qmat_decode(format->info->type, blocks, count, numbers);
        return count;
    }
    const size_t groups = count / format->group_weights;
    struct qmat_fields fields;
    qmat_format_split(format, blocks, count, &fields);
    qmat_format_scales(format, &fields, count, numbers, numbers + groups);
    return 2 * groups;
}

/* The first number of the row that is not sound, or else 0. */
static float find_damage(const struct qmat_format *format, const uint8_t *row, uint64_t k)
{
    const size_t span_bytes =
        (size_t) QMAT_SPAN / format->info->block_weights * format->info->block_bytes;
    for (uint64_t at = 0; at < k; at += QMAT_SPAN, row += span_bytes) {
        float numbers[QMAT_SPAN];
        const size_t count = read_numbers(format, row, MIN(k - at, QMAT_SPAN), numbers);
        for (size_t i = 0; i < count; i++)
            if (!(fabsf(numbers[i]) <= LARGEST))
                return numbers[i];
    }
    return 0;
}

enum qmat_status qmat_gguf_verify(const struct qmat_gguf_tensor *tensor)
{
    REQUIRE(tensor, "the tensor is NULL");
    TRY(require_known_type(tensor));
    const struct qmat_format *format = qmat_format_get(tensor->type);
    if (!format || !tensor->bytes)
        return QMAT_OK;
    const uint64_t k = tensor->shape[0];
    const uint64_t m = MAX(tensor->shape[1], 1);
    const uint64_t row_bytes = k / format->info->block_weights * format->info->block_bytes;
    const uint64_t rows = tensor->bytes / row_bytes;
    uint64_t damaged = 0;
    uint64_t first = 0;
    float number = 0;
    for (uint64_t row = 0; row < rows; row++) {
        const float found =
            find_damage(format, (const uint8_t *) tensor->data + row * row_bytes, k);
        if (found != 0 && damaged++ == 0) {
            first = row;
            number = isnan(found) ? NAN : found;
        }
    }
    char matrix[48] = "";
    if (rows > m)
        (void) snprintf(matrix, sizeof matrix, " of %s %" PRIu64,
                        strstr(tensor->name, "exps") ? "expert" : "matrix", first / m);
    REQUIRE(!damaged,
            "the file is damaged: in tensor '%.200s', row %" PRIu64
            "%s has a %s of %g (damaged rows: %" PRIu64 ")",
            tensor->name, first % m, matrix, format->info->block_weights == 1 ? "weight" : "scale",
            number, damaged);
    return QMAT_OK;
}
