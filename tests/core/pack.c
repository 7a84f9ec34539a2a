/* qmat_list_pack(): who serves it, its order among other ops, and its arguments. `qmat check` has
 * the packed bytes. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>

enum {
    M = 8,
    K = 64,
    BYTES = M * K / 32 * 34,
    ROOM = 1024,
};

static qmat_weights *create(const struct fixture *fixture, uint64_t ops, qmat_buffer *buffer)
{
    qmat_weights *weights = NULL;
    MUST(qmat_weights_create(fixture->device,
                             QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, .dims = 2,
                                         .shape = {K, M}, .ops = ops, .buffer = buffer),
                             &weights));
    return weights;
}

static bool goes_to(const struct fixture *fixture, uint64_t ops, const char *plugin)
{
    qmat_weights *weights = create(fixture, ops, NULL);
    const bool same = strcmp(qmat_weights_get_info(weights)->plugin, plugin) == 0;
    qmat_weights_destroy(weights);
    return same;
}

static void test_selection(void)
{
    struct fixture *fixture = fixture_open(fixture_create(FAKES("generic", "banded"), NULL), 0, 0);
    tap_ok(goes_to(fixture, 0, "banded") && goes_to(fixture, QMAT_OP_PACK, "generic"),
           "a packing with no kernel for it is passed over, and GGUF rows need none");
    fixture_free(fixture);

    fixture = fixture_open(fixture_create(FAKES("generic", "wrong-pack"), NULL), NULL, NULL);
    tap_ok(goes_to(fixture, 0, "wrong-pack") && goes_to(fixture, QMAT_OP_PACK, "generic"),
           "so is one whose kernel is wrong");
    tap_contains(fixture->warnings, "packing m=4 k=512 on the device, byte 544 is ",
                 "and the warning says where");
    fixture_free(fixture);
}

static enum qmat_status multiply(qmat_list *list, const qmat_weights *weights, qmat_buffer *x,
                                 qmat_buffer *y, bool fused)
{
    const struct qmat_tensor *in = TENSOR(x, 0, F32, K), *out = TENSOR(y, 0, F32, M);
    const struct qmat_fused_output *output =
        QMAT_PARAMS(qmat_fused_output, .weights = weights, .y = out);
    return fused ? qmat_list_fused_mul_mat(
                       list, QMAT_PARAMS(qmat_fused_mul_mat, .x = in, .outputs = {output}))
                 : qmat_list_mul_mat(
                       list, QMAT_PARAMS(qmat_mul_mat, .weights = weights, .x = in, .y = out));
}

/* Two matrices take turns in one place. The first has only ones, and the second only twos. */
static void test_order(const char *fake, bool fused)
{
    struct fixture *fixture = fixture_open(fixture_create(FAKES(fake), NULL), NULL, "");
    struct {
        uint16_t scale;
        int8_t codes[32];
    } blocks[2][M * K / 32];
    float ones[K], y[2][M];
    for (size_t i = 0; i < 2; i++) {
        for (size_t j = 0; j < COUNT_OF(blocks[i]); j++) {
            blocks[i][j].scale = 0x3c00;
            memset(blocks[i][j].codes, 1 + (int) i, 32);
        }
    }
    for (size_t i = 0; i < K; i++)
        ones[i] = 1;
    qmat_buffer *from = new_buffer(fixture->device, blocks, sizeof blocks);
    qmat_buffer *room = new_buffer(fixture->device, NULL, ROOM);
    qmat_buffer *x = new_buffer(fixture->device, ones, sizeof ones), *results[2];
    qmat_weights *weights = create(fixture, QMAT_OP_PACK, room);
    qmat_list *list;
    MUST(qmat_list_create(fixture->device, &list));
    for (size_t i = 0; i < 2; i++)
        results[i] = new_buffer(fixture->device, NULL, sizeof y[i]);

    /* The known answers, which come first, have barriers of their own. */
    MUST(multiply(list, weights, x, results[0], fused));
    tap_fails(qmat_list_submit(list), QMAT_INVALID, "not been written",
              "weights that were never packed are refused");
    tap_fails(multiply(list, weights, x, room, fused), QMAT_INVALID, "overlaps w",
              "so is a result over them");
    MUST(qmat_list_reset(list));

    fake_state.barriers = 0;
    for (size_t i = 0; i < 2; i++) {
        MUST(qmat_list_pack(list, weights, from, i * BYTES));
        MUST(multiply(list, weights, x, results[i], fused));
    }
    tap_ok(fake_state.barriers == 3, "%s waits for its packing, and the next packing for it",
           fused ? "a fused product" : "a product");
    MUST(qmat_list_submit(list));
    MUST(qmat_list_wait(list, QMAT_FOREVER));
    for (size_t i = 0; i < 2; i++) {
        MUST(qmat_buffer_read(results[i], 0, y[i], sizeof y[i]));
        qmat_buffer_destroy(results[i]);
    }
    tap_ok(y[0][M - 1] == K && y[1][M - 1] == 2 * K, "each sees its own matrix");
    qmat_list_destroy(list);
    qmat_weights_destroy(weights);
    qmat_buffer_destroy(from), qmat_buffer_destroy(room), qmat_buffer_destroy(x);
    fixture_free(fixture);
}

static void test_arguments(void)
{
    struct fixture *fixture = fixture_cpu(NULL), *other = fixture_cpu(NULL);
    qmat_buffer *buffer = new_buffer(fixture->device, NULL, 2 * (uint64_t) BYTES);
    qmat_buffer *foreign = new_buffer(other->device, NULL, BYTES);
    qmat_weights *weights = create(fixture, QMAT_OP_PACK, buffer),
                 *plain = create(fixture, 0, NULL);
    qmat_list *list;
    MUST(qmat_list_create(fixture->device, &list));
    tap_fails(qmat_list_pack(list, NULL, buffer, 0), QMAT_INVALID, "NULL", "no weights");
    tap_fails(qmat_list_pack(list, weights, NULL, 0), QMAT_INVALID, "NULL", "no blocks");
    tap_fails(qmat_list_pack(list, plain, buffer, 0), QMAT_INVALID, "without QMAT_OP_PACK",
              "weights that did not ask for it");
    tap_fails(qmat_list_pack(list, weights, buffer, BYTES + 1), QMAT_INVALID, "outside",
              "blocks past the end of their buffer");
    tap_fails(qmat_list_pack(list, weights, buffer, BYTES - 1), QMAT_INVALID, "overlap",
              "blocks under the weights");
    tap_fails(qmat_list_pack(list, weights, foreign, 0), QMAT_INVALID, "another device",
              "blocks on another device");
    tap_ok(qmat_list_pack(list, weights, buffer, BYTES) == QMAT_OK, "blocks right behind them");
    qmat_list_destroy(list);
    qmat_weights_destroy(weights), qmat_weights_destroy(plain);
    qmat_buffer_destroy(buffer), qmat_buffer_destroy(foreign);
    fixture_free(fixture), fixture_free(other);
}

int main(void)
{
    test_selection();
    test_order("generic", false);
    test_order("fuses-bias", true);
    test_arguments();
    return tap_done();
}
