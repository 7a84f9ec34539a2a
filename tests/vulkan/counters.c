/* Lists that run on counters give the bits of those with barriers, wherever a wait runs out. Its
 * argument names one test. Lavapipe runs one dispatch at a time, so there only vulkan.counter_fault
 * makes a wait run out; `races` is for a real GPU. */
#include "tests/support/fixture.h"
#include "tools/harness/generate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDTH = 512,
    LAYERS = 4,
    STAGES = 3 * LAYERS,
    BYTES = WIDTH * sizeof(float),
    THREADS = 3,
    ROUNDS = 6,
    RACES = 2000,
};

/* A residual stream. Its ops work in place, so a stage that runs twice, or in part, shows. */
struct model {
    qmat_device *device;
    const struct matrix *matrix;
    qmat_buffer *buffer; /* the stream, a layer's product, and a copy of the stream */
    qmat_list *list;
    float input[WIDTH], output[WIDTH];
};

static atomic_int resumed_lists;
static float expected[2][WIDTH]; /* after one run, and after two */

static void count_resumptions(void *data, enum qmat_log_level level, const char *message)
{
    (void) data, (void) level;
    if (strstr(message, "a wait on a counter ran out"))
        resumed_lists++;
}

static struct model *model_create(qmat_device *device, const struct matrix *matrix)
{
    struct model *model = must_alloc(1, sizeof *model);
    *model =
        (struct model){device, matrix, .buffer = new_buffer(device, NULL, 3 * (uint64_t) BYTES)};
    generate_activations(WIDTH, 1, model->input);
    MUST(qmat_list_create(device, &model->list));
    return model;
}

static void model_free(struct model *model)
{
    qmat_list_destroy(model->list);
    qmat_buffer_destroy(model->buffer);
    free(model);
}

static void record_layers(const struct model *model)
{
    const struct qmat_tensor *stream = TENSOR(model->buffer, 0, F32, WIDTH);
    const struct qmat_tensor *product = TENSOR(model->buffer, BYTES, F32, WIDTH);
    for (int layer = 0; layer < LAYERS; layer++) {
        MUST(qmat_list_mul_mat(model->list,
                               QMAT_PARAMS(qmat_mul_mat, .weights = model->matrix->weights,
                                           .x = stream, .y = product)));
        MUST(qmat_list_node(model->list, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ADD,
                                                     .src = {stream, product}, .dst = stream)));
        MUST(qmat_list_node(
            model->list,
            QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_SCALE, .src = {stream}, .dst = stream,
                        .params = QMAT_PARAMS(qmat_scale_params, .scale = 0.5F, .bias = 1))));
    }
}

/* Leaves the input on the device, and the layers in the list. */
static void begin(struct model *model)
{
    memset(model->output, 0, BYTES);
    MUST(qmat_list_reset(model->list));
    MUST(qmat_buffer_write(model->buffer, 0, model->input, BYTES));
    record_layers(model);
}

static bool holds(struct model *model, uint64_t offset, const float *values)
{
    MUST(qmat_buffer_read(model->buffer, offset, model->output, BYTES));
    return same_bits(model->output, values, BYTES);
}

static bool list_downloads_result(struct model *model)
{
    begin(model);
    MUST(qmat_list_read(model->list, model->buffer, 0, model->output, BYTES));
    MUST(qmat_list_submit(model->list));
    MUST(qmat_list_wait(model->list, QMAT_FOREVER));
    return same_bits(model->output, expected[0], BYTES);
}

static void set_fault(qmat_device *device, int stage)
{
    char settings[64];
    (void) snprintf(settings, sizeof settings, "vulkan.counter_polls=%d,vulkan.counter_fault=%d",
                    20000, stage);
    MUST(qmat_device_set(device, settings));
}

static bool test_every_stage(struct model *model)
{
    bool same = true;
    for (int stage = 0; stage <= STAGES; stage++) {
        set_fault(model->device, stage);
        same &= list_downloads_result(model);
    }
    return same && resumed_lists == STAGES - 1;
}

/* Nobody waits for the first list, so the next use of the queue has to settle it. */
static bool test_later_work(struct model *model)
{
    set_fault(model->device, 5);
    qmat_list *copy;
    MUST(qmat_list_create(model->device, &copy));
    MUST(qmat_list_copy(copy, model->buffer, 2 * (uint64_t) BYTES, model->buffer, 0, BYTES));
    begin(model);
    MUST(qmat_list_submit(model->list));
    MUST(qmat_list_submit(copy));
    bool same = holds(model, 2 * (uint64_t) BYTES, expected[0]);
    MUST(qmat_list_submit(model->list));
    same &= holds(model, 0, expected[1]);
    qmat_list_destroy(copy);
    return same && resumed_lists == 2;
}

static bool test_copy_in_list(struct model *model)
{
    set_fault(model->device, 5);
    begin(model);
    MUST(qmat_list_copy(model->list, model->buffer, 2 * (uint64_t) BYTES, model->buffer, 0, BYTES));
    record_layers(model);
    MUST(qmat_list_submit(model->list));
    return holds(model, 2 * (uint64_t) BYTES, expected[0]) && holds(model, 0, expected[1]) &&
           resumed_lists == 0;
}

static void *run_rounds(void *model)
{
    bool same = true;
    for (int round = 0; round < ROUNDS; round++)
        same &= list_downloads_result(model);
    return same ? model : NULL;
}

static bool test_threads(struct model *first)
{
    set_fault(first->device, 5);
    pthread_t threads[THREADS];
    struct model *models[THREADS];
    for (int i = 0; i < THREADS; i++) {
        models[i] = model_create(first->device, first->matrix);
        if (pthread_create(&threads[i], NULL, run_rounds, models[i]))
            tap_bail_out("cannot start a thread");
    }
    bool same = true;
    for (int i = 0; i < THREADS; i++) {
        void *result = NULL;
        same &= pthread_join(threads[i], &result) == 0 && result;
        model_free(models[i]);
    }
    return same && resumed_lists == THREADS * ROUNDS;
}

/* With so few polls, some waits run out just as their stage ends. */
static bool test_races(struct model *model)
{
    bool same = true;
    for (int round = 0; round < RACES; round++) {
        char settings[64];
        (void) snprintf(settings, sizeof settings, "vulkan.counter_polls=%d", round % 40);
        MUST(qmat_device_set(model->device, settings));
        same &= list_downloads_result(model);
    }
    printf("# %d of %d lists resumed\n", resumed_lists, RACES);
    return same && resumed_lists > 0;
}

static const struct test {
    const char *name;
    bool (*run)(struct model *model);
} tests[] = {{"every-stage", test_every_stage},
             {"later-work", test_later_work},
             {"copy-in-list", test_copy_in_list},
             {"threads", test_threads},
             {"races", test_races}};

static bool find_expected(struct model *model)
{
    begin(model);
    for (size_t run = 0; run < COUNT_OF(expected); run++) {
        MUST(qmat_list_submit(model->list));
        MUST(qmat_buffer_read(model->buffer, 0, expected[run], BYTES));
    }
    return !same_bits(expected[0], expected[1], BYTES);
}

static bool run_with(const char *settings, bool (*run)(struct model *model))
{
    qmat_context *context;
    qmat_device *device;
    MUST(qmat_context_create(QMAT_PARAMS(qmat_context_params, .log = count_resumptions), &context));
    MUST(qmat_device_open(context,
                          QMAT_PARAMS(qmat_device_params, .device = "vulkan", .settings = settings),
                          &device));
    const struct matrix matrix = matrix_create(device, QMAT_TYPE_Q8_0, WIDTH, WIDTH);
    struct model *model = model_create(device, &matrix);
    const bool passed = run(model);
    model_free(model);
    matrix_free(&matrix);
    qmat_device_close(device);
    qmat_context_destroy(context);
    return passed;
}

int main(int argc, char **argv)
{
    for (const struct test *it = tests; argc == 2 && it < tests + COUNT_OF(tests); it++)
        if (strcmp(it->name, argv[1]) == 0) {
            tap_ok(run_with("core.known_answers=0,vulkan.counters=0", find_expected) &&
                       run_with("core.known_answers=0,vulkan.counters=1", it->run),
                   "%s", it->name);
            return tap_done();
        }
    tap_bail_out("name one test");
}
