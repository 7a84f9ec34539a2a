/* Wrong arguments are refused with their cause, and empty shapes succeed. */
#include "tests/support/fixture.h"

#include <string.h>

enum {
    M = 4,
    N = 2,
    K = 64,
    EXPERTS = 3,
    BYTES = 4096,
};

static qmat_device *device, *other_device;
static qmat_buffer *in, *out, *foreign;
static qmat_weights *matrix, *experts;
static qmat_list *list;

#define X TENSOR(in, 0, F32, K, N)
#define Y TENSOR(out, 0, F32, M, N)
#define REFUSED(status, words, name) tap_fails(status, QMAT_INVALID, words, name)
#define WEIGHTS(...) QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, __VA_ARGS__)

static enum qmat_status mul_mat(const struct qmat_tensor *x, const struct qmat_tensor *y)
{
    return qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = matrix, .x = x, .y = y));
}

static enum qmat_status mul_plain(const struct qmat_tensor *w, const struct qmat_tensor *x,
                                  const struct qmat_tensor *y)
{
    return qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .w = w, .x = x, .y = y));
}

static enum qmat_status mul_mat_id(const qmat_weights *weights, const struct qmat_tensor *x,
                                   const struct qmat_tensor *ids, const struct qmat_tensor *y)
{
    return qmat_list_mul_mat_id(
        list, QMAT_PARAMS(qmat_mul_mat_id, .weights = weights, .x = x, .ids = ids, .y = y));
}

static enum qmat_status create_weights(const struct qmat_weights_params *params)
{
    qmat_weights *weights = NULL;
    enum qmat_status status = qmat_weights_create(device, params, &weights);
    qmat_weights_destroy(weights);
    return status;
}

static const struct qmat_tensor *strided(struct qmat_tensor *tensor, unsigned dim, uint64_t stride)
{
    tensor->stride[dim] = stride;
    return tensor;
}

static void test_null(void)
{
    qmat_device *no_device = device;
    float value;
    REFUSED(qmat_context_create(NULL, NULL), "NULL", "no place for a context");
    REFUSED(qmat_device_open(NULL, NULL, &no_device), "context is NULL", "no context");
    tap_ok(!no_device, "a failed constructor gives NULL");
    REFUSED(qmat_buffer_create(device, 4, NULL), "NULL", "no place for a buffer");
    REFUSED(qmat_buffer_write(in, 0, NULL, 4), "NULL", "no data to write");
    REFUSED(qmat_buffer_read(NULL, 0, &value, 4), "buffer is NULL", "no buffer to read");
    REFUSED(create_weights(NULL), "NULL", "no parameters for weights");
    REFUSED(qmat_weights_write(matrix, 0, 1, NULL), "blocks are NULL", "no blocks");
    REFUSED(qmat_list_mul_mat(list, NULL), "NULL", "no op");
    REFUSED(qmat_list_write(list, in, 0, NULL, 4), "NULL", "no data for a list to write");
    REFUSED(qmat_list_read(list, in, 0, NULL, 4), "NULL", "no place for a list to read to");
    REFUSED(qmat_list_submit(NULL), "list is NULL", "no list");
    REFUSED(mul_mat(NULL, Y), "x is NULL", "no activations");
    REFUSED(mul_mat(X, TENSOR(NULL, 0, F32, M, N)), "y: the buffer is NULL", "no buffer in y");
    REFUSED(qmat_multiply(NULL, &value, 1, 0, &value), "weights are NULL", "nothing to multiply");
    REFUSED(qmat_decode(QMAT_TYPE_F32, NULL, 1, &value), "NULL", "nothing to decode");

    qmat_context_destroy(NULL);
    qmat_device_close(NULL);
    qmat_buffer_destroy(NULL);
    qmat_weights_destroy(NULL);
    qmat_list_destroy(NULL);
}

static void test_buffers(void)
{
    char data[8] = {0};
    qmat_buffer *huge = NULL;
    REFUSED(qmat_buffer_write(in, BYTES - 4, data, 8), "outside", "a write past the end");
    REFUSED(qmat_buffer_read(in, UINT64_MAX - 3, data, 8), "outside", "a range that wraps round");
    REFUSED(qmat_list_copy(list, out, 4, in, 0, BYTES), "outside", "a copy past the end");
    REFUSED(qmat_list_copy(list, in, 4, in, 0, 8), "overlap", "a copy onto itself");
    REFUSED(qmat_list_copy(list, out, 0, foreign, 0, 8), "another device", "a copy across devices");
    REFUSED(qmat_list_write(list, in, BYTES, &(char){0}, 1), "outside",
            "a list that writes past the end");
    REFUSED(qmat_list_read(list, foreign, 0, &(char){0}, 1), "another device",
            "a read across devices");
    tap_fails(qmat_buffer_create(device, UINT64_C(1) << 50, &huge), QMAT_NO_MEMORY, "bytes",
              "a buffer larger than memory");
}

static void test_weights(void)
{
    char blocks[BYTES];
    float decoded[K];
    REFUSED(create_weights(WEIGHTS(.dims = 2, .shape = {48, M})), "whole number of q8_0 blocks",
            "k ends inside a block");
    REFUSED(create_weights(WEIGHTS(.dims = 0)), "dims is 0", "no dimensions");
    REFUSED(create_weights(WEIGHTS(.dims = 5)), "dims is 5", "five dimensions");
    REFUSED(create_weights(WEIGHTS(.dims = 2, .shape = {QMAT_MAX_K + 32, 1})), "limit",
            "long rows");
    REFUSED(create_weights(WEIGHTS(.dims = 4, .shape = {K, 1 << 22, 1 << 22, 1 << 22})), "limit",
            "a count of rows that overflows");
    REFUSED(create_weights(WEIGHTS(.dims = 1, .shape = {K}, .strictest = 2)), "not a precision",
            "an unknown precision");
    REFUSED(create_weights(WEIGHTS(.dims = 1, .shape = {K}, .ops = QMAT_OP_MUL_MAT_PLAIN)), "ops",
            "an op that is not for packed weights");
    tap_fails(create_weights(QMAT_PARAMS(qmat_weights_params, .type = 99, .dims = 1, .shape = {K})),
              QMAT_UNSUPPORTED, "type 99", "an unknown type");
    REFUSED(qmat_weights_write(matrix, 1, M, blocks), "outside", "writing past the last row");
    REFUSED(qmat_weights_read(matrix, UINT64_MAX, 2, blocks), "outside", "rows that wrap round");
    REFUSED(qmat_decode(QMAT_TYPE_Q4_K, blocks, K, decoded), "q4_K blocks",
            "decoding part of a block");
}

static void test_tensors(void)
{
    REFUSED(mul_mat(TENSOR(in, 2, F32, K, N), Y), "x: offset 2", "an offset inside an element");
    REFUSED(mul_mat(TENSOR(in, BYTES - 4, F32, K, N), Y), "outside", "x past its buffer");
    REFUSED(mul_mat(strided(X, 0, 8), Y), "adjacent", "gaps within a row");
    REFUSED(mul_mat(strided(X, 1, 258), Y), "stride 258", "a stride inside an element");
    REFUSED(mul_mat(strided(X, 1, UINT64_MAX - 3), Y), "overflows", "a stride that overflows");
    REFUSED(mul_mat(X, strided(Y, 1, 4)), "vectors overlap", "results that overlap each other");
    REFUSED(mul_mat(TENSOR(foreign, 0, F32, K, N), Y), "another device", "x on another device");
    REFUSED(mul_mat(TENSOR(in, 0, I32, K, N), Y), "x must be of type", "activations in i32");
    REFUSED(mul_mat(X, TENSOR(out, 0, I32, M, N)), "y must be of type", "a result in i32");
}

static void test_mul_mat(void)
{
    REFUSED(mul_mat(TENSOR(in, 0, F32, 32, N), Y), "k = 64, but x has k = 32", "a wrong k");
    REFUSED(mul_mat(X, TENSOR(out, 0, F32, N, M)), "the result is [4, 2", "a transposed result");
    REFUSED(mul_mat(X, TENSOR(in, K * N * 4 - 4, F32, M, N)), "y overlaps x", "a result over x");
    REFUSED(mul_plain(TENSOR(out, 0, F32, K, M), X, Y), "y overlaps w", "a result over w");
    REFUSED(mul_plain(TENSOR(in, 0, Q8_0, K, M), X, Y), "must be of type",
            "plain quantized weights");
    REFUSED(mul_plain(TENSOR(in, 0, I32, K, M), X, Y), "must be of type", "plain integer weights");
    REFUSED(mul_plain(NULL, X, Y), "exactly one", "neither kind of weights");
    REFUSED(qmat_list_mul_mat(list,
                              QMAT_PARAMS(qmat_mul_mat, .weights = matrix, .w = X, .x = X, .y = Y)),
            "exactly one", "both kinds of weights");
    REFUSED(mul_plain(TENSOR(in, 0, F32, K, M, 2), TENSOR(in, 0, F32, K, N, 3),
                      TENSOR(out, 0, F32, M, N, 3)),
            "broadcast", "two matrices over a batch of three");

    qmat_list *other_list = NULL;
    MUST(qmat_list_create(other_device, &other_list));
    REFUSED(qmat_list_mul_mat(other_list, QMAT_PARAMS(qmat_mul_mat, .weights = matrix,
                                                      .x = TENSOR(foreign, 0, F32, K, N),
                                                      .y = TENSOR(foreign, 2048, F32, M, N))),
            "another device", "weights of another device");
    qmat_list_destroy(other_list);

    float values[K] = {0};
    REFUSED(qmat_multiply(experts, values, 1, 0, values), "single matrix",
            "qmat_multiply on experts");
}

static void test_mul_mat_id(void)
{
    const struct qmat_tensor *x = TENSOR(in, 0, F32, K, 1, N), *y = TENSOR(out, 0, F32, M, 2, N);
    const struct qmat_tensor *ids = TENSOR(in, 0, I32, 2, N);
    REFUSED(mul_mat_id(experts, x, NULL, y), "ids is NULL", "no ids");
    REFUSED(mul_mat_id(experts, x, TENSOR(in, 0, F32, 2, N), y), "i32", "ids in f32");
    REFUSED(mul_mat_id(experts, x, TENSOR(in, 0, I32, 2, N + 1), y), "does not go with ids",
            "ids for more tokens than x has");
    REFUSED(mul_mat_id(experts, TENSOR(in, 0, F32, K, 3, N), ids, y), "does not go with ids",
            "three vectors for two experts");
    REFUSED(mul_mat_id(experts, x, TENSOR(out, 0, I32, 2, N), y), "y overlaps ids",
            "a result over ids");

    qmat_weights *many = NULL;
    MUST(qmat_weights_create(device, WEIGHTS(.dims = 3, .shape = {K, M, QMAT_MAX_EXPERTS + 1}),
                             &many));
    REFUSED(mul_mat_id(many, x, ids, y), "experts", "more experts than the limit");
    qmat_weights_destroy(many);
}

static void test_empty(void)
{
    qmat_buffer *empty = NULL;
    MUST(qmat_buffer_create(device, 0, &empty));
    tap_ok(!qmat_buffer_write(empty, 0, NULL, 0) && !qmat_buffer_read(empty, 0, NULL, 0),
           "an empty buffer");
    tap_ok(!qmat_list_copy(list, out, BYTES, empty, 0, 0), "an empty copy");
    tap_ok(!mul_mat(TENSOR(empty, 0, F32, K, 0), TENSOR(empty, 0, F32, M, 0)), "no vectors");
    tap_ok(!mul_mat(TENSOR(in, 0, F32, K, N, 0), TENSOR(out, 0, F32, M, N, 0)), "an empty batch");
    tap_ok(!mul_plain(TENSOR(in, 0, F32, K, 0), X, TENSOR(out, 0, F32, 0, N)), "no rows");
    tap_ok(!mul_mat_id(experts, TENSOR(in, 0, F32, K, 1, 0), TENSOR(in, 0, I32, 2, 0),
                       TENSOR(out, 0, F32, M, 2, 0)),
           "no tokens");
    tap_ok(!create_weights(WEIGHTS(.dims = 2, .shape = {K, 0}, .blocks = "")),
           "weights without rows");
    tap_ok(!qmat_multiply(matrix, NULL, 0, 0, NULL), "qmat_multiply with no vectors");
    qmat_buffer_destroy(empty);
}

/* The weights are zeros, so any op that had been recorded would clear some of `out`. */
static void test_nothing_was_recorded(void)
{
    char before[BYTES], after[BYTES];
    memset(before, 0x55, BYTES);
    MUST(qmat_buffer_write(out, 0, before, BYTES));
    MUST(qmat_list_submit(list));
    MUST(qmat_list_wait(list, QMAT_FOREVER));
    MUST(qmat_buffer_read(out, 0, after, BYTES));
    tap_ok(same_bits(before, after, BYTES), "refused and empty ops left the list empty");

    MUST(qmat_list_reset(list));
    tap_ok(!mul_mat(X, Y), "the op that the wrong ones were derived from is taken");
}

int main(void)
{
    static const char zeros[BYTES];
    struct fixture *fixture = fixture_cpu(NULL), *other = fixture_cpu(NULL);
    device = fixture->device;
    other_device = other->device;
    in = new_buffer(device, NULL, BYTES);
    out = new_buffer(device, NULL, BYTES);
    foreign = new_buffer(other_device, NULL, BYTES);
    MUST(
        qmat_weights_create(device, WEIGHTS(.dims = 2, .shape = {K, M}, .blocks = zeros), &matrix));
    MUST(qmat_weights_create(device, WEIGHTS(.dims = 3, .shape = {K, M, EXPERTS}, .blocks = zeros),
                             &experts));
    MUST(qmat_list_create(device, &list));

    test_null();
    test_buffers();
    test_weights();
    test_tensors();
    test_mul_mat();
    test_mul_mat_id();
    test_empty();
    test_nothing_was_recorded();

    qmat_list_destroy(list);
    qmat_weights_destroy(experts);
    qmat_weights_destroy(matrix);
    qmat_buffer_destroy(foreign);
    qmat_buffer_destroy(out);
    qmat_buffer_destroy(in);
    fixture_free(other);
    fixture_free(fixture);
    return tap_done();
}
