/* Partial implementations: the fakes "...mat-vec" take one token, on other fakes' weights. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    K = 64,
    MOST_M = 1024,
    SLOT = 4 * MOST_M, /* floats */
};

enum slot {
    X,
    Y,
    BIAS,
    IDS,
    SLOTS
};

#define AT(slot, TYPE, ...) TENSOR(buffer, sizeof(float) * SLOT * (slot), TYPE, __VA_ARGS__)

static struct fixture *fixture;
static struct matrices host;
static qmat_weights *weights;
static qmat_buffer *buffer;
static qmat_list *list;
static float values[SLOTS][SLOT];
static uint64_t m;

static void begin_with(struct fixture *opened, uint64_t rows)
{
    fixture = opened;
    m = rows;
    MUST(qmat_weights_create(fixture->device,
                             QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, .dims = 2,
                                         .shape = {K, m}, .blocks = host.blocks),
                             &weights));
    buffer = new_buffer(fixture->device, values, sizeof values);
    MUST(qmat_list_create(fixture->device, &list));
}

static void begin(const char *plugin_path, const char *plugin)
{
    begin_with(fixture_open(fixture_create(plugin_path, NULL), plugin, NULL), 32);
}

static void end(void)
{
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    qmat_weights_destroy(weights);
    fixture_free(fixture);
}

static enum qmat_status multiply(uint64_t n, enum qmat_precision precision)
{
    return qmat_list_mul_mat(list,
                             QMAT_PARAMS(qmat_mul_mat, .weights = weights, .x = AT(X, F32, K, n),
                                         .y = AT(Y, F32, m, n), .precision = precision));
}

static bool went_to(const char *plugin)
{
    return strcmp(qmat_list_get_plugin(list), plugin) == 0;
}

/* Runs the list and resets it. */
static bool is_right(uint64_t n, bool with_bias)
{
    static float w[MOST_M][K], y[SLOT];
    MUST(qmat_list_submit(list));
    MUST(qmat_list_reset(list));
    MUST(qmat_buffer_read(buffer, Y * sizeof *values, y, sizeof y));
    MUST(qmat_buffer_write(buffer, 0, values, sizeof values));
    MUST(qmat_decode(QMAT_TYPE_Q8_0, host.blocks, m * K, *w));
    bool right = true;
    for (size_t at = 0; at < n * m; at++) {
        double sum = with_bias ? values[BIAS][at % m] : 0;
        for (size_t l = 0; l < K; l++)
            sum += w[at % m][l] * values[X][at / m * K + l];
        right &= fabs(y[at] - sum) < 1e-3;
    }
    return right;
}

static bool serves(const char *plugin, uint64_t n)
{
    MUST(multiply(n, QMAT_PRECISION_DEFAULT));
    const bool served = went_to(plugin);
    return is_right(n, false) && served;
}

static bool serves_fused(const char *plugin, uint64_t n)
{
    const struct qmat_fused_output *output = QMAT_PARAMS(
        qmat_fused_output, .weights = weights, .y = AT(Y, F32, m, n), .bias = AT(BIAS, F32, m));
    fake_state.records = fake_state.fused_records = fake_state.partial_records = 0;
    MUST(qmat_list_fused_mul_mat(
        list, QMAT_PARAMS(qmat_fused_mul_mat, .x = AT(X, F32, K, n), .outputs = {output})));
    const bool served = went_to(plugin);
    return is_right(n, true) && served;
}

#define TEXT_BYTES 2048

static void append_choice(void *text, const struct qmat_choice *choice)
{
    const size_t used = strlen(text);
    (void) snprintf((char *) text + used, TEXT_BYTES - used, "[%s%s %s]",
                    choice->serves ? "" : "not ", choice->plugin, choice->reason);
}

static void explains(const char *words, const char *name)
{
    char text[TEXT_BYTES] = "";
    MUST(qmat_device_explain(fixture->device, QMAT_TYPE_Q8_0, QMAT_OP_MUL_MAT, true, append_choice,
                             text));
    tap_contains(text, words, name);
}

static void test_sharing(void)
{
    begin(FAKES("generic", "mat-vec"), NULL);
    tap_ok(!qmat_list_get_plugin(list), "a list without products names no plugin");
    tap_ok(strcmp(qmat_weights_get_info(weights)->plugin, "generic") == 0,
           "a partial plugin holds no weights");
    tap_ok(serves("mat-vec", 1) && serves("generic", 2) && serves("mat-vec", 1),
           "it serves one token, and the holder two, on the same weights");
    MUST(multiply(1, QMAT_PRECISION_EXACT));
    tap_ok(went_to("generic"), "precision exact stays with the holder");
    MUST(qmat_list_mul_mat_id(list,
                              QMAT_PARAMS(qmat_mul_mat_id, .weights = weights, .x = AT(X, F32, K),
                                          .ids = AT(IDS, I32, 1), .y = AT(Y, F32, m))));
    tap_ok(went_to("mat-vec") && is_right(1, false), "it serves mul_mat_id");
    for (uint64_t n = 1; n <= 2; n++) {
        MUST(qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .w = AT(BIAS, F16, K, m),
                                                 .x = AT(X, F32, K, n), .y = AT(Y, F32, m, n))));
        tap_ok(went_to(n == 1 ? "mat-vec" : "generic"), "plain tensors are shared likewise");
    }
    explains("[generic has the highest rank (100) of those that take every shape][mat-vec has rank "
             "201, and takes the ops that it accepts from generic, on the same weights]",
             "both are said to serve");
    end();

    begin(FAKES("generic", "low-mat-vec"), NULL);
    tap_ok(serves("generic", 1), "a lower rank than the holder's serves nothing");
    explains("[not low-mat-vec has a lower rank (1) than generic]", "and that is the reason");
    end();

    fixture = fixture_open(fixture_create(FAKES("mat-vec"), NULL), NULL, NULL);
    tap_fails(qmat_weights_create(
                  fixture->device,
                  QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, .dims = 1, .shape = {K}),
                  &weights),
              QMAT_UNSUPPORTED, "needs a plugin for the rest", "alone, it gets no weights");
    fixture_free(fixture);
}

static void test_packings(void)
{
    begin(FAKES("banded", "padded-mat-vec"), NULL);
    tap_ok(serves("padded-mat-vec", 1) && serves("banded", 2) && !fixture->warnings[0],
           "it reads the holder's packing, if it names that");
    end();

    begin(FAKES("banded", "generic", "mat-vec"), NULL);
    tap_ok(serves("banded", 1) && !fixture->warnings[0],
           "weights in another packing stay with their holder");
    end();

    const char *stale = FAKES("banded", "stale-mat-vec");
    fake_state.partial_records = 0;
    begin_with(fixture_open(fixture_create(stale, NULL), NULL, "core.known_answers=0"), 32);
    tap_ok(serves("banded", 1) && !fake_state.partial_records,
           "another version of the packing gets no op, with no need of a known answer");
    tap_contains(fixture->warnings, "setting stale-mat-vec aside for packed weights",
                 "there is a warning");
    explains(
        "[not stale-mat-vec reads the packing padded-0, but banded packs the weights as padded-1]",
        "and a reason");
    end();

    begin(stale, "stale-mat-vec");
    tap_fails(multiply(1, 0), QMAT_UNSUPPORTED, "reads the packing padded-0",
              "if it is named, the op fails");
    end();
}

static void test_known_answers(void)
{
    const char *wrong = FAKES("generic", "mat-vec", "wrong-mat-vec");
    begin(FAKES("generic", "wrong-mat-vec"), NULL);
    tap_ok(serves("generic", 1), "the holder serves in place of a wrong kernel");
    explains("[not wrong-mat-vec failed its known-answer check", "and that is the reason");
    end();

    begin(wrong, "wrong-mat-vec");
    tap_fails(multiply(1, 0), QMAT_UNSUPPORTED, "known-answer", "none stands in if it is named");
    end();

    const char *flawed = FAKES("flawed-mat-vec", "generic", "mat-vec"), *cache = new_folder();
    for (int run = 0; run < 2; run++) {
        begin_with(fixture_open(fixture_create(flawed, cache), NULL, NULL), MOST_M);
        tap_ok(serves("mat-vec", 1), "a flaw in one variant hands the same op to the next rank");
        tap_contains(fixture->warnings,
                     run ? "in an earlier run, the result was wrong: at m=1024 n=1 k=64, row "
                         : "check: the result was wrong: at m=1024 n=1 k=64, row ",
                     "the warning says what was wrong");
        tap_contains(fixture->warnings,
                     "run: qmat check --device cpu:0 --plugin flawed-mat-vec --type q8_0 ",
                     "and how to go on");
        end();
    }
}

static void test_named(void)
{
    begin(FAKES("generic", "low-mat-vec", "mat-vec"), "low-mat-vec");
    tap_ok(serves("low-mat-vec", 1) && serves("generic", 2),
           "a named one comes first at any rank, and others serve the rest");
    end();
}

static void test_fusion(void)
{
    begin(FAKES("fuses-bias", "mat-vec", "nodes"), NULL);
    tap_ok(serves("mat-vec", 1) && serves_fused("mat-vec", 1) && fake_state.partial_records == 1 &&
               fake_state.fused_records == 0,
           "the holder's fused kernel does not bypass it");
    tap_ok(serves_fused("fuses-bias", 2) && fake_state.fused_records == 1,
           "what it declines is still fused");
    end();

    begin(FAKES("fuses-bias", "nodes", "wrong-mat-vec"), NULL);
    tap_ok(serves_fused("fuses-bias", 1) && fake_state.fused_records == 1,
           "so is all, once it is set aside");
    end();

    begin(FAKES("fusing-mat-vec", "generic", "nodes"), NULL);
    tap_ok(serves_fused("fusing-mat-vec", 1) && fake_state.fused_records == 1,
           "it may fuse products itself");
    tap_ok(serves_fused("generic", 2) && fake_state.fused_records == 0,
           "of the shapes that it accepts");
    end();
}

int main(void)
{
    host = (struct matrices){QMAT_TYPE_Q8_0, .shape = {K, MOST_M, 1, 1}};
    void *blocks = matrices_generate(&host, 1);
    for (size_t i = 0; i < (size_t) IDS * SLOT; i++)
        values[i / SLOT][i % SLOT] = (float) (i % 7) - 3;
    test_sharing();
    test_packings();
    test_known_answers();
    test_named();
    test_fusion();
    free(blocks);
    return tap_done();
}
