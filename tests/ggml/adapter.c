/* The adapter as ggml drives it, in what test-backend-ops leaves out: weights that are loaded, read
 * back and changed, graphs of several products, and graphs that run again. */
#include "tests/support/tap.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    K = 256, /* and as many rows, so that a result can be multiplied again */
    N = 3,
    MANY = 1100, /* more batches than the adapter keeps, and more vectors than a kept one has */
};

static ggml_backend_dev_t device;
static char last_message[1024];

static void keep_message(enum ggml_log_level level, const char *text, void *data)
{
    (void) level, (void) data;
    snprintf(last_message, sizeof last_message, "%s", text);
}

static struct ggml_context *new_context(void)
{
    return ggml_init((struct ggml_init_params){.mem_size = 4 << 20, .no_alloc = true});
}

static void *bytes_of(const struct ggml_tensor *tensor)
{
    void *bytes = malloc(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, bytes, 0, ggml_nbytes(tensor));
    return bytes;
}

static void *random_bytes(const struct ggml_tensor *tensor, unsigned seed)
{
    float *values = malloc(ggml_nelements(tensor) * sizeof *values);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++)
        values[i] = (float) (rand_r(&seed) % 2001 - 1000) / 1000;
    void *bytes = malloc(ggml_nbytes(tensor));
    ggml_quantize_chunk(tensor->type, values, bytes, 0, ggml_nrows(tensor), tensor->ne[0], NULL);
    free(values);
    return bytes;
}

static void fill(struct ggml_tensor *tensor, unsigned seed)
{
    void *bytes = random_bytes(tensor, seed);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    free(bytes);
}

/* Whether y is its q8_0 weights times its activations, by ggml's own decoding. */
static bool is_right(const struct ggml_tensor *y)
{
    const struct ggml_tensor *w = y->src[0];
    char *blocks = bytes_of(w);
    float *x = bytes_of(y->src[1]), *got = bytes_of(y), row[K];
    double error = 0, norm = 0;
    for (int64_t i = 0; i < y->ne[0]; i++) {
        ggml_get_type_traits(w->type)->to_float(blocks + i * w->nb[1], row, w->ne[0]);
        for (int64_t j = 0; j < y->ne[1]; j++) {
            double sum = 0;
            for (int64_t l = 0; l < w->ne[0]; l++)
                sum += (double) row[l] * x[j * w->ne[0] + l];
            error += pow(got[j * y->ne[0] + i] - sum, 2);
            norm += sum * sum;
        }
    }
    free(blocks), free(x), free(got);
    return norm > 0 && sqrt(error / norm) < 1e-3;
}

/* Two matrices in a buffer of weights, as llama.cpp loads them. */
struct model {
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_tensor *a, *b;
};

static struct model load(unsigned seed)
{
    struct model model = {.context = new_context()};
    model.a = ggml_new_tensor_2d(model.context, GGML_TYPE_Q8_0, K, K);
    model.b = ggml_new_tensor_2d(model.context, GGML_TYPE_Q8_0, K, K);
    model.buffer = ggml_backend_alloc_ctx_tensors_from_buft(model.context,
                                                            ggml_backend_dev_buffer_type(device));
    ggml_backend_buffer_set_usage(model.buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    fill(model.a, seed);
    fill(model.b, seed + 1);
    return model;
}

static void unload(struct model model)
{
    ggml_backend_buffer_free(model.buffer);
    ggml_free(model.context);
}

/* A graph with its own back end, and its activations in the host's memory. */
struct job {
    struct ggml_context *context;
    ggml_backend_t backend;
    ggml_backend_buffer_t buffer;
    struct ggml_cgraph *graph;
    struct ggml_tensor *x;
};

static struct job begin(int64_t n)
{
    struct job job = {.context = new_context(), .backend = ggml_backend_dev_init(device, NULL)};
    job.graph = ggml_new_graph(job.context);
    job.x = ggml_new_tensor_2d(job.context, GGML_TYPE_F32, K, n);
    return job;
}

static struct ggml_tensor *multiply(struct job *job, struct ggml_tensor *w, struct ggml_tensor *x)
{
    struct ggml_tensor *y = ggml_mul_mat(job->context, w, x);
    ggml_build_forward_expand(job->graph, y);
    return y;
}

static void allocate(struct job *job)
{
    if (!job->buffer)
        job->buffer =
            ggml_backend_alloc_ctx_tensors_from_buft(job->context, ggml_backend_cpu_buffer_type());
}

static bool compute(struct job *job, unsigned seed)
{
    allocate(job);
    fill(job->x, seed);
    return ggml_backend_graph_compute(job->backend, job->graph) == GGML_STATUS_SUCCESS;
}

static void end(struct job job)
{
    ggml_backend_free(job.backend);
    ggml_backend_buffer_free(job.buffer);
    ggml_free(job.context);
}

static bool takes_host_memory(ggml_backend_buffer_t buffer)
{
    unsigned char resident[2 * K * K * 2 / 4096] = {0};
    const size_t bytes = ggml_backend_buffer_get_size(buffer);
    if (mincore(ggml_backend_buffer_get_base(buffer), bytes, resident) != 0)
        tap_bail_out("mincore failed");
    return memchr(resident, 1, sizeof resident);
}

static void test_loading(void)
{
    const struct model model = load(1);
    struct job job = begin(N);
    const struct ggml_tensor *y = multiply(&job, model.a, job.x);
    tap_ok(compute(&job, 3) && !takes_host_memory(model.buffer),
           "weights are loaded and used with no copy on the host");

    char *given = random_bytes(model.a, 1), *read = bytes_of(model.a);
    tap_ok(memcmp(given, read, ggml_nbytes(model.a)) == 0, "they read back as they were given");
    tap_ok(is_right(y), "their product is right");
    tap_ok(compute(&job, 4) && is_right(y), "and again, with new activations");

    ggml_backend_tensor_set(model.a, given, 5 * model.a->nb[1], model.a->nb[1]);
    tap_ok(compute(&job, 4) && is_right(y), "a row that is changed counts in the next product");
    fill(model.a, 9);
    tap_ok(compute(&job, 4) && is_right(y), "so do weights that are loaded anew");

    char *before = random_bytes(model.b, 2);
    ggml_backend_tensor_memset(model.b, 0, 0, model.b->nb[1]);
    memset(before, 0, model.b->nb[1]);
    char *after = bytes_of(model.b);
    tap_ok(memcmp(before, after, ggml_nbytes(model.b)) == 0, "a partial write keeps the rest");
    free(given), free(read), free(before), free(after);
    end(job);
    unload(model);
}

static void test_graph(int64_t n)
{
    const struct model model = load(1);
    struct job job = begin(n);
    const size_t stride = model.b->nb[1];
    struct ggml_tensor *odd_rows = ggml_view_2d(job.context, model.b, K, K / 2, 2 * stride, stride);
    struct ggml_tensor *first = multiply(&job, model.a, job.x);
    const struct ggml_tensor *beside = multiply(&job, model.b, job.x);
    const struct ggml_tensor *behind = multiply(&job, model.b, first);
    const struct ggml_tensor *by_view = multiply(&job, odd_rows, job.x);
    for (unsigned run = 1; run <= 2; run++)
        tap_ok(compute(&job, run) && is_right(first) && is_right(beside) && is_right(behind) &&
                   is_right(by_view),
               "products side by side, in a chain and by a view: %d vectors, run %u", (int) n, run);
    end(job);
    unload(model);
}

/* As ggml's allocator arranges it, once the activations have no later reader. */
static void test_result_over_activations(void)
{
    const struct model model = load(1);
    struct job job = begin(N);
    struct ggml_tensor *other = ggml_dup_tensor(job.context, job.x);
    const struct ggml_tensor *first = multiply(&job, model.a, job.x);
    struct ggml_tensor *second = multiply(&job, model.b, other);
    allocate(&job);
    fill(other, 7);
    second->data = job.x->data;
    const bool second_is_right = compute(&job, 8) && is_right(second);
    fill(job.x, 8);
    tap_ok(second_is_right && is_right(first),
           "a result may take the place of earlier activations");
    end(job);
    unload(model);
}

static void test_long_chain(void)
{
    const struct model model = load(1);
    struct job job = begin(1);
    const struct ggml_tensor *results[MANY];
    for (int i = 0; i < MANY; i += 2) {
        struct ggml_tensor *y = multiply(&job, model.a, job.x);
        results[i] = y;
        results[i + 1] = multiply(&job, model.b, multiply(&job, model.a, y));
    }
    bool right = compute(&job, 1) && compute(&job, 2);
    for (int i = 0; right && i < MANY; i += 7)
        right = is_right(results[i]);
    tap_ok(right, "a graph may have more batches than are kept");
    end(job);
    unload(model);
}

static void *compute_often(void *shared)
{
    const struct model *model = shared;
    struct job job = begin(N);
    struct ggml_tensor *half = ggml_view_2d(job.context, model->a, K, K / 2, model->a->nb[1], 0);
    const struct ggml_tensor *y = multiply(&job, half, job.x);
    bool right = true;
    for (unsigned run = 0; right && run < 20; run++)
        right = compute(&job, run + gettid()) && is_right(y);
    end(job);
    return right ? shared : NULL;
}

static void test_threads(void)
{
    struct model model = load(1);
    pthread_t thread;
    void *theirs = NULL;
    pthread_create(&thread, NULL, compute_often, &model);
    const void *ours = compute_often(&model);
    pthread_join(thread, &theirs);
    tap_ok(ours && theirs, "two threads compute with one model");
    unload(model);
}

static void test_refusals(void)
{
    struct job job = begin(N);
    struct ggml_tensor *cache = ggml_new_tensor_2d(job.context, GGML_TYPE_F16, K, K);
    const struct ggml_tensor *computed =
        ggml_mul_mat(job.context, ggml_sqr(job.context, job.x), job.x);
    const struct ggml_tensor *attention = multiply(&job, cache, job.x);
    tap_ok(!ggml_backend_supports_op(job.backend, computed), "computed weights are declined");
    tap_ok(ggml_backend_supports_op(job.backend, attention),
           "weights with no buffer yet are taken");
    ggml_set_name(cache, "blk.31.attn_q.weight");
    tap_ok(!ggml_backend_supports_op(job.backend, attention), "unless GGML_QMAT_SKIP names them");
    ggml_set_name(cache, "cache_k_l31");
    allocate(&job);
    tap_ok(!ggml_backend_supports_op(job.backend, attention),
           "another back end's KV cache is declined");
    tap_ok(!compute(&job, 1), "a graph with a declined node fails");
    tap_contains(last_message, "another back end's buffer", "and the log says why");
    end(job);
}

int main(void)
{
    ggml_log_set(keep_message, NULL);
    setenv("QMAT_DEVICE", "cpu", 0);
    setenv("GGML_QMAT_SKIP", "@(output|blk.3[01]).*", 1);
    void *library = dlopen(ADAPTER_PATH, RTLD_NOW);
    if (!library)
        tap_bail_out("%s", dlerror());
    ggml_backend_reg_t (*init)(void);
    *(void **) &init = dlsym(library, "ggml_backend_init");
    if (!init())
        tap_bail_out("%s", last_message);
    device = ggml_backend_reg_dev_get(init(), 0);
    tap_ok(ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL, "it is an accelerator");

    test_loading();
    test_graph(N);
    test_graph(MANY);
    test_result_over_activations();
    test_long_chain();
    test_threads();
    test_refusals();
    return tap_done();
}
