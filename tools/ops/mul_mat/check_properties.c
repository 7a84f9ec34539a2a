/* Property-based tests: the op, shape, strides, offsets and values all come from a seed. */
#include "cases.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <math.h>

#define MAX_TERMS (1 << 22)

static uint64_t below(uint64_t *state, uint64_t end)
{
    return random_next(state) % end;
}

static bool one_in(uint64_t *state, uint64_t count)
{
    return below(state, count) == 0;
}

static double any_magnitude(uint64_t *state, double least, double most)
{
    return exp(random_between(state, log(least), log(most)));
}

/* Half of all lengths are at a likely edge of a tile, or next to one. */
static uint64_t any_length(uint64_t *state, uint64_t least, uint64_t most)
{
    uint64_t length = (uint64_t) any_magnitude(state, (double) least, (double) most + 1);
    if (length < 8 || one_in(state, 2))
        return length;
    uint64_t tile = UINT64_C(8) << below(state, (uint64_t) log2((double) length) - 2);
    return roundup(length, tile) - 1 + below(state, 3);
}

/* Kernels have one path for aligned operands and one for the rest. */
static uint64_t any_gap(uint64_t *state)
{
    if (one_in(state, 2))
        return 0;
    return one_in(state, 2) ? 1 + below(state, 7) : UINT64_C(4) << below(state, 5);
}

static struct placement any_placement(uint64_t *state)
{
    struct placement placement = {.offset = any_gap(state)};
    placement.row_gap = any_gap(state);
    placement.matrix_gap = below(state, 3);
    placement.interleaved = one_in(state, 4);
    return placement;
}

/* Returns the result's columns for each token. */
static uint64_t choose_op(uint64_t *state, enum qmat_type type, struct product_case *spec)
{
    if (one_in(state, 4)) {
        spec->experts = any_length(state, 2, 40);
        spec->used = 1 + below(state, MIN(spec->experts, 8));
        spec->x_used = one_in(state, 2) ? spec->used : 1;
        spec->alter_ids = one_in(state, 4) ? ids_some_out_of_range : NULL;
        return spec->used;
    }
    spec->plain = type_is_float(type) && one_in(state, 2);
    for (size_t i = 0; i < 2; i++) {
        spec->w_batch[i] = one_in(state, 4) ? 2 + below(state, 2) : 1;
        spec->x_batch[i] = spec->w_batch[i] * (one_in(state, 4) ? 2 + below(state, 2) : 1);
    }
    return spec->x_batch[0] * spec->x_batch[1];
}

/* Either the data of a case in check_values.c, or ordinary data of any magnitude. */
static void choose_values(uint64_t *state, struct product_case *spec)
{
    if (one_in(state, 3)) {
        size_t count = 1;
        while (value_cases[count].name)
            count++;
        const struct product_case *hard = value_cases[below(state, count)].params;
        spec->make_weights = hard->make_weights;
        spec->alter_x = hard->alter_x;
        spec->x_f16 = hard->x_f16;
        return;
    }
    spec->x_f16 = one_in(state, 4);
    spec->w_rms = any_magnitude(state, 1e-4, 1e2);
    spec->x_rms = spec->x_f16 ? any_magnitude(state, 1e-3, 1e4) : any_magnitude(state, 1e-25, 1e25);
}

static struct product_case any_case(enum qmat_type type, uint64_t seed)
{
    uint64_t state = seed << 8 | type;
    struct product_case spec = {.seed = seed, .twice = true};
    uint64_t columns = choose_op(&state, type, &spec);
    choose_values(&state, &spec);
    /* The data of check_values.c needs more than one span, and enough rows to include an outlier.
     */
    bool hard = spec.alter_x || spec.make_weights;
    spec.k[0] = any_length(&state, hard ? QMAT_SPAN + 1 : 1, 4096);
    spec.m[0] = any_length(&state, hard ? 64 : 1, 600);
    uint64_t terms = roundup(spec.k[0], qmat_type_get(type)->block_weights) * spec.m[0] * columns;
    spec.n[0] = any_length(&state, 1, MIN(300, MAX(MAX_TERMS / terms, 12)));
    struct placement *placements[] = {&spec.w_at, &spec.x_at, &spec.y_at, &spec.ids_at};
    for (size_t i = 0; i < COUNT_OF(placements); i++)
        *placements[i] = any_placement(&state);
    return spec;
}

static void any_op(struct check *check, uint64_t seed)
{
    struct product_case spec = any_case(check->type, seed);
    product_case_run(check, &spec);
}

const struct test_case property_cases[] = {
    {"any-op", EVERY_TYPE, .round = any_op},
    {0},
};
