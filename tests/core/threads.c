/* Calls that qmat.h allows from any thread, made from several at once. The argument, if
 * there is one, names the plugin to use in place of cpu, on one type and in fewer rounds. */
#include "tests/support/fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    THREADS = 6,
};

static const char *plugin = "cpu";
static const char *settings = "cpu.threads=3";
static unsigned rounds = 40;
static size_t type_count = SIZE_MAX;

static struct fixture *shared;
static struct matrix shared_matrix;
static pthread_barrier_t together;

struct worker {
    pthread_t thread;
    bool (*work)(unsigned number);
    unsigned number;
    bool passed;
};

static void *run_worker(void *data)
{
    struct worker *worker = data;
    pthread_barrier_wait(&together);
    worker->passed = worker->work(worker->number);
    return NULL;
}

static void test_at_once(bool (*work)(unsigned number), const char *name)
{
    struct worker workers[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.work = work, .number = i};
        if (pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]))
            tap_bail_out("cannot start a thread");
    }
    bool passed = true;
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        passed &= workers[i].passed;
    }
    tap_ok(passed, "%s", name);
}

static qmat_device *open_device(qmat_context *context)
{
    qmat_device *device = NULL;
    MUST(qmat_device_open(
        context, QMAT_PARAMS(qmat_device_params, .plugin = plugin, .settings = settings), &device));
    return device;
}

static struct fixture *open_fixture(void)
{
    struct fixture *fixture = fixture_create(NULL, NULL);
    fixture->device = open_device(fixture->context);
    return fixture;
}

/* All threads meet each type for the first time at once, when its known answer is due. */
static bool use_own_weights(unsigned number)
{
    bool passed = true;
    for (size_t i = 0; i < type_count && qmat_type_at(i); i++) {
        struct matrix matrix =
            matrix_create(shared->device, qmat_type_at(i)->type, 9 + number, 256);
        passed &= matrix_multiplies(&matrix, 1 + number);
        matrix_free(&matrix);
    }
    return passed;
}

static bool use_shared_weights(unsigned number)
{
    bool passed = true;
    for (unsigned round = 0; round < rounds; round++)
        passed &= matrix_multiplies(&shared_matrix, 1 + (number + round) % 12);
    return passed;
}

static bool multiplies_on(qmat_device *device, uint64_t n)
{
    struct matrix matrix = matrix_create(device, QMAT_TYPE_F32, 40, 512);
    bool passed = matrix_multiplies(&matrix, n);
    matrix_free(&matrix);
    return passed;
}

static bool use_own_device(unsigned number)
{
    qmat_device *device = open_device(shared->context);
    bool passed = multiplies_on(device, 1 + number);
    qmat_device_close(device);
    return passed;
}

static bool use_own_context(unsigned number)
{
    struct fixture *fixture = open_fixture();
    bool passed = multiplies_on(fixture->device, 1 + number);
    fixture_free(fixture);
    return passed;
}

static bool keep_own_error(unsigned number)
{
    char mine[32];
    snprintf(mine, sizeof mine, "type %u ", 100 + number);
    qmat_decode((enum qmat_type)(100 + number), NULL, 0, NULL);
    pthread_barrier_wait(&together);
    return strstr(qmat_last_error(), mine) != NULL;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        plugin = argv[1];
        settings = NULL;
        rounds = 4;
        type_count = 1;
    }
    pthread_barrier_init(&together, NULL, THREADS);
    shared = open_fixture();
    test_at_once(use_own_weights, "threads create and use their own weights on one device");
    shared_matrix = matrix_create(shared->device, QMAT_TYPE_F32, 70, 256);
    test_at_once(use_shared_weights, "threads multiply by the same weights");
    test_at_once(use_own_device, "threads have a device each, of one context");
    test_at_once(use_own_context, "threads have a context each");
    test_at_once(keep_own_error, "each thread has its own last error");
    matrix_free(&shared_matrix);
    fixture_free(shared);
    return tap_done();
}
