#include "peers.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LISTED 16 /* platforms, and devices of each */

struct peers {
    const struct qmat_device_info *info;
    double warmup;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
};

#define MUST(call) must(call, #call)
#define MUST_CREATE(object, function, ...)        \
    do {                                          \
        cl_int code_;                             \
        (object) = function(__VA_ARGS__, &code_); \
        must(code_, #function);                   \
    } while (0)

static void must(int code, const char *call)
{
    if (code != CL_SUCCESS)
        errx(EXIT_FAILURE, "error %d from %s", code, call);
}

static cl_device_id device_named(const char *wanted)
{
    cl_platform_id platforms[MAX_LISTED];
    cl_uint platform_count;
    MUST(clGetPlatformIDs(MAX_LISTED, platforms, &platform_count));
    for (size_t i = 0; i < MIN(platform_count, MAX_LISTED); i++) {
        cl_device_id ids[MAX_LISTED];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_LISTED, ids, &count);
        for (size_t j = 0; j < MIN(count, MAX_LISTED); j++) {
            char name[256];
            MUST(clGetDeviceInfo(ids[j], CL_DEVICE_NAME, sizeof name, name, NULL));
            if (strcmp(name, wanted) == 0)
                return ids[j];
        }
    }
    errx(EXIT_FAILURE, "no OpenCL device is named %s", wanted);
}

struct peers *peers_open(const struct qmat_device_info *device, double warmup)
{
    struct peers *peers = must_alloc(1, sizeof *peers);
    *peers = (struct peers){.info = device, .warmup = warmup, .device = device_named(device->name)};
    MUST_CREATE(peers->context, clCreateContext, NULL, 1, &peers->device, NULL, NULL);
    MUST_CREATE(peers->queue, clCreateCommandQueue, peers->context, peers->device,
                CL_QUEUE_PROFILING_ENABLE);
    return peers;
}

void peers_close(struct peers *peers)
{
    CLBlastClearCache();
    clReleaseCommandQueue(peers->queue);
    clReleaseContext(peers->context);
    free(peers);
}

/* `data` may be NULL. */
static cl_mem upload(const struct peers *peers, const void *data, size_t bytes)
{
    cl_mem buffer;
    MUST_CREATE(buffer, clCreateBuffer, peers->context, data ? CL_MEM_COPY_HOST_PTR : 0, bytes,
                (void *) data);
    return buffer;
}

static void *download(const struct peers *peers, cl_mem buffer, size_t bytes)
{
    void *data = must_alloc(bytes, 1);
    MUST(clEnqueueReadBuffer(peers->queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
    return data;
}

/* A batch of ops that rotate through copies of the same data, as qmat's do with the weights. */
struct batch {
    struct peers *peers;
    cl_mem *copies;
    size_t copy_count, ops;
    void (*enqueue)(const struct batch *batch, cl_mem copy, cl_event *event);
    const void *data;
};

static void batch_fill(struct batch *batch, const void *data, size_t bytes)
{
    batch->copy_count = timing_copies(batch->peers->info, bytes);
    batch->copies = must_alloc(batch->copy_count, sizeof(cl_mem));
    for (size_t i = 0; i < batch->copy_count; i++)
        batch->copies[i] = upload(batch->peers, data, bytes);
}

static void batch_free(const struct batch *batch)
{
    for (size_t i = 0; i < batch->copy_count; i++)
        clReleaseMemObject(batch->copies[i]);
    free((void *) batch->copies);
}

static cl_ulong end_of(cl_event event)
{
    cl_ulong ns;
    MUST(clWaitForEvents(1, &event));
    MUST(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof ns, &ns, NULL));
    clReleaseEvent(event);
    return ns;
}

/* CLBlast's event covers only its last kernel, so the clock starts at the end of an extra op. */
static enum qmat_status run_batch(void *data, double *us)
{
    const struct batch *batch = data;
    cl_event before = NULL;
    cl_event last = NULL;
    batch->enqueue(batch, batch->copies[batch->copy_count - 1], &before);
    for (size_t i = 0; i < batch->ops; i++)
        batch->enqueue(batch, batch->copies[i % batch->copy_count],
                       i + 1 == batch->ops ? &last : NULL);
    const cl_ulong end = end_of(last);
    *us = (double) (end - end_of(before)) / 1e3;
    return QMAT_OK;
}

static double batch_time(struct batch *batch)
{
    double us;
    batch->ops = batch->copy_count;
    run_batch(batch, &us); /* compiles, and moves the copies to the device */
    run_batch(batch, &us);
    batch->ops = timing_batch_ops(batch->copy_count, us / (double) batch->ops);
    timing_median(run_batch, batch, batch->peers->warmup, &us);
    return us / (double) batch->ops;
}

static const char read_source[] =
    "kernel void read_all(global const uint4 *restrict data, uint count, global uint *sums)\n"
    "{\n"
    "    uint4 sum = 0;\n"
    "#pragma unroll 4\n"
    "    for (uint i = get_global_id(0); i < count; i += get_global_size(0))\n"
    "        sum ^= data[i];\n"
    "    sums[get_global_id(0)] = sum.x ^ sum.y ^ sum.z ^ sum.w;\n"
    "}\n";

struct reading {
    cl_kernel kernel;
    size_t threads;
};

static void enqueue_read(const struct batch *batch, cl_mem copy, cl_event *event)
{
    const struct reading *reading = batch->data;
    MUST(clSetKernelArg(reading->kernel, 0, sizeof(cl_mem), &copy));
    MUST(clEnqueueNDRangeKernel(batch->peers->queue, reading->kernel, 1, NULL, &reading->threads,
                                &(size_t){256}, 0, NULL, event));
}

static cl_kernel compile_read(const struct peers *peers)
{
    cl_program program;
    cl_kernel kernel;
    MUST_CREATE(program, clCreateProgramWithSource, peers->context, 1, &(const char *){read_source},
                NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    MUST_CREATE(kernel, clCreateKernel, program, "read_all");
    clReleaseProgram(program);
    return kernel;
}

static uint32_t fold(const uint32_t *words, size_t count)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum ^= words[i];
    return sum;
}

static double time_grid(struct batch *batch, uint32_t expected)
{
    const struct reading *reading = batch->data;
    const size_t bytes = reading->threads * sizeof(uint32_t);
    cl_mem sums = upload(batch->peers, NULL, bytes);
    MUST(clSetKernelArg(reading->kernel, 2, sizeof(cl_mem), &sums));
    const double us = batch_time(batch);
    uint32_t *words = download(batch->peers, sums, bytes);
    if (fold(words, reading->threads) != expected)
        errx(EXIT_FAILURE, "the read kernel has missed some words");
    free(words);
    clReleaseMemObject(sums);
    return us;
}

double peers_read(struct peers *peers, uint64_t bytes)
{
    const cl_uint texels = (cl_uint) howmany(bytes, sizeof(cl_uint4));
    const size_t count = 4 * (size_t) texels;
    uint32_t *words = must_alloc(count, sizeof *words);
    for (uint64_t i = 0, state = 0; i < count; i++)
        words[i] = (uint32_t) random_next(&state);
    cl_uint units;
    MUST(clGetDeviceInfo(peers->device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL));

    struct reading reading = {.kernel = compile_read(peers)};
    struct batch batch = {.peers = peers, .enqueue = enqueue_read, .data = &reading};
    batch_fill(&batch, words, count * sizeof *words);
    MUST(clSetKernelArg(reading.kernel, 1, sizeof texels, &texels));
    double best = INFINITY;
    for (size_t threads_of_unit = 512; threads_of_unit <= 2048; threads_of_unit *= 2) {
        reading.threads = units * threads_of_unit;
        best = fmin(best, time_grid(&batch, fold(words, count)));
    }
    batch_free(&batch);
    clReleaseKernel(reading.kernel);
    free(words);
    return best;
}

/* In CLBlast's terms, by columns: y is m by n, and x is k by n. */
struct sgemm {
    size_t m, n, k, w_ld;
    CLBlastTranspose w_transpose;
    cl_mem x, y, temporary;
};

static void enqueue_sgemm(const struct batch *batch, cl_mem w, cl_event *event)
{
    const struct sgemm *op = batch->data;
    MUST(CLBlastSgemmWithTempBuffer(CLBlastLayoutColMajor, op->w_transpose, CLBlastTransposeNo,
                                    op->m, op->n, op->k, 1, w, 0, op->w_ld, op->x, 0, op->k, 0,
                                    op->y, 0, op->m, &batch->peers->queue, event, op->temporary));
}

static float *decode(const struct matrices *w, bool transposed)
{
    const size_t k = w->shape[0];
    const size_t m = w->shape[1];
    float *decoded = must_alloc(m * k, sizeof *decoded);
    MUST(qmat_decode(w->type, w->blocks, m * k, decoded));
    if (!transposed)
        return decoded;
    float *swapped = must_alloc(m * k, sizeof *swapped);
    for (size_t i = 0; i < m * k; i++)
        swapped[i % k * m + i / k] = decoded[i];
    free(decoded);
    return swapped;
}

struct measurement peers_sgemm(struct peers *peers, const struct problem *problem,
                               const struct reference *reference, bool transposed)
{
    struct sgemm op = {
        .m = problem->dst_shape[0], .n = problem->dst_shape[1], .k = problem->src[SRC_X].shape[0]};
    op.w_transpose = transposed ? CLBlastTransposeNo : CLBlastTransposeYes;
    op.w_ld = transposed ? op.m : op.k;
    size_t temporary_bytes;
    MUST(CLBlastSGemmTempBufferSize(CLBlastLayoutColMajor, op.w_transpose, CLBlastTransposeNo, op.m,
                                    op.n, op.k, 0, op.w_ld, 0, op.k, 0, op.m, &peers->queue,
                                    &temporary_bytes));
    op.temporary = upload(peers, NULL, MAX(temporary_bytes, 1));
    op.x = upload(peers, problem->src[SRC_X].data, op.n * op.k * sizeof(float));
    float *y = must_alloc(op.n * op.m, sizeof *y);
    op.y = upload(peers, y, op.n * op.m * sizeof *y);
    free(y);

    struct batch batch = {.peers = peers, .enqueue = enqueue_sgemm, .data = &op};
    float *w = decode(problem->w, transposed);
    batch_fill(&batch, w, op.m * op.k * sizeof *w);
    free(w);
    struct measurement result = {.us = batch_time(&batch), .intact = true};
    y = download(peers, op.y, op.n * op.m * sizeof *y);
    result.deviation = reference_compare(reference, y);
    result.correct =
        result.deviation.error <= mul_mat_error_bound(problem->w->type, QMAT_PRECISION_DEFAULT);

    free(y);
    batch_free(&batch);
    clReleaseMemObject(op.temporary);
    clReleaseMemObject(op.x);
    clReleaseMemObject(op.y);
    return result;
}
