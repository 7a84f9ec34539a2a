#include "job.h"

#include <ggml-cpu.h>

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ggml_backend_dev_t device, cpu_device;
_Thread_local char last_message[1024];
static char profile[4096];

/* Stands in for libggml's registry, which would load every back end that it was built with. */
__attribute__((visibility("default"))) ggml_backend_t
ggml_backend_init_by_type(enum ggml_backend_dev_type type, const char *params)
{
    if (type != GGML_BACKEND_DEVICE_TYPE_CPU)
        return NULL;
    ggml_backend_t backend = ggml_backend_dev_init(cpu_device, params);
    ggml_backend_cpu_set_n_threads(backend, 1);
    return backend;
}

static void keep_message(enum ggml_log_level level, const char *text, void *data)
{
    (void) level, (void) data;
    if (strstr(text, "ggml-qmat: "))
        snprintf(last_message, sizeof last_message, "%s", text);
}

void load_adapter(void)
{
    ggml_log_set(keep_message, NULL);
    void *library = dlopen(ADAPTER_PATH, RTLD_NOW);
    if (!library)
        tap_bail_out("%s", dlerror());
    ggml_backend_reg_t (*init)(void);
    *(void **) &init = dlsym(library, "ggml_backend_init");
    if (!init())
        tap_bail_out("%s", last_message);
    device = ggml_backend_reg_dev_get(init(), 0);
    cpu_device = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
}

/* Tensors */

static struct ggml_context *new_context(void)
{
    return ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
}

struct model new_model(void)
{
    return (struct model){.context = new_context()};
}

void allocate_model(struct model *model, ggml_backend_dev_t owner, bool as_weights)
{
    model->buffer = ggml_backend_alloc_ctx_tensors_from_buft(model->context,
                                                             ggml_backend_dev_buffer_type(owner));
    if (!model->buffer)
        tap_bail_out("%s", last_message);
    if (as_weights)
        ggml_backend_buffer_set_usage(model->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
}

static size_t room_of(const struct ggml_tensor *tensor, bool announced)
{
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device);
    const size_t bytes =
        announced ? ggml_backend_buft_get_alloc_size(type, tensor) : ggml_nbytes(tensor);
    return GGML_PAD(bytes, ggml_backend_buft_get_alignment(type));
}

bool place_model(struct model *model, struct ggml_tensor *announced)
{
    struct ggml_tensor *first = ggml_get_first_tensor(model->context);
    size_t size = 0;
    for (struct ggml_tensor *it = first; it; it = ggml_get_next_tensor(model->context, it))
        size += room_of(it, it == announced);
    model->buffer = ggml_backend_buft_alloc_buffer(ggml_backend_dev_buffer_type(device), size);
    if (!model->buffer)
        return false;
    char *next = ggml_backend_buffer_get_base(model->buffer);
    for (struct ggml_tensor *it = first; it; it = ggml_get_next_tensor(model->context, it)) {
        it->buffer = model->buffer;
        it->data = next;
        next += room_of(it, it == announced);
    }
    return !announced ||
           ggml_backend_buffer_init_tensor(model->buffer, announced) == GGML_STATUS_SUCCESS;
}

void free_model(struct model model)
{
    ggml_backend_buffer_free(model.buffer);
    ggml_free(model.context);
}

void *bytes_of(const struct ggml_tensor *tensor)
{
    void *bytes = malloc(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, bytes, 0, ggml_nbytes(tensor));
    return bytes;
}

void *random_bytes(const struct ggml_tensor *tensor, unsigned seed)
{
    float *values = malloc(ggml_nelements(tensor) * sizeof *values);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++)
        values[i] = (float) (rand_r(&seed) % 2001 - 1000) / 1000;
    void *bytes = malloc(ggml_nbytes(tensor));
    ggml_quantize_chunk(tensor->type, values, bytes, 0, ggml_nrows(tensor), tensor->ne[0], NULL);
    free(values);
    return bytes;
}

void fill(struct ggml_tensor *tensor, unsigned seed)
{
    void *bytes = random_bytes(tensor, seed);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    free(bytes);
}

bool holds(const struct ggml_tensor *tensor, const void *bytes)
{
    void *held = bytes_of(tensor);
    const bool same = memcmp(held, bytes, ggml_nbytes(tensor)) == 0;
    free(held);
    return same;
}

double error_of(const struct ggml_tensor *got, const struct ggml_tensor *expected)
{
    float *a = bytes_of(got), *b = bytes_of(expected);
    double error = 0, norm = 0;
    for (int64_t i = 0; i < ggml_nelements(got); i++) {
        error += pow(a[i] - b[i], 2);
        norm += pow(b[i], 2);
    }
    free(a), free(b);
    return sqrt(error / norm);
}

/* Graphs */

struct job begin_job(ggml_backend_dev_t owner)
{
    struct job job = {.context = new_context()};
    job.graph = ggml_new_graph(job.context);
    job.backends[0] = ggml_backend_dev_init(owner, NULL);
    job.backends[1] = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    if (owner == cpu_device)
        ggml_backend_cpu_set_n_threads(job.backends[0], 1);
    job.scheduler =
        ggml_backend_sched_new(job.backends, NULL, 2, GGML_DEFAULT_GRAPH_SIZE, false, true);
    return job;
}

void restart_job(struct job *job)
{
    ggml_backend_sched_reset(job->scheduler);
    ggml_reset(job->context);
    job->graph = ggml_new_graph(job->context);
    job->allocated = false;
}

struct ggml_tensor *add_input(struct job *job, enum ggml_type type, int64_t length, int64_t rows)
{
    struct ggml_tensor *input = ggml_new_tensor_2d(job->context, type, length, rows);
    ggml_set_input(input);
    ggml_set_output(input); /* so that it can still be read afterwards */
    return input;
}

struct ggml_tensor *add_output(struct job *job, struct ggml_tensor *node)
{
    ggml_set_output(node);
    ggml_build_forward_expand(job->graph, node);
    return node;
}

void allocate_job(struct job *job)
{
    if (!job->allocated && !ggml_backend_sched_alloc_graph(job->scheduler, job->graph))
        tap_bail_out("a graph could not be allocated");
    job->allocated = true;
}

bool compute(struct job *job)
{
    allocate_job(job);
    return ggml_backend_sched_graph_compute(job->scheduler, job->graph) == GGML_STATUS_SUCCESS;
}

bool runs_on_device(const struct job *job, struct ggml_tensor *node)
{
    return ggml_backend_sched_get_tensor_backend(job->scheduler, node) == job->backends[0];
}

void end_job(struct job job)
{
    ggml_backend_sched_free(job.scheduler);
    ggml_backend_free(job.backends[0]);
    ggml_backend_free(job.backends[1]);
    ggml_free(job.context);
}

void end_profiled_job(struct job job)
{
    FILE *file = tmpfile();
    const int saved = dup(STDERR_FILENO);
    if (!file || saved < 0 || dup2(fileno(file), STDERR_FILENO) < 0)
        tap_bail_out("standard error could not be redirected");
    end_job(job);
    dup2(saved, STDERR_FILENO);
    close(saved);
    const ssize_t length = pread(fileno(file), profile, sizeof profile - 1, 0);
    profile[length > 0 ? length : 0] = '\0';
    fclose(file);
}

double profiled(const char *words)
{
    const char *found = strstr(profile, words);
    return found ? strtod(found + strlen(words), NULL) : NAN;
}

bool profile_has(const char *words)
{
    return strstr(profile, words);
}
