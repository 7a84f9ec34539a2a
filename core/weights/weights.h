/* Packed weights on a device. */
#ifndef QMAT_WEIGHTS_H
#define QMAT_WEIGHTS_H

#include "core/device/device.h"
#include "core/formats/formats.h"

struct qmat_weights {
    struct qmat_weights_info info;
    const struct offer *offer;
    qmat_device *device;
    uint64_t band_rows, band_bytes;
    uint64_t bands; /* in one matrix */
    /* Each piece holds the same `piece_bands` bands of every matrix, and the last one the rest.
     * There is more than one only where the runtime cannot allocate the whole. */
    uint64_t piece_bands;
    size_t piece_count;
    bool packs_on_device;
    bool borrowed;   /* the one piece is the host's buffer */
    uint64_t offset; /* in that buffer */
    _Atomic uint64_t unwritten_rows;
    uint8_t *written; /* a bit for each row, while only some are written; or NULL */
    qmat_buffer *pieces[];
};

static inline uint64_t bands_of_piece(const qmat_weights *weights, size_t piece)
{
    return MIN(weights->piece_bands, weights->bands - piece * weights->piece_bands);
}

/* What a product reads of the weights, as far as an op in a list can write it. */
static inline struct access access_to_weights(const qmat_weights *weights)
{
    if (!weights->packs_on_device || weights->piece_count != 1)
        return (struct access){0};
    return (struct access){weights->pieces[0]->memory, weights->offset,
                           weights->offset + weights->info.device_bytes, false};
}

#pragma GCC visibility push(hidden)

/* The device memory for weights of `shape` in the packing of `offer`. */
enum qmat_status qmat_weights_measure(const struct offer *offer, const uint64_t *shape,
                                      uint64_t *bytes);

/* Takes that memory, or if `buffer` is not NULL, uses that from `offset` on. */
enum qmat_status qmat_weights_allocate(qmat_device *device, const struct offer *offer,
                                       const uint64_t *shape, qmat_buffer *buffer, uint64_t offset,
                                       qmat_weights **weights);

/* written.c */
enum qmat_status qmat_weights_mark_written(qmat_weights *weights, uint64_t first_row,
                                           uint64_t rows);
enum qmat_status qmat_weights_check_written(const qmat_weights *weights);

#pragma GCC visibility pop

#endif
