#include "timed_op.h"

#include "tools/harness/outliers.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/ops.h"
#include "tools/ops/nodes/node_profiler.h"

#include <stdlib.h>

#define LISTS 2

struct timed_op_class {
    enum qmat_status (*record)(struct timed_op *op, size_t list, size_t ops);
    enum qmat_status (*run)(struct timed_op *op, size_t list, double *op_us);
    enum qmat_status (*verify)(struct timed_op *op, size_t list, struct verdict *verdict);
    void (*free)(struct timed_op *op);
};

struct timed_op {
    const struct timed_op_class *class;
    struct op_spec spec;
    enum qmat_precision precision;
    struct timed_op_costs costs;
    size_t copies;
    qmat_list *lists[LISTS]; /* a product has its own */
    size_t ops[LISTS];
    union {
        struct timed_product {
            struct matrices w;         /* if it owns them */
            struct profiler *profiler; /* likewise */
            struct problem problem;
            struct reference *reference;
            struct timed_list *lists[LISTS];
        } product;
        struct timed_fused {
            struct fused_problem problem;
            struct fused_reference reference;
            struct fused_device *device;
        } fused;
        struct timed_node {
            struct node_problem problem;
            struct node_reference reference;
            struct node_profiler *profiler;
        } node;
    };
};

static size_t count_copies(const qmat_device *device, const struct timed_op_params *params,
                           uint64_t bytes)
{
    const size_t usual = timing_copies(qmat_device_get_info(device), bytes);
    return params->untimed ? 1 : params->in_turns ? howmany(usual, 2) : usual;
}

static enum qmat_status run_own_list(struct timed_op *op, size_t list, double *op_us)
{
    uint64_t ns = 0;
    enum qmat_status status = qmat_list_submit(op->lists[list]);
    if (!status)
        status = qmat_list_elapsed(op->lists[list], &ns);
    *op_us = (double) ns / 1e3 / (double) op->ops[list];
    return status;
}

/* Products */

static enum qmat_status record_product(struct timed_op *op, size_t list, size_t ops)
{
    return timed_list_record(op->product.lists[list], ops);
}

static enum qmat_status run_product(struct timed_op *op, size_t list, double *op_us)
{
    return timed_list_run(op->product.lists[list], op_us);
}

static enum qmat_status verify_product(struct timed_op *op, size_t list, struct verdict *verdict)
{
    struct measurement measurement;
    const enum qmat_status status =
        timed_list_verify(op->product.lists[list], op->product.reference, &measurement);
    verdict->error = measurement.deviation.error;
    if (!status && !measurement.correct)
        verdict->failure = measurement_failure(&measurement);
    return status;
}

static void free_product(struct timed_op *op)
{
    struct timed_product *it = &op->product;
    for (size_t i = 0; i < LISTS; i++)
        timed_list_free(it->lists[i]);
    reference_free(it->reference);
    problem_free(&it->problem);
    profiler_free(it->profiler);
    free((void *) it->w.blocks);
}

static const struct timed_op_class product_class = {record_product, run_product, verify_product,
                                                    free_product};

/* Once it has its problem. */
static enum qmat_status finish_product(struct timed_op *op, const struct profiler *profiler)
{
    struct timed_product *it = &op->product;
    const struct op *kind = op->spec.op;
    it->reference = kind->reference(&it->problem, REFERENCE_DEFAULT);
    op->copies = profiler_copies(profiler);
    op->costs =
        (struct timed_op_costs){must_format("%s", profiler_plugin(profiler)),
                                kind->flops(&it->problem), (double) kind->bytes(&it->problem)};
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; i < LISTS && !status; i++)
        status = timed_list_create(profiler, &it->problem, op->precision, &it->lists[i]);
    return status;
}

static enum qmat_status create_product(qmat_device *device, const struct timed_op_params *params,
                                       struct timed_op *op)
{
    struct timed_product *it = &op->product;
    const struct op_spec *spec = &op->spec;
    const uint64_t n = spec->size.n, used = spec->size.params[PARAM_BATCH];
    op->class = &product_class;
    it->w = weights_generate(spec->op, &spec->size, spec->size.type);
    it->problem = spec->x_for_each_expert ? problem_mul_mat_id(&it->w, n, used, used, n)
                                          : spec->op->make_problem(&it->w, &spec->size);
    if (params->outliers) {
        outliers_clear_columns(&it->w, (void *) it->w.blocks);
        outliers_add(&it->problem, op->precision);
    }
    const struct profiler_params upload = {spec->op, op->precision,
                                           count_copies(device, params, matrices_bytes(&it->w))};
    const enum qmat_status status = profiler_create(device, &it->w, &upload, &it->profiler);
    return status ? status : finish_product(op, it->profiler);
}

/* Fused products */

static enum qmat_status record_fused(struct timed_op *op, size_t list, size_t ops)
{
    return fused_device_record(op->fused.device, op->lists[list], op->precision, ops);
}

static enum qmat_status verify_fused(struct timed_op *op, size_t list, struct verdict *verdict)
{
    struct fused_verdict own = {0};
    enum qmat_status status = fused_device_reset(op->fused.device);
    if (!status)
        status = run_own_list(op, list, &(double){0});
    if (!status)
        status = fused_device_judge(op->fused.device, &own);
    *verdict = (struct verdict){own.error, own.failure};
    return status;
}

static void free_fused(struct timed_op *op)
{
    fused_device_free(op->fused.device);
    fused_reference_free(&op->fused.reference);
    fused_problem_free(&op->fused.problem);
}

static enum qmat_status create_fused(qmat_device *device, const struct timed_op_params *params,
                                     struct timed_op *op)
{
    static const struct timed_op_class class = {record_fused, run_own_list, verify_fused,
                                                free_fused};
    struct timed_fused *it = &op->fused;
    struct fused_case *spec = &op->spec.fused;
    op->class = &class;
    spec->outliers = params->outliers;
    spec->outliers_precision = op->precision;
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS; i++)
        spec->outputs[i].rope = spec->outputs[i].head_size ? &op->spec.rope : NULL;
    it->problem = fused_problem_make(spec, op->spec.size.type, op->spec.size.n);
    it->reference = fused_reference_make(&it->problem, REFERENCE_DEFAULT);
    const uint64_t bytes = fused_weight_bytes(&it->problem);
    op->copies = count_copies(device, params, bytes);
    const enum qmat_status status =
        fused_device_create(device, &it->reference, op->precision, op->copies, &it->device);
    if (!status)
        op->costs = (struct timed_op_costs){must_format("%s", fused_device_plugin(it->device)),
                                            fused_flops(&it->problem), (double) bytes};
    return status;
}

/* Nodes */

static enum qmat_status record_node(struct timed_op *op, size_t list, size_t ops)
{
    return node_profiler_record(op->node.profiler, op->lists[list], op->precision, ops);
}

static enum qmat_status verify_node(struct timed_op *op, size_t list, struct verdict *verdict)
{
    enum qmat_status status = node_profiler_reset(op->node.profiler);
    if (!status)
        status = run_own_list(op, list, &(double){0});
    return status ? status : node_profiler_judge(op->node.profiler, verdict);
}

static void free_node(struct timed_op *op)
{
    node_profiler_free(op->node.profiler);
    node_reference_free(&op->node.reference);
    node_problem_free(&op->node.problem);
}

static enum qmat_status create_node(qmat_device *device, const struct timed_op_params *params,
                                    struct timed_op *op)
{
    static const struct timed_op_class class = {record_node, run_own_list, verify_node, free_node};
    struct timed_node *it = &op->node;
    const struct problem_size *size = &op->spec.size;
    op->class = &class;
    it->problem = node_problem_make(op->spec.op->node, &op->spec.node,
                                    (struct node_size){size->type, .d = size->k, .n = size->n,
                                                       .kv = size->m, .heads = op->spec.heads});
    it->reference = node_reference_make(&it->problem, REFERENCE_DEFAULT);
    char *plugin = node_serving_plugin(device, &it->problem, op->precision);
    op->costs =
        (struct timed_op_costs){plugin ? plugin : must_format("none"), node_flops(&it->problem),
                                (double) node_bytes(&it->problem)};
    op->copies = count_copies(device, params, node_resident_bytes(&it->problem));
    return node_profiler_create(device, &it->reference, op->copies, &it->profiler);
}

/* Any op */

enum qmat_status timed_op_create(qmat_device *device, const struct op_spec *spec,
                                 const struct timed_op_params *params, struct timed_op **made)
{
    struct timed_op *op = *made = must_alloc(1, sizeof *op);
    op->spec = *spec;
    op->precision = params->precision;
    if (spec->op->kind)
        return create_product(device, params, op);
    enum qmat_status status = (spec->op->node ? create_node : create_fused)(device, params, op);
    for (size_t i = 0; i < LISTS && !status; i++)
        status = qmat_list_create(device, &op->lists[i]);
    return status;
}

enum qmat_status timed_op_of_product(const struct op *op, const struct profiler *profiler,
                                     struct problem problem, enum qmat_precision precision,
                                     struct timed_op **made)
{
    struct timed_op *timed = *made = must_alloc(1, sizeof *timed);
    timed->class = &product_class;
    timed->spec.op = op;
    timed->precision = precision;
    timed->product.problem = problem;
    return finish_product(timed, profiler);
}

void timed_op_free(struct timed_op *op)
{
    if (!op)
        return;
    for (size_t i = 0; i < LISTS; i++)
        qmat_list_destroy(op->lists[i]);
    op->class->free(op);
    free(op->costs.plugin);
    free(op);
}

const struct timed_op_costs *timed_op_costs(const struct timed_op *op)
{
    return &op->costs;
}

enum qmat_status timed_op_record(struct timed_op *op, size_t list, size_t ops)
{
    op->ops[list] = ops;
    return op->class->record(op, list, ops);
}

enum qmat_status timed_op_run(struct timed_op *op, size_t list, double *op_us)
{
    return op->class->run(op, list, op_us);
}

/* The op runs twice, because some drivers compile a kernel only when it first runs. */
enum qmat_status timed_op_calibrate(struct timed_op *op, size_t list, size_t *ops)
{
    double us = 0;
    enum qmat_status status = timed_op_run(op, list, &us);
    if (!status)
        status = timed_op_run(op, list, &us);
    *ops = timing_batch_ops(op->copies, us);
    return status;
}

enum qmat_status timed_op_verify(struct timed_op *op, size_t list, struct verdict *verdict)
{
    *verdict = (struct verdict){0};
    return op->class->verify(op, list, verdict);
}

static enum qmat_status run_first_list(void *op, double *op_us)
{
    return timed_op_run(op, 0, op_us);
}

enum qmat_status timed_op_time(struct timed_op *op, double warmup, double *us,
                               struct verdict *verdict)
{
    size_t ops = 0;
    *verdict = (struct verdict){0};
    enum qmat_status status = timed_op_record(op, 0, 1);
    if (!status)
        status = timed_op_calibrate(op, 0, &ops);
    if (!status)
        status = timed_op_record(op, 0, ops);
    if (!status)
        status = timing_median(run_first_list, op, warmup, us);
    return status ? status : timed_op_verify(op, 0, verdict);
}
