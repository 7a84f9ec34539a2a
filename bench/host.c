/* What qmat costs the host: the first call on a type, submitting a list, and loading a model. All
 * is timed by the host's clock, and followed by a check of a result. */
#include "suites.h"

#include "tools/harness/guarded_tensor.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define SUBMITTED_OPS 200
#define MODEL_BYTES 4500000000

/* A mul_mat whose activations are on the device, with a list to run it. */
struct call {
    struct problem problem;
    const qmat_weights *weights;
    enum qmat_precision precision;
    struct guarded_tensor x, y;
    qmat_list *list;
};

static double us_since(double start)
{
    return (seconds_now() - start) * 1e6;
}

static struct call call_create(const struct bench *bench, const struct matrices *w,
                               const qmat_weights *weights, uint64_t n)
{
    struct call call = {
        .problem = problem_mul_mat(w, n, 1, 1, n),
        .weights = weights,
        .precision = bench->precisions[0],
    };
    const struct placement dense = {0};
    must_succeed(guarded_create(bench->device, QMAT_TYPE_F32, call.problem.src[SRC_X].shape, dense,
                                call.problem.src[SRC_X].data, &call.x));
    must_succeed(
        guarded_create(bench->device, QMAT_TYPE_F32, call.problem.dst_shape, dense, NULL, &call.y));
    must_succeed(qmat_list_create(bench->device, &call.list));
    return call;
}

static void call_record(const struct call *call)
{
    must_succeed(qmat_list_mul_mat(
        call->list, QMAT_PARAMS(qmat_mul_mat, .weights = call->weights, .x = &call->x.tensor,
                                .y = &call->y.tensor, .precision = call->precision)));
}

/* Runs the list, and gives the time of submitting alone. */
static enum qmat_status call_run(void *data, double *us)
{
    const struct call *call = data;
    double start = seconds_now();
    enum qmat_status status = qmat_list_submit(call->list);
    *us = us_since(start);
    return status ? status : qmat_list_wait(call->list, QMAT_FOREVER);
}

static double call_once_us(struct call *call)
{
    double start = seconds_now(), unused = 0;
    call_record(call);
    must_succeed(call_run(call, &unused));
    return us_since(start);
}

/* Checks the result, reports it with the figures that `row` has, and frees the call. */
static void call_finish(struct bench *bench, struct call *call, struct row row)
{
    const struct problem *problem = &call->problem;
    row.plugin = qmat_weights_get_info(call->weights)->plugin;
    row.precision = call->precision;
    row.type = problem->w->type;
    row.m = problem->dst_shape[0];
    row.n = problem->dst_shape[1];
    row.k = problem->src[SRC_X].shape[0];
    row.matrices = MAX(row.matrices, 1);

    float *y = must_alloc(row.m * row.n, sizeof *y);
    bool intact = false;
    must_succeed(guarded_read(&call->y, y, &intact));
    struct reference *reference = product_reference(problem, REFERENCE_DEFAULT);
    row.error = reference_compare(reference, y).error;
    bench_report(bench, &row, intact && row.error <= mul_mat_error_bound(row.type, row.precision));

    reference_free(reference);
    free(y);
    qmat_list_destroy(call->list);
    guarded_free(&call->x);
    guarded_free(&call->y);
    problem_free(&call->problem);
}

static qmat_weights *upload(const struct bench *bench, const struct matrices *w)
{
    qmat_weights *weights = NULL;
    must_succeed(
        matrices_upload(bench->device, w, QMAT_OP_MUL_MAT, bench->precisions[0], &weights));
    return weights;
}

/* The row for n = 1 includes creating the weights, where the known-answer check runs, but not
 * writing them. The later rows show what the first use of another kernel adds. */
static void time_first_calls(struct bench *bench, enum qmat_type type)
{
    struct matrices w = bench_matrices(bench, type, DEFAULT_M, DEFAULT_K, 1);
    double start = seconds_now();
    qmat_weights *weights = upload(bench, &w);
    double create_us = us_since(start);
    void *blocks = matrices_generate(&w, type);
    must_succeed(qmat_weights_write(weights, 0, w.shape[1], blocks));

    static const uint64_t batch_sizes[] = {1, 16, 512};
    for (size_t i = 0; i < COUNT_OF(batch_sizes); i++) {
        struct call call = call_create(bench, &w, weights, batch_sizes[i]);
        double us = call_once_us(&call) + (i == 0 ? create_us : 0);
        call_finish(bench, &call, (struct row){.op = "first_call", .us = us});
    }
    qmat_weights_destroy(weights);
    free(blocks);
}

void suite_first_call(struct bench *bench)
{
    for (size_t i = 0; i < BENCHMARK_TYPES; i++)
        if (bench_wants(bench, benchmark_type(i)->type))
            time_first_calls(bench, benchmark_type(i)->type);
}

void suite_submit(struct bench *bench)
{
    if (!bench_wants(bench, QMAT_TYPE_Q4_K))
        return;
    struct matrices w = bench_matrices(bench, QMAT_TYPE_Q4_K, DEFAULT_M, DEFAULT_K, 1);
    void *blocks = matrices_generate(&w, 1);
    qmat_weights *weights = upload(bench, &w);
    struct call call = call_create(bench, &w, weights, 1);
    for (int op = 0; op < SUBMITTED_OPS; op++)
        call_record(&call);

    struct row row = {.op = "submit", .matrices = SUBMITTED_OPS};
    must_succeed(timing_median(call_run, &call, bench->warmup, &row.us));
    call_finish(bench, &call, row);
    qmat_weights_destroy(weights);
    free(blocks);
}

static uint64_t resident_bytes(void)
{
    char line[128];
    FILE *statm = fopen("/proc/self/statm", "re");
    if (!statm || !fgets(line, sizeof line, statm))
        err(1, "cannot read /proc/self/statm");
    fclose(statm);
    const char *second_field = line + strcspn(line, " ");
    return strtoull(second_field, NULL, 10) * (uint64_t) sysconf(_SC_PAGESIZE);
}

static uint64_t peak_resident_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t) usage.ru_maxrss * 1024;
}

/* Resident memory stands for a mapped file that is in the page cache. */
void suite_load(struct bench *bench)
{
    if (!bench_wants(bench, QMAT_TYPE_Q4_K))
        return;
    struct matrices w = bench_matrices(bench, QMAT_TYPE_Q4_K, DEFAULT_M, DEFAULT_K, 1);
    void *blocks = matrices_generate(&w, 1);
    uint64_t bytes = matrices_bytes(&w);
    uint64_t count = howmany(MODEL_BYTES, type_bytes(w.type, DEFAULT_K) * DEFAULT_M);
    char *file = must_alloc(count, bytes);
    for (uint64_t i = 0; i < count; i++)
        memcpy(file + i * bytes, blocks, bytes);
    qmat_weights **weights = must_alloc(count, sizeof(qmat_weights *));

    uint64_t before = resident_bytes();
    double start = seconds_now();
    for (uint64_t i = 0; i < count; i++) {
        w.blocks = file + i * bytes;
        weights[i] = upload(bench, &w);
    }
    struct row row = {
        .op = "load",
        .matrices = count,
        .us = us_since(start),
        .bytes = count * bytes,
        .host_bytes = MAX(peak_resident_bytes(), before + 1) - before,
    };

    struct call call = call_create(bench, &w, weights[count - 1], 1);
    call_once_us(&call);
    call_finish(bench, &call, row);
    for (uint64_t i = 0; i < count; i++)
        qmat_weights_destroy(weights[i]);
    free(weights);
    free(file);
    free(blocks);
}
