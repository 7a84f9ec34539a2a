/* Usage: soak.test [OPS [CALLS [COMMAND]]]
 *
 * Four threads run OPS ops, drawn from CALLS different ones, on the device that the environment
 * chooses, and create and free weights all the while. A call's first result must be within the
 * contract, and every later one must have the same bits. Memory must stay flat: that of the host,
 * and that of the device if COMMAND prints its use in MiB. */
#include "tests/support/fixture.h"
#include "tools/harness/generate.h"
#include "tools/harness/guarded_tensor.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    THREADS = 4,
    PHASES = 5, /* memory is measured after each, with only the device left open */
    RESIDENTS = 6,
    LIST_OPS = 50,
    LISTS_PER_LIST_OBJECT = 16,
    MOST_RESULTS = 130 * 130,
};

static const enum qmat_type types[] = {QMAT_TYPE_Q8_0, QMAT_TYPE_Q4_K, QMAT_TYPE_F16,
                                       QMAT_TYPE_IQ3_XXS};

/* Calls go through all of these for one type, and then for the next. */
static const struct shape {
    uint64_t k, m, n, experts;
    enum qmat_precision precision;
} shapes[] = {
    {512, 67, 1, 0, QMAT_PRECISION_DEFAULT}, {1024, 99, 13, 0, QMAT_PRECISION_DEFAULT},
    {256, 33, 2, 0, QMAT_PRECISION_EXACT},   {256, 48, 17, 4, QMAT_PRECISION_DEFAULT},
    {4096, 1100, 1, 0, QMAT_PRECISION_FAST}, {256, 130, 130, 0, QMAT_PRECISION_DEFAULT},
    {768, 128, 1, 8, QMAT_PRECISION_FAST},   {8192, 40, 33, 0, QMAT_PRECISION_FAST},
};

struct call {
    const struct shape *shape;
    struct matrices w;
    struct problem problem;
    float *_Atomic first_result;
};

/* A call whose operands are on the device. */
struct resident {
    struct call *call;
    qmat_weights *weights;
    struct guarded_tensor x, ids;
};

struct worker {
    pthread_t thread;
    uint64_t state;
    uint64_t lists;
    struct resident residents[RESIDENTS];
    qmat_buffer *y;
    qmat_list *list;
    float *results;
};

static qmat_device *device;
static struct call calls[COUNT_OF(types) * COUNT_OF(shapes)];
static size_t call_count = COUNT_OF(calls);
static atomic_size_t compared, wrong, different, weights_created;

static void make_call(size_t number)
{
    struct call *call = &calls[number];
    const struct shape *shape = call->shape = &shapes[number % COUNT_OF(shapes)];
    call->w = (struct matrices){
        types[number / COUNT_OF(shapes)], {shape->k, shape->m, MAX(shape->experts, 1), 1}, NULL};
    matrices_generate(&call->w, number);
    call->problem = shape->experts ? problem_mul_mat_id(&call->w, shape->n, 2, 1, number)
                                   : problem_mul_mat(&call->w, shape->n, 1, 1, number);
}

static size_t result_count(const struct call *call)
{
    return shape_elements(call->problem.dst_shape);
}

static void evict(struct resident *resident)
{
    qmat_weights_destroy(resident->weights);
    guarded_free(&resident->x);
    guarded_free(&resident->ids);
    *resident = (struct resident){0};
}

static void admit(struct resident *resident, struct call *call)
{
    const struct problem *problem = &call->problem;
    const uint64_t ids_shape[] = {problem->dst_shape[1], problem->dst_shape[2], 1, 1};
    const struct placement dense = {0};
    resident->call = call;
    MUST(matrices_upload(device, &call->w,
                         problem->src[SRC_IDS].data ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT,
                         call->shape->precision, &resident->weights));
    MUST(guarded_create(device, QMAT_TYPE_F32, problem->src[SRC_X].shape, dense,
                        problem->src[SRC_X].data, &resident->x));
    if (problem->src[SRC_IDS].data)
        MUST(guarded_create(device, QMAT_TYPE_I32, ids_shape, dense, problem->src[SRC_IDS].data,
                            &resident->ids));
}

static enum qmat_status record(const struct worker *worker, const struct resident *resident,
                               size_t at)
{
    const uint64_t *shape = resident->call->problem.dst_shape;
    const struct qmat_tensor *y =
        TENSOR(worker->y, at * sizeof(float), F32, shape[0], shape[1], shape[2]);
    enum qmat_precision precision = resident->call->shape->precision;
    if (resident->ids.bytes)
        return qmat_list_mul_mat_id(
            worker->list,
            QMAT_PARAMS(qmat_mul_mat_id, .weights = resident->weights, .x = &resident->x.tensor,
                        .y = y, .ids = &resident->ids.tensor, .precision = precision));
    return qmat_list_mul_mat(worker->list,
                             QMAT_PARAMS(qmat_mul_mat, .weights = resident->weights,
                                         .x = &resident->x.tensor, .y = y, .precision = precision));
}

static void keep_if_first(struct call *call, const float *y)
{
    size_t bytes = result_count(call) * sizeof *y;
    float *none = NULL;
    float *copy = memcpy(must_alloc(bytes, 1), y, bytes);
    if (!atomic_compare_exchange_strong(&call->first_result, &none, copy))
        free(copy);
}

static void compare(struct call *call, const float *y)
{
    if (!call->first_result)
        keep_if_first(call, y);
    different += !same_bits(y, call->first_result, result_count(call) * sizeof *y);
    compared++;
}

/* The results lie side by side, and start as NaN. Nothing orders the ops. */
static void run_list(struct worker *worker)
{
    const struct resident *ops[LIST_OPS];
    size_t starts[LIST_OPS + 1] = {0};
    for (size_t i = 0; i < LIST_OPS; i++) {
        ops[i] = &worker->residents[random_next(&worker->state) % RESIDENTS];
        starts[i + 1] = starts[i] + result_count(ops[i]->call);
    }
    size_t bytes = starts[LIST_OPS] * sizeof(float);
    MUST(qmat_buffer_write(worker->y, 0, memset(worker->results, 0xff, bytes), bytes));
    for (size_t i = 0; i < LIST_OPS; i++)
        MUST(record(worker, ops[i], starts[i]));
    MUST(qmat_list_read(worker->list, worker->y, 0, worker->results, bytes));
    MUST(qmat_list_submit(worker->list));
    MUST(qmat_list_wait(worker->list, QMAT_FOREVER));
    for (size_t i = 0; i < LIST_OPS; i++)
        compare(ops[i]->call, worker->results + starts[i]);
    MUST(qmat_list_reset(worker->list));
}

/* Each in order and then at random, so that a late first use does not pass for a leak. */
static struct call *next_call(struct worker *worker)
{
    const size_t number = weights_created++;
    return &calls[number < call_count ? number : random_next(&worker->state) % call_count];
}

static void *work(void *data)
{
    struct worker *worker = data;
    size_t bytes = sizeof(float) * LIST_OPS * MOST_RESULTS;
    worker->results = must_alloc(bytes, 1);
    MUST(qmat_buffer_create(device, bytes, &worker->y));
    for (uint64_t i = 0; i < RESIDENTS - 1 + worker->lists; i++) {
        struct resident *oldest = &worker->residents[i % RESIDENTS];
        evict(oldest);
        admit(oldest, next_call(worker));
        if (i % LISTS_PER_LIST_OBJECT == 0) {
            qmat_list_destroy(worker->list);
            MUST(qmat_list_create(device, &worker->list));
        }
        if (i >= RESIDENTS - 1)
            run_list(worker);
    }
    qmat_list_destroy(worker->list);
    qmat_buffer_destroy(worker->y);
    for (size_t i = 0; i < RESIDENTS; i++)
        evict(&worker->residents[i]);
    free(worker->results);
    return NULL;
}

static void run_phase(uint64_t phase, uint64_t lists)
{
    struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.state = phase * THREADS + i, .lists = lists};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            tap_bail_out("cannot start a thread");
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
}

static void judge_and_free(struct call *call)
{
    struct reference *reference = product_reference(&call->problem, REFERENCE_WHOLE);
    wrong += !call->first_result || reference_compare(reference, call->first_result).error >
                                        mul_mat_error_bound(call->w.type, call->shape->precision);
    reference_free(reference);
    free(call->first_result);
    problem_free(&call->problem);
    free((void *) call->w.blocks);
}

struct gauge {
    const char *name;
    double (*read)(const char *command); /* in MiB */
    double slack;
    double readings[PHASES];
};

static double heap_in_use(const char *command)
{
    (void) command;
    struct mallinfo2 heap = mallinfo2();
    return (double) (heap.uordblks + heap.hblkhd) / 0x1p20;
}

/* The number at `column` of the first line, counting from 0. */
static double read_number(FILE *file, int column)
{
    char line[256];
    if (!file || !fgets(line, sizeof line, file))
        tap_bail_out("cannot measure memory");
    char *end = line;
    double number = 0;
    for (const char *start = NULL; column-- >= 0;) {
        start = end;
        number = strtod(start, &end);
        if (end == start)
            tap_bail_out("cannot measure memory: %s", line);
    }
    return number;
}

static double resident_memory(const char *command)
{
    (void) command;
    malloc_trim(0);
    FILE *file = fopen("/proc/self/statm", "r");
    double pages = read_number(file, 1);
    fclose(file);
    return pages * getpagesize() / 0x1p20;
}

static double device_memory(const char *command)
{
    FILE *output = popen(command, "r");
    double mebibytes = read_number(output, 0);
    pclose(output);
    return mebibytes;
}

/* The first phase builds the kernels. */
static void test_flat(const struct gauge *gauge)
{
    const double *at = gauge->readings;
    tap_ok(at[PHASES - 1] <= at[1] + gauge->slack, "%s stays flat: %.1f %.1f %.1f %.1f %.1f MiB",
           gauge->name, at[0], at[1], at[2], at[3], at[4]);
}

/* A sanitizer has a heap of its own, and holds on to what is freed. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MEASURES_HOST false
#else
#define MEASURES_HOST true
#endif

int main(int argc, char **argv)
{
    uint64_t ops = argc > 1 ? strtoull(argv[1], NULL, 10) : 3000;
    call_count = argc > 2 ? strtoull(argv[2], NULL, 10) : call_count;
    const char *command = argc > 3 ? argv[3] : NULL;
    if (!ops || !call_count || call_count > COUNT_OF(calls))
        tap_bail_out("usage: soak.test [OPS [CALLS [COMMAND]]], with 1 to %zu calls",
                     COUNT_OF(calls));
    struct gauge gauges[] = {
        {"the heap", MEASURES_HOST ? heap_in_use : NULL, .slack = 1},
        {"resident memory", MEASURES_HOST ? resident_memory : NULL, .slack = 16},
        {"device memory", command ? device_memory : NULL, .slack = 4},
    };

    /* Left to itself, glibc raises this as it goes, and keeps ever more of what was freed. */
    mallopt(M_TRIM_THRESHOLD, 128 << 10);
    qmat_context *context = NULL;
    MUST(qmat_context_create(NULL, &context));
    MUST(qmat_device_open(context, NULL, &device));
    for (size_t i = 0; i < call_count; i++)
        make_call(i);
    for (size_t phase = 0; phase < PHASES; phase++) {
        run_phase(phase, howmany(ops, (uint64_t) PHASES * THREADS * LIST_OPS));
        for (struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++)
            gauge->readings[phase] = gauge->read ? gauge->read(command) : 0;
    }
    for (size_t i = 0; i < call_count; i++)
        judge_and_free(&calls[i]);

    printf("# %s: %zu ops, %zu weights\n", qmat_device_get_info(device)->name, (size_t) compared,
           (size_t) weights_created);
    tap_ok(!wrong, "each of %zu calls ran, and is within the contract", call_count);
    tap_ok(!different && compared >= ops, "the same call gives the same bits");
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        if (gauges[i].read)
            test_flat(&gauges[i]);
    }
    qmat_device_close(device);
    qmat_context_destroy(context);
    return tap_done();
}
