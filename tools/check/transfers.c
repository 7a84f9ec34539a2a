#include "transfers.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RUNS 2 /* the second shows whether the list reads the host's memory anew */

enum transfer_kind {
    WRITE,
    READ,
    COPY,
    TRANSFER_KINDS
};

struct transfer {
    enum transfer_kind kind;
    uint64_t offset, bytes;
    uint64_t from; /* of a copy */
    uint8_t *host;
};

/* A list of transfers on one buffer, and a host copy of what the buffer should hold. */
struct sequence {
    uint64_t state;
    uint64_t bytes;
    qmat_buffer *buffer;
    uint8_t *expected;
    qmat_list *list;
    struct transfer transfers[MAX_RANDOM_TRANSFERS + 2];
    size_t count;
};

static void fill_randomly(uint64_t *state, uint8_t *to, uint64_t bytes)
{
    for (uint64_t at = 0; at < bytes; at += sizeof(uint64_t))
        memcpy(to + at, &(uint64_t){random_next(state)}, MIN(sizeof(uint64_t), bytes - at));
}

static enum qmat_status add_transfer(struct sequence *sequence, struct transfer transfer)
{
    transfer.host = must_alloc(transfer.kind == COPY ? 0 : transfer.bytes, 1);
    sequence->transfers[sequence->count++] = transfer;
    if (transfer.kind == WRITE)
        return qmat_list_write(sequence->list, sequence->buffer, transfer.offset, transfer.host,
                               transfer.bytes);
    if (transfer.kind == READ)
        return qmat_list_read(sequence->list, sequence->buffer, transfer.offset, transfer.host,
                              transfer.bytes);
    return qmat_list_copy(sequence->list, sequence->buffer, transfer.offset, sequence->buffer,
                          transfer.from, transfer.bytes);
}

/* Of any alignment, and large enough that most overlap another. */
static struct transfer random_transfer(struct sequence *sequence)
{
    uint64_t *state = &sequence->state;
    uint64_t half = sequence->bytes / 2;
    struct transfer transfer = {.kind = (enum transfer_kind)(random_next(state) % TRANSFER_KINDS)};
    transfer.bytes = random_next(state) % (random_next(state) % 4 ? half : 8);
    uint64_t side = random_next(state) % 2;
    transfer.offset = side * half + random_next(state) % (half - transfer.bytes + 1);
    transfer.from = (1 - side) * half + random_next(state) % (half - transfer.bytes + 1);
    return transfer;
}

static void replay_on_host(struct check *check, struct sequence *sequence,
                           const struct transfer *transfer)
{
    uint8_t *at = sequence->expected + transfer->offset;
    if (transfer->kind != READ)
        memcpy(at, transfer->kind == WRITE ? transfer->host : sequence->expected + transfer->from,
               transfer->bytes);
    else if (memcmp(at, transfer->host, transfer->bytes) != 0)
        check_fail(check, "step %td, a read of %" PRIu64 " bytes at %" PRIu64 ", gave other bytes",
                   transfer - sequence->transfers + 1, transfer->bytes, transfer->offset);
}

static bool sequence_run(struct check *check, struct sequence *sequence)
{
    for (size_t i = 0; i < sequence->count; i++) {
        if (sequence->transfers[i].kind == WRITE)
            fill_randomly(&sequence->state, sequence->transfers[i].host,
                          sequence->transfers[i].bytes);
    }
    if (!check_run(check, sequence->list))
        return false;
    for (size_t i = 0; i < sequence->count; i++)
        replay_on_host(check, sequence, &sequence->transfers[i]);
    return true;
}

void check_transfers(struct check *check, uint64_t seed, uint64_t bytes, size_t count)
{
    struct sequence sequence = {.state = seed, .bytes = bytes, .expected = must_alloc(bytes, 1)};
    bool ok = check_ok(check, qmat_buffer_create(check->device, bytes, &sequence.buffer)) &&
              check_ok(check, qmat_list_create(check->device, &sequence.list)) &&
              check_ok(check, add_transfer(&sequence, (struct transfer){WRITE, .bytes = bytes}));
    for (size_t i = 0; ok && i < count; i++)
        ok = check_ok(check, add_transfer(&sequence, random_transfer(&sequence)));
    ok = ok && check_ok(check, add_transfer(&sequence, (struct transfer){READ, .bytes = bytes}));
    for (int run = 0; ok && run < RUNS; run++)
        ok = sequence_run(check, &sequence);

    qmat_list_destroy(sequence.list);
    qmat_buffer_destroy(sequence.buffer);
    for (size_t i = 0; i < sequence.count; i++)
        free(sequence.transfers[i].host);
    free(sequence.expected);
}
