#include "outliers.h"

#include "core/common/error_bound.h"
#include "reference.h"
#include "util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHANNELS 8
/* Shorter rows have too few other channels. */
#define MIN_K 64
#define SAMPLED_ROWS 64

/* Three lie in one group of 16, two of them adjacent. The others are spread along k. */
static uint64_t channel_at(size_t index, uint64_t k)
{
    static const uint64_t clustered[] = {1, 2, 13};
    if (index < COUNT_OF(clustered))
        return clustered[index];
    return (k - 3) * (index - 2) / (CHANNELS - COUNT_OF(clustered));
}

/* With an offset, a code gives exactly zero only if the offset is a multiple of the scale. */
static void centre_offset(const struct qmat_format *format, size_t index,
                          struct qmat_fields *fields)
{
    uint8_t(*halves)[2] = fields->half[index / format->info->block_weights];
    float d = 0;
    qmat_decode(QMAT_TYPE_F16, halves[0], 1, &d);
    float middle = (float) (1U << (format->code_bits - 1));
    floats_encode(QMAT_TYPE_F16, &(float){format->min_bits ? middle * d : -middle * d}, 1,
                  halves[1]);
    fields->min[index / format->group_weights] = fields->scale[index / format->group_weights];
    fields->code[index] = (uint8_t) middle;
}

static uint8_t smallest_code(const struct qmat_format *format)
{
    if (format->family != QMAT_FAMILY_LOOKUP)
        return (uint8_t) format->zero;
    uint8_t best = 0;
    for (uint32_t code = 1; code < 1U << format->code_bits; code++) {
        if (abs(format->table[code]) < abs(format->table[best]))
            best = (uint8_t) code;
    }
    return best;
}

static void clear_weight(const struct qmat_format *format, uint8_t *row, uint64_t column)
{
    const struct qmat_type_info *info = format->info;
    uint8_t *block = row + column / info->block_weights * info->block_bytes;
    size_t index = column % info->block_weights;
    if (format->family == QMAT_FAMILY_FLOAT) {
        memset(block, 0, info->block_bytes);
        return;
    }
    struct qmat_fields fields = {0};
    qmat_format_split(format, block, info->block_weights, &fields);
    if (format->halves == 2)
        centre_offset(format, index, &fields);
    else
        fields.code[index] = smallest_code(format);
    qmat_format_join(format, &fields, info->block_weights, block);
}

void outliers_clear_columns(const struct matrices *w, void *blocks)
{
    const struct qmat_format *format = qmat_format_get(w->type);
    uint64_t k = w->shape[0];
    if (k < MIN_K || format->family == QMAT_FAMILY_GRID)
        return;
    for (uint64_t row = 0; row < shape_rows(w->shape); row++) {
        for (size_t i = 0; i < CHANNELS; i++)
            clear_weight(format, (uint8_t *) blocks + row * type_bytes(w->type, k),
                         channel_at(i, k));
    }
}

/* The sum of squares of each column, over a sample of rows. */
static double *column_energies(const struct matrices *w)
{
    uint64_t k = w->shape[0];
    uint64_t count = MIN(shape_rows(w->shape), SAMPLED_ROWS);
    uint64_t *rows = reference_sample(shape_rows(w->shape), count);
    double *energies = must_alloc(k, sizeof *energies);
    float *decoded = must_alloc(k, sizeof *decoded);
    for (uint64_t i = 0; i < count; i++) {
        qmat_decode(w->type, (const uint8_t *) w->blocks + rows[i] * type_bytes(w->type, k), k,
                    decoded);
        for (uint64_t column = 0; column < k; column++)
            energies[column] += (double) decoded[column] * decoded[column];
    }
    free(decoded);
    free(rows);
    return energies;
}

void outliers_add(struct problem *problem, enum qmat_precision precision)
{
    const struct source *x = &problem->src[0];
    uint64_t k = x->shape[0];
    if (k < MIN_K)
        return;
    double *energies = column_energies(problem->w);
    double total = 0;
    for (uint64_t column = 0; column < k; column++)
        total += energies[column];

    for (size_t i = 0; i < CHANNELS; i++) {
        uint64_t channel = 0;
        for (uint64_t column = 1; column < k; column++)
            channel = energies[column] < energies[channel] ? column : channel;
        /* All outliers together contribute no more to the result than the other channels. */
        double largest =
            fmin(mul_mat_outlier_ratio(precision), sqrt(total / CHANNELS / energies[channel]));
        energies[channel] = INFINITY;
        for (uint64_t token = 0; token < shape_rows(x->shape); token++) {
            double magnitude = pow(largest, 1 - (double) (token % OUTLIER_TOKENS) / OUTLIER_TOKENS);
            float *value = (float *) x->data + token * k + channel;
            *value = copysignf((float) magnitude, *value);
        }
    }
    free(energies);
}
