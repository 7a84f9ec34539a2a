/* node_views ROUNDS TYPES OP... runs nodes on random views (permuted, padded, misaligned, repeated
 * and in place) on Vulkan and in the cpu plugin, and compares all memory afterwards. These views
 * are what the launchers' loop nests must get right. TYPES is "f32", or "all". */
#include "tests/support/fixture.h"
#include "tools/harness/generate.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SLOT_BYTES (UINT64_C(1) << 20) /* of memory, for each operand */
#define SLOTS 4                        /* the result, then the sources */

#define PICK(...) \
    ((const uint64_t[]){__VA_ARGS__})[below(sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))]

struct view_case {
    struct qmat_tensor tensor[SLOTS]; /* size 0 where there is none */
    union {
        struct qmat_scale_params scale;
        struct qmat_activation_params activation;
        struct qmat_norm_params norm;
        struct qmat_rope_params rope;
        struct qmat_softmax_params softmax;
    } params;
};

static uint64_t seed;
static bool all_types;
static uint8_t before[SLOTS][SLOT_BYTES], after[2][SLOTS][SLOT_BYTES];

static uint64_t below(uint64_t limit)
{
    return random_next(&seed) % limit;
}

static enum qmat_type float_type(void)
{
    return all_types ? PICK(QMAT_TYPE_F32, QMAT_TYPE_F16, QMAT_TYPE_BF16) : QMAT_TYPE_F32;
}

static enum qmat_type row_type(void)
{
    if (!all_types)
        return PICK(QMAT_TYPE_F32, QMAT_TYPE_F16, QMAT_TYPE_Q8_0);
    return below(2) ? float_type()
                    : PICK(QMAT_TYPE_Q8_0, QMAT_TYPE_Q4_0, QMAT_TYPE_Q4_1, QMAT_TYPE_Q5_0,
                           QMAT_TYPE_Q5_1, QMAT_TYPE_IQ4_NL);
}

static bool is_quantized(enum qmat_type type)
{
    return qmat_type_get(type) && qmat_type_get(type)->block_weights > 1;
}

/* Fills a slot with values from -4 to 4, with blocks, or with indices from -1 to 8. */
static void fill(size_t slot, enum qmat_type type, uint64_t bytes)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    const uint64_t size = info ? info->block_bytes : type == QMAT_TYPE_I64 ? 8 : 4;
    for (uint64_t at = 0; at < bytes; at += is_quantized(type) ? 2 : size) {
        const float value = (float) random_between(&seed, -4, 4);
        const int64_t index = (int64_t) below(10) - 1;
        /* Any two bytes of a block may be its scale, so all are a half of a moderate size. */
        const uint16_t half = (uint16_t) ((random_next(&seed) & 0x8fff) | 0x3000);
        if (type == QMAT_TYPE_F32)
            memcpy(&before[slot][at], &value, sizeof value);
        else if (type == QMAT_TYPE_BF16)
            memcpy(&before[slot][at], (const uint8_t *) &value + 2, 2);
        else if (info)
            memcpy(&before[slot][at], &half, sizeof half);
        else
            memcpy(&before[slot][at], &index, size);
    }
}

/* A view with its dimensions from `first` on in any order, with gaps or without. */
static struct qmat_tensor view(size_t slot, enum qmat_type type, const uint64_t *shape,
                               size_t first)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    const uint64_t size = info ? info->block_bytes : type == QMAT_TYPE_I64 ? 8 : 4;
    const uint64_t unit = is_quantized(type) ? 2 : size, gap = unit * PICK(0, 0, 8, 1);
    struct qmat_tensor tensor = {
        .size = sizeof tensor, .offset = slot * SLOT_BYTES + gap, .type = type, .dims = 4};
    size_t order[] = {0, 1, 2, 3};
    for (size_t i = below(2) ? first : 4; i < 4; i++) {
        const size_t other = i + below(4 - i), dim = order[other];
        order[other] = order[i];
        order[i] = dim;
    }
    uint64_t stride = size;
    for (size_t i = 0; i < 4; i++) {
        const size_t dim = order[i];
        tensor.shape[dim] = shape[dim];
        tensor.stride[dim] = stride;
        stride =
            stride * (shape[dim] / (dim == 0 && info ? info->block_weights : 1)) + gap * below(2);
    }
    if (stride + gap > SLOT_BYTES)
        tap_bail_out("a view outgrew its slot");
    fill(slot, type, stride + gap);
    return tensor;
}

/* A view that repeats over `shape` from dimension `whole` on. */
static struct qmat_tensor repeated(size_t slot, enum qmat_type type, const uint64_t *shape,
                                   size_t whole)
{
    uint64_t own[4];
    for (size_t i = 0; i < 4; i++) {
        const uint64_t part = PICK(1, 2, 3, shape[i]);
        own[i] = i >= whole && shape[i] % part == 0 ? part : shape[i];
    }
    return view(slot, type, own, whole > 0);
}

static void set_up_copy(struct view_case *test, uint64_t *shape)
{
    enum qmat_type types[] = {row_type(), row_type()};
    if (below(8) == 0)
        types[0] = types[1] = PICK(QMAT_TYPE_I32, QMAT_TYPE_I64);
    const bool blocks = is_quantized(types[0]) || is_quantized(types[1]);
    shape[0] = blocks ? PICK(32, 64, 96) : PICK(1, 6, 16, 35);
    shape[1] = PICK(1, 3, 8, 40);
    test->tensor[1] = view(1, types[1], shape, blocks);
    const uint64_t shapes[][4] = {{shape[0], shape[1], shape[2], shape[3]},
                                  {shape[0] * shape[1], shape[2], shape[3], 1},
                                  {shape[0], shape[3], shape[1], shape[2]}};
    test->tensor[0] = view(0, types[0], shapes[below(3)], blocks);
}

static void set_up_rows(struct view_case *test, uint64_t *shape, bool gathers)
{
    const enum qmat_type type = row_type();
    shape[0] = is_quantized(type) ? PICK(32, 96) : PICK(1, 6, 16, 35);
    const uint64_t table[] = {shape[0], 8, shape[2], shape[3]};
    const uint64_t indices[] = {shape[1], shape[2], shape[3], 1};
    const enum qmat_type index_type = all_types && below(2) ? QMAT_TYPE_I32 : QMAT_TYPE_I64;
    test->tensor[gathers] = view(gathers, type, table, 1);
    test->tensor[!gathers] = view(!gathers, float_type(), shape, 1);
    const struct qmat_tensor *index = &test->tensor[2];
    test->tensor[2] =
        gathers ? view(2, index_type, indices, 0) : repeated(2, index_type, indices, 1);
    /* set_rows must not name a row twice. */
    for (uint64_t row = 0; !gathers && row < index->shape[1] * index->shape[2]; row++) {
        uint8_t *at = &before[2][index->offset % SLOT_BYTES] +
                      row % index->shape[1] * index->stride[1] +
                      row / index->shape[1] * index->stride[2];
        for (uint64_t i = 0, start = below(10); i < shape[1]; i++)
            memcpy(at + i * index->stride[0], &(int64_t){(int64_t) ((start + 3 * i) % 10) - 1},
                   index->stride[0]);
    }
}

static void set_up_rope(struct view_case *test, const uint64_t *shape)
{
    const uint32_t dims = (uint32_t) PICK(shape[0] / 2, shape[0] / 4) * 2;
    test->params.rope = *QMAT_PARAMS(
        qmat_rope_params, .layout = below(2), .dims = dims, .base = (float) PICK(2, 10000, 500000),
        .magnitude = 1.25F, .frequency_scale = below(2) ? 1 : 0.3F, .yarn_mix = below(2) ? 0 : 0.9F,
        .yarn_low = 0.7F, .yarn_high = (float) PICK(0, 2, 21));
    test->tensor[2] = view(2, QMAT_TYPE_I32, (uint64_t[]){shape[2], 1, 1, 1}, 1);
    for (size_t at = 0; at < 1024; at += sizeof(float)) {
        memcpy(&before[2][at], &(int32_t){(int32_t) below(1 << 25) - (1 << 24)}, sizeof(int32_t));
        memcpy(&before[3][at], &(float){(float) random_between(&seed, 1, 8)}, sizeof(float));
    }
    if (below(2))
        test->tensor[3] = *TENSOR(NULL, 3 * SLOT_BYTES, F32, dims / 2);
}

static void set_up(struct view_case *test, enum qmat_opcode opcode)
{
    uint64_t shape[] = {PICK(6, 16, 35, 128), PICK(1, 4, 6), PICK(1, 3, 6), PICK(1, 2)};
    if (opcode == QMAT_NODE_COPY) {
        set_up_copy(test, shape);
        return;
    }
    if (opcode <= QMAT_NODE_SET_ROWS) {
        set_up_rows(test, shape, opcode == QMAT_NODE_GET_ROWS);
        return;
    }
    if (below(4) == 0 && opcode == QMAT_NODE_ROPE)
        memcpy(shape, (uint64_t[]){128, 12, 24, 1}, sizeof shape);
    else if (below(4) == 0 && opcode != QMAT_NODE_ROPE)
        memcpy(shape, (uint64_t[]){PICK(1000, 4096, 20001), 2, 3, 1}, sizeof shape);
    const bool binary = opcode == QMAT_NODE_ADD || opcode == QMAT_NODE_MUL;
    test->tensor[1] = view(1, float_type(), shape, !binary);
    test->tensor[0] = below(3) ? view(0, float_type(), shape, !binary) : test->tensor[1];
    if (binary) {
        test->tensor[2] = repeated(2, float_type(), shape, 0);
    } else if (opcode == QMAT_NODE_SCALE) {
        test->params.scale = *QMAT_PARAMS(qmat_scale_params, .scale = 0.3F, .bias = -1);
    } else if (opcode == QMAT_NODE_ACTIVATION || opcode == QMAT_NODE_GLU) {
        test->params.activation = *QMAT_PARAMS(qmat_activation_params, .function = 1 + below(7));
        if (opcode == QMAT_NODE_GLU)
            test->tensor[2] = view(2, float_type(), shape, 1);
    } else if (opcode == QMAT_NODE_ROPE) {
        set_up_rope(test, shape);
    } else if (opcode == QMAT_NODE_SOFTMAX) {
        test->params.softmax =
            *QMAT_PARAMS(qmat_softmax_params, .scale = 0.7F, .max_bias = (float) PICK(0, 8),
                         .soft_cap = all_types ? (float) PICK(0, 2) : 0);
        test->tensor[2] = repeated(2, float_type(), shape, 2);
        if (!all_types || below(2))
            test->tensor[3] = view(3, QMAT_TYPE_F32, (uint64_t[]){shape[2], 1, 1, 1}, 1);
    } else {
        test->params.norm = *QMAT_PARAMS(qmat_norm_params, .epsilon = 0.125F);
        for (size_t i = 2; i < SLOTS; i++)
            if (!all_types || below(3))
                test->tensor[i] = repeated(i, float_type(), shape, 1);
    }
}

static void run(qmat_device *device, enum qmat_opcode opcode, struct view_case *test, void *memory)
{
    qmat_buffer *buffer = new_buffer(device, before, sizeof before);
    struct qmat_node node = {.size = sizeof node, .opcode = opcode, .dst = test->tensor};
    node.params = test->params.scale.size ? &test->params : NULL;
    for (size_t i = 0; i < SLOTS; i++) {
        test->tensor[i].buffer = buffer;
        if (i > 0 && test->tensor[i].size)
            node.src[i - 1] = &test->tensor[i];
    }
    qmat_list *list;
    MUST(qmat_list_create(device, &list));
    MUST(qmat_list_node(list, &node));
    MUST(qmat_list_submit(list));
    MUST(qmat_list_wait(list, QMAT_FOREVER));
    MUST(qmat_buffer_read(buffer, 0, memory, sizeof before));
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
}

/* Copies are exact, but for the sign of a zero. Other results are within 1e-5, here taken for each
 * element and with terms of up to 1; those in 16 bits may also round the other way. */
static bool agrees(enum qmat_opcode opcode, enum qmat_type type)
{
    const uint8_t *a = after[0][0], *b = after[1][0];
    if (is_quantized(type) || !qmat_type_get(type))
        return memcmp(a, b, sizeof before) == 0;
    const uint64_t size = qmat_type_get(type)->block_bytes;
    const double step = type == QMAT_TYPE_F16 ? 0x1p-10 : type == QMAT_TYPE_BF16 ? 0x1p-7 : 0;
    const double terms = opcode == QMAT_NODE_SOFTMAX ? (type == QMAT_TYPE_F16 ? 0x1p-7 : 0) : 1;
    for (uint64_t at = 0; at < sizeof before; at += size) {
        if (memcmp(a + at, b + at, size) == 0)
            continue;
        float x, y;
        MUST(qmat_decode(type, a + at, 1, &x));
        MUST(qmat_decode(type, b + at, 1, &y));
        const double bound = (1e-5 + step) * fabsf(y) + 1e-5 * terms;
        if (!(fabsf(x - y) <= (opcode <= QMAT_NODE_SET_ROWS ? 0 : bound))) {
            printf("# at byte %" PRIu64 ": %.9g, not %.9g\n", at, x, y);
            return false;
        }
    }
    return true;
}

static void describe(const struct view_case *test)
{
    for (const struct qmat_tensor *t = test->tensor; t < test->tensor + SLOTS; t++) {
        printf("# type %d at %" PRIu64 ", length:stride", (int) t->type, t->offset);
        for (size_t i = 0; i < t->dims; i++)
            printf(" %" PRIu64 ":%" PRIu64, t->shape[i], t->stride[i]);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    all_types = strcmp(argv[2], "all") == 0;
    struct fixture *vulkan = fixture_vulkan(getenv("QMAT_SETTINGS")), *cpu = fixture_cpu("");
    for (char **name = argv + 3; *name; name++) {
        enum qmat_opcode opcode = QMAT_NODE_COPY;
        while (qmat_opcode_name(opcode) && strcmp(qmat_opcode_name(opcode), *name) != 0)
            opcode++;
        seed = opcode;
        bool passed = true;
        for (long rounds = strtol(argv[1], NULL, 10); rounds > 0 && passed; rounds--) {
            struct view_case test;
            memset(&test, 0, sizeof test);
            set_up(&test, opcode);
            run(vulkan->device, opcode, &test, after[0]);
            run(cpu->device, opcode, &test, after[1]);
            passed = agrees(opcode, test.tensor[0].type);
            if (!passed)
                describe(&test);
        }
        tap_ok(passed, "%s", *name);
    }
    fixture_free(vulkan);
    fixture_free(cpu);
    return tap_done();
}
