#include "compare.h"

#include "quantize.h"
#include "tools/harness/util.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MIN_SAMPLE 64
/* An element of the reference costs as much as this many multiply-adds, beside the op's own. */
#define ELEMENT_WORK 32

static uint64_t affordable_rows(const struct node_problem *problem, uint64_t rows, uint64_t budget)
{
    double work = (double) shape_elements(problem->operands[DST].shape) * ELEMENT_WORK;
    if (problem->op->flops)
        work += problem->op->flops(problem) / 2;
    if (problem->op->scatters || problem->op->solve || work <= (double) budget)
        return rows;
    return MIN(rows, MAX(MIN_SAMPLE, (uint64_t) ((double) rows * (double) budget / work)));
}

/* `count` of the `rows` of a result, all zeros. */
static struct node_reference empty_reference(const struct node_problem *problem, unsigned result,
                                             uint64_t rows, uint64_t count)
{
    const uint64_t length = problem->operands[result].shape[0];
    struct node_reference reference = {problem, .count = count};
    reference.rows = must_alloc(count, sizeof *reference.rows);
    reference.memory = must_alloc(2 * count * length, sizeof *reference.memory);
    uint64_t *picks = reference_sample(rows, count);
    for (uint64_t i = 0; i < count; i++) {
        struct reference_row *row = &reference.rows[i];
        row->index = picks[i];
        row->values = reference.memory + 2 * i * length;
        row->terms = row->values + length;
    }
    free(picks);
    return reference;
}

struct node_reference node_reference_make(const struct node_problem *problem, uint64_t budget)
{
    const uint64_t length = problem->operands[DST].shape[0];
    const uint64_t rows = shape_rows(problem->operands[problem->op->scatters ? 0 : DST].shape);
    struct node_reference reference =
        empty_reference(problem, DST, rows, affordable_rows(problem, rows, budget));
    if (problem->op->solve) {
        const uint64_t rows2 = shape_rows(problem->operands[DST2].shape);
        reference.second = must_alloc(1, sizeof *reference.second);
        *reference.second = empty_reference(problem, DST2, rows2, rows2);
        problem->op->solve(problem, reference.rows, reference.second->rows);
    }
    for (struct reference_row *row = reference.rows; row < reference.rows + reference.count;
         row++) {
        if (problem->op->reference)
            problem->op->reference(problem, row);
        for (uint64_t j = 0; problem->spec->expect && j < length; j++)
            row->values[j] = problem->spec->expect(problem, row->index, j);
    }
    return reference;
}

void node_reference_free(struct node_reference *reference)
{
    if (reference->second) {
        free(reference->second->rows);
        free(reference->second->memory);
    }
    free(reference->second);
    free(reference->rows);
    free(reference->memory);
}

/* What qmat.h allows for the rounding of a result. */
struct rounding {
    double error, smallest_normal, subnormal_step;
};

static struct rounding rounding_of(enum qmat_type type)
{
    if (type == QMAT_TYPE_F16)
        return (struct rounding){5e-4, 0x1p-14, 0x1p-24};
    if (type == QMAT_TYPE_BF16)
        return (struct rounding){4e-3, FLT_MIN, 0x1p-133};
    return (struct rounding){0, FLT_MIN, FLT_TRUE_MIN};
}

static double distance(const struct rounding *rounding, double got, double expected)
{
    double apart = fabs(got - expected);
    if (isnan(apart))
        return INFINITY;
    if (fabs(expected) >= rounding->smallest_normal)
        return apart;
    return got == 0 ? 0 : fmax(apart - rounding->subnormal_step / 2, 0);
}

static char *wrong_element(const struct host_tensor *result, const struct reference_row *row,
                           uint64_t element)
{
    return must_format("element %" PRIu64 " is %.9g and should be %.9g", element,
                       element_at(result, row->index * result->shape[0] + element),
                       row->values[element]);
}

/* For an op that computes. */
static struct verdict compare_norms(const struct host_tensor *result,
                                    const struct reference_row *row, double bound)
{
    const struct rounding rounding = rounding_of(result->type);
    const float *got = result->values + row->index * result->shape[0];
    double squares = 0;
    double terms = 0;
    double largest = 0;
    uint64_t worst = 0;
    for (uint64_t i = 0; i < result->shape[0]; i++) {
        double apart = distance(&rounding, got[i], row->values[i]);
        squares += apart * apart;
        terms += row->terms[i] * row->terms[i];
        worst = apart > largest ? i : worst;
        largest = fmax(apart, largest);
    }
    struct verdict verdict = {.error = squares == 0 ? 0 : sqrt(squares / terms)};
    bound = bound * (1 + row->growth) + rounding.error;
    if (!(verdict.error <= bound)) {
        char *element = wrong_element(result, row, worst);
        verdict.failure = must_format("error %.2e, above %.2e: %s", verdict.error, bound, element);
        free(element);
    }
    return verdict;
}

/* Whether no value of the type is nearer to `expected` than `got` is. */
static bool is_nearest(enum qmat_type type, double got, double expected)
{
    if (got == expected || (isnan(got) && isnan(expected)))
        return true;
    if (type == QMAT_TYPE_I32 || type == QMAT_TYPE_I64)
        return false;
    float nearest = (float) expected;
    uint32_t encoded = 0;
    floats_encode(type, &nearest, 1, &encoded);
    qmat_decode(type, &encoded, 1, &nearest);
    if (got == nearest || (got == 0 && fabs(expected) < rounding_of(type).smallest_normal))
        return true;
    return isfinite(nearest) && fabs(got - expected) == fabs(nearest - expected);
}

static char *compare_elements(const struct host_tensor *result, const struct reference_row *row)
{
    for (uint64_t i = 0; i < result->shape[0]; i++) {
        double got = element_at(result, row->index * result->shape[0] + i);
        if (!is_nearest(result->type, got, row->values[i]))
            return wrong_element(result, row, i);
    }
    return NULL;
}

/* Between equal types, blocks may be copied as they are, or be quantized again. */
static char *compare_blocks(const struct host_tensor *result, const struct reference_row *row,
                            bool same_type)
{
    const uint64_t length = result->shape[0];
    for (uint64_t i = 0; i < length; i++) {
        if (!isfinite(row->values[i]))
            return NULL;
    }
    for (uint64_t first = 0; first < length; first += BLOCK_VALUES) {
        const uint64_t start = row->index * length + first;
        bool copied = same_type;
        for (uint64_t i = 0; copied && i < BLOCK_VALUES; i++)
            copied = result->values[start + i] == row->values[first + i];
        const uint8_t *block = (const uint8_t *) result->bytes + type_bytes(result->type, start);
        char *mismatch = copied ? NULL : block_mismatch(result->type, row->values + first, block);
        if (mismatch) {
            char *text = must_format("block %" PRIu64 ": %s", first / BLOCK_VALUES, mismatch);
            free(mismatch);
            return text;
        }
    }
    return NULL;
}

static struct verdict compare_row(const struct node_problem *problem, enum qmat_precision precision,
                                  const struct host_tensor *result, const struct reference_row *row)
{
    const struct node_op *op = problem->op;
    if (op->error > 0 && result->values) {
        bool tighter = precision == QMAT_PRECISION_EXACT && op->exact_error > 0;
        return compare_norms(result, row, tighter ? op->exact_error : op->error);
    }
    char *failure = result->values && !type_is_float(result->type)
                        ? compare_blocks(result, row, problem->operands[0].type == result->type)
                        : compare_elements(result, row);
    return (struct verdict){failure ? INFINITY : 0, failure};
}

/* For a row that the reference does not have. */
static char *compare_other_row(const struct node_problem *problem, const struct host_tensor *result,
                               uint64_t row)
{
    const uint64_t length = result->shape[0];
    if (problem->op->scatters) {
        const uint64_t bytes = type_bytes(result->type, length);
        const uint8_t *before = problem->operands[DST].bytes;
        bool kept =
            memcmp(before + row * bytes, (const uint8_t *) result->bytes + row * bytes, bytes) == 0;
        return kept ? NULL : must_format("it was changed, though no index names it");
    }
    for (uint64_t i = 0; i < length; i++) {
        double got = element_at(result, row * length + i);
        if (!isfinite(got))
            return must_format("element %" PRIu64 " is %g and should be finite", i, got);
    }
    return NULL;
}

struct tally {
    struct verdict worst;
    uint64_t wrong_rows, first_wrong;
};

/* Keeps the failure of the first wrong row. */
static void count_row(struct tally *tally, uint64_t row, struct verdict verdict)
{
    tally->worst.error = fmax(tally->worst.error, verdict.error);
    if (!verdict.failure)
        return;
    if (tally->wrong_rows++) {
        free(verdict.failure);
        return;
    }
    tally->first_wrong = row;
    tally->worst.failure = verdict.failure;
}

struct verdict node_compare(const struct node_reference *reference, enum qmat_precision precision,
                            const struct host_tensor *result)
{
    const uint64_t rows = shape_rows(result->shape);
    bool *computed = must_alloc(rows, sizeof *computed);
    struct tally tally = {0};
    for (uint64_t i = 0; i < reference->count; i++) {
        const struct reference_row *row = &reference->rows[i];
        if (row->index == NO_ROW)
            continue;
        computed[row->index] = true;
        if (!row->spoiled)
            count_row(&tally, row->index, compare_row(reference->problem, precision, result, row));
    }
    for (uint64_t row = 0; row < rows; row++) {
        char *failure = computed[row] ? NULL : compare_other_row(reference->problem, result, row);
        count_row(&tally, row, (struct verdict){failure ? INFINITY : 0, failure});
    }
    free(computed);

    char *first = tally.worst.failure;
    if (first) {
        struct row_place place = row_place_of(result, tally.first_wrong);
        tally.worst.failure =
            must_format("%" PRIu64 " of %" PRIu64 " rows are wrong, first [:, %" PRIu64 ", %" PRIu64
                        ", %" PRIu64 "]: %s",
                        tally.wrong_rows, rows, place.i1, place.i2, place.i3, first);
        free(first);
    }
    return tally.worst;
}
