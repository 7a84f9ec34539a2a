/* Fused products in the core: what is refused, and how the rest is divided between a plugin and
 * nodes. `qmat check` covers their numbers. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    M = 32,
    K = 64,
    N = 2,
    SLOT = K * N, /* floats */
    SLOTS = 8,
};

#define AT(slot, TYPE, ...) TENSOR(buffer, sizeof(float) * SLOT * (slot), TYPE, __VA_ARGS__)
#define OUTPUT(...) QMAT_PARAMS(qmat_fused_output, .weights = matrix.weights, __VA_ARGS__)
#define FUSED(...) QMAT_PARAMS(qmat_fused_mul_mat, .x = AT(0, F32, K, N), __VA_ARGS__)
#define ONE(...) FUSED(.outputs = {OUTPUT(__VA_ARGS__)})
#define Y(slot) .y = AT(slot, F32, M, N)
#define BIAS .bias = AT(1, F32, M)
#define RESIDUAL .residual = AT(2, F32, M, N)
#define NORM .norm = QMAT_PARAMS(qmat_norm_params, .epsilon = 1)
#define SILU .activation = QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU)
#define ROPE(DIMS) .rope = QMAT_PARAMS(qmat_rope_params, .dims = (DIMS), .base = 100)
#define POSITIONS .positions = AT(3, I32, N)

static struct fixture *fixture;
static struct matrix matrix;
static qmat_buffer *buffer;
static qmat_list *list;
static float values[SLOTS][SLOT];

static void begin(const char *plugin_path, const char *settings)
{
    fixture = fixture_open(fixture_create(plugin_path, NULL), NULL, settings);
    MUST(qmat_weights_create(fixture->device,
                             QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, .dims = 2,
                                         .shape = {K, M}, .ops = QMAT_OP_MUL_MAT,
                                         .blocks = matrix.host.blocks),
                             &matrix.weights));
    for (size_t i = 0; i < (size_t) SLOTS * SLOT; i++)
        values[i / SLOT][i % SLOT] = (float) (i % 7) - 3;
    buffer = new_buffer(fixture->device, values, sizeof values);
    MUST(qmat_list_create(fixture->device, &list));
    /* The product's known answer is not to be counted. */
    MUST(qmat_list_mul_mat(
        list, QMAT_PARAMS(qmat_mul_mat, .weights = matrix.weights, .x = AT(0, F32, K, N), Y(4))));
    MUST(qmat_list_reset(list));
    fake_state.records = fake_state.fused_records = fake_state.barriers = 0;
}

static void end(void)
{
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    qmat_weights_destroy(matrix.weights);
    fixture_free(fixture);
}

static void refused(const struct qmat_fused_mul_mat *op, enum qmat_status status, const char *words)
{
    tap_fails(qmat_device_supports_fused_mul_mat(fixture->device, op), status, words, words);
    tap_fails(qmat_list_fused_mul_mat(list, op), status, words, "so says the list");
}

static void test_refusals(void)
{
    begin(FAKES("generic", "nodes"), NULL);
    refused(FUSED(.outputs = {NULL}), QMAT_INVALID, "needs an output");
    refused(FUSED(.outputs = {OUTPUT(Y(4)), NULL, OUTPUT(Y(5))}), QMAT_INVALID, "follows one");
    refused(FUSED(.norm_weight = AT(1, F32, K), .outputs = {OUTPUT(Y(4))}), QMAT_INVALID,
            "needs the parameters of the norm");
    refused(QMAT_PARAMS(qmat_fused_mul_mat, .x = AT(0, F32, M, N), .outputs = {OUTPUT(Y(4))}),
            QMAT_INVALID, "the weights have the shape [64, 32, 1, 1], and must have [32, 32");
    refused(ONE(.y = AT(4, F32, M, 1)), QMAT_INVALID, "output 0: y has the shape [32, 1");
    refused(ONE(.y = AT(4, I32, M, N)), QMAT_INVALID, "y cannot be of type 26");
    refused(ONE(Y(4), .bias = AT(1, F32, K)), QMAT_INVALID, "bias has the shape");
    refused(ONE(Y(4), SILU), QMAT_INVALID, "go together");
    refused(ONE(Y(4), .gate_bias = AT(1, F32, M)), QMAT_INVALID, "needs a gate");
    refused(ONE(Y(4), POSITIONS), QMAT_INVALID, "need the parameters of rope");
    refused(ONE(Y(4), ROPE(8), POSITIONS, .head_size = 24), QMAT_INVALID, "must divide m");
    refused(ONE(Y(4), ROPE(10), POSITIONS, .head_size = 8), QMAT_INVALID, "dims is 10");
    refused(ONE(Y(4), ROPE(8), .head_size = 8), QMAT_INVALID, "needs positions");
    refused(ONE(Y(4), .indices = AT(3, I32, N + 1)), QMAT_INVALID, "indices has the shape");
    refused(ONE(Y(1), BIAS), QMAT_INVALID, "y of output 0 overlaps bias");
    refused(ONE(.y = AT(2, F16, M, N), RESIDUAL), QMAT_INVALID, "overlaps residual");
    refused(FUSED(.outputs = {OUTPUT(Y(4)), OUTPUT(Y(4))}), QMAT_INVALID, "overlaps another y");
    refused(FUSED(.outputs = {OUTPUT(Y(2), RESIDUAL), OUTPUT(Y(4), RESIDUAL)}), QMAT_INVALID,
            "y of output 0 overlaps residual");
    tap_ok(
        !qmat_list_fused_mul_mat(list, QMAT_PARAMS(qmat_fused_mul_mat, .x = AT(0, F32, K, 0), NORM,
                                                   .outputs = {OUTPUT(.y = AT(4, F32, M, 0))})),
        "no tokens are no error");
    tap_ok(fake_state.records == 0, "none of these recorded anything");
    end();

    begin(FAKES("generic"), NULL);
    refused(ONE(Y(4), RESIDUAL), QMAT_UNSUPPORTED, "nothing serves add");
    tap_ok(fake_state.records == 0, "a step that nothing serves leaves the list as it was");
    MUST(qmat_list_fused_mul_mat(list, FUSED(.outputs = {OUTPUT(Y(4)), OUTPUT(Y(5))})));
    tap_ok(fake_state.records == 2 && fake_state.barriers == 0, "several weights need no nodes");
    end();
}

/* Whether slot 4 gets the product with its bias and residual. */
static bool adds_rightly(void)
{
    float w[M][K], y[N][M];
    MUST(qmat_list_submit(list));
    MUST(qmat_list_reset(list));
    MUST(qmat_buffer_read(buffer, 4 * sizeof *values, y, sizeof y));
    MUST(qmat_decode(QMAT_TYPE_Q8_0, matrix.host.blocks, (size_t) M * K, *w));
    bool right = true;
    for (size_t at = 0; at < (size_t) N * M; at++) {
        double sum = values[1][at % M] + values[2][at];
        for (size_t l = 0; l < K; l++)
            sum += w[at % M][l] * values[0][at / M * K + l];
        right &= fabs(y[at / M][at % M] - sum) < 1e-2;
    }
    return right;
}

static void test_division(void)
{
    begin(FAKES("generic", "nodes"), NULL);
    MUST(qmat_list_fused_mul_mat(list, FUSED(NORM, .outputs = {OUTPUT(Y(4), BIAS, RESIDUAL),
                                                               OUTPUT(Y(5), BIAS, RESIDUAL)})));
    tap_ok(fake_state.barriers == 3, "outputs that are lowered share their barriers");
    end();

    begin(FAKES("fuses-bias", "nodes"), NULL);
    MUST(qmat_list_fused_mul_mat(
        list, FUSED(.outputs = {OUTPUT(Y(4), BIAS, RESIDUAL), OUTPUT(Y(5), BIAS)})));
    tap_ok(fake_state.fused_records == 1 && fake_state.records == 0 && fake_state.barriers == 1,
           "a plugin gets the steps that it takes, for all outputs at once");
    tap_ok(adds_rightly(), "and a node does the rest");
    MUST(qmat_list_fused_mul_mat(list, FUSED(NORM, .outputs = {OUTPUT(Y(4), BIAS)})));
    tap_ok(fake_state.fused_records == 2, "it still does behind a norm that it declines");
    MUST(qmat_device_set(fixture->device, "core.fusion=0"));
    MUST(qmat_list_fused_mul_mat(list, ONE(Y(4), BIAS, RESIDUAL)));
    tap_ok(fake_state.fused_records == 2 && adds_rightly(), "core.fusion=0 keeps fusion from it");
    end();

    begin(FAKES("fuses-wrongly", "nodes"), NULL);
    MUST(qmat_list_fused_mul_mat(list, ONE(Y(4), BIAS, RESIDUAL)));
    tap_contains(fixture->warnings, "setting fuses-wrongly aside for fused_mul_mat",
                 "wrong fusion fails its known answer");
    tap_ok(strstr(fixture->warnings, "on q8_0 at m=40 n=1 k=512, in token 0, row ") &&
               strstr(fixture->warnings, ", after norm, bias, gate and residual; to debug, run: "),
           "the warning says what was wrong, and how to go on");
    tap_ok(fake_state.records == 1 && adds_rightly(), "and the plugin's plain products serve");
    end();
}

int main(void)
{
    matrix.host = (struct matrices){QMAT_TYPE_Q8_0, .shape = {K, M, 1, 1}};
    void *blocks = matrices_generate(&matrix.host, 1);
    test_refusals();
    test_division();
    free(blocks);
    return tap_done();
}
