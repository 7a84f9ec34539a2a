#include "reference.h"

#include "generate.h"
#include "util.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A sample is never smaller than this: the error of a few rows says little about the column's. */
#define MIN_ROWS 256
#define MIN_COLUMNS 32

/* One index from each of `count` equal parts of the range. It is random within its part, so that
 * the sample does not always meet the same position in a kernel's tiles. */
uint64_t *reference_sample(uint64_t total, uint64_t count)
{
    uint64_t *picks = must_alloc(count, sizeof *picks);
    uint64_t state = total;
    for (uint64_t i = 1; i < count; i++) {
        uint64_t first = i * total / count;
        uint64_t end = (i + 1) * total / count;
        picks[i] = i == count - 1 ? total - 1 : first + random_next(&state) % (end - first);
    }
    return picks;
}

struct reference *reference_create(const struct problem *problem, uint64_t elements)
{
    uint64_t all_rows = problem->dst_shape[0];
    uint64_t all_columns = shape_rows(problem->dst_shape);
    uint64_t rows = MIN(all_rows, MAX(MIN_ROWS, elements / MAX(all_columns, 1)));
    uint64_t columns = MIN(all_columns, MAX(MIN_COLUMNS, elements / MAX(rows, 1)));

    struct reference *reference = must_alloc(1, sizeof *reference);
    *reference = (struct reference){
        .problem = problem,
        .row_count = rows,
        .column_count = columns,
        .rows = reference_sample(all_rows, rows),
        .columns = must_alloc(columns, sizeof *reference->columns),
        .values = must_alloc(columns * rows, sizeof *reference->values),
        .not_finite = must_alloc(all_columns, sizeof *reference->not_finite),
    };
    uint64_t *picks = reference_sample(all_columns, columns);
    for (uint64_t i = 0; i < columns; i++)
        reference->columns[i] =
            (struct reference_column){.index = picks[i], .values = reference->values + i * rows};
    free(picks);
    return reference;
}

void reference_free(struct reference *reference)
{
    if (!reference)
        return;
    free(reference->rows);
    free(reference->columns);
    free(reference->values);
    free(reference->not_finite);
    free(reference);
}

static struct deviation compare_column(const struct reference *reference,
                                       const struct reference_column *column, const float *y)
{
    struct deviation deviation = {.column = column->index};
    double squares = 0;
    double worst = -1;
    for (uint64_t slot = 0; slot < reference->row_count; slot++) {
        uint64_t row = reference->rows[slot];
        double distance = fabs(y[row] - column->values[slot]);
        distance = isnan(distance) ? INFINITY : distance;
        squares += distance * distance;
        if (distance > worst) {
            worst = distance;
            deviation.row = row;
            deviation.got = y[row];
            deviation.expected = column->values[slot];
        }
    }
    double error = squares == 0 ? 0 : sqrt(squares) / column->norm;
    deviation.error = isnan(error) ? INFINITY : error;
    return deviation;
}

struct deviation reference_compare(const struct reference *reference, const float *y)
{
    uint64_t m = reference->problem->dst_shape[0];
    struct deviation worst = {0};
    for (uint64_t i = 0; i < reference->column_count; i++) {
        const struct reference_column *column = &reference->columns[i];
        if (reference->not_finite[column->index])
            continue;
        struct deviation deviation = compare_column(reference, column, y + column->index * m);
        if (deviation.error > worst.error)
            worst = deviation;
    }
    if (isinf(worst.error))
        return worst;

    for (uint64_t column = 0; column < shape_rows(reference->problem->dst_shape); column++) {
        for (uint64_t row = 0; row < m; row++) {
            float value = y[column * m + row];
            if ((bool) isfinite(value) == reference->not_finite[column])
                return (struct deviation){INFINITY, column, row, value, NAN};
        }
    }
    return worst;
}

char *deviation_text(const struct deviation *deviation)
{
    char expected[40];
    if (!isnan(deviation->expected))
        snprintf(expected, sizeof expected, "%.7g", deviation->expected);
    else
        snprintf(expected, sizeof expected, isfinite(deviation->got) ? "NaN or inf" : "finite");
    return must_format("error %.2e in column %" PRIu64 ": row %" PRIu64 " is %.7g and should be %s",
                       deviation->error, deviation->column, deviation->row, deviation->got,
                       expected);
}
