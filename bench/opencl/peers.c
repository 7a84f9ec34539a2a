#include "peers.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST 16 /* platforms, and devices of each */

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
    cl_platform_id platforms[MOST];
    cl_uint platform_count;
    MUST(clGetPlatformIDs(MOST, platforms, &platform_count));
    for (size_t i = 0; i < MIN(platform_count, MOST); i++) {
        cl_device_id ids[MOST];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST, ids, &count);
        for (size_t j = 0; j < MIN(count, MOST); j++) {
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

/* Ops that go round copies of the same data, as qmat's go round copies of the weights. */
struct circuit {
    struct peers *peers;
    cl_mem *copies;
    size_t copy_count, ops;
    void (*enqueue)(const struct circuit *circuit, cl_mem copy, cl_event *event);
    const void *data;
};

static void circuit_fill(struct circuit *circuit, const void *data, size_t bytes)
{
    circuit->copy_count = timing_copies(circuit->peers->info, bytes);
    circuit->copies = must_alloc(circuit->copy_count, sizeof(cl_mem));
    for (size_t i = 0; i < circuit->copy_count; i++)
        circuit->copies[i] = upload(circuit->peers, data, bytes);
}

static void circuit_free(const struct circuit *circuit)
{
    for (size_t i = 0; i < circuit->copy_count; i++)
        clReleaseMemObject(circuit->copies[i]);
    free((void *) circuit->copies);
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
    const struct circuit *circuit = data;
    cl_event before = NULL;
    cl_event last = NULL;
    circuit->enqueue(circuit, circuit->copies[circuit->copy_count - 1], &before);
    for (size_t i = 0; i < circuit->ops; i++)
        circuit->enqueue(circuit, circuit->copies[i % circuit->copy_count],
                         i + 1 == circuit->ops ? &last : NULL);
    const cl_ulong end = end_of(last);
    *us = (double) (end - end_of(before)) / 1e3;
    return QMAT_OK;
}

static double circuit_time(struct circuit *circuit)
{
    double us;
    circuit->ops = circuit->copy_count;
    run_batch(circuit, &us); /* compiles, and moves the copies to the device */
    run_batch(circuit, &us);
    circuit->ops = timing_batch_ops(circuit->copy_count, us / (double) circuit->ops);
    timing_median(run_batch, circuit, circuit->peers->warmup, &us);
    return us / (double) circuit->ops;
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

static void enqueue_read(const struct circuit *circuit, cl_mem copy, cl_event *event)
{
    const struct reading *reading = circuit->data;
    MUST(clSetKernelArg(reading->kernel, 0, sizeof(cl_mem), &copy));
    MUST(clEnqueueNDRangeKernel(circuit->peers->queue, reading->kernel, 1, NULL, &reading->threads,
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

static double time_grid(struct circuit *circuit, uint32_t expected)
{
    const struct reading *reading = circuit->data;
    const size_t bytes = reading->threads * sizeof(uint32_t);
    cl_mem sums = upload(circuit->peers, NULL, bytes);
    MUST(clSetKernelArg(reading->kernel, 2, sizeof(cl_mem), &sums));
    const double us = circuit_time(circuit);
    uint32_t *words = download(circuit->peers, sums, bytes);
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
    struct circuit circuit = {.peers = peers, .enqueue = enqueue_read, .data = &reading};
    circuit_fill(&circuit, words, count * sizeof *words);
    MUST(clSetKernelArg(reading.kernel, 1, sizeof texels, &texels));
    double best = INFINITY;
    for (size_t threads_of_unit = 512; threads_of_unit <= 2048; threads_of_unit *= 2) {
        reading.threads = units * threads_of_unit;
        best = fmin(best, time_grid(&circuit, fold(words, count)));
    }
    circuit_free(&circuit);
    clReleaseKernel(reading.kernel);
    free(words);
    return best;
}

/* In CLBlast's terms, by columns: y is m by n, and x is k by n. */
struct sgemm {
    size_t m, n, k, w_step;
    CLBlastTranspose w_turn;
    cl_mem x, y, temporary;
};

static void enqueue_sgemm(const struct circuit *circuit, cl_mem w, cl_event *event)
{
    const struct sgemm *op = circuit->data;
    MUST(CLBlastSgemmWithTempBuffer(CLBlastLayoutColMajor, op->w_turn, CLBlastTransposeNo, op->m,
                                    op->n, op->k, 1, w, 0, op->w_step, op->x, 0, op->k, 0, op->y, 0,
                                    op->m, &circuit->peers->queue, event, op->temporary));
}

static float *decode(const struct matrices *w, bool transposed)
{
    const size_t k = w->shape[0];
    const size_t m = w->shape[1];
    float *decoded = must_alloc(m * k, sizeof *decoded);
    MUST(qmat_decode(w->type, w->blocks, m * k, decoded));
    if (!transposed)
        return decoded;
    float *turned = must_alloc(m * k, sizeof *turned);
    for (size_t i = 0; i < m * k; i++)
        turned[i % k * m + i / k] = decoded[i];
    free(decoded);
    return turned;
}

struct measurement peers_sgemm(struct peers *peers, const struct problem *problem,
                               const struct reference *reference, bool transposed)
{
    struct sgemm op = {
        .m = problem->y_shape[0], .n = problem->y_shape[1], .k = problem->x_shape[0]};
    op.w_turn = transposed ? CLBlastTransposeNo : CLBlastTransposeYes;
    op.w_step = transposed ? op.m : op.k;
    size_t temporary_bytes;
    MUST(CLBlastSGemmTempBufferSize(CLBlastLayoutColMajor, op.w_turn, CLBlastTransposeNo, op.m,
                                    op.n, op.k, 0, op.w_step, 0, op.k, 0, op.m, &peers->queue,
                                    &temporary_bytes));
    op.temporary = upload(peers, NULL, MAX(temporary_bytes, 1));
    op.x = upload(peers, problem->x, op.n * op.k * sizeof(float));
    float *y = must_alloc(op.n * op.m, sizeof *y);
    op.y = upload(peers, y, op.n * op.m * sizeof *y);
    free(y);

    struct circuit circuit = {.peers = peers, .enqueue = enqueue_sgemm, .data = &op};
    float *w = decode(problem->w, transposed);
    circuit_fill(&circuit, w, op.m * op.k * sizeof *w);
    free(w);
    struct measurement result = {.us = circuit_time(&circuit), .intact = true};
    y = download(peers, op.y, op.n * op.m * sizeof *y);
    result.deviation = reference_compare(reference, y);
    result.right =
        result.deviation.error <= mul_mat_error_bound(problem->w->type, QMAT_PRECISION_DEFAULT);

    free(y);
    circuit_free(&circuit);
    clReleaseMemObject(op.temporary);
    clReleaseMemObject(op.x);
    clReleaseMemObject(op.y);
    return result;
}
