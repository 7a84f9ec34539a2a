/* Nodes in the core: what is refused, who serves, known answers and barriers. `qmat check`
 * covers their numbers. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLOATS 4096
#define NODE(OPCODE, DST, ...) \
    QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_##OPCODE, .dst = (DST), __VA_ARGS__)
/* f32, from float number `first` of the bench's buffer on. */
#define AT(first, ...) TENSOR(bench.buffer, (first) * sizeof(float), F32, __VA_ARGS__)

struct bench {
    struct fixture *fixture;
    qmat_device *device;
    qmat_buffer *buffer; /* float i holds i */
    qmat_list *list;
};

static struct bench bench_create(const char *plugin_path, const char *cache, const char *settings)
{
    float values[FLOATS];
    for (size_t i = 0; i < FLOATS; i++)
        values[i] = (float) i;
    struct bench bench = {.fixture =
                              fixture_open(fixture_create(plugin_path, cache), NULL, settings)};
    bench.device = bench.fixture->device;
    bench.buffer = new_buffer(bench.device, values, sizeof values);
    MUST(qmat_list_create(bench.device, &bench.list));
    return bench;
}

static void bench_free(struct bench bench)
{
    qmat_list_destroy(bench.list);
    qmat_buffer_destroy(bench.buffer);
    fixture_free(bench.fixture);
}

/* Runs and resets the list, and gives one float of the buffer. */
static float run_and_read(struct bench bench, size_t index)
{
    float value;
    MUST(qmat_list_submit(bench.list));
    MUST(qmat_list_reset(bench.list));
    MUST(qmat_buffer_read(bench.buffer, index * sizeof value, &value, sizeof value));
    return value;
}

static void refused(struct bench bench, const struct qmat_node *node, enum qmat_status status,
                    const char *words)
{
    tap_fails(qmat_device_supports_node(bench.device, node), status, words, words);
    tap_fails(qmat_list_node(bench.list, node), status, words, "so says the list");
}

static void test_refusals(void)
{
    const struct bench bench = bench_create(FAKES("nodes"), NULL, NULL);
    const struct qmat_tensor *a = AT(0, 64, 4), *b = AT(256, 64, 4), *y = AT(512, 64, 4);
    const struct qmat_norm_params *norm = QMAT_PARAMS(qmat_norm_params, .epsilon = 1);
    const struct qmat_tensor *positions = TENSOR(bench.buffer, 4096, I32, 1);
    struct qmat_tensor folded = *y, transposed = *a;
    folded.stride[1] = 8;
    transposed.stride[0] = 16, transposed.stride[1] = 4;

    refused(bench, QMAT_PARAMS(qmat_node, .opcode = 999), QMAT_UNSUPPORTED, "opcode 999");
    refused(bench, NODE(ADD, y, .src = {a}), QMAT_INVALID, "add: src[1] is NULL");
    refused(bench, NODE(ADD, y, .src = {a, b, b}), QMAT_UNSUPPORTED, "takes no src[2]");
    refused(bench, NODE(ADD, y, .src = {a, b}, .params = norm), QMAT_UNSUPPORTED, "no parameters");
    refused(bench, NODE(ADD, y, .src = {a, AT(256, 63)}), QMAT_INVALID, "dimension 0 must divide");
    refused(bench, NODE(ADD, y, .src = {a, positions}), QMAT_INVALID, "but only of: f32 f16 bf16");
    refused(bench, NODE(ADD, AT(512, 64, 3), .src = {a, b}), QMAT_INVALID,
            "must have [64, 4, 1, 1]");
    refused(bench, NODE(ADD, AT(1, 64, 4), .src = {a, y}), QMAT_INVALID, "dst overlaps src[0]");
    refused(bench, NODE(ADD, &folded, .src = {a, b}), QMAT_INVALID, "its elements overlap");
    refused(bench, NODE(ADD, AT(4000, 64, 4), .src = {a, b}), QMAT_INVALID, "outside a buffer");
    refused(bench, NODE(COPY, AT(512, 255), .src = {a}), QMAT_INVALID, "number of elements");
    refused(bench, NODE(COPY, TENSOR(bench.buffer, 4096, I32, 256), .src = {a}), QMAT_INVALID,
            "integers are not converted");
    refused(bench, NODE(COPY, TENSOR(bench.buffer, 4096, Q8_0, 48), .src = {AT(0, 48)}),
            QMAT_INVALID, "not a whole number of blocks");
    refused(bench, NODE(COPY, TENSOR(bench.buffer, 4096, Q8_0, 256), .src = {&transposed}),
            QMAT_INVALID, "whole blocks of adjacent elements");
    refused(bench, NODE(COPY, TENSOR(bench.buffer, 4096, Q4_K, 256), .src = {AT(0, 256)}),
            QMAT_UNSUPPORTED, "nodes declines: it cannot quantize to q4_K");
    refused(bench, NODE(RMS_NORM, y, .src = {a}), QMAT_INVALID, "qmat_norm_params is NULL");
    refused(bench, NODE(RMS_NORM, y, .src = {&transposed}, .params = norm), QMAT_INVALID,
            "must be adjacent");
    refused(bench, NODE(RMS_NORM, b, .src = {a, b}, .params = norm), QMAT_INVALID,
            "dst overlaps src[1]");
    refused(bench,
            NODE(RMS_NORM, y, .src = {a}, .params = QMAT_PARAMS(qmat_norm_params, .epsilon = -1)),
            QMAT_INVALID, "epsilon");
    refused(bench,
            NODE(ACTIVATION, y, .src = {a},
                 .params = QMAT_PARAMS(qmat_activation_params, .function = 99)),
            QMAT_UNSUPPORTED, "activation 99");
    refused(bench,
            NODE(ROPE, y, .src = {a, positions},
                 .params = QMAT_PARAMS(qmat_rope_params, .dims = 66, .base = 10)),
            QMAT_INVALID, "dims is 66");
    refused(bench,
            NODE(ATTENTION, y, .src = {a, AT(256, 32, 4), b},
                 .params = QMAT_PARAMS(qmat_softmax_params, .scale = 1)),
            QMAT_INVALID, "the tensor of keys");

    MUST(qmat_list_node(bench.list, NODE(ADD, AT(0, 64, 0), .src = {AT(0, 64, 0), AT(256, 64)})));
    MUST(qmat_list_node(bench.list, NODE(ADD, a, .src = {a, b})));
    tap_ok(run_and_read(bench, 1) == 258, "after refusals and an empty node, an add runs in place");

    const struct qmat_tensor *unplaced = TENSOR(NULL, 0, F32, 64, 4);
    const struct qmat_node *planned = NODE(ADD, unplaced, .src = {unplaced, unplaced});
    tap_ok(qmat_device_supports_node(bench.device, planned) == QMAT_OK, "support needs no buffers");
    tap_fails(qmat_list_node(bench.list, planned), QMAT_INVALID, "buffer is NULL", "a list does");
    bench_free(bench);
}

static void test_second_results(void)
{
    const struct bench bench = bench_create(FAKES("nodes"), NULL, NULL);
    const struct qmat_tensor *row = AT(0, 64), *one = AT(64, 1), *state = AT(128, 64),
                             *y = AT(192, 1);
    const struct qmat_tensor *ids = TENSOR(bench.buffer, 4096, I32, 1);
    const void *router = QMAT_PARAMS(qmat_router_params, .gating = QMAT_GATING_SOFTMAX);
    refused(bench, NODE(ADD, y, .src = {one, one}, .dst2 = state), QMAT_UNSUPPORTED,
            "takes no dst2");
    refused(bench, NODE(ROUTER, y, .src = {row}, .params = router), QMAT_INVALID, "dst2 is NULL");
    refused(bench, NODE(ROUTER, AT(1024, 1), .src = {row}, .params = router, .dst2 = ids),
            QMAT_INVALID, "dst overlaps dst2");
    refused(bench, NODE(ROUTER, y, .src = {AT(1000, 64)}, .params = router, .dst2 = ids),
            QMAT_INVALID, "dst2 overlaps src[0]");
    refused(bench, NODE(TOP_K, TENSOR(bench.buffer, 4096, I32, 2), .src = {one}), QMAT_INVALID,
            "cannot choose 2 from a row of 1");
    refused(bench, NODE(SSM_SCAN, y, .src = {one, row, row, one, one, state, ids}, .dst2 = state),
            QMAT_INVALID, "dst2 overlaps src[5]");
    struct qmat_tensor spaced = *AT(256, 64, 2);
    spaced.stride[1] = 512;
    refused(bench,
            NODE(SSM_SCAN, AT(192, 2), .src = {AT(64, 2), row, row, one, one, &spaced},
                 .dst2 = AT(512, 64, 2)),
            QMAT_INVALID, "states must be contiguous");

    MUST(qmat_list_node(bench.list,
                        NODE(SSM_SCAN, y, .src = {one, row, row, one, one, state}, .dst2 = state)));
    fake_state.barriers = 0;
    MUST(qmat_list_node(bench.list, NODE(COPY, AT(512, 64), .src = {state})));
    tap_ok(fake_state.barriers == 1, "reading a second result needs a barrier");
    bench_free(bench);
}

static void append_choice(void *text, const struct qmat_choice *choice)
{
    fprintf(text, "%s%s %s. ", choice->serves ? "* " : "", choice->plugin, choice->reason);
}

static void explains(struct bench bench, const struct qmat_node *node, const char *words)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    MUST(qmat_device_explain_node(bench.device, node, true, append_choice, stream));
    fclose(stream);
    tap_contains(text, words, words);
    free(text);
}

#define LONG_ADD NODE(ADD, AT(512, 64), .src = {AT(0, 64), AT(64, 64)})
#define SHORT_ADD NODE(ADD, AT(512, 8), .src = {AT(0, 8), AT(64, 8)})

static void test_selection(void)
{
    struct bench bench = bench_create(FAKES("nodes", "vendor-add"), NULL, NULL);
    fake_state.records = 0;
    MUST(qmat_device_supports_node(bench.device, LONG_ADD));
    tap_ok(fake_state.records == 0, "asking for support runs no known answer");
    explains(bench, LONG_ADD, "* vendor-add has the highest rank (200). nodes has a lower rank");
    explains(bench, SHORT_ADD, "* nodes has the highest rank (100). vendor-add declines: the rows");
    fake_state.records = 0;
    MUST(qmat_list_node(bench.list, SHORT_ADD));
    tap_ok(run_and_read(bench, 515) == 70 && fake_state.records == 0, "a refusal falls through");
    MUST(qmat_list_node(bench.list, LONG_ADD));
    tap_ok(run_and_read(bench, 575) == 190 && fake_state.records == 1, "a vendor replaces one op");
    bench_free(bench);

    bench = bench_create(FAKES("generic", "probe-fails"), NULL, NULL);
    refused(bench, LONG_ADD, QMAT_UNSUPPORTED, "no plugin offers it");
    bench_free(bench);
}

static void test_known_answers(void)
{
    const char *plugins = FAKES("nodes", "wrong-add"), *cache = new_folder();
    for (size_t run = 0; run < 2; run++) {
        const struct bench bench = bench_create(plugins, cache, NULL);
        fake_state.records = 0;
        MUST(qmat_list_node(bench.list, LONG_ADD));
        tap_ok(run_and_read(bench, 515) == 70, "the next serves in place of a wrong kernel");
        tap_contains(bench.fixture->warnings, "setting wrong-add aside for add", "with a warning");
        tap_contains(bench.fixture->warnings, ", not -68.8145, and its sum of squares is ",
                     "that says what was expected, also from the cache");
        tap_contains(bench.fixture->warnings,
                     "qmat check --device cpu:0 --plugin wrong-add --op add --settings "
                     "'core.known_answers=0'",
                     "and how to go on");
        tap_ok(fake_state.records == (run == 0), "the verdict is computed once, and cached");
        explains(bench, LONG_ADD, "wrong-add failed its known-answer check");
        bench_free(bench);
    }
}

static void test_barriers(void)
{
    const struct bench bench = bench_create(FAKES("nodes"), NULL, NULL);
    MUST(qmat_list_node(bench.list, LONG_ADD));
    fake_state.barriers = 0;
    MUST(qmat_list_node(bench.list, NODE(ADD, AT(576, 64), .src = {AT(0, 64), AT(64, 64)})));
    tap_ok(fake_state.barriers == 0, "nodes that only share sources need no barrier");
    MUST(qmat_list_node(bench.list, NODE(ADD, AT(640, 64), .src = {AT(0, 64), AT(512, 64)})));
    tap_ok(fake_state.barriers == 1, "reading a result needs one");
    MUST(qmat_list_node(bench.list, NODE(COPY, AT(512, 64), .src = {AT(128, 64)})));
    tap_ok(fake_state.barriers == 2, "so does writing over a source");
    bench_free(bench);
}

/* Each op is reached with operands that are valid for it, which runs its known answers. */
static void test_cpu_plugin_knows_every_answer(void)
{
    const struct bench bench = bench_create(NULL, NULL, NULL);
    const struct qmat_tensor *a = AT(0, 64), *b = AT(64, 64), *y = AT(128, 64);
    const struct qmat_tensor *one = AT(192, 1), *out = AT(193, 1);
    const struct qmat_tensor *index = TENSOR(bench.buffer, 4096, I32, 1);
    const void *activation = QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_RELU);
    const void *norm = QMAT_PARAMS(qmat_norm_params, .epsilon = 1);
    const void *softmax = QMAT_PARAMS(qmat_softmax_params, .scale = 1);
    const struct qmat_node *nodes[] = {
        NODE(COPY, y, .src = {a}),
        NODE(GET_ROWS, y, .src = {a, index}),
        NODE(SET_ROWS, y, .src = {a, index}),
        NODE(ADD, y, .src = {a, b}),
        NODE(MUL, y, .src = {a, b}),
        NODE(SCALE, y, .src = {a}, .params = QMAT_PARAMS(qmat_scale_params, .scale = 2)),
        NODE(ACTIVATION, y, .src = {a}, .params = activation),
        NODE(GLU, y, .src = {a, b}, .params = activation),
        NODE(RMS_NORM, y, .src = {a}, .params = norm),
        NODE(LAYER_NORM, y, .src = {a}, .params = norm),
        NODE(ROPE, y, .src = {a, index},
             .params = QMAT_PARAMS(qmat_rope_params, .dims = 2, .base = 10)),
        NODE(SOFTMAX, y, .src = {a}, .params = softmax),
        NODE(ATTENTION, y, .src = {a, b, b}, .params = softmax),
        NODE(SUB, y, .src = {a, b}),
        NODE(DIV, y, .src = {a, b}),
        NODE(ADD_ID, y, .src = {a, b, index}),
        NODE(L2_NORM, y, .src = {a}, .params = norm),
        NODE(REDUCE, out, .src = {a},
             .params = QMAT_PARAMS(qmat_reduce_params, .reduction = QMAT_REDUCE_MAX)),
        NODE(TOP_K, index, .src = {a}),
        NODE(ROUTER, out, .src = {a}, .dst2 = index,
             .params = QMAT_PARAMS(qmat_router_params, .gating = QMAT_GATING_SIGMOID)),
        NODE(SSM_CONV, out, .src = {a, b}),
        NODE(SSM_SCAN, out, .src = {one, a, a, one, one, b}, .dst2 = b),
        NODE(GATED_DELTA_NET, out, .src = {one, a, a, one, one, b}, .dst2 = b),
        NODE(WEIGHTED_SUM, y, .src = {a, one}),
        NODE(NORM_ROPE, y, .src = {a, index},
             .params = QMAT_PARAMS(qmat_rope_params, .dims = 2, .base = 10)),
    };
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        tap_ok(qmat_list_node(bench.list, nodes[i]) == QMAT_OK && !bench.fixture->warnings[0],
               "the cpu plugin has the known answer of %s", qmat_opcode_name(nodes[i]->opcode));
    tap_ok(!qmat_opcode_name(COUNT_OF(nodes) + 1) && !qmat_opcode_name(0), "there are no others");
    bench_free(bench);
}

int main(void)
{
    test_refusals();
    test_second_results();
    test_selection();
    test_known_answers();
    test_barriers();
    test_cpu_plugin_knows_every_answer();
    return tap_done();
}
