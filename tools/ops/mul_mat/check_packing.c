/* Packing loses nothing and wastes little, and every code decodes as the format says. */
#include "blocks.h"
#include "cases.h"

#include "tools/harness/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OVERHEAD 0.06
#define COMB_SPACING 64
#define GUARD_BYTES 256

struct range {
    uint64_t first, rows;
};

/* Three matrices of 45 rows, unless a case gives their bytes. The ranges are out of order, and
 * cross bands and matrices. */
#define ROWS 45
#define MATRICES 3
static const struct range ranges[] = {{70, 33}, {0, 1}, {103, 32}, {19, 28}, {1, 18}, {47, 23}};

/* The range at `index`, stretched to the rows of `w`. */
static struct range range_at(size_t index, const struct matrices *w)
{
    uint64_t first = ranges[index].first * w->shape[1] / ROWS;
    uint64_t end = (ranges[index].first + ranges[index].rows) * w->shape[1] / ROWS;
    return (struct range){first, end - first};
}

/* Weights of different precisions may be served, and so packed, by different plugins. */
static void at_each_precision(struct check *check, const struct product_case *spec, size_t shape,
                              void (*test)(struct check *check, const struct matrices *w,
                                           enum qmat_precision precision))
{
    uint64_t block = qmat_type_get(check->type)->block_weights;
    uint64_t k = roundup(spec->k[shape], block);
    struct matrices w = {
        check->type, {k, product_case_rows(spec, shape, check->type, k), MATRICES, 1}, NULL};
    void *blocks = must_alloc(matrices_bytes(&w), 1);
    blocks_every_byte(w.type, shape_elements(w.shape), blocks);
    w.blocks = blocks;
    for (size_t i = 0; i < check->precisions.count; i++)
        test(check, &w, (enum qmat_precision) check->precisions.at[i]);
    free(blocks);
}

static const uint8_t *row_of(const struct matrices *w, uint64_t row)
{
    return (const uint8_t *) w->blocks + row * type_bytes(w->type, w->shape[0]);
}

static void expect_rows(struct check *check, const qmat_weights *weights, const struct matrices *w,
                        struct range range)
{
    uint64_t row_bytes = type_bytes(w->type, w->shape[0]);
    uint64_t bytes = range.rows * row_bytes;
    const uint8_t *written = row_of(w, range.first);
    uint8_t *read = must_alloc(bytes + 1, 1);
    read[bytes] = 0xa5;
    if (check_ok(check, qmat_weights_read(weights, range.first, range.rows, read))) {
        uint64_t at = 0;
        while (at < bytes && read[at] == written[at])
            at++;
        if (at < bytes)
            check_fail(check,
                       "k=%" PRIu64 ": byte %" PRIu64 " of row %" PRIu64
                       " came back as 0x%02x, not 0x%02x",
                       w->shape[0], at % row_bytes, range.first + at / row_bytes, read[at],
                       written[at]);
        if (read[bytes] != 0xa5)
            check_fail(check, "reading rows back wrote past their end");
    }
    free(read);
}

static qmat_weights *create_empty(struct check *check, const struct matrices *w,
                                  enum qmat_precision precision)
{
    struct matrices empty = *w;
    empty.blocks = NULL;
    return check_upload(check, &empty, QMAT_OP_MUL_MAT, precision);
}

static void write_whole(struct check *check, const struct matrices *w,
                        enum qmat_precision precision)
{
    qmat_weights *weights = check_upload(check, w, QMAT_OP_MUL_MAT, precision);
    for (size_t i = 0; weights && i < COUNT_OF(ranges); i++)
        expect_rows(check, weights, w, range_at(i, w));
    qmat_weights_destroy(weights);
}

static void write_ranges(struct check *check, const struct matrices *w,
                         enum qmat_precision precision)
{
    qmat_weights *weights = create_empty(check, w, precision);
    bool ok = weights;
    for (size_t i = 0; ok && i < COUNT_OF(ranges); i++) {
        struct range range = range_at(i, w);
        ok = check_ok(check,
                      qmat_weights_write(weights, range.first, range.rows, row_of(w, range.first)));
    }
    if (ok)
        expect_rows(check, weights, w, (struct range){0, shape_rows(w->shape)});
    qmat_weights_destroy(weights);
}

/* The middle one of three is written first, so that an overrun from either side would hit it. */
static void write_neighbours(struct check *check, const struct matrices *w,
                             enum qmat_precision precision)
{
    struct matrices parts[MATRICES];
    qmat_weights *weights[MATRICES];
    bool ok = true;
    for (size_t i = 0; i < MATRICES; i++) {
        parts[i] = (struct matrices){w->type, {w->shape[0], ROWS, 1, 1}, row_of(w, i * ROWS)};
        weights[i] = create_empty(check, &parts[i], precision);
        ok = ok && weights[i];
    }
    for (size_t i = 1; ok && i <= MATRICES; i++)
        ok = check_ok(
            check, qmat_weights_write(weights[i % MATRICES], 0, ROWS, parts[i % MATRICES].blocks));
    for (size_t i = 0; i < MATRICES; i++) {
        if (ok)
            expect_rows(check, weights[i], &parts[i], (struct range){0, ROWS});
        qmat_weights_destroy(weights[i]);
    }
}

/* Weights at the start of `buffer`, written if `w` has blocks. */
static qmat_weights *create_in(struct check *check, const struct matrices *w,
                               enum qmat_precision precision, qmat_buffer **buffer)
{
    struct qmat_weights_params params =
        *QMAT_PARAMS(qmat_weights_params, .type = w->type, .dims = 3,
                     .shape = {w->shape[0], w->shape[1], w->shape[2]},
                     .ops = QMAT_OP_MUL_MAT | QMAT_OP_PACK, .strictest = precision);
    uint64_t bytes = 0;
    qmat_weights *weights = NULL;
    if (check_ok(check, qmat_weights_get_size(check->device, &params, &bytes)) &&
        check_ok(check, qmat_buffer_create(check->device, bytes + GUARD_BYTES, buffer))) {
        void *filler = memset(must_alloc(bytes + GUARD_BYTES, 1), 0xa5, bytes + GUARD_BYTES);
        params.buffer = *buffer;
        params.blocks = w->blocks;
        if (check_ok(check, qmat_buffer_write(*buffer, 0, filler, bytes + GUARD_BYTES)))
            check_ok(check, qmat_weights_create(check->device, &params, &weights));
        free(filler);
    }
    if (weights)
        check_note_plugin(check, qmat_weights_get_info(weights)->plugin);
    return weights;
}

static void expect_same(struct check *check, uint64_t k, qmat_buffer *const *buffers,
                        uint64_t bytes)
{
    uint8_t *host = must_alloc(bytes, 2), *device = host + bytes;
    if (check_ok(check, qmat_buffer_read(buffers[0], 0, host, bytes)) &&
        check_ok(check, qmat_buffer_read(buffers[1], 0, device, bytes))) {
        uint64_t at = 0;
        while (at < bytes && host[at] == device[at])
            at++;
        if (at < bytes)
            check_fail(check,
                       "k=%" PRIu64 ": packed on the device, byte %" PRIu64
                       " is 0x%02x, not 0x%02x",
                       k, at, device[at], host[at]);
    }
    free(host);
}

/* The blocks are at an odd offset, and end with their buffer. */
static void pack_on_device(struct check *check, const struct matrices *w,
                           enum qmat_precision precision)
{
    struct matrices empty = *w;
    empty.blocks = NULL;
    qmat_buffer *buffers[2] = {NULL, NULL}, *blocks = NULL;
    qmat_weights *on_host = create_in(check, w, precision, &buffers[0]);
    qmat_weights *on_device = create_in(check, &empty, precision, &buffers[1]);
    qmat_list *list = NULL;
    if (on_host && on_device &&
        check_ok(check, qmat_buffer_create(check->device, 1 + matrices_bytes(w), &blocks)) &&
        check_ok(check, qmat_list_create(check->device, &list)) &&
        check_ok(check, qmat_list_write(list, blocks, 1, w->blocks, matrices_bytes(w))) &&
        check_ok(check, qmat_list_pack(list, on_device, blocks, 1)) && check_run(check, list))
        expect_same(check, w->shape[0], buffers,
                    qmat_weights_get_info(on_host)->device_bytes + GUARD_BYTES);
    qmat_list_destroy(list);
    qmat_weights_destroy(on_host);
    qmat_weights_destroy(on_device);
    qmat_buffer_destroy(buffers[0]);
    qmat_buffer_destroy(buffers[1]);
    qmat_buffer_destroy(blocks);
}

static void on_device(struct check *check, const void *params)
{
    const struct product_case *spec = params;
    for (size_t i = 0; i < CASE_LIST_MAX && spec->k[i]; i++)
        at_each_precision(check, spec, i, pack_on_device);
}

void packing_round_trip(struct check *check, const void *params)
{
    const struct product_case *spec = params;
    for (size_t i = 0; i < CASE_LIST_MAX && spec->k[i]; i++) {
        at_each_precision(check, spec, i, write_whole);
        at_each_precision(check, spec, i, write_ranges);
    }
}

static void neighbours(struct check *check, const void *params)
{
    const struct product_case *spec = params;
    at_each_precision(check, spec, 0, write_neighbours);
}

static void expect_small(struct check *check, const struct matrices *w,
                         enum qmat_precision precision)
{
    qmat_weights *weights = check_upload(check, w, QMAT_OP_MUL_MAT, precision);
    if (!weights)
        return;
    double bytes = (double) qmat_weights_get_info(weights)->device_bytes;
    double overhead = bytes / (double) matrices_bytes(w) - 1;
    if (overhead > MAX_OVERHEAD)
        check_fail(check, "%s, m=%" PRIu64 " k=%" PRIu64 ": %.1f%% more than the GGUF bytes",
                   precision_name(precision), w->shape[1], w->shape[0], 100 * overhead);
    qmat_weights_destroy(weights);
}

static void memory_bound(struct check *check, const void *params)
{
    const struct product_case *spec = params;
    for (size_t shape = 0; shape < CASE_LIST_MAX && spec->k[shape]; shape++) {
        struct matrices w = {check->type, {spec->k[shape], spec->m[shape], 1, 1}, NULL};
        if (w.shape[0] % qmat_type_get(check->type)->block_weights)
            continue;
        for (size_t i = 0; i < check->precisions.count; i++)
            expect_small(check, &w, (enum qmat_precision) check->precisions.at[i]);
    }
}

/* Each token selects a few weights of each row, so that one wrong weight is a large error. */
static void comb(float *x, uint64_t k, uint64_t token)
{
    for (uint64_t i = 0; i < k; i++)
        x[i] = i % COMB_SPACING == token % COMB_SPACING ? copysignf(1, x[i]) : 0;
}

const struct test_case packing_cases[] = {
    {"round-trip", EVERY_TYPE, .run = packing_round_trip,
     PRODUCT(.k = {512, 67, 1312}, .m = {ROWS})},
    {"on-device", EVERY_TYPE, .needs = QMAT_OP_PACK, .run = on_device,
     PRODUCT(.k = {512, 67, 1312}, .m = {ROWS, 130})},
    {"neighbours", EVERY_TYPE, .run = neighbours, PRODUCT(.k = {512}, .m = {ROWS})},
    {"memory", EVERY_TYPE, .run = memory_bound,
     PRODUCT(.k = {4096, 14336, 2048, 2880, 768}, .m = {4096, 1024, 768, 2880, 2304})},
    {"decode", EVERY_TYPE,
     PRODUCT(.min_tokens = COMB_SPACING, .make_weights = blocks_every_code, .alter_x = comb)},
    {0},
};
