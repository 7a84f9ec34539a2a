/* Pinned buffers, free memory, and weights in a host's buffer. With the argument "vulkan", on that
 * runtime; otherwise on a fake with a packing of its own. */
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>

enum {
    BYTES = 4096,
    M = 70,
    K = 256,
    GUARD = 0x5a,
};

static void test_pinned(qmat_device *device)
{
    qmat_buffer *pinned, *on_device = new_buffer(device, NULL, BYTES);
    qmat_list *list;
    void *data;
    MUST(qmat_buffer_create_pinned(device, UINT64_C(2) * BYTES, &pinned, &data));
    MUST(qmat_list_create(device, &list));
    MUST(qmat_list_copy(list, on_device, 0, pinned, 0, BYTES));
    MUST(qmat_list_copy(list, pinned, BYTES, on_device, 0, BYTES));
    uint8_t *bytes = data;
    for (size_t run = 0; run < 2; run++) {
        for (size_t i = 0; i < BYTES; i++)
            bytes[i] = (uint8_t) (i * 7 + run);
        MUST(qmat_list_submit(list));
        MUST(qmat_list_wait(list, QMAT_FOREVER));
        tap_ok(same_bits(bytes, bytes + BYTES, BYTES), "each run copies what pinned memory holds");
    }
    MUST(qmat_list_reset(list));
    tap_fails(qmat_buffer_write(pinned, 0, "x", 1), QMAT_INVALID, "pinned", "it is not written to");
    tap_fails(qmat_list_read(list, pinned, 0, data, 1), QMAT_INVALID, "pinned", "nor read from");
    tap_fails(qmat_list_node(list, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_COPY,
                                               .src = {TENSOR(pinned, 0, F32, 4)},
                                               .dst = TENSOR(on_device, 0, F32, 4))),
              QMAT_INVALID, "pinned", "nor taken by an op");
    qmat_list_destroy(list);
    qmat_buffer_destroy(pinned);
    qmat_buffer_destroy(on_device);
}

/* A driver's own figure also moves with other processes. */
static void test_free_memory(qmat_device *device, bool counted_by_core)
{
    uint64_t before, during, after;
    MUST(qmat_device_get_free_memory(device, &before));
    qmat_buffer *buffer = new_buffer(device, NULL, BYTES);
    MUST(qmat_device_get_free_memory(device, &during));
    qmat_buffer_destroy(buffer);
    MUST(qmat_device_get_free_memory(device, &after));
    tap_ok(during > 0 && during <= qmat_device_get_info(device)->memory_bytes,
           "some memory is free");
    if (counted_by_core)
        tap_ok(during == before - BYTES && after == before, "a buffer counts while it lives");
    tap_fails(qmat_buffer_create(device, qmat_device_get_max_buffer(device) + 1, &buffer),
              QMAT_NO_MEMORY, "limit", "a buffer above the maximum is refused");
}

static void test_weights_in_a_buffer(qmat_device *device)
{
    struct matrix own = matrix_create(device, QMAT_TYPE_Q8_0, M, K);
    struct qmat_weights_params params =
        *QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, .dims = 2, .shape = {K, M},
                     .strictest = QMAT_PRECISION_EXACT, .blocks = own.host.blocks);
    uint64_t size;
    MUST(qmat_weights_get_size(device, &params, &size));
    tap_ok(size == qmat_weights_get_info(own.weights)->device_bytes &&
               size > matrices_bytes(&own.host),
           "the size of the packing is known beforehand");

    const uint64_t margin = QMAT_WEIGHTS_ALIGNMENT, total = size + 2 * margin;
    uint8_t *bytes = malloc(total), *guard = malloc(margin);
    memset(bytes, GUARD, total);
    memset(guard, GUARD, margin);
    struct matrix borrowed = own;
    params.buffer = new_buffer(device, bytes, total);
    params.offset = margin / 2;
    tap_fails(qmat_weights_create(device, &params, &borrowed.weights), QMAT_INVALID, "multiple of",
              "the offset must be aligned");
    params.offset = 3 * margin;
    tap_fails(qmat_weights_create(device, &params, &borrowed.weights), QMAT_INVALID, "outside",
              "the weights must fit");
    params.offset = margin;
    MUST(qmat_weights_create(device, &params, &borrowed.weights));
    tap_ok(matrix_multiplies(&borrowed, 3), "weights in a host's buffer multiply");
    MUST(qmat_weights_read(borrowed.weights, 0, M, bytes));
    tap_ok(same_bits(bytes, own.host.blocks, matrices_bytes(&own.host)), "and read back");
    qmat_weights_destroy(borrowed.weights);
    MUST(qmat_buffer_read(params.buffer, 0, bytes, total));
    tap_ok(same_bits(bytes, guard, margin) && same_bits(bytes + margin + size, guard, margin) &&
               !same_bits(bytes + margin, guard, margin),
           "they keep to their range, and leave the buffer to the host");
    qmat_buffer_destroy(params.buffer);
    matrix_free(&own);
    free(guard);
    free(bytes);
}

static void test_unwritten_weights(qmat_device *device)
{
    struct matrix whole = matrix_create(device, QMAT_TYPE_Q8_0, M, K), late = whole;
    const char *blocks = whole.host.blocks;
    const uint64_t row = type_bytes(QMAT_TYPE_Q8_0, K);
    qmat_buffer *buffer = new_buffer(device, NULL, BYTES);
    qmat_list *list;
    MUST(qmat_weights_create(device,
                             QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, .dims = 2,
                                         .shape = {K, M}, .strictest = QMAT_PRECISION_EXACT),
                             &late.weights));
    const struct qmat_mul_mat *op =
        QMAT_PARAMS(qmat_mul_mat, .weights = late.weights, .x = TENSOR(buffer, 0, F32, K),
                    .y = TENSOR(buffer, BYTES / 2, F32, M), .precision = QMAT_PRECISION_EXACT);
    MUST(qmat_list_create(device, &list));
    MUST(qmat_list_mul_mat(list, op));
    MUST(qmat_list_reset(list));
    tap_ok(qmat_list_submit(list) == QMAT_OK, "a reset forgets weights that were never written");
    MUST(qmat_list_reset(list));
    MUST(qmat_list_mul_mat(list, op));
    tap_fails(qmat_list_submit(list), QMAT_INVALID, "70 of 70 rows have not been written",
              "a list with such weights is refused");
    MUST(qmat_weights_write(late.weights, 0, 40, blocks));
    MUST(qmat_weights_write(late.weights, 10, 30, blocks + 10 * row));
    MUST(qmat_weights_write(late.weights, 41, M - 41, blocks + 41 * row));
    tap_fails(qmat_list_submit(list), QMAT_INVALID, "the first is row 40",
              "so it is with one row missing, and others written twice");
    MUST(qmat_weights_write(late.weights, 40, 1, blocks + 40 * row));
    tap_ok(qmat_list_submit(list) == QMAT_OK && matrix_multiplies(&late, 3),
           "the same list runs once that row is written");
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    qmat_weights_destroy(late.weights);
    matrix_free(&whole);
}

int main(int argc, char **argv)
{
    const bool vulkan = argc > 1 && strcmp(argv[1], "vulkan") == 0;
    struct fixture *fixture = vulkan
                                  ? fixture_vulkan("core.known_answers=0")
                                  : fixture_open(fixture_create(FAKES("banded"), NULL), NULL, NULL);
    test_pinned(fixture->device);
    test_free_memory(fixture->device, !vulkan);
    test_weights_in_a_buffer(fixture->device);
    test_unwritten_weights(fixture->device);
    fixture_free(fixture);
    return tap_done();
}
