/* What a host gets from libqmat-gguf. write_files.py has the files. */
#include "tests/support/fixture.h"

#include <qmat_gguf.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_text(struct qmat_gguf_value value, const char *text)
{
    return value.kind == QMAT_GGUF_STRING && value.count == strlen(text) &&
           memcmp(value.data, text, value.count) == 0;
}

static void test_numbers(const qmat_gguf *file)
{
    static const double expected[] = {1, -2, 1, -2, 1, -2, -2, 1, 0, 0, 1, -2, -2};
    for (unsigned kind = 0; kind < COUNT_OF(expected); kind++) {
        char key[16];
        snprintf(key, sizeof key, "kind.%u", kind);
        struct qmat_gguf_value value;
        const bool is_real = kind == QMAT_GGUF_F32 || kind == QMAT_GGUF_F64;
        if (expected[kind] != 0)
            tap_ok(!qmat_gguf_get(file, key, &value) && value.kind == kind &&
                       value.real == expected[kind] &&
                       (is_real || (double) value.integer == expected[kind]),
                   "a value of %s", key);
    }
    int64_t integer = 0;
    double real = 0;
    tap_ok(!qmat_gguf_get_integer(file, "kind.3", &integer) && integer == -2 &&
               !qmat_gguf_get_real(file, "kind.4", &real) && real == 1,
           "integers and reals");
    tap_fails(qmat_gguf_get_integer(file, "absent", &integer), QMAT_INVALID, "no key 'absent'",
              "an absent key");
    tap_fails(qmat_gguf_get_integer(file, "kind.6", &integer), QMAT_INVALID, "whole number",
              "a real for an integer");
    tap_fails(qmat_gguf_get_integer(file, "huge", &integer), QMAT_INVALID, "2^63", "a huge u64");
    tap_fails(qmat_gguf_get_real(file, "text", &real), QMAT_INVALID, "not a number", "a string");
    tap_ok(integer == -2 && real == 1, "these leave a default alone");
}

static void test_strings_and_arrays(const qmat_gguf *file)
{
    struct qmat_gguf_value value;
    struct qmat_gguf_value element;
    tap_ok(strcmp(qmat_gguf_key_at(file, 0), "general.architecture") == 0 &&
               !qmat_gguf_key_at(file, 99),
           "keys are listed");
    MUST(qmat_gguf_get(file, "text", &value));
    tap_ok(is_text(value, "été") && !qmat_gguf_next(file, &value, &element), "a string");
    MUST(qmat_gguf_get(file, "words", &value));
    tap_ok(value.count == 3 && qmat_gguf_next(file, &value, &element) && is_text(element, "a") &&
               qmat_gguf_next(file, &value, &element) && is_text(element, "") &&
               qmat_gguf_next(file, &value, &element) && is_text(element, "bc") &&
               !qmat_gguf_next(file, &value, &element),
           "an array of strings");
    MUST(qmat_gguf_get(file, "nested", &value));
    double digits = 0;
    while (qmat_gguf_next(file, &value, &element))
        for (struct qmat_gguf_value number; qmat_gguf_next(file, &element, &number);)
            digits = digits * 100 + number.real * 10;
    tap_ok(digits == 152535, "nested arrays");
}

static void test_tensors(const qmat_gguf *file)
{
    tap_ok(strcmp(qmat_gguf_path_at(file, 0), "m-00001-of-00002.gguf") == 0 &&
               qmat_gguf_path_at(file, 1) && !qmat_gguf_path_at(file, 2),
           "the parts are listed");
    const struct qmat_gguf_tensor *w = qmat_gguf_find(file, "w.weight");
    tap_ok(w && w == qmat_gguf_tensor_at(file, 0) && w->type == QMAT_TYPE_Q8_0 && w->dims == 2 &&
               w->shape[0] == 32 && w->shape[1] == 64 && w->shape[7] == 1 && w->bytes == 2176,
           "a matrix");
    const struct qmat_gguf_tensor *five = qmat_gguf_find(file, "five");
    tap_ok(five && five->dims == 5 && five->shape[4] == 2 && !qmat_gguf_tensor_at(file, 5) &&
               ((const float *) five->data)[2047] == 2047,
           "five dimensions, in the second part");
    tap_contains(qmat_gguf_find(file, "nrom.weight") ? "" : qmat_last_error(),
                 "nearest names: norm.weight,", "a mistyped name");
}

struct watch {
    uint64_t done, total;
    size_t reports, cancel_at;
    bool rises;
};

static bool note_progress(void *data, uint64_t done, uint64_t total)
{
    struct watch *watch = data;
    watch->rises = watch->reports ? watch->rises && done > watch->done : done == 0;
    watch->done = done;
    watch->total = total;
    return ++watch->reports != watch->cancel_at;
}

static uint32_t place_w_twice(void *data, const struct qmat_gguf_tensor *tensor, uint32_t usual)
{
    (void) data;
    return strncmp(tensor->name, "w", 1) == 0 ? usual | QMAT_PLACE_TENSOR : 0;
}

static uint32_t place_nothing(void *data, const struct qmat_gguf_tensor *tensor, uint32_t usual)
{
    (void) data, (void) tensor, (void) usual;
    return 0;
}

static bool holds(const qmat_model *model, const struct qmat_gguf_tensor *stored, bool packed)
{
    const qmat_weights *weights = qmat_model_get_weights(model, stored->name);
    const struct qmat_tensor *tensor = qmat_model_get_tensor(model, stored->name);
    if (packed ? !weights : !tensor || tensor->type != stored->type)
        return false;
    void *bytes = must_alloc(stored->bytes, 1);
    MUST(packed ? qmat_weights_read(weights, 0, stored->shape[1], bytes)
                : qmat_buffer_read(tensor->buffer, 0, bytes, stored->bytes));
    const bool same = memcmp(bytes, stored->data, stored->bytes) == 0;
    free(bytes);
    return same;
}

static void test_loading(qmat_device *device, const qmat_gguf *file)
{
    qmat_model *model;
    MUST(qmat_model_load(device, file, NULL, &model));
    const struct qmat_gguf_tensor *tensor;
    for (size_t i = 0; (tensor = qmat_gguf_tensor_at(file, i)); i++)
        tap_ok(holds(model, tensor, i == 0) && !holds(model, tensor, i != 0),
               "%s is placed as usual", tensor->name);
    tap_ok(qmat_model_get_tensor(model, "five")->shape[3] == 4, "a fifth dimension is folded");
    tap_contains(qmat_model_get_weights(model, "absent") ? "" : qmat_last_error(), "no tensor",
                 "an absent tensor");
    qmat_model_destroy(model);

    MUST(qmat_model_load(device, file, QMAT_PARAMS(qmat_model_params, .place = place_w_twice),
                         &model));
    tensor = qmat_gguf_tensor_at(file, 0);
    tap_ok(holds(model, tensor, true) && holds(model, tensor, false) &&
               !qmat_model_get_tensor(model, "table"),
           "the host chooses the places");
    qmat_model_destroy(model);
}

static void test_progress(qmat_device *device)
{
    qmat_gguf *file;
    qmat_model *model;
    MUST(qmat_gguf_open("model.gguf", &file));
    const struct qmat_gguf_tensor *w = qmat_gguf_tensor_at(file, 0);
    struct watch watch = {0};
    const struct qmat_model_params *params = QMAT_PARAMS(qmat_model_params, .place = place_w_twice,
                                                         .progress = note_progress, .data = &watch);
    MUST(qmat_model_load(device, file, params, &model));
    tap_ok(watch.rises && watch.reports == 5 && watch.done == watch.total &&
               watch.total == 2 * w->bytes,
           "progress goes from 0 to the total, within a large tensor too");
    tap_ok(holds(model, w, true) && holds(model, w, false), "and all its chunks arrive");
    qmat_model_destroy(model);
    watch = (struct watch){.cancel_at = 2};
    tap_fails(qmat_model_load(device, file, params, &model), QMAT_FAILED, "cancelled",
              "the host can cancel");
    tap_ok(!model && watch.reports == 2, "at once");
    qmat_gguf_close(file);
}

static enum qmat_status try_to_load(qmat_device *device, const char *path,
                                    const struct qmat_model_params *params)
{
    qmat_gguf *file;
    qmat_model *model;
    MUST(qmat_gguf_open(path, &file));
    const enum qmat_status status = qmat_model_load(device, file, params, &model);
    qmat_gguf_close(file);
    qmat_model_destroy(model);
    return status;
}

static void test_refusals(qmat_device *device)
{
    qmat_gguf *file;
    tap_fails(qmat_gguf_open("absent.gguf", &file), QMAT_FAILED, "absent.gguf: No such file",
              "an absent file");
    tap_fails(qmat_gguf_open(NULL, &file), QMAT_INVALID, "NULL", "no path");
    tap_fails(qmat_gguf_open_memory("<html>", 6, &file), QMAT_INVALID, "web page", "a web page");
    static const char empty[25] = "_GGUF\3";
    tap_ok(!qmat_gguf_open_memory(empty + 1, 24, &file) && !qmat_gguf_path_at(file, 0) &&
               !qmat_gguf_find(file, "w"),
           "an empty model in memory");
    qmat_gguf_close(file);
    tap_fails(try_to_load(device, "damaged.gguf", QMAT_PARAMS(qmat_model_params, .verify = true)),
              QMAT_INVALID, "damaged: in tensor 'w', row 0", "damaged weights, if asked");
    tap_fails(try_to_load(device, "removed.gguf", NULL), QMAT_UNSUPPORTED, "Q4_0_4_4",
              "a removed type");
    tap_ok(!try_to_load(device, "removed.gguf",
                        QMAT_PARAMS(qmat_model_params, .place = place_nothing)),
           "unless it is left out");
}

int main(void)
{
    struct fixture *fixture = fixture_cpu(NULL);
    qmat_gguf *file;
    MUST(qmat_gguf_open("m-00002-of-00002.gguf", &file));
    test_numbers(file);
    test_strings_and_arrays(file);
    test_tensors(file);
    test_loading(fixture->device, file);
    qmat_gguf_close(file);
    test_progress(fixture->device);
    test_refusals(fixture->device);
    fixture_free(fixture);
    return tap_done();
}
