/* A problem of experts on a device, in guarded tensors. */
#include "experts.h"

#include "tools/harness/timing.h"
#include "tools/harness/util.h"

#include <stdlib.h>

struct experts_device {
    const struct experts_problem *problem;
    qmat_weights *(*copies)[EXPERTS_MATRICES];
    size_t copy_count;
    struct guarded_tensor tensors[EXPERTS_TENSORS];
    qmat_list *list;
    enum qmat_precision precision;
};

enum qmat_status experts_device_create(qmat_device *device, const struct experts_problem *problem,
                                       enum qmat_precision strictest, size_t copies,
                                       struct experts_device **made)
{
    struct experts_device *it = *made = must_alloc(1, sizeof *it);
    it->problem = problem;
    it->copies = (qmat_weights * (*) [EXPERTS_MATRICES]) must_alloc(copies, sizeof *it->copies);
    it->copy_count = copies;
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; !status && i < EXPERTS_TENSORS; i++)
        status = fused_tensor_upload(device, &problem->tensors[i],
                                     i < EXPERTS_X ? (struct placement){0} : problem->spec->at,
                                     &it->tensors[i]);
    for (size_t copy = 0; copy < copies; copy++)
        for (size_t i = 0; !status && i < EXPERTS_MATRICES; i++)
            status = matrices_upload(device, &problem->w[i], QMAT_OP_MUL_MAT_ID, strictest,
                                     &it->copies[copy][i]);
    return status ? status : qmat_list_create(device, &it->list);
}

void experts_device_free(struct experts_device *it)
{
    qmat_list_destroy(it->list);
    for (size_t i = 0; i < EXPERTS_TENSORS; i++)
        guarded_free(&it->tensors[i]);
    for (size_t copy = 0; copy < it->copy_count; copy++)
        for (size_t i = 0; i < EXPERTS_MATRICES; i++)
            qmat_weights_destroy(it->copies[copy][i]);
    free((void *) it->copies);
    free(it);
}

const char *experts_device_plugin(const struct experts_device *it)
{
    const char *latest = qmat_list_get_plugin(it->list);
    return latest ? latest : qmat_weights_get_info(it->copies[0][EXPERTS_UP])->plugin;
}

static enum qmat_status record(const struct experts_device *it, size_t copy, uint64_t first,
                               uint64_t count)
{
    const struct experts_case *spec = it->problem->spec;
    struct qmat_tensor views[EXPERTS_TENSORS];
    const struct qmat_tensor *at[EXPERTS_TENSORS];
    for (size_t i = 0; i < EXPERTS_TENSORS; i++) {
        const struct guarded_tensor *whole = &it->tensors[i];
        views[i] = i < EXPERTS_X ? whole->tensor : guarded_slice(whole, 1, first, count);
        at[i] = whole->tensor.buffer ? &views[i] : NULL;
    }
    if (spec->where == RESULT_OVER_RESIDUAL)
        views[EXPERTS_RESIDUAL] = views[EXPERTS_Y];
    if (spec->where == RESULT_OVER_X)
        views[EXPERTS_Y].buffer = views[EXPERTS_X].buffer;
    if (spec->routed) {
        const enum qmat_status status = qmat_list_node(
            it->list,
            QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ROUTER, .src = {at[EXPERTS_LOGITS]},
                        .dst = at[EXPERTS_GATING], .dst2 = at[EXPERTS_IDS],
                        .params = QMAT_PARAMS(qmat_router_params, .gating = QMAT_GATING_SOFTMAX)));
        if (status)
            return status;
    }
    struct qmat_activation_params activation = spec->activation;
    activation.size = sizeof activation;
    activation.function = activation.function ? activation.function : QMAT_ACTIVATION_SILU;
    qmat_weights *const *w = it->copies[copy];
    return qmat_list_experts(
        it->list,
        QMAT_PARAMS(qmat_experts, .precision = it->precision, .x = at[EXPERTS_X],
                    .ids = at[EXPERTS_IDS], .router_weights = at[EXPERTS_ROUTER_WEIGHTS],
                    .gate = w[EXPERTS_GATE], .up = w[EXPERTS_UP], .activation = &activation,
                    .down = w[EXPERTS_DOWN], .y = at[EXPERTS_Y], .gate_biases = at[EXPERTS_GATE],
                    .up_biases = at[EXPERTS_UP], .down_biases = at[EXPERTS_DOWN],
                    .residual = at[EXPERTS_RESIDUAL]));
}

static enum qmat_status reset(void *data)
{
    const struct experts_device *it = data;
    const struct fused_tensor *tensors = it->problem->tensors;
    const struct guarded_tensor *y = &it->tensors[EXPERTS_Y];
    enum qmat_status status = guarded_write(&it->tensors[EXPERTS_X], tensors[EXPERTS_X].bytes);
    if (!status && it->problem->spec->routed)
        status = guarded_write(&it->tensors[EXPERTS_IDS], NULL);
    if (status)
        return status;
    return it->problem->spec->where == RESULT_OVER_RESIDUAL
               ? guarded_write_result(y, tensors[EXPERTS_RESIDUAL].bytes)
               : guarded_write(y, NULL);
}

static enum qmat_status judge(const struct experts_device *it, struct fused_verdict *verdict,
                              uint64_t *digest)
{
    const struct fused_tensor *y = &it->problem->tensors[EXPERTS_Y];
    const uint64_t count = y->length * y->rows, size = type_bytes(y->type, count);
    void *bytes = must_alloc(size, 1);
    float *values = must_alloc(count, sizeof *values);
    bool intact = true;
    enum qmat_status status =
        it->problem->spec->where == RESULT_OVER_X
            ? qmat_buffer_read(it->tensors[EXPERTS_X].tensor.buffer, 0, bytes, size)
            : guarded_read(&it->tensors[EXPERTS_Y], bytes, &intact);
    if (!status)
        status = qmat_decode(y->type, bytes, count, values);
    if (!status)
        *verdict = experts_compare(it->problem, it->precision, values);
    if (!intact && !verdict->failure)
        verdict->failure = must_format("wrote outside the result");
    if (digest)
        *digest = qmat_digest(0, bytes, size);
    free(values);
    free(bytes);
    return status;
}

enum qmat_status experts_device_verify(struct experts_device *it, enum qmat_precision precision,
                                       uint64_t tokens, struct fused_verdict *verdict,
                                       uint64_t *digest)
{
    const uint64_t n = it->problem->n;
    *verdict = (struct fused_verdict){0};
    it->precision = precision;
    enum qmat_status status = qmat_list_reset(it->list);
    for (uint64_t first = 0; !status && first < n; first += tokens)
        status = record(it, 0, first, MIN(tokens, n - first));
    if (!status)
        status = reset(it);
    if (!status)
        status = qmat_list_submit(it->list);
    if (!status)
        status = qmat_list_wait(it->list, QMAT_FOREVER);
    return status ? status : judge(it, verdict, digest);
}

/* All ops write the same result, so that each waits for the one before. */
static enum qmat_status record_timed(void *data, size_t ops)
{
    const struct experts_device *it = data;
    enum qmat_status status = qmat_list_reset(it->list);
    for (size_t op = 0; !status && op < ops; op++)
        status = record(it, op % it->copy_count, 0, it->problem->n);
    return status;
}

enum qmat_status experts_device_time(struct experts_device *it, enum qmat_precision precision,
                                     double warmup, double *us, struct fused_verdict *verdict)
{
    *verdict = (struct fused_verdict){0};
    it->precision = precision;
    const struct batch_recorder recorder = {it->list, it->copy_count, it, record_timed, reset};
    const enum qmat_status status = timing_op(&recorder, warmup, us);
    return status ? status : judge(it, verdict, NULL);
}
