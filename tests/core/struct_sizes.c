/* Hosts that were built against other versions of qmat.h. */
#include "tests/support/fixture.h"

#include <string.h>

static qmat_context *context;
static qmat_device *device;
static qmat_list *list;

static enum qmat_status create_context(const void *params)
{
    qmat_context *created = NULL;
    enum qmat_status status = qmat_context_create(params, &created);
    qmat_context_destroy(created);
    return status;
}

static enum qmat_status open_device(const void *params)
{
    qmat_device *opened = NULL;
    enum qmat_status status = qmat_device_open(context, params, &opened);
    qmat_device_close(opened);
    return status;
}

static enum qmat_status create_weights(const void *params)
{
    qmat_weights *weights = NULL;
    enum qmat_status status = qmat_weights_create(device, params, &weights);
    qmat_weights_destroy(weights);
    return status;
}

static enum qmat_status record_mul_mat(const void *op)
{
    return qmat_list_mul_mat(list, op);
}

static enum qmat_status record_mul_mat_id(const void *op)
{
    return qmat_list_mul_mat_id(list, op);
}

static enum qmat_status record_node(const void *node)
{
    return qmat_list_node(list, node);
}

static enum qmat_status record_scale(const void *params)
{
    const struct qmat_tensor *x = TENSOR(NULL, 0, F32, 8);
    return qmat_device_supports_node(device, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_SCALE,
                                                         .src = {x}, .dst = x, .params = params));
}

static enum qmat_status record_with_x(const void *x)
{
    const struct qmat_tensor *tensor = x;
    return record_mul_mat(QMAT_PARAMS(qmat_mul_mat, .w = TENSOR(tensor->buffer, 0, F32, 8), .x = x,
                                      .y = TENSOR(tensor->buffer, 64, F32, 1)));
}

/* Calls `use` with copies of a valid struct that give other sizes. `first_size` is that of the
 * first release that had it. */
static void test_sizes(const char *name, const void *valid, size_t first_size,
                       enum qmat_status (*use)(const void *))
{
    size_t words[64] = {0}, size = *(const size_t *) valid;
    memcpy(words, valid, size);

    words[0] = size + sizeof(size_t);
    tap_ok(!use(words), "%s: a newer one is taken if its new field is zero", name);

    words[size / sizeof(size_t)] = 1;
    tap_ok(use(words) == QMAT_UNSUPPORTED && strstr(qmat_last_error(), "newer"),
           "%s: a new field that is set is not ignored", name);

    words[0] = size;
    tap_ok(!use(words), "%s: nothing is read behind the size that it gives", name);

    words[0] = first_size;
    memset((char *) words + first_size, 0xff, size - first_size);
    tap_ok(!use(words), "%s: that of the first release is taken", name);

    const size_t impossible[] = {0, first_size - sizeof(size_t), SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(impossible); i++) {
        words[0] = impossible[i];
        tap_ok(use(words) == QMAT_INVALID && strstr(qmat_last_error(), name),
               "%s: a size of %zu, which no release had, is refused", name, impossible[i]);
    }
}

#define TEST_SIZES(use, name, ...) \
    test_sizes(#name, QMAT_PARAMS(name, __VA_ARGS__), sizeof(struct name), use)

int main(void)
{
    struct fixture *fixture = fixture_cpu(NULL);
    context = fixture->context;
    device = fixture->device;
    qmat_buffer *buffer = new_buffer(device, NULL, 128);
    struct matrix matrix = matrix_create(device, QMAT_TYPE_F32, 1, 8);
    MUST(qmat_list_create(device, &list));
    const struct qmat_tensor *x = TENSOR(buffer, 0, F32, 8), *y = TENSOR(buffer, 64, F32, 1);

    TEST_SIZES(create_context, qmat_context_params, .plugin_path = "");
    TEST_SIZES(open_device, qmat_device_params, .device = "cpu");
    test_sizes("qmat_weights_params", QMAT_PARAMS(qmat_weights_params, .dims = 1, .shape = {8}),
               offsetof(struct qmat_weights_params, buffer), create_weights);
    TEST_SIZES(record_node, qmat_node, .opcode = QMAT_NODE_COPY, .src = {x},
               .dst = TENSOR(buffer, 64, F32, 8));
    TEST_SIZES(record_scale, qmat_scale_params, .scale = 2);
    TEST_SIZES(record_with_x, qmat_tensor, .buffer = buffer, .dims = 1, .shape = {8});
    TEST_SIZES(record_mul_mat, qmat_mul_mat, .weights = matrix.weights, .x = x, .y = y);
    TEST_SIZES(record_mul_mat_id, qmat_mul_mat_id, .weights = matrix.weights, .x = x, .y = y,
               .ids = TENSOR(buffer, 0, I32, 1));

    tap_ok(qmat_type_at(0)->size == sizeof(struct qmat_type_info) &&
               qmat_plugin_at(context, 0)->size == sizeof(struct qmat_plugin_info) &&
               qmat_setting_at(context, 0)->size == sizeof(struct qmat_setting) &&
               qmat_device_get_info(device)->size == sizeof(struct qmat_device_info) &&
               qmat_weights_get_info(matrix.weights)->size == sizeof(struct qmat_weights_info),
           "the structs that the library gives out tell their sizes");

    qmat_list_destroy(list);
    matrix_free(&matrix);
    qmat_buffer_destroy(buffer);
    fixture_free(fixture);
    return tap_done();
}
