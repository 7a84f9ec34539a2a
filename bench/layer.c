#include "layer.h"

#include "ceilings.h"
#include "peer.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>

/* The layer at one batch size. */
struct layer_case {
    const struct layer *layer;
    const struct matrices *w;
    uint64_t n;
    pthread_t preparer;
    struct problem problem;
    struct reference *reference;
};

/* The same weights, as each side holds them. */
struct sides {
    struct profiler *ours;
    struct peer_weights *theirs; /* or NULL */
    double packed;
};

static void *prepare_case(void *data)
{
    struct layer_case *item = data;
    const struct op *op = item->layer->op;
    const struct problem_size size = {
        .type = item->w->type,
        .m = item->w->shape[1],
        .k = item->w->shape[0],
        .n = item->n,
        .params = {[PARAM_MATRICES] = item->w->shape[2], [PARAM_BATCH] = MAX(item->layer->uses, 1)},
    };
    item->problem = op->make_problem(item->w, &size);
    item->reference = op->reference(&item->problem, REFERENCE_DEFAULT);
    return NULL;
}

static double packed_ratio(qmat_device *device, const struct matrices *w,
                           const struct profiler_params *params)
{
    if (params->op == &mul_mat_plain_op)
        return 0;
    struct matrices unwritten = *w;
    unwritten.blocks = NULL;
    qmat_weights *weights = NULL;
    must_succeed(
        matrices_upload(device, &unwritten, params->op->kind, params->strictest, &weights));
    uint64_t device_bytes = qmat_weights_get_info(weights)->device_bytes;
    qmat_weights_destroy(weights);
    return (double) device_bytes / (double) matrices_bytes(w);
}

static struct sides upload(const struct bench *bench, const struct op *op, const struct matrices *w)
{
    const struct qmat_device_info *info = qmat_device_get_info(bench->device);
    struct profiler_params params = {
        .op = op,
        .strictest = QMAT_PRECISION_FAST,
        .copies = bench->compile_only ? 1 : timing_copies(info, matrices_bytes(w)),
    };
    for (size_t i = 0; i < bench->precision_count; i++)
        params.strictest = MAX(params.strictest, bench->precisions[i]);

    struct sides sides = {.packed = packed_ratio(bench->device, w, &params)};
    must_succeed(profiler_create(bench->device, w, &params, &sides.ours));
    if (bench->peer)
        sides.theirs = peer_weights_create(bench->peer, w, &params);
    return sides;
}

/* No kernel beats reading the weights once, nor the tensor cores' rate with nothing to read. */
static void add_floor(struct ceilings *ceilings, const struct problem *problem, struct row *row)
{
    double read_us = ceilings_read_us(ceilings, row->bytes);
    double rate = ceilings_tensor_flops(ceilings);
    double tensor_us = rate > 0 ? product_flops(problem) / rate * 1e6 : 0;
    row->bound = read_us >= tensor_us ? "read" : "tensor";
    row->floor_us = MAX(read_us, tensor_us);
}

static struct measurement measure_ours(const struct bench *bench, const struct profiler *profiler,
                                       const struct layer_case *item, enum qmat_precision precision)
{
    struct measurement ours;
    must_succeed(bench->compile_only
                     ? profiler_verify(profiler, &item->problem, item->reference, precision, &ours)
                     : profiler_time(profiler, &item->problem, item->reference, precision,
                                     bench->warmup, &ours));
    return ours;
}

static void run_case(struct bench *bench, const struct sides *sides, const struct layer_case *item)
{
    const struct problem *problem = &item->problem;
    struct row row = {
        .op = item->layer->op->name,
        .plugin = profiler_plugin(sides->ours),
        .type = item->w->type,
        .m = item->w->shape[1],
        .n = item->n,
        .k = item->w->shape[0],
        .matrices = item->w->shape[2],
        .bytes = product_weight_bytes(problem),
        .packed = sides->packed,
    };
    struct measurement theirs = {.correct = true};
    if (sides->theirs) {
        theirs = bench->compile_only
                     ? peer_verify(sides->theirs, problem, item->reference)
                     : peer_time(sides->theirs, problem, item->reference, bench->warmup);
        row.peer = peer_name(bench->peer);
        row.peer_us = theirs.us;
        row.peer_error = theirs.deviation.error;
    }
    for (size_t i = 0; i < bench->precision_count; i++) {
        row.precision = bench->precisions[i];
        size_t variant = 0;
        do {
            row.settings = item->layer->settings[variant];
            must_succeed(qmat_device_set(bench->device, row.settings));
            struct measurement ours = measure_ours(bench, sides->ours, item, row.precision);
            row.us = ours.us;
            row.error = ours.deviation.error;
            /* Measure the floor now, while the GPU's clocks are still high. */
            if (bench->ceilings)
                add_floor(bench->ceilings, problem, &row);
            bench_report(bench, &row, ours.correct && theirs.correct);
        } while (row.settings && item->layer->settings[++variant]);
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
    struct layer_case cases[MAX_BATCH_SIZES];
    size_t count = 0;
    for (; layer->n[count]; count++) {
        cases[count] = (struct layer_case){.layer = layer, .w = &w, .n = layer->n[count]};
        if (pthread_create(&cases[count].preparer, NULL, prepare_case, &cases[count]))
            errx(1, "cannot start a thread");
    }
    struct sides sides = upload(bench, layer->op, &w);
    for (size_t i = 0; i < count; i++)
        pthread_join(cases[i].preparer, NULL);

    for (size_t i = 0; i < count; i++) {
        run_case(bench, &sides, &cases[i]);
        reference_free(cases[i].reference);
        problem_free(&cases[i].problem);
    }
    peer_weights_free(sides.theirs);
    profiler_free(sides.ours);
    free(blocks);
}
