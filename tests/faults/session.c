#include "session.h"

#include "core/common/status.h"
#include "heap.h"
#include "layer.h"
#include "tests/support/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HANG_SECONDS 600
#define PATIENCE_NS 1000000

enum {
    M = 40,
    K = 512,
    N = 11,
    EXPERTS = 3,
    /* Enough rows for several threads to pack them, and for several allocations of 1 MiB. */
    TALL = 4201,
};

/* Each gives M x N results, or fewer. */
enum op {
    ONE_VECTOR,
    MANY_VECTORS,
    ROUTED,
    PLAIN,
    OPS
};

/* What the buffer holds. */
struct image {
    float w[M * K], x[N * K];
    int32_t ids[N];
    float y[OPS][M * N], copy[OPS][M * N];
};

static struct {
    struct matrices dense, experts, plain, tall;
    struct problem problems[OPS], tall_problem;
    struct reference *references[OPS], *tall_reference;
    struct image image;
} data;

struct session {
    const struct target *target;
    const char *cache_dir;
    qmat_context *context;
    qmat_device *device;
    qmat_weights *dense, *experts, *tall;
    qmat_buffer *buffer;
    qmat_list *list;
    float results[OPS][M * N];
    bool wrong;
};

static void make_data(void)
{
    data.dense = (struct matrices){QMAT_TYPE_IQ4_NL, {K, M, 1, 1}, NULL};
    data.experts = (struct matrices){QMAT_TYPE_IQ4_NL, {K, M, EXPERTS, 1}, NULL};
    data.tall = (struct matrices){QMAT_TYPE_IQ4_NL, {K, TALL, 1, 1}, NULL};
    data.plain = (struct matrices){QMAT_TYPE_F32, {K, M, 1, 1}, data.image.w};
    matrices_generate(&data.tall, 0);
    data.dense.blocks = data.experts.blocks = data.tall.blocks;
    MUST(qmat_decode(data.dense.type, data.dense.blocks, COUNT(data.image.w), data.image.w));

    /* With one seed, all have the same activations. */
    data.problems[ONE_VECTOR] = problem_mul_mat(&data.dense, 1, 1, 1, 0);
    data.problems[MANY_VECTORS] = problem_mul_mat(&data.dense, N, 1, 1, 0);
    data.problems[ROUTED] = problem_mul_mat_id(&data.experts, N, 1, 1, 0);
    data.problems[PLAIN] = problem_mul_mat(&data.plain, N, 1, 1, 0);
    data.tall_problem = problem_mul_mat(&data.tall, 1, 1, 1, 0);
    memcpy(data.image.x, data.problems[ROUTED].src[SRC_X].data, sizeof data.image.x);
    memcpy(data.image.ids, data.problems[ROUTED].src[SRC_IDS].data, sizeof data.image.ids);
    for (size_t op = 0; op < OPS; op++)
        data.references[op] = product_reference(&data.problems[op], REFERENCE_WHOLE);
    data.tall_reference = product_reference(&data.tall_problem, REFERENCE_WHOLE);
}

static void judge(struct session *session, const struct reference *reference, const float *y)
{
    session->wrong |= reference_compare(reference, y).error >
                      mul_mat_error_bound(data.dense.type, QMAT_PRECISION_DEFAULT);
}

/* A runtime that fails to start costs its plugins alone, and the host learns that from them. */
static enum qmat_status create_context(struct session *session, enum qmat_status if_unusable)
{
    qmat_context_destroy(session->context);
    TRY(qmat_context_create(QMAT_PARAMS(qmat_context_params, .cache_dir = session->cache_dir,
                                        .log = session->target->log),
                            &session->context));
    const struct qmat_plugin_info *info = NULL;
    for (size_t i = 0; (info = qmat_plugin_at(session->context, i)); i++) {
        if (info->problem && strcmp(info->name, session->target->plugin) == 0)
            return FAIL(if_unusable, "%s", info->problem);
    }
    return QMAT_OK;
}

static enum qmat_status open_device(struct session *session)
{
    return qmat_device_open(session->context,
                            QMAT_PARAMS(qmat_device_params, .plugin = session->target->plugin,
                                        .settings = session->target->settings),
                            &session->device);
}

static enum qmat_status set_nothing(struct session *session)
{
    return qmat_device_set(session->device, "");
}

static enum qmat_status create_dense(struct session *session)
{
    return matrices_upload(session->device, &data.dense, QMAT_OP_MUL_MAT, 0, &session->dense);
}

static enum qmat_status create_experts(struct session *session)
{
    return matrices_upload(session->device, &data.experts, QMAT_OP_MUL_MAT_ID, 0,
                           &session->experts);
}

static enum qmat_status create_tall(struct session *session)
{
    return matrices_upload(session->device, &data.tall, QMAT_OP_MUL_MAT, 0, &session->tall);
}

/* From within one band to within another. */
static enum qmat_status rewrite_rows(struct session *session)
{
    uint64_t row_bytes = type_bytes(data.dense.type, K);
    const uint8_t *rows = (const uint8_t *) data.dense.blocks + row_bytes;
    uint8_t read[M * K];
    TRY(qmat_weights_write(session->dense, 1, M - 2, rows));
    TRY(qmat_weights_read(session->dense, 1, M - 2, read));
    session->wrong |= !same_bits(read, rows, (M - 2) * row_bytes);
    return QMAT_OK;
}

static enum qmat_status create_buffer(struct session *session)
{
    return qmat_buffer_create(session->device, sizeof data.image, &session->buffer);
}

static enum qmat_status create_list(struct session *session)
{
    return qmat_list_create(session->device, &session->list);
}

#define PART(member, TYPE, ...) \
    TENSOR(session->buffer, offsetof(struct image, member), TYPE, __VA_ARGS__)
#define MUL_MAT(OP, n, ...)                                                             \
    qmat_list_mul_mat(session->list, QMAT_PARAMS(qmat_mul_mat, .x = PART(x, F32, K, n), \
                                                 .y = PART(y[OP], F32, M, n), __VA_ARGS__))

static enum qmat_status record(struct session *session)
{
    qmat_list *list = session->list;
    qmat_buffer *buffer = session->buffer;
    TRY(qmat_list_reset(list));
    TRY(qmat_list_write(list, buffer, 0, &data.image, sizeof data.image));
    TRY(MUL_MAT(ONE_VECTOR, 1, .weights = session->dense));
    TRY(MUL_MAT(MANY_VECTORS, N, .weights = session->dense));
    TRY(MUL_MAT(PLAIN, N, .w = PART(w, F32, K, M)));
    TRY(qmat_list_mul_mat_id(
        list, QMAT_PARAMS(qmat_mul_mat_id, .weights = session->experts, .x = PART(x, F32, K, 1, N),
                          .ids = PART(ids, I32, 1, N), .y = PART(y[ROUTED], F32, M, 1, N))));
    TRY(qmat_list_copy(list, buffer, offsetof(struct image, copy), buffer,
                       offsetof(struct image, y), sizeof session->results));
    return qmat_list_read(list, buffer, offsetof(struct image, copy), session->results,
                          sizeof session->results);
}

static enum qmat_status run_list(struct session *session)
{
    TRY(record(session));
    TRY(qmat_list_submit(session->list));
    enum qmat_status status = QMAT_TIMEOUT;
    while (status == QMAT_TIMEOUT)
        status = qmat_list_wait(session->list, PATIENCE_NS);
    TRY(status);
    for (size_t op = 0; op < OPS; op++)
        judge(session, data.references[op], session->results[op]);
    return qmat_list_elapsed(session->list, &(uint64_t){0});
}

static enum qmat_status multiply_tall(struct session *session)
{
    float y[TALL];
    TRY(qmat_multiply(session->tall, data.image.x, 1, QMAT_PRECISION_DEFAULT, y));
    judge(session, data.tall_reference, y);
    return QMAT_OK;
}

static enum qmat_status run_layer(struct session *session)
{
    return session->target->has_layer_ops
               ? layer_run(session->device, &data.dense, data.image.x, &session->wrong)
               : QMAT_OK;
}

/* The list is left running, for its destructor to wait. */
static enum qmat_status submit_again(struct session *session)
{
    TRY(record(session));
    return qmat_list_submit(session->list);
}

static enum qmat_status (*const steps[])(struct session *session) = {
    open_device,   set_nothing, create_dense, create_experts, create_tall, rewrite_rows,
    create_buffer, create_list, run_list,     multiply_tall,  run_layer,   submit_again,
};

static void end_session(const struct session *session)
{
    qmat_list_destroy(session->list);
    qmat_buffer_destroy(session->buffer);
    qmat_weights_destroy(session->tall);
    qmat_weights_destroy(session->experts);
    qmat_weights_destroy(session->dense);
    qmat_device_close(session->device);
    qmat_context_destroy(session->context);
}

static bool complain(const char *what)
{
    printf("# %s, after a fault in %s: %s\n", what, sites_latest_function(), qmat_last_error());
    return false;
}

/* Step 0 is the context. */
static bool take_steps(struct session *session, enum qmat_status expected)
{
    for (size_t step = 0; step <= COUNT(steps);) {
        size_t failed_before = sites_failed();
        qmat_fail(QMAT_OK, "%s", "");
        enum qmat_status status =
            step ? steps[step - 1](session) : create_context(session, expected);
        if (status == QMAT_OK)
            step++;
        else if (sites_failed() == failed_before && expected != QMAT_DEVICE_LOST)
            return complain("a step failed by itself");
        /* A plugin whose probe or known answer meets an error is set aside. */
        else if (status != expected && !(expected == QMAT_FAILED && status == QMAT_UNSUPPORTED))
            return complain("a step gave another status");
        else if (!*qmat_last_error())
            return complain("a step gave no message");
        else if (expected != QMAT_NO_MEMORY)
            break;
    }
    return !session->wrong || complain("a result was wrong");
}

static bool run_session(const struct target *target, const char *cache_dir,
                        enum qmat_status expected)
{
    struct session session = {.target = target, .cache_dir = cache_dir};
    alarm(HANG_SECONDS);
    bool passed = take_steps(&session, expected);
    end_session(&session);
    if (heap_live_blocks())
        return complain("host memory was left");
    if (target->loose_objects && target->loose_objects())
        return complain("objects of the driver were left, or wrongly destroyed");
    return passed;
}

void session_test_sound(const struct target *target, const char *name)
{
    bool first = !data.tall_reference;
    if (first)
        make_data();
    sites_arm(NO_FAULT, 0);
    tap_ok(run_session(target, "", QMAT_OK), "%s", name);
    if (first)
        heap_watch();
}

void session_test_faults(const struct target *target, enum fault fault, int frames,
                         enum qmat_status expected, const char *name)
{
    const char *cache_dir = new_folder();
    sites_arm(fault, frames);
    /* A fault that is absorbed hides the sites behind it, and so does an empty cache. */
    bool passed = true;
    for (size_t before = SIZE_MAX; passed && before != sites_failed();) {
        before = sites_failed();
        passed = run_session(target, cache_dir, expected);
    }
    tap_ok(passed && sites_failed(), "%s, at each of %zu sites", name, sites_failed());
}
