#include "layer.h"

#include "ceilings.h"
#include "peer.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>

struct trial {
    const struct layer *layer;
    const struct matrices *w;
    uint64_t n;
    pthread_t preparer;
    struct problem problem;
    struct reference *reference;
};

/* The same weights, as each side holds them. */
struct sides {
    struct rotation *ours;
    struct peer_rotation *theirs; /* or NULL */
    double packed;
};

static const char *op_name(enum qmat_op_kind op)
{
    if (op == QMAT_OP_MUL_MAT_ID)
        return "mul_mat_id";
    return op == QMAT_OP_MUL_MAT_PLAIN ? "mul_mat_plain" : "mul_mat";
}

static void *prepare_trial(void *data)
{
    struct trial *trial = data;
    uint64_t uses = MAX(trial->layer->uses, 1);
    trial->problem = trial->layer->op == QMAT_OP_MUL_MAT_ID
                         ? problem_mul_mat_id(trial->w, trial->n, uses, 1, trial->n)
                         : problem_mul_mat(trial->w, trial->n, uses, 1, trial->n);
    trial->reference = reference_create(&trial->problem, REFERENCE_USUAL);
    return NULL;
}

static double packed_ratio(qmat_device *device, const struct matrices *w,
                           const struct rotation_params *params)
{
    if (params->op == QMAT_OP_MUL_MAT_PLAIN)
        return 0;
    struct matrices unwritten = *w;
    unwritten.blocks = NULL;
    qmat_weights *weights = NULL;
    must_succeed(matrices_upload(device, &unwritten, params->op, params->strictest, &weights));
    uint64_t device_bytes = qmat_weights_get_info(weights)->device_bytes;
    qmat_weights_destroy(weights);
    return (double) device_bytes / (double) matrices_bytes(w);
}

static struct sides upload(const struct bench *bench, enum qmat_op_kind op,
                           const struct matrices *w)
{
    const struct qmat_device_info *info = qmat_device_get_info(bench->device);
    struct rotation_params params = {
        .op = op,
        .strictest = QMAT_PRECISION_FAST,
        .copies = bench->compile_only ? 1 : timing_copies(info, matrices_bytes(w)),
    };
    for (size_t i = 0; i < bench->precision_count; i++)
        params.strictest = MAX(params.strictest, bench->precisions[i]);

    struct sides sides = {.packed = packed_ratio(bench->device, w, &params)};
    must_succeed(rotation_create(bench->device, w, &params, &sides.ours));
    if (bench->peer)
        sides.theirs = peer_rotation_create(bench->peer, w, &params);
    return sides;
}

/* No kernel beats reading the weights once, nor the tensor cores' rate with nothing to read. */
static void add_floor(struct ceilings *ceilings, const struct problem *problem, struct row *row)
{
    double read_us = ceilings_read_us(ceilings, row->bytes);
    double rate = ceilings_tensor_flops(ceilings);
    double tensor_us = rate > 0 ? problem_flops(problem) / rate * 1e6 : 0;
    row->bound = read_us >= tensor_us ? "read" : "tensor";
    row->floor_us = MAX(read_us, tensor_us);
}

static struct measurement measure_ours(const struct bench *bench, const struct rotation *rotation,
                                       const struct trial *trial, enum qmat_precision precision)
{
    struct measurement ours;
    must_succeed(bench->compile_only
                     ? rotation_check(rotation, &trial->problem, trial->reference, precision, &ours)
                     : rotation_time(rotation, &trial->problem, trial->reference, precision,
                                     bench->warmup, &ours));
    return ours;
}

static void run_trial(struct bench *bench, const struct sides *sides, const struct trial *trial)
{
    const struct problem *problem = &trial->problem;
    struct row row = {
        .op = op_name(trial->layer->op),
        .plugin = rotation_plugin(sides->ours),
        .type = trial->w->type,
        .m = trial->w->shape[1],
        .n = trial->n,
        .k = trial->w->shape[0],
        .matrices = trial->w->shape[2],
        .bytes = problem_weight_bytes(problem),
        .packed = sides->packed,
    };
    struct measurement theirs = {.right = true};
    if (sides->theirs) {
        theirs = bench->compile_only
                     ? peer_check(sides->theirs, problem, trial->reference)
                     : peer_time(sides->theirs, problem, trial->reference, bench->warmup);
        row.peer = peer_name(bench->peer);
        row.peer_us = theirs.us;
        row.peer_error = theirs.deviation.error;
    }
    for (size_t i = 0; i < bench->precision_count; i++) {
        row.precision = bench->precisions[i];
        size_t variant = 0;
        do {
            row.settings = trial->layer->settings[variant];
            must_succeed(qmat_device_set(bench->device, row.settings));
            struct measurement ours = measure_ours(bench, sides->ours, trial, row.precision);
            row.us = ours.us;
            row.error = ours.deviation.error;
            /* Now, while the GPU's clocks are up. */
            if (bench->ceilings)
                add_floor(bench->ceilings, problem, &row);
            bench_report(bench, &row, ours.right && theirs.right);
        } while (row.settings && trial->layer->settings[++variant]);
    }
    must_succeed(qmat_device_set(bench->device, NULL));
}

void time_layer(struct bench *bench, const struct layer *layer)
{
    if (!bench_wants(bench, layer->type))
        return;
    struct matrices w =
        bench_matrices(bench, layer->type, layer->m, layer->k, MAX(layer->matrices, 1));
    void *blocks = matrices_generate(&w, layer->type);

    /* The references are computed during the upload, and are all done before anything is timed. */
    struct trial trials[MAX_BATCH_SIZES];
    size_t count = 0;
    for (; layer->n[count]; count++) {
        trials[count] = (struct trial){.layer = layer, .w = &w, .n = layer->n[count]};
        if (pthread_create(&trials[count].preparer, NULL, prepare_trial, &trials[count]))
            errx(1, "cannot start a thread");
    }
    struct sides sides = upload(bench, layer->op, &w);
    for (size_t i = 0; i < count; i++)
        pthread_join(trials[i].preparer, NULL);

    for (size_t i = 0; i < count; i++) {
        run_trial(bench, &sides, &trials[i]);
        reference_free(trials[i].reference);
        problem_free(&trials[i].problem);
    }
    peer_rotation_free(sides.theirs);
    rotation_free(sides.ours);
    free(blocks);
}
