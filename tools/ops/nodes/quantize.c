#include "quantize.h"

#include "tools/harness/util.h"

#include <math.h>
#include <string.h>

/* A quantizer works in f32, so a value this close to a tie, relatively, may go either way. */
#define TIE 1e-6
/* The same for iq4_nl's scale, which is a quotient of two sums of 32 terms. */
#define FITTED_TIE 1e-5

#define HALF_SMALLEST_NORMAL 0x1p-14

/* A value is step * level + base, for an integer level from `lowest` to `highest`. */
struct grid {
    double step, base;
    int lowest, highest;
};

static struct grid grid_of(const struct qmat_format *format, const double x[BLOCK_VALUES])
{
    double least = x[0];
    double most = x[0];
    double extreme = x[0]; /* the first of the largest magnitude */
    for (int i = 1; i < BLOCK_VALUES; i++) {
        least = x[i] < least ? x[i] : least;
        most = x[i] > most ? x[i] : most;
        extreme = fabs(x[i]) > fabs(extreme) ? x[i] : extreme;
    }
    int levels = 1 << format->code_bits;
    if (format->info->type == QMAT_TYPE_Q8_0)
        return (struct grid){fabs(extreme) / 127, 0, -127, 127};
    if (format->table)
        return (struct grid){extreme / format->table[0], 0, format->table[0], format->table[15]};
    if (format->halves == 2)
        return (struct grid){(most - least) / (levels - 1), least, 0, levels - 1};
    return (struct grid){extreme / (-0.5 * levels), 0, -levels / 2, levels / 2 - 1};
}

static double position_on(const struct grid *grid, double x)
{
    return grid->step != 0 ? (x - grid->base) / grid->step : 0;
}

static int nearest_level(const struct qmat_format *format, const struct grid *grid, double position)
{
    if (!format->table)
        return (int) MIN(MAX(lrint(position), grid->lowest), grid->highest);
    int best = 0;
    for (int i = 1; i < 16; i++)
        best = fabs(format->table[i] - position) < fabs(format->table[best] - position) ? i : best;
    return format->table[best];
}

static void put_half(uint8_t half[2], double value)
{
    uint16_t bits = half_from_float((float) value);
    memcpy(half, &bits, sizeof bits);
}

static double get_half(const uint8_t half[2])
{
    float value = 0;
    qmat_decode(QMAT_TYPE_F16, half, 1, &value);
    return value;
}

/* codes[level + 128] is the code of a level. */
static void invert_levels(const struct qmat_format *format, uint8_t codes[256])
{
    struct qmat_fields fields = {0};
    int8_t levels[QMAT_SPAN];
    for (unsigned i = 0; i < QMAT_SPAN; i++)
        fields.code[i] = (uint8_t) (i % (1U << format->code_bits));
    qmat_format_values(format, &fields, QMAT_SPAN, levels);
    for (unsigned i = 0; i < QMAT_SPAN; i++)
        codes[levels[i] + 128] = fields.code[i];
}

void blocks_encode(enum qmat_type type, const float *values, uint64_t count, void *blocks)
{
    const struct qmat_format *format = qmat_format_get(type);
    uint8_t codes[256] = {0};
    invert_levels(format, codes);
    struct qmat_fields fields = {0};
    for (uint64_t first = 0; first < count; first += BLOCK_VALUES) {
        double x[BLOCK_VALUES];
        bool equal = true;
        bool finite = true;
        for (int i = 0; i < BLOCK_VALUES; i++) {
            x[i] = values[first + i];
            equal &= x[i] == x[0];
            finite &= (bool) isfinite(x[i]);
        }
        struct grid grid = grid_of(format, x);
        if (equal || !finite)
            grid = (struct grid){finite ? x[0] : NAN, 0, 1, 1};
        for (int i = 0; i < BLOCK_VALUES; i++) {
            int level = finite ? nearest_level(format, &grid, position_on(&grid, x[i])) : 1;
            fields.code[i] = codes[level + 128];
        }
        put_half(fields.half[0][0], grid.step);
        put_half(fields.half[0][1], grid.base);
        qmat_format_join(format, &fields, BLOCK_VALUES,
                         (uint8_t *) blocks + type_bytes(type, first));
    }
}

/* iq4_nl refits its scale to the levels, by least squares with the weights x^2. */
static double fitted_step(const double x[BLOCK_VALUES], const int8_t levels[BLOCK_VALUES])
{
    double products = 0;
    double squares = 0;
    for (int i = 0; i < BLOCK_VALUES; i++) {
        products += x[i] * x[i] * levels[i] * x[i];
        squares += x[i] * x[i] * levels[i] * levels[i];
    }
    return squares > 0 ? products / squares : 0;
}

static bool rounds_to_half(double value, double tie, double got)
{
    uint8_t half[2][2];
    put_half(half[0], value * (1 - tie));
    put_half(half[1], value * (1 + tie));
    return got == get_half(half[0]) || got == get_half(half[1]) ||
           (got == 0 && fabs(value) < HALF_SMALLEST_NORMAL);
}

char *block_mismatch(enum qmat_type type, const double x[BLOCK_VALUES], const void *block)
{
    const struct qmat_format *format = qmat_format_get(type);
    struct qmat_fields fields = {0};
    int8_t levels[QMAT_SPAN];
    qmat_format_split(format, block, BLOCK_VALUES, &fields);
    qmat_format_values(format, &fields, BLOCK_VALUES, levels);
    const struct grid grid = grid_of(format, x);
    double step = get_half(fields.half[0][0]);
    double base = get_half(fields.half[0][1]);

    /* With a scale of 0, all codes stand for the same value. */
    for (int i = 0; step != 0 && i < BLOCK_VALUES; i++) {
        double position = position_on(&grid, x[i]);
        double slack = TIE * (grid.highest - grid.lowest);
        if (levels[i] != nearest_level(format, &grid, position - slack) &&
            levels[i] != nearest_level(format, &grid, position + slack))
            return must_format("value %d is quantized to %d and should be %d", i, levels[i],
                               nearest_level(format, &grid, position));
    }
    double expected = format->table && step != 0 ? fitted_step(x, levels) : grid.step;
    if (!rounds_to_half(expected, format->table ? FITTED_TIE : TIE, step))
        return must_format("the scale is %.7g and should be %.7g", step, expected);
    if (format->halves == 2 && !rounds_to_half(grid.base, TIE, base))
        return must_format("the minimum is %.7g and should be %.7g", base, grid.base);
    return NULL;
}
