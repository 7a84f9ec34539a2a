/* What the adapter's tests in C share: tensors with random values, and graphs that run as in
 * llama.cpp, under a scheduler with ggml's CPU back end behind the device. */
#ifndef TESTS_GGML_JOB_H
#define TESTS_GGML_JOB_H

#include "tests/support/tap.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>

extern ggml_backend_dev_t device;
extern ggml_backend_dev_t cpu_device;

/* The adapter's latest line in ggml's log, from this thread. */
extern _Thread_local char last_message[1024];

void load_adapter(void);

/* Tensors that outlive a graph, such as weights and caches. */
struct model {
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
};

struct model new_model(void);
void allocate_model(struct model *model, ggml_backend_dev_t owner, bool as_weights);
/* As ggml's RPC client does: of all tensors, the device hears only of `announced`, which may be
 * NULL. Returns whether the buffer fits. */
bool place_model(struct model *model, struct ggml_tensor *announced);
void free_model(struct model model);

/* The caller frees both results. */
void *bytes_of(const struct ggml_tensor *tensor);
void *random_bytes(const struct ggml_tensor *tensor, unsigned seed);

void fill(struct ggml_tensor *tensor, unsigned seed);
bool holds(const struct ggml_tensor *tensor, const void *bytes);

/* The norm of the difference of two f32 tensors, over that of the second. */
double error_of(const struct ggml_tensor *got, const struct ggml_tensor *expected);

struct job {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    ggml_backend_t backends[2]; /* the owner's and the CPU's */
    ggml_backend_sched_t scheduler;
    bool allocated;
};

struct job begin_job(ggml_backend_dev_t owner);
/* Drops the graph and its tensors, and keeps the back ends. */
void restart_job(struct job *job);
struct ggml_tensor *add_input(struct job *job, enum ggml_type type, int64_t length, int64_t rows);
struct ggml_tensor *add_output(struct job *job, struct ggml_tensor *node);
/* Inputs can be set after this. */
void allocate_job(struct job *job);
bool compute(struct job *job);
bool runs_on_device(const struct job *job, struct ggml_tensor *node);
void end_job(struct job job);

/* Ends the job, and keeps what GGML_QMAT_PROFILE says of it for profiled(). */
void end_profiled_job(struct job job);
/* The number after the first `words` in that. */
double profiled(const char *words);
bool profile_has(const char *words);

/* The groups of tests */

void test_weights(void);
void test_remote_models(void);
void test_graphs(void);
void test_routers(void);
void test_expert_sums(void);
void test_experts(void);
void test_fusion(void);
void test_norm_rope(void);
void test_offload(void);
void test_products_only(void);

#endif
