/* Products with activations and results in f16 and bf16: each gives the bits of the same product in
 * f32, rounded. With any argument, it runs on Vulkan. */
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>

enum {
    M = 40,
    K = 256,
    N = 3,
    PITCH = M + 8, /* of the result, whose gaps must stay as they are */
};

enum form {
    PACKED,
    PLAIN,
    EXPERTS,
    FUSED,
    FORMS
};

static const char *const form_names[FORMS] = {"mul_mat", "plain mul_mat", "mul_mat_id",
                                              "a fused product"};
static qmat_device *device;
static qmat_weights *weights;
static qmat_buffer *plain, *ids;

static enum qmat_status record(qmat_list *list, enum form form, struct qmat_tensor x,
                               struct qmat_tensor y)
{
    if (form == FUSED)
        return qmat_list_fused_mul_mat(
            list,
            QMAT_PARAMS(qmat_fused_mul_mat, .x = &x,
                        .outputs = {QMAT_PARAMS(qmat_fused_output, .weights = weights, .y = &y)}));
    if (form == EXPERTS)
        return qmat_list_mul_mat_id(list, QMAT_PARAMS(qmat_mul_mat_id, .weights = weights, .x = &x,
                                                      .ids = TENSOR(ids, 0, I32, N), .y = &y));
    return qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = form == PLAIN ? 0 : weights,
                                               .w = form == PLAIN ? TENSOR(plain, 0, F32, K, M) : 0,
                                               .x = &x, .y = &y));
}

static void multiply(enum form form, enum qmat_type x_type, const void *x, enum qmat_type y_type,
                     void *y)
{
    const uint64_t y_bytes = type_bytes(y_type, (uint64_t) PITCH * N);
    struct qmat_tensor in = *TENSOR(NULL, 0, F32, K, N), out = *TENSOR(NULL, 0, F32, M, N);
    in.buffer = new_buffer(device, x, type_bytes(x_type, (uint64_t) K * N));
    in.type = x_type;
    out.buffer = new_buffer(device, NULL, y_bytes);
    out.type = y_type;
    out.stride[1] = type_bytes(y_type, PITCH);
    qmat_list *list;
    MUST(qmat_list_create(device, &list));
    MUST(record(list, form, in, out));
    MUST(qmat_list_submit(list));
    MUST(qmat_list_wait(list, QMAT_FOREVER));
    MUST(qmat_buffer_read(out.buffer, 0, y, y_bytes));
    qmat_list_destroy(list);
    qmat_buffer_destroy(in.buffer);
    qmat_buffer_destroy(out.buffer);
}

/* `scale` takes bf16 beyond the range of f16. */
static void test_types(enum form form, enum qmat_type x_type, enum qmat_type y_type, float scale)
{
    float x[K * N], encoded[K * N], in_f32[PITCH * N], expected[PITCH * N], got[PITCH * N];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = scale * (float) ((int) (i * 7919 % 2001) - 1000) / 997;
    floats_encode(x_type, x, COUNT_OF(x), encoded);
    MUST(qmat_decode(x_type, encoded, COUNT_OF(x), x));
    multiply(form, QMAT_TYPE_F32, x, QMAT_TYPE_F32, in_f32);
    floats_encode(y_type, in_f32, COUNT_OF(in_f32), expected);
    multiply(form, x_type, encoded, y_type, got);
    tap_ok(in_f32[0] != 0 && same_bits(got, expected, type_bytes(y_type, COUNT_OF(got))),
           "%s from %s to %s", form_names[form], qmat_type_get(x_type)->name,
           qmat_type_get(y_type)->name);
}

int main(int argc, char **argv)
{
    (void) argv;
    struct fixture *fixture = argc > 1 ? fixture_vulkan(NULL) : fixture_cpu(NULL);
    device = fixture->device;
    struct matrices w = {QMAT_TYPE_Q8_0, {K, M, 1, 1}, NULL};
    void *blocks = matrices_generate(&w, 1);
    static float decoded[K * M];
    MUST(qmat_decode(w.type, blocks, COUNT_OF(decoded), decoded));
    MUST(matrices_upload(device, &w, QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID, 0, &weights));
    plain = new_buffer(device, decoded, sizeof decoded);
    ids = new_buffer(device, NULL, N * sizeof(int32_t));

    for (enum form form = 0; form < FORMS; form++) {
        test_types(form, QMAT_TYPE_BF16, QMAT_TYPE_F32, 1e20F);
        test_types(form, QMAT_TYPE_BF16, QMAT_TYPE_BF16, 1e-20F);
        test_types(form, QMAT_TYPE_F32, QMAT_TYPE_F16, 1);
    }
    qmat_buffer_destroy(ids);
    qmat_buffer_destroy(plain);
    qmat_weights_destroy(weights);
    free(blocks);
    fixture_free(fixture);
    return tap_done();
}
