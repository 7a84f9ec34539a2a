/* A fused problem on a device, in guarded tensors. */
#include "fused.h"

#include "tools/harness/timing.h"
#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>

struct weights_copy {
    qmat_weights *w[QMAT_MAX_FUSED_OUTPUTS], *gate[QMAT_MAX_FUSED_OUTPUTS];
};

struct fused_device {
    const struct fused_reference *reference;
    const struct fused_problem *problem;
    struct weights_copy *copies;
    size_t copy_count;
    struct guarded_tensor x, norm_weight, tensors[QMAT_MAX_FUSED_OUTPUTS][FUSED_ROLES];
    qmat_list *list;
    enum qmat_precision precision;
};

enum qmat_status fused_tensor_upload(qmat_device *device, const struct fused_tensor *tensor,
                                     struct placement at, struct guarded_tensor *guarded)
{
    if (!tensor->length)
        return QMAT_OK;
    const uint64_t shape[] = {tensor->length, tensor->rows, 1, 1};
    return guarded_create(device, tensor->type, shape, at, tensor->bytes, guarded);
}

static enum qmat_status upload_weights(qmat_device *device, const struct matrices *w,
                                       enum qmat_precision strictest, qmat_weights **weights)
{
    return w->blocks ? matrices_upload(device, w, QMAT_OP_MUL_MAT, strictest, weights) : QMAT_OK;
}

enum qmat_status fused_device_create(qmat_device *device, const struct fused_reference *reference,
                                     enum qmat_precision strictest, size_t copies,
                                     struct fused_device **made)
{
    const struct fused_problem *problem = reference->problem;
    const struct placement at = problem->spec->at;
    struct fused_device *it = *made = must_alloc(1, sizeof *it);
    *it = (struct fused_device){reference, problem, must_alloc(copies, sizeof *it->copies),
                                .copy_count = copies};
    enum qmat_status status = fused_tensor_upload(device, &problem->x, at, &it->x);
    if (!status)
        status = fused_tensor_upload(device, &problem->norm_weight, at, &it->norm_weight);
    for (size_t i = 0; i < problem->count; i++) {
        const struct output_problem *output = &problem->outputs[i];
        for (size_t role = 0; !status && role < FUSED_ROLES; role++)
            status = fused_tensor_upload(device, &output->tensors[role], at, &it->tensors[i][role]);
        for (size_t copy = 0; !status && copy < copies; copy++) {
            status = upload_weights(device, &output->w, strictest, &it->copies[copy].w[i]);
            if (!status)
                status =
                    upload_weights(device, &output->gate, strictest, &it->copies[copy].gate[i]);
        }
    }
    return status ? status : qmat_list_create(device, &it->list);
}

void fused_device_free(struct fused_device *it)
{
    qmat_list_destroy(it->list);
    guarded_free(&it->x);
    guarded_free(&it->norm_weight);
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS; i++) {
        for (size_t role = 0; role < FUSED_ROLES; role++)
            guarded_free(&it->tensors[i][role]);
        for (size_t copy = 0; copy < it->copy_count; copy++) {
            qmat_weights_destroy(it->copies[copy].w[i]);
            qmat_weights_destroy(it->copies[copy].gate[i]);
        }
    }
    free(it->copies);
    free(it);
}

const char *fused_device_plugin(const struct fused_device *it)
{
    const char *latest = qmat_list_get_plugin(it->list);
    return latest ? latest : qmat_weights_get_info(it->copies[0].w[0])->plugin;
}

static const struct qmat_tensor *if_present(const struct qmat_tensor *tensor)
{
    return tensor->buffer ? tensor : NULL;
}

/* Records one op, on `count` tokens from `first`. */
static enum qmat_status record(const struct fused_device *it, qmat_list *list,
                               const struct weights_copy *weights, uint64_t first, uint64_t count)
{
    const struct fused_case *whole = it->problem->spec;
    const struct qmat_tensor x = guarded_slice(&it->x, 1, first, count);
    const struct qmat_norm_params norm = {sizeof norm, whole->epsilon};
    struct qmat_fused_mul_mat op = {sizeof op, it->precision, &x, whole->norm ? &norm : NULL,
                                    .norm_weight = if_present(&it->norm_weight.tensor)};
    struct qmat_fused_output outputs[QMAT_MAX_FUSED_OUTPUTS];
    struct qmat_activation_params activations[QMAT_MAX_FUSED_OUTPUTS];
    struct qmat_tensor tensors[QMAT_MAX_FUSED_OUTPUTS][FUSED_ROLES];
    for (size_t i = 0; i < it->problem->count; i++) {
        const struct output_case *spec = &whole->outputs[i];
        struct qmat_tensor *views = tensors[i];
        for (size_t role = 0; role < FUSED_ROLES; role++) {
            const struct guarded_tensor *tensor = &it->tensors[i][role];
            views[role] = tensor->tensor;
            if (role == FUSED_POSITIONS || role == FUSED_INDICES)
                views[role] = guarded_slice(tensor, 0, first, count);
            if (role == FUSED_RESIDUAL || (role == FUSED_Y && !spec->cache))
                views[role] = guarded_slice(tensor, 1, first, count);
        }
        if (spec->where == Y_OVER_RESIDUAL)
            views[FUSED_RESIDUAL] = views[FUSED_Y];
        if (spec->where == Y_OVER_X)
            views[FUSED_Y].buffer = x.buffer;
        activations[i] =
            (struct qmat_activation_params){sizeof *activations, .function = spec->gate};
        outputs[i] = *QMAT_PARAMS(qmat_fused_output, .weights = weights->w[i], .y = &views[FUSED_Y],
                                  .bias = if_present(&views[FUSED_BIAS]), .gate = weights->gate[i],
                                  .gate_bias = if_present(&views[FUSED_GATE_BIAS]),
                                  .activation = spec->gate ? &activations[i] : NULL,
                                  .rope = spec->rope, .head_size = spec->head_size,
                                  .positions = if_present(&views[FUSED_POSITIONS]),
                                  .factors = if_present(&views[FUSED_FACTORS]),
                                  .residual = if_present(&views[FUSED_RESIDUAL]),
                                  .indices = if_present(&views[FUSED_INDICES]));
        op.outputs[i] = &outputs[i];
    }
    return qmat_list_fused_mul_mat(list, &op);
}

enum qmat_status fused_device_reset(const struct fused_device *it)
{
    enum qmat_status status = guarded_write(&it->x, it->problem->x.bytes);
    for (size_t i = 0; !status && i < it->problem->count; i++) {
        const bool in_place = it->problem->spec->outputs[i].where == Y_OVER_RESIDUAL;
        const void *bytes =
            it->problem->outputs[i].tensors[in_place ? FUSED_RESIDUAL : FUSED_Y].bytes;
        const struct guarded_tensor *y = &it->tensors[i][FUSED_Y];
        status = bytes ? guarded_write_result(y, bytes) : guarded_write(y, NULL);
    }
    return status;
}

static bool are_finite(const float *values, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return false;
    }
    return true;
}

/* `finite`: all results must be so, which shows a token outside the sample that was not written. */
static enum qmat_status judge(const struct fused_device *it, bool finite,
                              struct fused_verdict *verdict, uint64_t *digest)
{
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; !status && i < it->problem->count; i++) {
        const struct fused_tensor *y = &it->problem->outputs[i].tensors[FUSED_Y];
        const uint64_t count = y->length * y->rows, size = type_bytes(y->type, count);
        void *bytes = must_alloc(size, 1);
        float *values = must_alloc(count, sizeof *values);
        bool intact = true;
        if (it->problem->spec->outputs[i].where == Y_OVER_X)
            status = qmat_buffer_read(it->x.tensor.buffer, 0, bytes, size);
        else
            status = guarded_read(&it->tensors[i][FUSED_Y], bytes, &intact);
        if (!status)
            status = qmat_decode(y->type, bytes, count, values);
        if (!status)
            fused_compare(it->reference, i, it->precision, values, verdict);
        if (!intact && !verdict->failure)
            verdict->failure = must_format("output %zu: wrote outside the result", i);
        if (!status && finite && !verdict->failure && !are_finite(values, count))
            verdict->failure = must_format("output %zu: a value is missing or not finite", i);
        if (digest)
            *digest = qmat_digest(i ? *digest : 0, bytes, size);
        free(values);
        free(bytes);
    }
    return status;
}

enum qmat_status fused_device_verify(struct fused_device *it, enum qmat_precision precision,
                                     uint64_t tokens, struct fused_verdict *verdict,
                                     uint64_t *digest)
{
    const uint64_t n = it->problem->n;
    *verdict = (struct fused_verdict){0};
    it->precision = precision;
    enum qmat_status status = qmat_list_reset(it->list);
    for (uint64_t first = 0; !status && first < n; first += tokens)
        status = record(it, it->list, it->copies, first, MIN(tokens, n - first));
    if (!status)
        status = fused_device_reset(it);
    if (!status)
        status = qmat_list_submit(it->list);
    if (!status)
        status = qmat_list_wait(it->list, QMAT_FOREVER);
    return status ? status : judge(it, false, verdict, digest);
}

/* All ops write the same results, so that each waits for the one before. */
enum qmat_status fused_device_record(struct fused_device *it, qmat_list *list,
                                     enum qmat_precision precision, size_t ops)
{
    it->precision = precision;
    enum qmat_status status = qmat_list_reset(list);
    for (size_t op = 0; !status && op < ops; op++)
        status = record(it, list, &it->copies[op % it->copy_count], 0, it->problem->n);
    return status;
}

enum qmat_status fused_device_judge(const struct fused_device *it, struct fused_verdict *verdict)
{
    *verdict = (struct fused_verdict){0};
    return judge(it, true, verdict, NULL);
}

static enum qmat_status record_timed(void *data, size_t ops)
{
    struct fused_device *it = data;
    return fused_device_record(it, it->list, it->precision, ops);
}

static enum qmat_status reset_timed(void *it)
{
    return fused_device_reset(it);
}

enum qmat_status fused_device_time(struct fused_device *it, enum qmat_precision precision,
                                   double warmup, double *us, struct fused_verdict *verdict)
{
    *verdict = (struct fused_verdict){0};
    it->precision = precision;
    const struct batch_recorder recorder = {it->list, it->copy_count, it, record_timed,
                                            reset_timed};
    const enum qmat_status status = timing_op(&recorder, warmup, us);
    return status ? status : fused_device_judge(it, verdict);
}
