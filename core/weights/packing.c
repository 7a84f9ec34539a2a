/* Moves rows of GGUF blocks in and out of packed weights. Bands go through the host a chunk at a
 * time, so that memory stays flat, and the bands of a chunk are packed in parallel. */
#include "core/common/parallel.h"
#include "weights.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES (UINT64_C(24) << 20)
#define BYTES_PER_THREAD (UINT64_C(256) << 10) /* less is not worth starting one */

struct transfer {
    const qmat_weights *weights;
    bool writing;
    uint64_t first_row, end_row;
    uint64_t row_bytes;
    uint8_t *blocks; /* of `first_row`; only read when writing */

    /* The current chunk. Bands are numbered through all matrices. */
    uint8_t *packed;
    uint64_t first_band, end_band;
};

struct rows {
    uint64_t first, end;
};

static uint64_t band_of_row(const qmat_weights *weights, uint64_t row)
{
    const uint64_t m = weights->info.shape[1];
    return row / m * weights->bands + row % m / weights->band_rows;
}

static struct rows rows_of_band(const qmat_weights *weights, uint64_t band)
{
    const uint64_t m = weights->info.shape[1];
    const uint64_t matrix = band / weights->bands * m;
    const uint64_t first = band % weights->bands * weights->band_rows;
    return (struct rows){matrix + first, matrix + MIN(first + weights->band_rows, m)};
}

static bool is_partial(const struct transfer *transfer, uint64_t band)
{
    const struct rows rows = rows_of_band(transfer->weights, band);
    return rows.first < transfer->first_row || rows.end > transfer->end_row;
}

static uint8_t *packed_band(const struct transfer *transfer, uint64_t band)
{
    return transfer->packed + (band - transfer->first_band) * transfer->weights->band_bytes;
}

static void convert(const struct transfer *transfer, uint64_t band, bool packing, uint8_t *blocks)
{
    const qmat_weights *weights = transfer->weights;
    const struct qmat_impl *impl = &weights->offer->impl;
    const struct rows rows = rows_of_band(weights, band);
    const uint32_t count = (uint32_t) (rows.end - rows.first);
    uint8_t *packed = packed_band(transfer, band);
    if (packing) {
        memset(packed, 0, weights->band_bytes);
        impl->pack(impl, weights->info.shape[0], count, blocks, packed);
    } else {
        impl->unpack(impl, weights->info.shape[0], count, packed, blocks);
    }
}

/* A band that the transfer covers in part is unpacked whole, and if written, packed again. */
static enum qmat_status move_band(void *data, size_t index_in_chunk)
{
    const struct transfer *transfer = data;
    const uint64_t band = transfer->first_band + index_in_chunk;
    const struct rows rows = rows_of_band(transfer->weights, band);
    const uint64_t first = MAX(rows.first, transfer->first_row);
    uint8_t *host_rows = transfer->blocks + (first - transfer->first_row) * transfer->row_bytes;
    if (!is_partial(transfer, band)) {
        convert(transfer, band, transfer->writing, host_rows);
        return QMAT_OK;
    }

    uint8_t *whole = malloc((rows.end - rows.first) * transfer->row_bytes);
    if (!whole)
        return NO_MEMORY();
    uint8_t *in_band = whole + (first - rows.first) * transfer->row_bytes;
    const size_t bytes = (MIN(rows.end, transfer->end_row) - first) * transfer->row_bytes;
    convert(transfer, band, false, whole);
    if (transfer->writing) {
        memcpy(in_band, host_rows, bytes);
        convert(transfer, band, true, whole);
    } else {
        memcpy(host_rows, in_band, bytes);
    }
    free(whole);
    return QMAT_OK;
}

static enum qmat_status move_in_parallel(struct transfer *transfer)
{
    cpu_set_t cpus;
    const uint64_t bands = transfer->end_band - transfer->first_band;
    uint64_t threads = bands * transfer->weights->band_bytes / BYTES_PER_THREAD;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        threads = MIN(threads, (uint64_t) CPU_COUNT(&cpus));
    return parallel_for(bands, threads, move_band, transfer);
}

/* Copies between the device and `count` bands that are contiguous on the host. */
static enum qmat_status copy_bands(const qmat_weights *weights, uint64_t band, uint64_t count,
                                   uint8_t *host, bool writing)
{
    for (uint64_t run; count > 0; band += run, count -= run, host += run * weights->band_bytes) {
        const uint64_t piece = band % weights->bands / weights->piece_bands;
        const uint64_t within = band % weights->bands % weights->piece_bands;
        const uint64_t held = bands_of_piece(weights, piece);
        const uint64_t offset =
            weights->offset + (band / weights->bands * held + within) * weights->band_bytes;
        run = weights->piece_count == 1 ? count : MIN(count, held - within);
        const uint64_t bytes = run * weights->band_bytes;
        TRY(writing ? qmat_buffer_write(weights->pieces[piece], offset, host, bytes)
                    : qmat_buffer_read(weights->pieces[piece], offset, host, bytes));
    }
    return QMAT_OK;
}

static enum qmat_status download(const struct transfer *transfer, uint64_t band, uint64_t count)
{
    return copy_bands(transfer->weights, band, count, packed_band(transfer, band), false);
}

static enum qmat_status move_chunk(struct transfer *transfer)
{
    const uint64_t first = transfer->first_band;
    const uint64_t count = transfer->end_band - first;
    if (!transfer->writing) {
        TRY(download(transfer, first, count));
        return move_in_parallel(transfer);
    }
    if (is_partial(transfer, first))
        TRY(download(transfer, first, 1));
    if (count > 1 && is_partial(transfer, first + count - 1))
        TRY(download(transfer, first + count - 1, 1));
    TRY(move_in_parallel(transfer));
    return copy_bands(transfer->weights, first, count, transfer->packed, true);
}

static enum qmat_status move_chunks(struct transfer *transfer)
{
    const qmat_weights *weights = transfer->weights;
    const uint64_t first = band_of_row(weights, transfer->first_row);
    const uint64_t end = band_of_row(weights, transfer->end_row - 1) + 1;
    const uint64_t chunks = howmany((end - first) * weights->band_bytes, CHUNK_BYTES);
    const uint64_t chunk_bands = howmany(end - first, chunks);
    transfer->packed = malloc(chunk_bands * weights->band_bytes);
    if (!transfer->packed)
        return NO_MEMORY();

    enum qmat_status status = QMAT_OK;
    for (uint64_t band = first; band < end && status == QMAT_OK; band += chunk_bands) {
        transfer->first_band = band;
        transfer->end_band = MIN(band + chunk_bands, end);
        status = move_chunk(transfer);
    }
    free(transfer->packed);
    return status;
}

static enum qmat_status move_rows(const qmat_weights *weights, uint64_t first_row, uint64_t rows,
                                  const void *blocks, bool writing)
{
    REQUIRE(weights, "the weights are NULL");
    const uint64_t *shape = weights->info.shape;
    const uint64_t all_rows = shape[1] * shape[2] * shape[3];
    REQUIRE(first_row <= all_rows && rows <= all_rows - first_row,
            "%" PRIu64 " rows from row %" PRIu64 " reach outside weights of %" PRIu64 " rows", rows,
            first_row, all_rows);
    if (rows == 0 || shape[0] == 0)
        return QMAT_OK;
    REQUIRE(blocks, "the blocks are NULL");

    if (weights->offer->impl.band_rows == 0)
        return copy_bands(weights, first_row, rows, (uint8_t *) blocks, writing);
    return move_chunks(
        &(struct transfer){.weights = weights,
                           .writing = writing,
                           .first_row = first_row,
                           .end_row = first_row + rows,
                           .row_bytes = row_bytes(qmat_type_get(weights->info.type), shape[0]),
                           .blocks = (uint8_t *) blocks});
}

enum qmat_status qmat_weights_write(qmat_weights *weights, uint64_t first_row, uint64_t rows,
                                    const void *blocks)
{
    TRY(move_rows(weights, first_row, rows, blocks, true));
    return qmat_weights_mark_written(weights, first_row, rows);
}

enum qmat_status qmat_weights_read(const qmat_weights *weights, uint64_t first_row, uint64_t rows,
                                   void *blocks)
{
    return move_rows(weights, first_row, rows, blocks, false);
}
