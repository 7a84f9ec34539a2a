#include "generate.h"

#include "core/common/families.h"
#include "util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Beyond this many spans, a tensor is random draws from its first ones: copying is far quicker than
 * making a block, and no kernel can tell. */
#define FRESH_SPANS 4096

/* Scales are drawn from 1 - SPREAD to 1 + SPREAD times their mean. */
#define SPREAD 0.5

#define HALF_SMALLEST 0x1p-24
#define HALF_LARGEST 65504.0
#define E4M3_SMALLEST 0x1p-9
#define E4M3_LARGEST 448.0

/* SplitMix64, by Steele, Lea and Flood. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

double random_between(uint64_t *state, double low, double high)
{
    return low + (high - low) * (double) (random_next(state) >> 11) * 0x1p-53;
}

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

static double spread(uint64_t *state)
{
    return random_between(state, 1 - SPREAD, 1 + SPREAD);
}

/* The sum of four uniform numbers, which ends at 3.5 standard deviations. */
static float random_bell(uint64_t *state)
{
    uint64_t bits = random_next(state);
    int sum = 0;
    for (int part = 0; part < 4; part++)
        sum += (int) ((bits >> (16 * part)) & 0xffff);
    return (float) (sum - 2 * 0xffff) * (1.7320508F / 0x10000);
}

void generate_activations(uint64_t count, uint64_t seed, float *x)
{
    uint64_t state = ~random_next(&seed);
    for (uint64_t i = 0; i < count; i++)
        x[i] = random_bell(&state);
}

void generate_ids(uint64_t experts, uint64_t used, uint64_t tokens, uint64_t seed, int32_t *ids)
{
    int32_t *deck = must_alloc(experts, sizeof *deck);
    for (uint64_t i = 0; i < experts; i++)
        deck[i] = (int32_t) i;
    for (uint64_t token = 0; token < tokens; token++) {
        for (uint64_t i = 0; i < used && i < experts; i++) {
            uint64_t pick = i + random_next(&seed) % (experts - i);
            int32_t expert = deck[pick];
            deck[pick] = deck[i];
            deck[i] = ids[token * used + i] = expert;
        }
    }
    free(deck);
}

static void set_half(uint8_t half[2], double value)
{
    uint16_t bits = half_from_float((float) value);
    half[0] = (uint8_t) bits;
    half[1] = (uint8_t) (bits >> 8);
}

static double fields_rms(const struct qmat_format *format, const struct qmat_fields *fields,
                         size_t count)
{
    int8_t values[QMAT_SPAN];
    float scales[QMAT_SPAN / 16];
    float offsets[QMAT_SPAN / 16];
    qmat_format_values(format, fields, count, values);
    qmat_format_scales(format, fields, count, scales, offsets);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        size_t group = i / format->group_weights;
        double weight = (double) scales[group] * values[i] + offsets[group];
        sum += weight * weight;
    }
    return sqrt(sum / (double) count);
}

/* A quantizer gives a group that has a large scale a large minimum too. */
static void match_mins_to_scales(const struct qmat_format *format, size_t count, uint64_t *state,
                                 struct qmat_fields *fields)
{
    double top = (1 << format->min_bits) - 1;
    for (size_t group = 0; group < count / format->group_weights; group++) {
        double min = fields->scale[group] + top * random_between(state, -0.125, 0.125);
        fields->min[group] = (uint8_t) lround(clamp(min, 0, top));
    }
}

/* The dmin for d = 1 that puts the middle code at zero. */
static double centring_dmin(const struct qmat_format *format)
{
    if (format->halves < 2)
        return 0;
    double middle = ((1 << format->code_bits) - 1) / 2.0;
    return format->min_bits ? middle : -middle;
}

static void choose_halves(const struct qmat_format *format, size_t count, double rms,
                          uint64_t *state, struct qmat_fields *fields)
{
    size_t blocks = count / format->info->block_weights;
    double dmin = centring_dmin(format);
    if (format->min_bits)
        match_mins_to_scales(format, count, state, fields);
    for (size_t block = 0; block < blocks; block++) {
        set_half(fields->half[block][0], 1);
        set_half(fields->half[block][1], dmin);
    }

    double largest = HALF_LARGEST / (1 + SPREAD) / fmax(1, 1.1 * fabs(dmin));
    double mean = clamp(rms / fields_rms(format, fields, count), 4 * HALF_SMALLEST, largest);
    for (size_t block = 0; block < blocks; block++) {
        bool negative = format->halves == 1 && random_next(state) % 2;
        double d = (negative ? -mean : mean) * spread(state);
        set_half(fields->half[block][0], d);
        set_half(fields->half[block][1], d * dmin * random_between(state, 0.9, 1.1));
    }
}

/* For formats whose only scale is a float of 8 bits. A step of the field multiplies the scale by
 * about the same factor everywhere, except among the subnormal numbers of UE4M3. */
static uint8_t small_float(enum qmat_scale_kind kind, double value, uint64_t *state)
{
    if (kind == QMAT_SCALE_E8M0)
        return (uint8_t) lround(127 + log2(clamp(value, 0x1p-120, 0x1p120) * spread(state)));
    value = clamp(value, 0x1p-8, 448 / (1 + SPREAD)) * spread(state);
    return (uint8_t) lround(value < 0x1p-6 ? value * 0x1p9 : 8 * (7 + log2(value)));
}

static void choose_small_floats(const struct qmat_format *format, size_t count, double rms,
                                uint64_t *state, struct qmat_fields *fields)
{
    int one = format->scale_kind == QMAT_SCALE_E8M0 ? 127 : 7 << 3;
    memset(fields->scale, one, sizeof fields->scale);
    double mean = rms / fields_rms(format, fields, count);
    for (size_t group = 0; group < count / format->group_weights; group++)
        fields->scale[group] = small_float(format->scale_kind, mean, state);
}

static void generate_quantized_span(const struct qmat_format *format, size_t count, double rms,
                                    uint64_t *state, uint8_t *blocks)
{
    size_t bytes = type_bytes(format->info->type, count);
    for (size_t i = 0; i < bytes; i++)
        blocks[i] = (uint8_t) random_next(state);
    struct qmat_fields fields = {0};
    qmat_format_split(format, blocks, count, &fields);
    if (format->scale_kind == QMAT_SCALE_INTEGER)
        choose_halves(format, count, rms, state, &fields);
    else
        choose_small_floats(format, count, rms, state, &fields);
    qmat_format_join(format, &fields, count, blocks);
}

static void generate_float_span(enum qmat_type type, size_t count, double rms, uint64_t *state,
                                void *blocks)
{
    if (type == QMAT_TYPE_F16)
        rms = clamp(rms, 16 * HALF_SMALLEST, HALF_LARGEST / 3.5);
    if (type == QMAT_TYPE_F8_E4M3)
        rms = clamp(rms, 4 * E4M3_SMALLEST, E4M3_LARGEST / 3.5);
    float values[QMAT_SPAN];
    for (size_t i = 0; i < count; i++)
        values[i] = (float) (rms * random_bell(state));
    floats_encode(type, values, count, blocks);
}

void generate_blocks(enum qmat_type type, uint64_t count, double rms, uint64_t seed, void *blocks)
{
    const struct qmat_format *format = qmat_format_get(type);
    uint64_t span_bytes = type_bytes(type, QMAT_SPAN);
    uint64_t state = random_next(&seed);
    for (uint64_t span = 0; span * QMAT_SPAN < count; span++) {
        size_t weights = MIN(QMAT_SPAN, count - span * QMAT_SPAN);
        uint8_t *to = (uint8_t *) blocks + span * span_bytes;
        if (span >= FRESH_SPANS)
            memcpy(to, (uint8_t *) blocks + random_next(&state) % FRESH_SPANS * span_bytes,
                   type_bytes(type, weights));
        else if (stores_floats(format))
            generate_float_span(type, weights, rms, &state, to);
        else
            generate_quantized_span(format, weights, rms, &state, to);
    }
}
