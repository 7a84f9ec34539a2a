#include "damage.h"

#include "tools/harness/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* With a larger scale or weight, the product of a row may not fit f32. */
#define LARGEST 1e28F

/* Puts the scales and offsets of a span in `numbers`, or its values, and gives how many. */
static size_t read_numbers(const struct qmat_format *format, const uint8_t *blocks, size_t count,
                           float numbers[QMAT_SPAN])
{
    if (format->info->block_weights == 1) {
        qmat_decode(format->info->type, blocks, count, numbers);
        return count;
    }
    const size_t groups = count / format->group_weights;
    struct qmat_fields fields;
    qmat_format_split(format, blocks, count, &fields);
    qmat_format_scales(format, &fields, count, numbers, numbers + groups);
    return 2 * groups;
}

static bool row_is_sound(const struct qmat_format *format, const uint8_t *row, uint64_t k,
                         float *bad)
{
    const size_t span_bytes = type_bytes(format->info->type, QMAT_SPAN);
    for (uint64_t at = 0; at < k; at += QMAT_SPAN, row += span_bytes) {
        float numbers[QMAT_SPAN];
        const size_t count = read_numbers(format, row, MIN(k - at, QMAT_SPAN), numbers);
        for (size_t i = 0; i < count; i++) {
            if (!(fabsf(numbers[i]) <= LARGEST)) {
                *bad = numbers[i];
                return false;
            }
        }
    }
    return true;
}

char *damage_find(const struct matrices *w, const char *matrix)
{
    const struct qmat_format *format = qmat_format_get(w->type);
    const uint64_t row_bytes = type_bytes(w->type, w->shape[0]);
    const uint64_t rows = row_bytes ? shape_rows(w->shape) : 0;
    uint64_t damaged = 0;
    uint64_t first = 0;
    float bad = 0;
    for (uint64_t row = 0; row < rows; row++) {
        float found = 0;
        if (row_is_sound(format, (const uint8_t *) w->blocks + row * row_bytes, w->shape[0],
                         &found))
            continue;
        if (damaged++ == 0) {
            first = row;
            bad = found;
        }
    }
    if (!damaged)
        return NULL;
    const uint64_t m = w->shape[1];
    char *which = rows > m ? must_format(" of %s %" PRIu64, matrix, first / m) : NULL;
    char *text =
        must_format("row %" PRIu64 "%s has a %s of %g (damaged rows: %" PRIu64 ")", first % m,
                    which ? which : "", format->info->block_weights == 1 ? "weight" : "scale",
                    isnan(bad) ? NAN : bad, damaged);
    free(which);
    return text;
}
