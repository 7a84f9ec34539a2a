/* The small nodes that an implementation must get right before it first serves. The core has no
 * reference to compare with. So the inputs come from a fixed seed, and the table holds a
 * fingerprint of each right result: its norm, and its dot products with a few vectors of random
 * signs. An error shifts each of those by about its own norm. The table is from float64, and the
 * tests hold the cpu plugin both to it and to their own reference. */
#include "core/common/parallel.h"
#include "core/list/list.h"
#include "core/tuning/tuning.h"
#include "select.h"
#include "verdict.h"

#include <stdlib.h>

#define PROJECTIONS 4
#define TOLERANCE 1e-2
#define SLOT_BYTES (UINT64_C(64) << 10) /* of the buffer, for each operand */
#define SLOTS 9                         /* the result, the sources, and last the second result */
#define DST2 (SLOTS - 1)

struct known_node {
    enum qmat_opcode opcode;
    struct {
        enum qmat_type type;
        uint64_t shape[QMAT_MAX_DIMS];
    } operand[SLOTS];
    const void *params;
    double squared_norm, projection[PROJECTIONS];
};

/* clang-format off */
#define F32(a, b, c) {QMAT_TYPE_F32, {a, b, c, 1}}
#define F16(a, b, c) {QMAT_TYPE_F16, {a, b, c, 1}}
#define I32(a) {QMAT_TYPE_I32, {a, 1, 1, 1}}
#define I64(a) {QMAT_TYPE_I64, {a, 1, 1, 1}}
#define ROWS F32(576, 3, 1)
#define ROW F32(576, 1, 1)
#define RECURRENCE(decays) {F32(32, 2, 3), F32(32, 2, 3), F32(128, 1, 3), F32(128, 1, 3), F32(1, 2, 3), decays, \
                            F32(128, 32, 2), [DST2] = F32(128, 32, 2)}

static const struct qmat_scale_params scale = {sizeof scale, 3, 0.5F};
static const struct qmat_activation_params gelu = {sizeof gelu, .function = QMAT_ACTIVATION_GELU};
static const struct qmat_activation_params silu = {sizeof silu, .function = QMAT_ACTIVATION_SILU};
static const struct qmat_norm_params norm = {sizeof norm, 0.25F};
static const struct qmat_rope_params rope = {sizeof rope, QMAT_ROPE_NEOX, 64, 1e4F, 1, .magnitude = 1};
static const struct qmat_rope_params norm_rope = {sizeof rope, QMAT_ROPE_NEOX, 64, 1e4F, 1, 1, .epsilon = 0.25};
static const struct qmat_softmax_params softmax = {sizeof softmax, 0.5F, 0, 0};
static const struct qmat_reduce_params sum = {sizeof sum, QMAT_REDUCE_SUM};
static const struct qmat_router_params router = {sizeof router, QMAT_GATING_SOFTMAX, true, 0, 0, 64};

static const struct known_node known_nodes[] = {
    {QMAT_NODE_COPY, {F16(576, 3, 1), ROWS}, NULL,
     1726.96, {-67.0908, -15.6436, -51.7646, -54.3408}},
    {QMAT_NODE_GET_ROWS, {ROWS, F32(576, 8, 1), I32(3)}, NULL,
     1735.09, {31.4326, 64.4053, 61.7256, -3.66113}},
    {QMAT_NODE_SET_ROWS, {F16(576, 8, 1), ROWS, I64(3)}, NULL,
     4683.57, {-46.5488, -104.887, -49.2695, 59.4434}},
    {QMAT_NODE_ADD, {ROWS, ROWS, ROWS}, NULL,
     3492.13, {-68.8145, 60.3652, -75.4316, 14.5645}},
    {QMAT_NODE_MUL, {ROWS, ROWS, ROW}, NULL,
     1757.62, {-74.7693, -64.751, -61.3151, 5.27733}},
    {QMAT_NODE_SCALE, {ROWS, ROWS}, &scale,
     16014.6, {-189.272, -71.9307, -155.294, -183.022}},
    {QMAT_NODE_ACTIVATION, {ROWS, ROWS}, &gelu,
     725.14, {-19.5324, -15.4689, -31.9455, -55.1009}},
    {QMAT_NODE_GLU, {ROWS, ROWS, ROWS}, &silu,
     574.529, {9.98942, 14.8042, 9.75636, 42.3237}},
    {QMAT_NODE_RMS_NORM, {ROWS, ROWS, ROW}, &norm,
     1406.1, {-66.9379, -57.7066, -54.077, 4.62218}},
    {QMAT_NODE_LAYER_NORM, {ROWS, ROWS, ROW, ROW}, &norm,
     3362.88, {-16.0081, -29.0038, -50.9334, 19.996}},
    {QMAT_NODE_ROPE, {F32(64, 4, 3), F32(64, 4, 3), I32(3)}, &rope,
     783.459, {-23.073, -52.1812, -24.5155, -44.7182}},
    {QMAT_NODE_SOFTMAX, {F32(256, 3, 2), F32(256, 3, 2), F32(256, 3, 1)}, &softmax,
     0.0581083, {-0.0258631, -0.17785, -0.0365188, -0.353713}},
    /* One query reaches the kernels for decoding, and 35 those for prompts. */
    {QMAT_NODE_ATTENTION, {F32(64, 1, 4), F32(64, 1, 4), F16(64, 256, 2), F16(64, 256, 2), F16(256, 1, 1)}, &softmax,
     69.9397, {19.6744, 0.501651, -14.6708, -1.41201}},
    {QMAT_NODE_ATTENTION, {F32(64, 35, 4), F32(64, 35, 4), F16(64, 256, 2), F16(64, 256, 2), F16(256, 35, 1)}, &softmax,
     3250.18, {44.4791, 23.9192, -74.6334, -6.96342}},
    {QMAT_NODE_SUB, {ROWS, ROWS, ROWS}, NULL,
     3518.93, {-65.3672, -91.6523, -28.0977, -123.246}},
    {QMAT_NODE_DIV, {ROWS, ROWS, ROW}, NULL,
     5922.84, {-120.874, -103.448, -3.43015, 23.274}},
    {QMAT_NODE_ADD_ID, {ROWS, ROWS, F32(576, 8, 1), I32(3)}, NULL,
     3649.39, {-105.687, -45.8838, -15.71, 3.27637}},
    {QMAT_NODE_L2_NORM, {ROWS, ROWS}, &norm,
     3, {-2.82547, -0.640731, -2.15481, -2.2534}},
    {QMAT_NODE_REDUCE, {F32(1, 35, 1), F32(8, 35, 1)}, &sum,
     306.931, {-13.2637, -18.4043, -30.3984, -7.76367}},
    {QMAT_NODE_TOP_K, {{QMAT_TYPE_I32, {8, 3, 1, 1}}, F32(128, 3, 1)}, NULL,
     125323, {79, -123, -917, 93}},
    /* Its scale makes the weights count about as much as the ids. */
    {QMAT_NODE_ROUTER, {F32(8, 3, 1), F32(16, 3, 1), [DST2] = {QMAT_TYPE_I32, {8, 3, 1, 1}}}, &router,
     3614.63, {-18.1493, -94.0382, -85.2173, 20.0853}},
    {QMAT_NODE_SSM_CONV, {F32(72, 35, 1), F32(38, 72, 1), F32(4, 72, 1)}, NULL,
     11170.9, {90.2026, -24.0337, -38.0804, 33.3097}},
    {QMAT_NODE_SSM_SCAN, RECURRENCE(F32(1, 2, 1)), NULL,
     1.51269e+06, {-787.661, -1846.09, 311.275, -589.983}},
    {QMAT_NODE_GATED_DELTA_NET, RECURRENCE(F32(1, 2, 3)), NULL,
     1.73945e+11, {-12210.3, 255245, 272121, 39235.2}},
    {QMAT_NODE_WEIGHTED_SUM, {ROWS, F32(576, 8, 3), F32(8, 3, 1), ROWS}, NULL,
     13023.2, {-49.7929, 30.4812, -155.462, -69.232}},
    {QMAT_NODE_NORM_ROPE, {F16(64, 4, 8), F32(64, 4, 3), I32(3), [4] = F32(64, 1, 1), I64(3)}, &norm_rope,
     1840.02, {-46.4915, -18.5662, -89.7281, -4.81564}},
};
/* clang-format on */

struct run {
    const struct known_node *known;
    qmat_buffer *buffer;
    qmat_list *list;
    uint64_t elements[SLOTS];
    uint8_t bytes[SLOTS][SLOT_BYTES];
    float result[SLOT_BYTES]; /* the elements of both results */
};

/* Floats have either sign and a magnitude from 1/4 to 2. Indices are 7, 4, 1. */
static void fill(enum qmat_type type, uint64_t count, uint32_t *seed, uint8_t *bytes)
{
    for (uint64_t i = 0; i < count; i++) {
        const unsigned sign = random_byte(seed) >> 7;
        const uint16_t half = (uint16_t) (sign << 15 | (0x3400 + 12 * random_byte(seed)));
        const int64_t index = 7 - 3 * (int64_t) i;
        if (type == QMAT_TYPE_F16) {
            memcpy(bytes + i * sizeof half, &half, sizeof half);
        } else if (type == QMAT_TYPE_F32) {
            float value;
            (void) qmat_decode(QMAT_TYPE_F16, &half, 1, &value);
            memcpy(bytes + i * sizeof value, &value, sizeof value);
        } else if (type == QMAT_TYPE_I32) {
            memcpy(bytes + i * sizeof(int32_t), &(int32_t){(int32_t) index}, sizeof(int32_t));
        } else {
            memcpy(bytes + i * sizeof index, &index, sizeof index);
        }
    }
}

static enum qmat_status read_result(struct run *run, size_t slot, float *values)
{
    const enum qmat_type type = run->known->operand[slot].type;
    TRY(qmat_buffer_read(run->buffer, slot * SLOT_BYTES, run->bytes[slot], SLOT_BYTES));
    if (type != QMAT_TYPE_I32)
        return qmat_decode(type, run->bytes[slot], run->elements[slot], values);
    for (uint64_t i = 0; i < run->elements[slot]; i++) {
        int32_t index;
        memcpy(&index, run->bytes[slot] + i * sizeof index, sizeof index);
        values[i] = (float) index;
    }
    return QMAT_OK;
}

/* If not, qmat_last_error() says how. */
static bool matches_fingerprint(const struct run *run)
{
    const struct known_node *known = run->known;
    double projection[PROJECTIONS] = {0}, squares = 0;
    uint32_t seed = 2;
    for (uint64_t i = 0; i < run->elements[0] + run->elements[DST2]; i++) {
        squares += (double) run->result[i] * run->result[i];
        for (size_t p = 0; p < PROJECTIONS; p++)
            projection[p] += random_byte(&seed) >> 7 ? -run->result[i] : run->result[i];
    }
    for (size_t p = 0; p < PROJECTIONS; p++) {
        const double error = projection[p] - known->projection[p];
        if (error * error <= TOLERANCE * TOLERANCE * known->squared_norm)
            continue;
        const uint64_t *shape = known->operand[0].shape;
        qmat_fail(QMAT_OK,
                  "the result was wrong: with the shape [%" PRIu64 ", %" PRIu64 ", %" PRIu64
                  "], its sum with random signs is %.6g, not %.6g, and its sum of squares is %.6g, "
                  "against %.6g",
                  shape[0], shape[1], shape[2], projection[p], known->projection[p], squares,
                  known->squared_norm);
        return false;
    }
    return true;
}

/* A node that the implementation declines is not its to get right. */
static enum qmat_status compute(qmat_device *device, const struct node_offer *offer,
                                struct run *run, bool *right)
{
    const struct known_node *known = run->known;
    struct qmat_operand operand[SLOTS];
    struct qmat_node_op op = {
        .size = sizeof op, .opcode = known->opcode, .dst = operand, .params = known->params};
    TRY(qmat_buffer_create(device, sizeof run->bytes, &run->buffer));
    uint32_t seed = 1;
    for (size_t i = 0; i < SLOTS; i++) {
        const uint64_t *shape = known->operand[i].shape;
        if (!shape[0])
            continue;
        const struct qmat_tensor *tensor = QMAT_PARAMS(
            qmat_tensor, .buffer = run->buffer, .offset = i * SLOT_BYTES,
            .type = known->operand[i].type, .dims = 3, .shape = {shape[0], shape[1], shape[2]});
        TRY(qmat_import_tensor("an operand", device, tensor, TENSOR_ANY_TYPE, &operand[i],
                               &(struct access){0}));
        run->elements[i] = shape[0] * shape[1] * shape[2];
        fill(tensor->type, run->elements[i], &seed, run->bytes[i]);
        if (i == DST2)
            op.dst2 = &operand[i];
        else if (i > 0)
            op.src[i - 1] = &operand[i];
    }
    if (offer->impl.accepts(&offer->impl, device->handle, &op) != QMAT_OK)
        return QMAT_OK;

    TRY(qmat_buffer_write(run->buffer, 0, run->bytes, sizeof run->bytes));
    TRY(qmat_list_create(device, &run->list));
    op.steering = &(struct qmat_steering){0}; /* its verdict holds whatever is tuned */
    TRY(qmat_list_record_node(run->list, offer, &op, 0, NULL, 0));
    TRY(qmat_list_submit(run->list));
    TRY(qmat_list_wait(run->list, QMAT_FOREVER));
    TRY(read_result(run, 0, run->result));
    if (op.dst2)
        TRY(read_result(run, DST2, run->result + run->elements[0]));
    *right = matches_fingerprint(run);
    return QMAT_OK;
}

struct check {
    qmat_device *device;
    const struct node_offer *offer;
    const struct known_node *first; /* of the opcode's, which are adjacent */
    atomic_bool wrong;
};

static enum qmat_status run_known(void *data, size_t index)
{
    struct check *check = data;
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return NO_MEMORY();
    run->known = &check->first[index];
    bool right = true;
    const enum qmat_status status = compute(check->device, check->offer, run, &right);
    qmat_list_destroy(run->list);
    qmat_buffer_destroy(run->buffer);
    free(run);
    if (!right)
        check->wrong = true;
    return right ? status : QMAT_FAILED;
}

static enum qmat_status compute_verdict(qmat_device *device, const struct node_offer *offer,
                                        bool *right)
{
    struct check check = {.device = device, .offer = offer};
    size_t count = 0;
    for (size_t i = COUNT(known_nodes); i-- > 0;)
        if (known_nodes[i].opcode == offer->impl.opcode)
            check.first = &known_nodes[i], count++;
    /* In parallel, since nearly all of the time goes into compiling kernels. */
    const enum qmat_status status = count ? parallel_for(count, count, run_known, &check) : QMAT_OK;
    *right = !check.wrong;
    return check.wrong ? QMAT_OK : status;
}

/* Sets `verified` or `failure`. Only trouble that is not the implementation's is an error. */
enum qmat_status qmat_verify_node(qmat_device *device, struct node_offer *offer)
{
    /* A tuner checks its own candidates, and must see the settings of no other op. */
    if (qmat_tuning_is_watched(device))
        return QMAT_OK;
    const int64_t identity[] = {offer->impl.opcode, offer->impl.rank};
    const uint64_t key =
        qmat_verdict_key(device, offer->plugin, offer->impl.kernels, identity, sizeof identity);
    bool right = true;
    enum qmat_status status = QMAT_OK;
    if (device->known_answers && !qmat_verdict_load(device, key, &right)) {
        /* Other threads compile their kernels meanwhile, and may run this check too. */
        pthread_mutex_unlock(&device->verdicts);
        status = compute_verdict(device, offer, &right);
        pthread_mutex_lock(&device->verdicts);
        if (status == QMAT_NO_MEMORY || status == QMAT_DEVICE_LOST)
            return status;
        if (status == QMAT_OK)
            qmat_verdict_store(device, key, right);
    }
    if (offer->verified || offer->failure[0])
        return QMAT_OK;
    offer->verified = status == QMAT_OK && right;
    if (!offer->verified)
        qmat_set_aside(device, offer->plugin, "--op", qmat_opcode_name(offer->impl.opcode),
                       offer->failure);
    return QMAT_OK;
}
