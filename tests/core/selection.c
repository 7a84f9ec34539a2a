/* Which plugin serves a tensor, and why. All fakes but "generic" offer q8_0 alone. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define Q8_0(...) QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q8_0, __VA_ARGS__)
#define USUAL Q8_0(.dims = 2, .shape = {256, 8})

static struct fixture *open_all(const char *plugin_path, const char *cache_dir)
{
    return fixture_open(fixture_create(plugin_path, cache_dir), NULL, NULL);
}

static bool serves(const struct fixture *fixture, const char *plugin,
                   const struct qmat_weights_params *params)
{
    qmat_weights *weights = NULL;
    MUST(qmat_weights_create(fixture->device, params, &weights));
    bool same = !strcmp(qmat_weights_get_info(weights)->plugin, plugin);
    qmat_weights_destroy(weights);
    return same;
}

static void append_choice(void *text, const struct qmat_choice *choice)
{
    fprintf(text, "%s%s %s. ", choice->serves ? "* " : "", choice->plugin, choice->reason);
}

static void test_explanation(const struct fixture *fixture, enum qmat_type type, const char *words)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    MUST(qmat_device_explain(fixture->device, type, QMAT_OP_MUL_MAT, true, append_choice, stream));
    fclose(stream);
    tap_contains(text, words, words);
    free(text);
}

static void test_rank(void)
{
    struct fixture *fixture = open_all(FAKES("generic", "vendor-a"), NULL);
    tap_ok(serves(fixture, "vendor-a", USUAL), "a higher rank takes its type");
    bool others = true;
    for (size_t i = 0; qmat_type_at(i); i++) {
        struct qmat_weights_params params = *USUAL;
        params.type = qmat_type_at(i)->type;
        others &= params.type == QMAT_TYPE_Q8_0 || serves(fixture, "generic", &params);
    }
    tap_ok(others, "and no other");
    test_explanation(fixture, QMAT_TYPE_Q8_0, "* vendor-a has the highest rank (200)");
    test_explanation(fixture, QMAT_TYPE_Q8_0, "generic has a lower rank (100) than vendor-a");
    test_explanation(fixture, QMAT_TYPE_Q4_K, "vendor-a does not offer this type");

    tap_ok(serves(fixture, "generic", Q8_0(.dims = 3, .shape = {256, 8, 2})),
           "experts go to a plugin that has mul_mat_id");
    tap_ok(serves(fixture, "generic",
                  Q8_0(.dims = 2, .shape = {256, 8}, .strictest = QMAT_PRECISION_EXACT)),
           "precision exact goes to a plugin that has it");

    qmat_weights *weights = NULL;
    float x[256] = {0}, y[8];
    MUST(qmat_weights_create(fixture->device, USUAL, &weights));
    tap_fails(qmat_multiply(weights, x, 1, QMAT_PRECISION_EXACT, y), QMAT_UNSUPPORTED,
              "packed for vendor-a", "a precision that the packing lacks is refused, not loosened");
    qmat_weights_destroy(weights);
    fixture_free(fixture);
}

static void test_ties(void)
{
    const char *a = FAKES("vendor-a"), *b = FAKES("vendor-b");
    for (int reversed = 0; reversed <= 1; reversed++) {
        char *path = must_format("%s:%s", reversed ? b : a, reversed ? a : b);
        struct fixture *fixture = open_all(path, NULL);
        tap_ok(serves(fixture, "vendor-a", USUAL), "the first name wins a tie, from the %s folder",
               reversed ? "second" : "first");
        if (reversed)
            test_explanation(fixture, QMAT_TYPE_Q8_0, "vendor-b ties with vendor-a");
        fixture_free(fixture);
        free(path);
    }
}

static void test_declining(void)
{
    const char *folder = FAKES("generic", "probe-fails", "other-vendor");
    struct fixture *fixture = open_all(folder, NULL);
    tap_ok(serves(fixture, "generic", USUAL), "a probe that fails takes its offers back");
    test_explanation(fixture, QMAT_TYPE_Q8_0,
                     "probe-fails declines: the device lacks a fake feature");
    fixture_free(fixture);
    tap_ok(fake_state.finishes == 1, "and its state is still freed, once");

    fixture = fixture_open(fixture_create(folder, NULL), "other-vendor", NULL);
    tap_ok(serves(fixture, "other-vendor", USUAL), "naming a plugin skips its vendor check");
    qmat_weights *weights = NULL;
    tap_fails(
        qmat_weights_create(fixture->device,
                            QMAT_PARAMS(qmat_weights_params, .dims = 1, .shape = {8}), &weights),
        QMAT_UNSUPPORTED, "other-vendor does not offer", "and no other plugin stands in for it");
    qmat_device *device = NULL;
    tap_fails(qmat_device_open(fixture->context,
                               QMAT_PARAMS(qmat_device_params, .plugin = "probe-fails"), &device),
              QMAT_UNSUPPORTED, "lacks a fake feature", "naming a plugin skips no feature check");
    fixture_free(fixture);
}

/* Gives the number of ops that it took to find the plugin out. */
static size_t test_set_aside(const char *folder, const char *cache, const char *when)
{
    fake_state.records = 0;
    struct fixture *fixture = open_all(folder, cache);
    tap_ok(serves(fixture, "generic", USUAL) &&
               strstr(fixture->warnings, "setting miscomputes aside for q8_0"),
           "a plugin that miscomputes is set aside with a warning, %s", when);
    fixture_free(fixture);
    return fake_state.records;
}

static int cut_short(const char *path, const struct stat *status, int kind)
{
    return kind == FTW_F ? truncate(path, status->st_size - 1) : 0;
}

static void test_known_answer(void)
{
    const char *folder = FAKES("generic", "miscomputes"), *cache = new_folder();
    tap_ok(test_set_aside(folder, cache, "at first") > 0, "that took a run");
    tap_ok(test_set_aside(folder, cache, "in a new context") == 0, "that came from the cache");
    if (ftw(cache, cut_short, 8))
        tap_bail_out("cannot damage %s", cache);
    tap_ok(test_set_aside(folder, cache, "with a damaged cache") > 0, "that took a run again");

    struct fixture *fixture = fixture_open(fixture_create(folder, NULL), "miscomputes", NULL);
    qmat_weights *weights = NULL;
    tap_fails(qmat_weights_create(fixture->device, USUAL, &weights), QMAT_UNSUPPORTED,
              "known-answer", "it does not serve even when it is named");
    fixture_free(fixture);
}

static void test_packing(void)
{
    struct fixture *fixture = open_all(FAKES("generic", "banded"), NULL);
    tap_ok(serves(fixture, "banded", USUAL), "a plugin with a packing serves rows that suit it");
    tap_ok(serves(fixture, "generic", Q8_0(.dims = 2, .shape = {96, 8})), "and leaves the others");

    /* Bands have five rows, so these ranges start and end inside them. */
    struct matrix matrix = matrix_create(fixture->device, QMAT_TYPE_Q8_0, 33, 128);
    uint64_t row = type_bytes(QMAT_TYPE_Q8_0, 128);
    const char *blocks = matrix.host.blocks;
    char *copy = must_alloc(33, row);
    MUST(qmat_weights_write(matrix.weights, 0, 33, copy));
    MUST(qmat_weights_write(matrix.weights, 8, 25, blocks + 8 * row));
    MUST(qmat_weights_write(matrix.weights, 0, 6, blocks));
    MUST(qmat_weights_write(matrix.weights, 6, 2, blocks + 6 * row));
    tap_ok(matrix_multiplies(&matrix, 3), "rows may be written in pieces, in any order");
    MUST(qmat_weights_read(matrix.weights, 3, 29, copy));
    tap_ok(same_bits(copy, blocks + 3 * row, 29 * row), "and any range reads back as it was");
    free(copy);
    matrix_free(&matrix);
    fixture_free(fixture);
}

int main(void)
{
    test_rank();
    test_ties();
    test_declining();
    test_known_answer();
    test_packing();
    return tap_done();
}
