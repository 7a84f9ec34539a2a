/* The known answers cover what is served. The fake "flawed" has one flaw at a time, and outranks a
 * sound one. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>

struct shape {
    enum qmat_op_kind kind;
    uint64_t m, n, k;
    enum qmat_precision precision;
    enum qmat_type x_type;
};

static const char *folder;

static struct fixture *open_flawed(enum fake_flaw flaw, const char *cache)
{
    fake_state.flaw = flaw;
    return fixture_open(fixture_create(folder, cache), NULL, NULL);
}

static qmat_weights *create(const struct fixture *fixture, enum qmat_type type, struct shape shape)
{
    qmat_weights *weights = NULL;
    MUST(qmat_weights_create(fixture->device,
                             QMAT_PARAMS(qmat_weights_params, .type = type, .dims = 3,
                                         .shape = {shape.k, shape.m, 1}, .ops = shape.kind),
                             &weights));
    return weights;
}

static bool goes_to(const struct fixture *fixture, enum qmat_type type, struct shape shape,
                    const char *plugin)
{
    qmat_weights *weights = create(fixture, type, shape);
    const bool same = strcmp(qmat_weights_get_info(weights)->plugin, plugin) == 0;
    qmat_weights_destroy(weights);
    return same;
}

/* On a plain f16 tensor if `weights` is NULL. Nothing is run but the checks. */
static enum qmat_status record(const struct fixture *fixture, const qmat_weights *weights,
                               struct shape shape)
{
    const uint64_t slot = sizeof(float) * MAX(shape.k, shape.m) * MAX(shape.m, shape.n);
    const bool experts = shape.kind == QMAT_OP_MUL_MAT_ID;
    const uint64_t n1 = experts ? 1 : shape.n, n2 = experts ? shape.n : 1;
    qmat_buffer *buffer;
    qmat_list *list;
    MUST(qmat_buffer_create(fixture->device, 3 * slot, &buffer));
    MUST(qmat_list_create(fixture->device, &list));
    struct qmat_tensor x = *TENSOR(buffer, 0, F32, shape.k, n1, n2);
    x.type = shape.x_type;
    const struct qmat_tensor *y = TENSOR(buffer, slot, F32, shape.m, n1, n2);
    const struct qmat_tensor *w = TENSOR(buffer, 2 * slot, F16, shape.k, shape.m);
    const struct qmat_tensor *ids = TENSOR(buffer, 2 * slot, I32, 1, shape.n);
    const enum qmat_status status =
        experts ? qmat_list_mul_mat_id(list, QMAT_PARAMS(qmat_mul_mat_id, .weights = weights,
                                                         .x = &x, .ids = ids, .y = y))
                : qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = weights,
                                                      .w = weights ? NULL : w, .x = &x, .y = y,
                                                      .precision = shape.precision));
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    return status;
}

static bool is_caught(enum qmat_status status)
{
    return status == QMAT_UNSUPPORTED && strstr(qmat_last_error(), "known-answer check");
}

/* `sound` is an op on the same weights that does not meet the flaw, or has n = 0. */
static void test_flaw(const char *name, enum fake_flaw flaw, struct shape sound, struct shape wrong)
{
    const char *cache = new_folder();
    struct fixture *fixture = open_flawed(flaw, cache);
    qmat_weights *weights = create(fixture, QMAT_TYPE_Q8_0, wrong);
    const bool served = strcmp(qmat_weights_get_info(weights)->plugin, "flawed") == 0 &&
                        (!sound.n || record(fixture, weights, sound) == QMAT_OK);
    tap_ok(served && is_caught(record(fixture, weights, wrong)) &&
               is_caught(record(fixture, weights, wrong)) &&
               strstr(fixture->warnings, "setting flawed aside for q8_0"),
           "%s: the op is refused, with a warning", name);
    bool replaced = goes_to(fixture, QMAT_TYPE_Q8_0, wrong, "generic");
    qmat_weights_destroy(weights);
    fixture_free(fixture);
    fixture = open_flawed(flaw, cache);
    replaced &= goes_to(fixture, QMAT_TYPE_Q8_0, wrong, "generic");
    tap_ok(replaced, "%s: new weights go to the next plugin, in a later run too", name);
    fixture_free(fixture);
}

#define SHAPE(...) ((struct shape){.kind = QMAT_OP_MUL_MAT, __VA_ARGS__})
#define SMALL(...) SHAPE(.m = 8, .k = 256, __VA_ARGS__)
#define EXPERTS(N) ((struct shape){QMAT_OP_MUL_MAT_ID, .m = 8, .n = (N), .k = 256})

static void test_subnormals(void)
{
    struct fixture *fixture = open_flawed(FLAW_SUBNORMALS, NULL);
    tap_ok(goes_to(fixture, QMAT_TYPE_Q8_0, SMALL(.n = 1), "generic") &&
               goes_to(fixture, QMAT_TYPE_F16, SMALL(.n = 1), "generic"),
           "a plugin that flushes subnormal halves gets no weights");
    fixture_free(fixture);
}

static void test_plain(void)
{
    struct fixture *fixture = open_flawed(FLAW_WIDE_TILES, NULL);
    tap_ok(record(fixture, NULL, SMALL(.n = 1)) == QMAT_OK && !fixture->warnings[0] &&
               record(fixture, NULL, SMALL(.n = 40)) == QMAT_OK,
           "on a plain tensor, the next plugin takes the op over");
    tap_contains(fixture->warnings, "at m=40 n=40 k=256, row 0 of token 0 is ",
                 "the warning says what was wrong");
    fixture_free(fixture);
}

/* Gives the ops that the fakes were asked to record. */
static size_t count_records(const struct fixture *fixture, const qmat_weights *weights, uint64_t n)
{
    fake_state.records = 0;
    MUST(record(fixture, weights, SMALL(.n = n)));
    return fake_state.records;
}

static void test_cost(void)
{
    const char *cache = new_folder();
    for (int warm = 0; warm <= 1; warm++) {
        struct fixture *fixture = open_flawed(FLAW_NONE, cache);
        qmat_weights *weights = create(fixture, QMAT_TYPE_Q8_0, SMALL(.n = 1));
        tap_ok(count_records(fixture, weights, 300) == (warm ? 1 : 2) &&
                   count_records(fixture, weights, 500) == 1,
               warm ? "and not at all in a later run" : "a class of shapes is checked once");
        qmat_weights_destroy(weights);
        fixture_free(fixture);
    }
}

static enum qmat_status record_add(const struct fixture *fixture)
{
    qmat_buffer *buffer = new_buffer(fixture->device, NULL, 1024);
    const struct qmat_tensor *x = TENSOR(buffer, 0, F32, 256);
    qmat_list *list;
    MUST(qmat_list_create(fixture->device, &list));
    const enum qmat_status status = qmat_list_node(
        list, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ADD, .src = {x, x}, .dst = x));
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    return status;
}

static void test_changes(void)
{
    setenv("QMAT_TUNING_DIR", new_folder(), 1);
    struct fixture *fixture = open_flawed(FLAW_SETTING, new_folder());
    const struct shape one = SMALL(.n = 1), many = SMALL(.n = 2000);
    qmat_weights *weights = create(fixture, QMAT_TYPE_Q8_0, one);
    MUST(record(fixture, weights, one));
    MUST(record(fixture, weights, many));
    MUST(record_add(fixture));

    MUST(qmat_device_set(fixture->device, "fake.tile=3"));
    tap_ok(goes_to(fixture, QMAT_TYPE_Q8_0, one, "generic") &&
               is_caught(record(fixture, weights, one)) && is_caught(record_add(fixture)),
           "a setting that changes later is checked, in products and nodes");
    MUST(qmat_device_set(fixture->device, "fake.tile=2"));
    tap_ok(goes_to(fixture, QMAT_TYPE_Q8_0, one, "flawed") && !record(fixture, weights, one) &&
               !record_add(fixture),
           "under a sound one the plugin serves again");

    MUST(qmat_device_set(fixture->device, ""));
    MUST(qmat_device_tune(fixture->device,
                          QMAT_PARAMS(qmat_tuned, .plugin = "flawed", .op = QMAT_OP_MUL_MAT,
                                      .type = QMAT_TYPE_Q8_0, .least_n = 1500, .most_n = 4000,
                                      .settings = "fake.tile=3")));
    tap_ok(!record(fixture, weights, one) && is_caught(record(fixture, weights, many)),
           "so is an entry that is tuned later, for large batches alone");
    qmat_weights_destroy(weights);
    fixture_free(fixture);
}

int main(void)
{
    folder = FAKES("generic", "flawed");
    const struct shape none = {0};
    test_flaw("wide tiles", FLAW_WIDE_TILES, SMALL(.n = 32), SMALL(.n = 33));
    test_flaw("wide tiles of experts", FLAW_WIDE_TILES, EXPERTS(32), EXPERTS(33));
    test_flaw("tall matrices", FLAW_TALL_MATRICES, none, SHAPE(.m = 1024, .n = 1, .k = 256));
    test_flaw("long rows", FLAW_LONG_ROWS, none, SHAPE(.m = 8, .n = 1, .k = 14336));
    test_flaw("precision exact", FLAW_EXACT, SMALL(.n = 1),
              SMALL(.n = 1, .precision = QMAT_PRECISION_EXACT));
    test_flaw("f16 activations", FLAW_HALF_ACTIVATIONS, SMALL(.n = 1),
              SMALL(.n = 1, .x_type = QMAT_TYPE_F16));
    test_subnormals();
    test_plain();
    test_cost();
    test_changes();
    return tap_done();
}
