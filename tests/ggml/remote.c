/* Models as ggml's RPC server presents them: with no room for packing, and no call of init_tensor.
 */
#include "job.h"

#include <dlfcn.h>
#include <pthread.h>
#include <qmat.h>
#include <stdlib.h>
#include <string.h>

enum {
    K = 512,
    N = 3,
    MATRICES = 4,
    MAX_ALLOCATIONS = 4096,
};

/* The device memory that the adapter holds. No driver counts that for one process, so these
 * functions stand in front of libqmat's. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const void *object;
    uint64_t bytes;
} allocations[MAX_ALLOCATIONS];
static uint64_t live_bytes, peak_bytes;
static _Thread_local bool in_weights; /* whose buffers must not count twice */

/* Replaces the record of `old`, where NULL is any free one. */
static void count(const void *old, const void *new, uint64_t bytes)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_ALLOCATIONS; i++) {
        if (allocations[i].object != old)
            continue;
        live_bytes += bytes - allocations[i].bytes;
        peak_bytes = live_bytes > peak_bytes ? live_bytes : peak_bytes;
        allocations[i].object = new;
        allocations[i].bytes = bytes;
        break;
    }
    pthread_mutex_unlock(&lock);
}

#define FIND_REAL(name)     \
    __typeof__(name) *real; \
    *(void **) &real = dlsym(RTLD_NEXT, #name)

enum qmat_status qmat_buffer_create(qmat_device *owner, uint64_t bytes, qmat_buffer **buffer)
{
    FIND_REAL(qmat_buffer_create);
    const enum qmat_status status = real(owner, bytes, buffer);
    if (status == QMAT_OK && !in_weights)
        count(NULL, *buffer, bytes);
    return status;
}

void qmat_buffer_destroy(qmat_buffer *buffer)
{
    FIND_REAL(qmat_buffer_destroy);
    count(buffer, NULL, 0);
    real(buffer);
}

enum qmat_status qmat_weights_create(qmat_device *owner, const struct qmat_weights_params *params,
                                     qmat_weights **weights)
{
    FIND_REAL(qmat_weights_create);
    in_weights = true;
    const enum qmat_status status = real(owner, params, weights);
    in_weights = false;
    if (status == QMAT_OK && !params->buffer)
        count(NULL, *weights, qmat_weights_get_info(*weights)->device_bytes);
    return status;
}

void qmat_weights_destroy(qmat_weights *weights)
{
    FIND_REAL(qmat_weights_destroy);
    count(weights, NULL, 0);
    real(weights);
}

/* The tests */

struct layers {
    struct model model;
    struct ggml_tensor *weights[MATRICES], *norms[MATRICES];
};

static struct layers new_layers(void)
{
    struct layers it = {.model = new_model()};
    for (int i = 0; i < MATRICES; i++) {
        it.weights[i] = ggml_new_tensor_2d(it.model.context, GGML_TYPE_Q4_K, K, K);
        it.norms[i] = ggml_new_tensor_1d(it.model.context, GGML_TYPE_F32, K);
    }
    return it;
}

static void load(const struct layers *it)
{
    for (unsigned i = 0; i < MATRICES; i++) {
        fill(it->weights[i], i);
        fill(it->norms[i], MATRICES + i);
    }
}

/* The caller frees the result. */
static void *predict(const struct layers *it)
{
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, N), *y = x;
    for (int i = 0; i < MATRICES; i++) {
        y = ggml_mul(job.context, ggml_rms_norm(job.context, y, 1e-5F), it->norms[i]);
        y = ggml_mul_mat(job.context, it->weights[i], y);
    }
    add_output(&job, y);
    allocate_job(&job);
    fill(x, 9);
    void *result = compute(&job) && runs_on_device(&job, y) ? bytes_of(y) : NULL;
    end_job(job);
    return result;
}

static bool predicts(const struct layers *it, const void *expected)
{
    void *got = predict(it);
    const bool same = got && expected && memcmp(got, expected, sizeof(float) * K * N) == 0;
    free(got);
    return same;
}

static void test_memory(const void *expected, bool announced)
{
    const uint64_t before = live_bytes;
    struct layers it = new_layers();
    if (!place_model(&it.model, announced ? it.weights[0] : NULL))
        tap_bail_out("%s", last_message);
    const uint64_t size = ggml_backend_buffer_get_size(it.model.buffer);
    load(&it);
    peak_bytes = live_bytes;
    tap_ok(predicts(&it, expected), "behind RPC, a model gives the same bits%s",
           announced ? ", also if its first matrix is announced" : "");
    tap_ok(live_bytes >= before + size * 99 / 100 && peak_bytes < before + size * 110 / 100,
           "and takes its memory once: %.2f times", (double) (peak_bytes - before) / (double) size);
    free_model(it.model);
    tap_ok(live_bytes == before, "and gives all of it back");
}

/* A buffer that starts like a model's may be anything. */
static void test_other_uses(const void *expected)
{
    const uint64_t before = live_bytes;
    struct layers it = new_layers();
    struct ggml_context *context = it.model.context;
    struct ggml_tensor *a = ggml_new_tensor_1d(context, GGML_TYPE_F32, K);
    struct ggml_tensor *b = ggml_new_tensor_1d(context, GGML_TYPE_F32, K);
    struct ggml_tensor *copy = ggml_dup(context, a);
    if (!place_model(&it.model, NULL))
        tap_bail_out("%s", last_message);
    load(&it);
    fill(a, 1);
    fill(b, 2);
    float values[2][K];
    ggml_backend_tensor_get(a, values[0], 0, sizeof values[0]);
    ggml_backend_tensor_get(b, values[1], 0, sizeof values[1]);

    struct job job = begin_job(device);
    add_output(&job, copy);
    tap_ok(compute(&job) && runs_on_device(&job, copy) && holds(copy, values[0]),
           "a node may have its result in such a buffer");
    end_job(job);

    struct ggml_tensor *both = ggml_new_tensor_2d(context, GGML_TYPE_F32, K, 2);
    both->buffer = a->buffer;
    both->data = a->data;
    tap_ok(holds(both, values), "one read may cover two of its tensors");
    memset(&values[0][K - 1], 0, 2 * sizeof(float));
    ggml_backend_tensor_set(both, &values[0][K - 1], sizeof(float) * (K - 1), 2 * sizeof(float));
    tap_ok(holds(a, values[0]) && holds(b, values[1]), "and so may one write");
    tap_ok(predicts(&it, expected), "the model in it still gives the same bits");
    free_model(it.model);
    tap_ok(live_bytes == before, "and all memory is given back");
}

void test_remote_models(void)
{
    struct layers local = new_layers();
    allocate_model(&local.model, device, true);
    load(&local);
    void *expected = predict(&local);
    free_model(local.model);
    test_memory(expected, false);
    test_memory(expected, true);
    test_other_uses(expected);
    free(expected);
}
