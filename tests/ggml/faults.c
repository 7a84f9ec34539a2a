/* Host memory runs out under the adapter, at each site in turn. ggml must then hear of a failure,
 * or get the right result: several of its callbacks return nothing, and lost data must not go
 * unseen.
 *
 * Such a loss ends the device's use for the process, so each fault gets a process of its own. */
#include "job.h"
#include "tests/faults/heap.h"
#include "tests/faults/sites.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    K = 256,
    N = 32,
    MATRICES = 4,
};

/* What a child leaves for the parent. */
struct outcome {
    bool computed, logged;
    size_t sites;
    float y[K * N];
};

static bool allocate(struct model *model, ggml_backend_dev_t owner, bool as_weights)
{
    model->buffer = ggml_backend_alloc_ctx_tensors_from_buft(model->context,
                                                             ggml_backend_dev_buffer_type(owner));
    if (model->buffer && as_weights)
        ggml_backend_buffer_set_usage(model->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    return model->buffer;
}

struct tensors {
    struct ggml_tensor *weights[MATRICES], *norm, *cache, *x, *y;
};

/* A fused product, weights that are packed late, in host memory and behind RPC, and a write to a
 * cache that only ggml's CPU code can do. */
static void build(struct job *job, struct tensors *it)
{
    restart_job(job);
    struct ggml_context *context = job->context;
    it->x = add_input(job, GGML_TYPE_F32, K, N);
    add_output(job, ggml_cpy(context, it->x, it->cache));
    it->y = ggml_mul(context, ggml_rms_norm(context, it->x, 1e-5F), it->norm);
    for (int i = 0; i < MATRICES; i++)
        it->y = ggml_add(context, ggml_mul_mat(context, it->weights[i], it->y), it->x);
    add_output(job, it->y);
}

static bool run(struct job *job, float *y)
{
    struct model marked = new_model(), unmarked = new_model(), on_host = new_model();
    struct model remote = new_model();
    struct tensors it = {.weights = {ggml_new_tensor_2d(marked.context, GGML_TYPE_Q8_0, K, K),
                                     ggml_new_tensor_2d(unmarked.context, GGML_TYPE_Q8_0, K, K),
                                     ggml_new_tensor_2d(on_host.context, GGML_TYPE_Q8_0, K, K),
                                     ggml_new_tensor_2d(remote.context, GGML_TYPE_Q8_0, K, K)}};
    it.norm = ggml_new_tensor_1d(remote.context, GGML_TYPE_F32, K);
    it.cache = ggml_new_tensor_2d(unmarked.context, GGML_TYPE_Q4_K, K, N);
    if (!allocate(&marked, device, true) || !allocate(&unmarked, device, false) ||
        !allocate(&on_host, cpu_device, true) || !place_model(&remote, it.weights[3]))
        return false;
    for (unsigned i = 0; i < MATRICES; i++)
        fill(it.weights[i], i);
    fill(it.norm, MATRICES);

    /* As llama.cpp does. ggml 0.12 crashes if a compute buffer fails at any other time. */
    build(job, &it);
    if (!ggml_backend_sched_reserve(job->scheduler, job->graph))
        return false;
    build(job, &it);
    allocate_job(job);
    fill(it.x, 9);
    if (!compute(job))
        return false;
    /* A failure to read shows in the next run. */
    ggml_backend_tensor_get(it.y, y, 0, ggml_nbytes(it.y));
    return compute(job);
}

static void child(size_t site, struct outcome *outcome)
{
    load_adapter();
    struct job job = begin_job(device);
    heap_watch();
    last_message[0] = '\0';
    sites_arm(HOST_MEMORY, WHOLE_STACK);
    sites_choose(site);
    outcome->computed = run(&job, outcome->y);
    outcome->logged = last_message[0];
    outcome->sites = sites_failed();
    _exit(0);
}

static bool survives(size_t site, struct outcome *outcome)
{
    memset(outcome, 0, sizeof *outcome);
    fflush(stdout);
    const pid_t process = fork();
    if (process == 0)
        child(site, outcome);
    int status = -1;
    return process > 0 && waitpid(process, &status, 0) == process && status == 0;
}

static bool agree(const float *got, const float *expected)
{
    double error = 0, norm = 0;
    for (int i = 0; i < K * N; i++) {
        error += pow(got[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    /* After a fault a product may fall to ggml's CPU code, which rounds activations to 8 bits. */
    return norm > 0 && sqrt(error / norm) < 2e-2;
}

int main(void)
{
    setenv("QMAT_DEVICE", "cpu", 1);
    setenv("QMAT_CACHE_DIR", "", 1);
    /* Known answers have faults of their own in tests/faults/, and threads would reorder sites. */
    setenv("QMAT_SETTINGS", "core.known_answers=0,cpu.threads=1", 1);
    struct outcome *sound =
        mmap(NULL, 2 * sizeof *sound, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sound == MAP_FAILED)
        tap_bail_out("there is no shared memory");
    struct outcome *it = sound + 1;
    const bool ran = survives(SIZE_MAX - 1, sound) && sound->computed;
    tap_ok(ran && sound->sites > 0, "a run without faults reaches %zu sites", sound->sites);

    size_t bad = 0, reported = 0;
    for (size_t site = 0; site < sound->sites; site++) {
        const char *what = !survives(site, it)                       ? "the process died"
                           : it->computed && !agree(it->y, sound->y) ? "the result was wrong"
                           : !it->computed && !it->logged            ? "the log has no cause"
                                                                     : NULL;
        if (what)
            printf("# site %zu: %s\n", site, what);
        bad += what != NULL;
        reported += !it->computed;
    }
    tap_ok(bad == 0 && reported > 0, "each gives the right result, or a failure with a cause (%zu)",
           reported);
    return tap_done();
}
