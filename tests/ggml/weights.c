/* Weights that are loaded, read back, changed and used in several ways. Only a plugin that packs
 * them has anything to get wrong, so vulkan.sh and opencl.sh run this too. */
#include "job.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    K = 256,
    M = 100, /* no whole number of bands, so that packing takes more room */
    N = 3,
    X_PRECISION = 3, /* the word of op_params that ggml 1.0's ggml_prec_set_src() sets */
};

/* Two neighbouring matrices, of which only `a` is usually touched. */
struct matrices {
    struct model model;
    struct ggml_tensor *a, *b;
};

enum kind {
    MARKED,
    UNMARKED,
    REMOTE,
};

static const char *const kinds[] = {"marked weights", "unmarked weights", "weights behind RPC"};

static struct matrices allocate(enum kind kind)
{
    struct matrices it = {.model = new_model()};
    it.a = ggml_new_tensor_2d(it.model.context, GGML_TYPE_Q8_0, K, M);
    it.b = ggml_new_tensor_2d(it.model.context, GGML_TYPE_Q8_0, K, M);
    if (kind != REMOTE)
        allocate_model(&it.model, device, kind == MARKED);
    else if (!place_model(&it.model, NULL))
        tap_bail_out("%s", last_message);
    fill(it.b, 2);
    return it;
}

static bool holds_random(const struct ggml_tensor *tensor, unsigned seed)
{
    void *bytes = random_bytes(tensor, seed);
    const bool same = holds(tensor, bytes);
    free(bytes);
    return same;
}

/* Runs the job on new activations. Whether y is then `blocks`, which have the strides of its
 * weights, times those activations, by ggml's own decoding. */
static bool multiplies(struct job *job, struct ggml_tensor *x, struct ggml_tensor *y,
                       const char *blocks)
{
    static _Thread_local unsigned seed;
    allocate_job(job);
    fill(x, ++seed);
    if (!compute(job) || !runs_on_device(job, y))
        return false;
    const struct ggml_tensor *w = y->src[0];
    float *values = bytes_of(x), *got = bytes_of(y), row[K];
    double error = 0, norm = 0;
    for (int64_t i = 0; i < y->ne[0]; i++) {
        ggml_get_type_traits(w->type)->to_float(blocks + i * w->nb[1], row, K);
        for (int64_t j = 0; j < y->ne[1]; j++) {
            double sum = 0;
            for (int64_t l = 0; l < K; l++)
                sum += (double) row[l] * values[j * K + l];
            error += pow(got[j * y->ne[0] + i] - sum, 2);
            norm += sum * sum;
        }
    }
    free(values), free(got);
    return norm > 0 && sqrt(error / norm) < (y->op_params[X_PRECISION] ? 1e-5 : 1e-3);
}

static struct ggml_tensor *add_product(struct job *job, struct ggml_tensor *w,
                                       struct ggml_tensor *x)
{
    struct ggml_tensor *y = add_output(job, ggml_mul_mat(job->context, w, x));
    ggml_backend_sched_set_tensor_backend(job->scheduler, y, job->backends[0]);
    return y;
}

static void test_changes(enum kind kind)
{
    const struct matrices it = allocate(kind);
    const size_t bytes = ggml_nbytes(it.a), row = it.a->nb[1];
    char *blocks = random_bytes(it.a, 1), *other = random_bytes(it.a, 9);
    for (size_t at = 0, chunk = 1001; at < bytes; at += chunk)
        ggml_backend_tensor_set(it.a, blocks + at, at, MIN(chunk, bytes - at));
    tap_ok(holds(it.a, blocks), "%s read back, after an upload in chunks that split blocks",
           kinds[kind]);

    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, N), *y = add_product(&job, it.a, x);
    for (int run = 1; run <= 2; run++)
        tap_ok(multiplies(&job, x, y, blocks), "their product is right: run %d", run);
    tap_ok(holds(it.a, blocks) && holds_random(it.b, 2), "they and their neighbour are intact");

    memcpy(blocks + 5 * row + 34, other, 2 * row);
    ggml_backend_tensor_set(it.a, other, 5 * row + 34, 2 * row);
    memset(blocks + 70 * row, 0, row + 68);
    ggml_backend_tensor_memset(it.a, 0, 70 * row, row + 68);
    tap_ok(multiplies(&job, x, y, blocks) && holds(it.a, blocks),
           "partial writes count in the next product, and keep the rest");

    ggml_backend_tensor_copy(it.b, it.a);
    char *copied = random_bytes(it.b, 2);
    tap_ok(multiplies(&job, x, y, copied), "so does a copy from another tensor");

    ggml_backend_buffer_clear(it.model.buffer, 0);
    ggml_backend_tensor_set(it.a, other, 0, 10 * row);
    memset(other + 10 * row, 0, bytes - 10 * row);
    tap_ok(multiplies(&job, x, y, other), "and clearing the buffer");
    free(blocks), free(other), free(copied);
    end_job(job);
    free_model(it.model);
}

static void test_loading_once(void)
{
    const struct matrices it = allocate(MARKED);
    char *blocks = random_bytes(it.a, 1);
    ggml_backend_tensor_set(it.a, blocks, 0, ggml_nbytes(it.a));
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, N), *y = add_product(&job, it.a, x);
    allocate_job(&job);
    size_t before, after, total;
    ggml_backend_dev_memory(device, &before, &total);
    const bool right = multiplies(&job, x, y, blocks);
    ggml_backend_dev_memory(device, &after, &total);
    end_profiled_job(job);
    tap_ok(right && profiled("blocking copies") == 0, "a first product moves no marked weights");
    /* Only the cpu plugin's count is this process's alone. */
    if (strstr(ggml_backend_dev_description(device), "(cpu:0)"))
        tap_ok(after == before && after < total, "and takes no memory for a second copy");
    free(blocks);
    free_model(it.model);
}

static void test_views(enum kind kind)
{
    const struct matrices it = allocate(kind);
    const size_t row = it.a->nb[1];
    char *blocks = random_bytes(it.a, 1), *other = random_bytes(it.a, 9);
    ggml_backend_tensor_set(it.a, blocks, 0, ggml_nbytes(it.a));
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, N);
    struct ggml_tensor *whole = add_product(&job, it.a, x);
    struct ggml_tensor *odd =
        add_product(&job, ggml_view_2d(job.context, it.a, K, M / 2, 2 * row, row), x);
    tap_ok(multiplies(&job, x, whole, blocks) && multiplies(&job, x, odd, blocks + row),
           "one graph multiplies by %s and by a view of them", kinds[kind]);
    ggml_backend_tensor_set(it.a, other, 0, ggml_nbytes(it.a));
    tap_ok(multiplies(&job, x, odd, other + row), "the view follows a change");
    free(blocks), free(other);
    end_job(job);
    free_model(it.model);
}

/* As a tied head is, if the embedding is on the device too. */
static void test_table(enum kind kind)
{
    const struct matrices it = allocate(kind);
    char *blocks = random_bytes(it.a, 1);
    ggml_backend_tensor_set(it.a, blocks, 0, ggml_nbytes(it.a));
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, N), *y = add_product(&job, it.a, x);
    struct ggml_tensor *index = add_input(&job, GGML_TYPE_I32, 1, 1);
    struct ggml_tensor *row = add_output(&job, ggml_get_rows(job.context, it.a, index));
    allocate_job(&job);
    ggml_backend_tensor_set(index, &(int32_t){77}, 0, sizeof(int32_t));
    float expected[K];
    ggml_get_type_traits(it.a->type)->to_float(blocks + 77 * it.a->nb[1], expected, K);
    for (int run = 1; run <= 2; run++)
        tap_ok(multiplies(&job, x, y, blocks) && holds(row, expected),
               "one graph multiplies by %s and looks up a row of them: run %d", kinds[kind], run);
    free(blocks);
    end_job(job);
    free_model(it.model);
}

/* The batch is large enough for a kernel with 16-bit operands. */
static void test_precision_request(void)
{
    const struct matrices it = allocate(MARKED);
    char *blocks = random_bytes(it.a, 1);
    ggml_backend_tensor_set(it.a, blocks, 0, ggml_nbytes(it.a));
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, 40);
    struct ggml_tensor *usual = add_product(&job, it.a, x), *exact = add_product(&job, it.a, x);
    exact->op_params[X_PRECISION] = GGML_PREC_F32;
    tap_ok(multiplies(&job, x, usual, blocks) && multiplies(&job, x, exact, blocks),
           "a product that asks for f32 activations is exact");
    free(blocks);
    end_job(job);
    free_model(it.model);
}

static void *multiply_often(void *shared)
{
    struct ggml_tensor *w = shared;
    char *blocks = random_bytes(w, 1);
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, N), *y = add_product(&job, w, x);
    bool right = true;
    for (int run = 0; right && run < 20; run++)
        right = multiplies(&job, x, y, blocks);
    free(blocks);
    end_job(job);
    return right ? shared : NULL;
}

static void test_threads(void)
{
    const struct matrices it = allocate(UNMARKED);
    fill(it.a, 1);
    pthread_t thread;
    void *theirs = NULL;
    pthread_create(&thread, NULL, multiply_often, it.a);
    const void *ours = multiply_often(it.a);
    pthread_join(thread, &theirs);
    tap_ok(ours && theirs, "two threads compute with one model, which neither has packed");
    free_model(it.model);
}

/* The same graph on another model, which may well get the freed one's addresses. */
static void test_second_model(void)
{
    struct job job = begin_job(device);
    bool right = true;
    for (unsigned seed = 1; seed <= 3; seed++) {
        const struct matrices it = allocate(MARKED);
        char *blocks = random_bytes(it.a, seed);
        ggml_backend_tensor_set(it.a, blocks, 0, ggml_nbytes(it.a));
        restart_job(&job);
        struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, N);
        right &= multiplies(&job, x, add_product(&job, it.a, x), blocks);
        free(blocks);
        free_model(it.model);
    }
    end_profiled_job(job);
    tap_ok(right && profiled("recorded") == 3, "lists that name a freed model are not run again");
}

void test_weights(void)
{
    for (enum kind kind = MARKED; kind <= REMOTE; kind++) {
        test_changes(kind);
        test_views(kind);
        test_table(kind);
    }
    test_loading_once();
    test_precision_request();
    test_threads();
    test_second_model();
}
