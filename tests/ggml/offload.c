/* Weights in host memory, as with --cpu-moe: a prompt runs on the device, and a token on the CPU.
 */
#include "job.h"

#include <math.h>
#include <stdlib.h>

enum {
    K = 256,
    EXPERTS = 5,
    USED = 2,
    PROMPT = 32,
    LAYERS = 2,
};

struct layer {
    struct ggml_tensor *w, *x, *y;
};

/* Against ggml's own decoding of the weights. `ids` is NULL for a dense layer. */
static double error_of_layer(const struct layer *layer, const int32_t *ids)
{
    const struct ggml_tensor *w = layer->w;
    float *x = bytes_of(layer->x), *y = bytes_of(layer->y), row[K];
    double error = 0, norm = 0;
    for (int64_t j = 0; j < ggml_nrows(layer->y); j++) {
        const char *matrix = (char *) w->data + (ids ? ids[j] * w->nb[2] : 0);
        for (int64_t i = 0; i < K; i++) {
            ggml_get_type_traits(w->type)->to_float(matrix + i * w->nb[1], row, K);
            double sum = 0;
            for (int64_t l = 0; l < K; l++)
                sum += (double) row[l] * x[j * K + l];
            error += pow(y[j * K + i] - sum, 2);
            norm += sum * sum;
        }
    }
    free(x), free(y);
    return sqrt(error / norm);
}

/* Each run uses other experts, and the scheduler uploads only those. */
static bool is_right(struct job *job, const struct layer *layers, struct ggml_tensor *x,
                     struct ggml_tensor *ids, unsigned run)
{
    int32_t chosen[USED * PROMPT];
    for (unsigned i = 0; i < USED * PROMPT; i++)
        chosen[i] = (int32_t) ((2 * run + i % 3) % EXPERTS);
    allocate_job(job);
    fill(x, run);
    if (ids)
        ggml_backend_tensor_set(ids, chosen, 0, sizeof chosen);
    bool right = compute(job);
    for (int i = 0; right && i < LAYERS; i++)
        right = runs_on_device(job, layers[i].y) &&
                error_of_layer(&layers[i], ids ? chosen : NULL) < 1e-3;
    return right;
}

/* The layers have one shape, so that the second's copy can lie where the first's did. */
static void test_prompt(enum ggml_type type, bool experts)
{
    struct model model = new_model();
    struct layer layers[LAYERS];
    for (int i = 0; i < LAYERS; i++)
        layers[i].w = ggml_new_tensor_3d(model.context, type, K, K, experts ? EXPERTS : 1);
    allocate_model(&model, cpu_device, true);

    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, experts ? USED * PROMPT : PROMPT);
    struct ggml_tensor *ids = experts ? add_input(&job, GGML_TYPE_I32, USED, PROMPT) : NULL;
    struct ggml_tensor *next = experts ? ggml_reshape_3d(job.context, x, K, USED, PROMPT) : x;
    for (int i = 0; i < LAYERS; i++) {
        fill(layers[i].w, 1 + i);
        layers[i].x = next;
        next = experts ? ggml_mul_mat_id(job.context, layers[i].w, next, ids)
                       : ggml_mul_mat(job.context, layers[i].w, next);
        layers[i].y = add_output(&job, next);
    }
    tap_ok(is_right(&job, layers, x, ids, 1) && is_right(&job, layers, x, ids, 2),
           "a prompt runs on the device from %s %s in host memory", ggml_type_name(type),
           experts ? "experts" : "weights");
    end_profiled_job(job);
    tap_ok(profiled("nodes on the CPU ") == 0, "and no node goes back to the CPU");
    free_model(model);
}

static void test_small_batch(void)
{
    struct model model = new_model();
    struct ggml_tensor *w = ggml_new_tensor_2d(model.context, GGML_TYPE_Q8_0, K, K);
    allocate_model(&model, cpu_device, true);
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, PROMPT - 1);
    struct ggml_tensor *y = add_output(&job, ggml_mul_mat(job.context, w, x));
    allocate_job(&job);
    tap_ok(!runs_on_device(&job, y), "a smaller batch stays with its weights");
    end_job(job);
    free_model(model);
}

/* So that a model that does not fit fails at load, and --fit counts it. */
static void test_room(void)
{
    struct model model = new_model();
    struct ggml_tensor *w = ggml_new_tensor_3d(model.context, GGML_TYPE_Q4_K, K, K, EXPERTS);
    allocate_model(&model, cpu_device, true);
    struct job job = begin_job(device);
    struct ggml_tensor *x = add_input(&job, GGML_TYPE_F32, K, PROMPT);
    struct ggml_tensor *ids = add_input(&job, GGML_TYPE_I32, 1, PROMPT);
    add_output(&job,
               ggml_mul_mat_id(job.context, w, ggml_reshape_3d(job.context, x, K, 1, PROMPT), ids));
    allocate_job(&job);
    tap_ok(ggml_backend_sched_get_buffer_size(job.scheduler, job.backends[0]) >=
               2 * ggml_nbytes(w) + 2 * ggml_nbytes(x),
           "the compute buffer has room for the packed form too");
    end_job(job);
    free_model(model);
}

void test_offload(void)
{
    test_prompt(GGML_TYPE_Q4_K, false);
    test_prompt(GGML_TYPE_Q4_K, true);
    test_prompt(GGML_TYPE_F16, false);
    test_prompt(GGML_TYPE_F16, true);
    test_small_batch();
    test_room();
}
