/* The experts of a layer in the core: what is refused, and when a plugin does not get them whole.
 * `qmat check` covers their numbers. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

#include <stdlib.h>

enum {
    K = 32,
    EXPERTS = 3,
    USED = 2,
    N = 2,
    SLOT = K * EXPERTS, /* floats */
    SLOTS = 6,
};

#define AT(slot, TYPE, ...) TENSOR(buffer, sizeof(float) * SLOT * (slot), TYPE, __VA_ARGS__)

static struct fixture *fixture;
static struct matrices host = {QMAT_TYPE_Q8_0, .shape = {K, K, EXPERTS, 1}};
static qmat_weights *weights, *fewer;
static qmat_buffer *buffer;
static qmat_list *list;

static void begin(const char *plugin_path, const char *settings)
{
    fixture = fixture_open(fixture_create(plugin_path, NULL), NULL, settings);
    struct matrices two = host;
    two.shape[2] = 2;
    MUST(matrices_upload(fixture->device, &host, QMAT_OP_MUL_MAT_ID, QMAT_PRECISION_DEFAULT,
                         &weights));
    MUST(
        matrices_upload(fixture->device, &two, QMAT_OP_MUL_MAT_ID, QMAT_PRECISION_DEFAULT, &fewer));
    buffer = new_buffer(fixture->device, (float[SLOTS][SLOT]){0}, sizeof(float[SLOTS][SLOT]));
    MUST(qmat_list_create(fixture->device, &list));
    fake_state.records = 0;
}

static void end(void)
{
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    qmat_weights_destroy(weights);
    qmat_weights_destroy(fewer);
    fixture_free(fixture);
}

/* A sound op, but for the members that are set. */
static enum qmat_status try_op(bool record, struct qmat_experts op)
{
#define DEFAULT(member, value) op.member = op.member ? op.member : (value)
    op.size = sizeof op;
    DEFAULT(x, AT(0, F32, K, N));
    DEFAULT(ids, AT(1, I32, USED, N));
    DEFAULT(router_weights, AT(2, F32, USED, N));
    DEFAULT(y, AT(3, F32, K, N));
    DEFAULT(gate, weights);
    DEFAULT(up, weights);
    DEFAULT(down, weights);
    DEFAULT(activation, QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU));
    return record ? qmat_list_experts(list, &op)
                  : qmat_device_supports_experts(fixture->device, &op);
}

#define OP(...) ((struct qmat_experts){__VA_ARGS__})

static void refused(struct qmat_experts op, enum qmat_status status, const char *words)
{
    tap_fails(try_op(false, op), status, words, words);
    tap_fails(try_op(true, op), status, words, "so says the list");
}

static void test_refusals(void)
{
    begin(FAKES("generic", "nodes"), NULL);
    tap_fails(qmat_list_experts(list, QMAT_PARAMS(qmat_experts, .up = weights)), QMAT_INVALID,
              "is NULL", "missing weights");
    refused(OP(.gate = fewer), QMAT_INVALID, "gate has the shape [32, 32, 2, 1], and must have");
    refused(OP(.y = AT(3, F32, K + 1, N)), QMAT_INVALID, "down has the shape");
    refused(OP(.y = AT(3, I32, K, N)), QMAT_INVALID, "y must be a matrix of floats");
    refused(OP(.x = AT(0, F32, K, 1)), QMAT_INVALID, "x has the shape");
    refused(OP(.ids = AT(1, F32, USED, N)), QMAT_INVALID, "ids cannot be of type 0");
    refused(OP(.ids = AT(1, I32, 0, N)), QMAT_INVALID, "a token uses 0");
    refused(OP(.router_weights = AT(2, F32, 1, N)), QMAT_INVALID, "router_weights has the shape");
    refused(OP(.up_biases = AT(4, F32, K)), QMAT_INVALID, "up_biases has the shape");
    refused(OP(.y = AT(1, F32, K, N)), QMAT_INVALID, "y overlaps ids");
    refused(OP(.residual = AT(3, F16, K, N)), QMAT_INVALID, "y overlaps residual");
    tap_ok(!try_op(true, OP(.x = AT(0, F32, K, 0), .ids = AT(1, I32, USED, 0),
                            .router_weights = AT(2, F32, USED, 0), .y = AT(3, F32, K, 0))),
           "no tokens are no error");
    tap_ok(fake_state.records == 0, "none of these recorded anything");
    end();

    begin(FAKES("generic"), NULL);
    refused(OP(0), QMAT_UNSUPPORTED, "nothing serves glu");
    tap_ok(fake_state.records == 0, "a step that nothing serves leaves the list as it was");
    end();
}

/* The plain products that an op takes, once its known answers are done. */
static size_t count_products(const char *plugin_path, const char *settings)
{
    begin(plugin_path, settings);
    MUST(try_op(true, OP(0)));
    fake_state.records = fake_state.partial_records = 0;
    MUST(try_op(true, OP(0)));
    return fake_state.records + fake_state.partial_records;
}

static void test_division(void)
{
    tap_ok(count_products(FAKES("drops-experts", "nodes"), "core.known_answers=0") == 0,
           "a plugin that accepts the op gets it whole");
    end();
    tap_ok(count_products(FAKES("drops-experts", "nodes"), "core.known_answers=0,core.fusion=0") ==
               3,
           "core.fusion=0 keeps it from that");
    end();
    tap_ok(count_products(FAKES("drops-experts", "mat-vec", "nodes"), "core.known_answers=0") == 3,
           "and so does a partial implementation of mul_mat_id");
    end();
    tap_ok(count_products(FAKES("drops-experts", "nodes"), NULL) == 3,
           "after a wrong known answer, the plugin's plain products serve");
    tap_contains(fixture->warnings, "setting drops-experts aside for fused_experts",
                 "with a warning");
    end();
}

static void test_after_router(void)
{
    begin(FAKES("drops-experts", "nodes"), "core.known_answers=0");
    MUST(qmat_list_node(
        list,
        QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ROUTER, .src = {AT(4, F32, EXPERTS, N)},
                    .dst = AT(2, F32, USED, N), .dst2 = AT(1, I32, USED, N),
                    .params = QMAT_PARAMS(qmat_router_params, .gating = QMAT_GATING_SOFTMAX))));
    tap_ok(try_op(true, OP(0)) == QMAT_OK && fake_state.records == 0,
           "a plugin without overlaps_router gets the op after its router");
    end();
}

int main(void)
{
    void *blocks = matrices_generate(&host, 1);
    test_refusals();
    test_division();
    test_after_router();
    free(blocks);
    return tap_done();
}
