/* The known answer of packing on the device, which is what the plugin's own pack() gives. */
#include "core/list/list.h"
#include "select.h"

#include <stdlib.h>
#include <string.h>

#define K 512

struct run {
    uint8_t *blocks, *expected, *got;
    qmat_buffer *buffer;
    qmat_weights *weights;
    qmat_list *list;
};

/* The weights are one band, which lacks its last row. */
static enum qmat_status compute(struct run *run, qmat_device *device, const struct offer *offer,
                                bool *right)
{
    const struct qmat_impl *impl = &offer->impl;
    const uint32_t rows = MAX(impl->band_rows - 1, 1);
    const uint64_t bytes = rows * row_bytes(qmat_type_get(impl->type), K);
    TRY(qmat_weights_allocate(device, offer, (uint64_t[]){K, rows, 1, 1}, NULL, 0, &run->weights));
    const uint64_t packed = run->weights->band_bytes;
    run->blocks = malloc(bytes);
    run->expected = calloc(packed, 1);
    run->got = malloc(packed);
    if (!run->blocks || !run->expected || !run->got)
        return NO_MEMORY();
    qmat_known_blocks(qmat_format_get(impl->type), (size_t) rows * K, true, &(uint32_t){1},
                      run->blocks);
    impl->pack(impl, K, rows, run->blocks, run->expected);
    memset(run->got, 0xff, packed);

    TRY(qmat_buffer_create(device, bytes, &run->buffer));
    TRY(qmat_list_create(device, &run->list));
    TRY(qmat_list_write(run->list, run->buffer, 0, run->blocks, bytes));
    TRY(qmat_list_write(run->list, run->weights->pieces[0], 0, run->got, packed));
    TRY(qmat_list_record_pack(run->list, run->weights, run->buffer, 0));
    TRY(qmat_list_submit(run->list));
    TRY(qmat_list_wait(run->list, QMAT_FOREVER));
    TRY(qmat_buffer_read(run->weights->pieces[0], 0, run->got, packed));

    uint64_t at = 0;
    while (at < packed && run->got[at] == run->expected[at])
        at++;
    *right = at == packed;
    if (!*right)
        qmat_fail(QMAT_OK,
                  "the result was wrong: packing m=%" PRIu32 " k=%d on the device, byte %" PRIu64
                  " is 0x%02x, not 0x%02x",
                  rows, K, at, run->got[at], run->expected[at]);
    return QMAT_OK;
}

enum qmat_status qmat_run_known_pack(qmat_device *device, const struct offer *offer, bool *right)
{
    struct run run = {0};
    const enum qmat_status status = compute(&run, device, offer, right);
    qmat_list_destroy(run.list);
    qmat_weights_destroy(run.weights);
    qmat_buffer_destroy(run.buffer);
    free(run.blocks);
    free(run.expected);
    free(run.got);
    return status;
}
