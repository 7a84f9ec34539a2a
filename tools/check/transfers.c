/* Copies in a list, from, to and within the device: their bytes, and their order. */
#include "check.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MOVES 60
#define RUNS 2 /* the second shows whether the list reads the host's memory anew */

enum move_kind {
    WRITE,
    READ,
    COPY,
    MOVE_KINDS
};

struct move {
    enum move_kind kind;
    uint64_t offset, bytes;
    uint64_t from; /* of a copy */
    uint8_t *host;
};

/* Moves on one buffer, and what that should hold. */
struct script {
    uint64_t state;
    uint64_t bytes;
    qmat_buffer *buffer;
    uint8_t *model;
    qmat_list *list;
    struct move moves[MOVES];
    size_t count;
};

static void fill_randomly(uint64_t *state, uint8_t *to, uint64_t bytes)
{
    for (uint64_t at = 0; at < bytes; at += sizeof(uint64_t))
        memcpy(to + at, &(uint64_t){random_next(state)}, MIN(sizeof(uint64_t), bytes - at));
}

static enum qmat_status add_move(struct script *script, struct move move)
{
    move.host = must_alloc(move.kind == COPY ? 0 : move.bytes, 1);
    script->moves[script->count++] = move;
    if (move.kind == WRITE)
        return qmat_list_write(script->list, script->buffer, move.offset, move.host, move.bytes);
    if (move.kind == READ)
        return qmat_list_read(script->list, script->buffer, move.offset, move.host, move.bytes);
    return qmat_list_copy(script->list, script->buffer, move.offset, script->buffer, move.from,
                          move.bytes);
}

/* Of any alignment, and large enough for most to meet another. */
static struct move any_move(struct script *script)
{
    uint64_t *state = &script->state;
    uint64_t half = script->bytes / 2;
    struct move move = {.kind = (enum move_kind)(random_next(state) % MOVE_KINDS)};
    move.bytes = random_next(state) % (random_next(state) % 4 ? half : 8);
    uint64_t side = random_next(state) % 2;
    move.offset = side * half + random_next(state) % (half - move.bytes + 1);
    move.from = (1 - side) * half + random_next(state) % (half - move.bytes + 1);
    return move;
}

static void follow_in_model(struct check *check, struct script *script, const struct move *move)
{
    uint8_t *at = script->model + move->offset;
    if (move->kind != READ)
        memcpy(at, move->kind == WRITE ? move->host : script->model + move->from, move->bytes);
    else if (memcmp(at, move->host, move->bytes) != 0)
        check_fault(check, "step %td, a read of %" PRIu64 " bytes at %" PRIu64 ", gave other bytes",
                    move - script->moves + 1, move->bytes, move->offset);
}

static bool script_run(struct check *check, struct script *script)
{
    for (size_t i = 0; i < script->count; i++) {
        if (script->moves[i].kind == WRITE)
            fill_randomly(&script->state, script->moves[i].host, script->moves[i].bytes);
    }
    if (!check_run(check, script->list))
        return false;
    for (size_t i = 0; i < script->count; i++)
        follow_in_model(check, script, &script->moves[i]);
    return true;
}

/* The whole buffer is written first and read last, with `moves` random ones between. */
static void check_script(struct check *check, uint64_t seed, uint64_t bytes, size_t moves)
{
    struct script script = {.state = seed, .bytes = bytes, .model = must_alloc(bytes, 1)};
    check_note_server(check, QMAT_OP_MUL_MAT);
    bool ok = check_ok(check, qmat_buffer_create(check->device, bytes, &script.buffer)) &&
              check_ok(check, qmat_list_create(check->device, &script.list)) &&
              check_ok(check, add_move(&script, (struct move){WRITE, .bytes = bytes}));
    for (size_t i = 0; ok && i < moves; i++)
        ok = check_ok(check, add_move(&script, any_move(&script)));
    ok = ok && check_ok(check, add_move(&script, (struct move){READ, .bytes = bytes}));
    for (int run = 0; ok && run < RUNS; run++)
        ok = script_run(check, &script);

    qmat_list_destroy(script.list);
    qmat_buffer_destroy(script.buffer);
    for (size_t i = 0; i < script.count; i++)
        free(script.moves[i].host);
    free(script.model);
}

static void any_order(struct check *check, uint64_t seed)
{
    check_script(check, seed, 100003, MOVES - 2);
}

/* More than a runtime is likely to stage at once. */
static void many_bytes(struct check *check, const struct trial *trial)
{
    (void) trial;
    check_script(check, 0, (40 << 20) + 3, 0);
}

/* Two products go through one x and one y, so each copy must wait for an op and each op for a
 * copy. */
struct relay {
    struct problem problems[2];
    float *results[2];
    qmat_weights *weights;
    struct placed x, y;
    qmat_list *list;
};

static uint64_t dense_bytes(const uint64_t shape[QMAT_MAX_DIMS])
{
    return shape[0] * shape_rows(shape) * sizeof(float);
}

static bool relay_record(struct check *check, struct relay *relay, enum qmat_precision precision)
{
    const struct problem *first = &relay->problems[0];
    const struct placement at = {.offset = 1};
    const struct qmat_tensor *x = &relay->x.tensor;
    const struct qmat_tensor *y = &relay->y.tensor;
    relay->weights = check_upload(check, first->w, QMAT_OP_MUL_MAT, precision);
    bool ok = relay->weights && check_ok(check, qmat_list_create(check->device, &relay->list)) &&
              check_ok(check, placed_create(check->device, QMAT_TYPE_F32, first->x_shape, at, NULL,
                                            &relay->x)) &&
              check_ok(check, placed_create(check->device, QMAT_TYPE_F32, first->y_shape, at, NULL,
                                            &relay->y));
    for (size_t i = 0; ok && i < COUNT_OF(relay->problems); i++)
        ok = check_ok(check, qmat_list_write(relay->list, x->buffer, x->offset,
                                             relay->problems[i].x, dense_bytes(x->shape))) &&
             check_ok(check,
                      qmat_list_mul_mat(relay->list,
                                        QMAT_PARAMS(qmat_mul_mat, .weights = relay->weights, .x = x,
                                                    .y = y, .precision = precision))) &&
             check_ok(check, qmat_list_read(relay->list, y->buffer, y->offset, relay->results[i],
                                            dense_bytes(y->shape)));
    return ok;
}

static void check_relay(struct check *check, const struct matrices *w, uint64_t n,
                        enum qmat_precision precision)
{
    struct relay relay = {0};
    for (size_t i = 0; i < COUNT_OF(relay.problems); i++) {
        relay.problems[i] = problem_mul_mat(w, n, 1, 1, i);
        relay.results[i] = must_alloc(dense_bytes(relay.problems[i].y_shape), 1);
    }
    bool ran = relay_record(check, &relay, precision) && check_run(check, relay.list);
    qmat_list_destroy(relay.list);
    for (size_t i = 0; i < COUNT_OF(relay.problems); i++) {
        if (ran)
            trial_judge_step(check, &relay.problems[i], precision, relay.results[i], i + 1);
        free(relay.results[i]);
        problem_free(&relay.problems[i]);
    }
    placed_free(&relay.x);
    placed_free(&relay.y);
    qmat_weights_destroy(relay.weights);
}

static void around_ops(struct check *check, const struct trial *trial)
{
    trial_each_square(check, trial, check_relay);
}

const struct check_case transfer_cases[] = {
    {"any-order", ONE_FLOAT, .round = any_order},
    {"many-bytes", ONE_FLOAT, .run = many_bytes},
    {"around-ops", TWO_TYPES, .run = around_ops, .trial = {.k = {256}, .n = {1, 33}}},
    {0},
};
