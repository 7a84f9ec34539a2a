/* The op fused_mul_mat, and its test cases. */
#include "run_case.h"

#include "tools/harness/util.h"
#include "tools/ops/nodes/device_node.h"

#include <math.h>

static enum qmat_status verify(void *device, enum qmat_precision precision, uint64_t tokens,
                               struct fused_verdict *verdict, uint64_t *digest)
{
    return fused_device_verify(device, precision, tokens, verdict, digest);
}

static const char *plugin_of(const void *device)
{
    return fused_device_plugin(device);
}

static void run_batch(struct check *check, const struct fused_case *spec, uint64_t n)
{
    struct fused_problem problem = fused_problem_make(spec, check->type, n);
    struct fused_reference reference = fused_reference_make(&problem, REFERENCE_WHOLE);
    for (uint64_t i = 0; spec->expect != 0 && i < n * spec->outputs[0].m; i++)
        if (fabs(reference.outputs[0].values[i] / spec->expect - 1) > 1e-6)
            check_fail(check, "the reference gives %g", reference.outputs[0].values[i]);

    struct fused_device *device;
    if (check_ok(check, fused_device_create(check->device, &reference, strictest_checked(check), 1,
                                            &device)))
        fused_run_precisions(&(struct fused_run){check, n, spec->unfused, spec->independent,
                                                 spec->splits, device, verify, plugin_of});
    fused_device_free(device);
    fused_reference_free(&reference);
    fused_problem_free(&problem);
}

static void run_case(struct check *check, const void *params)
{
    /* For the mat-vec kernels, and for the others. */
    static const uint64_t usual[] = {1, 33, 0};
    const struct fused_case *spec = params;
    for (const uint64_t *n = spec->n[0] ? spec->n : usual; *n && !check->device_lost; n++)
        run_batch(check, spec, *n);
}

/* Values */

static void fill(struct fused_tensor *tensor, double value)
{
    for (uint64_t i = 0; i < tensor->length * tensor->rows; i++)
        tensor->values[i] = value;
}

/* Each row of the weights takes the mean of x. */
static void ones_and_means(struct fused_problem *problem)
{
    const struct matrices *w = &problem->outputs[0].w;
    const float weight = 1 / (float) w->shape[0];
    fill(&problem->x, 1);
    fill(&problem->norm_weight, 1);
    for (uint64_t i = 0; i < shape_elements(w->shape); i++)
        floats_encode(w->type, &weight, 1, (char *) w->blocks + type_bytes(w->type, i));
}

static void scale_tokens(struct fused_problem *problem, const double *scales, size_t count)
{
    for (uint64_t i = 0; i < problem->x.length * problem->n; i++)
        problem->x.values[i] *= scales[i / problem->x.length % count];
}

/* Squares that overflow and underflow, beside ordinary tokens. */
static void extreme_tokens(struct fused_problem *problem)
{
    static const double scales[] = {1e20, 1, 1e-20, 0, 2e37, 1e-30};
    scale_tokens(problem, scales, COUNT_OF(scales));
}

static void one_token_not_finite(struct fused_problem *problem)
{
    problem->x.values[problem->x.length + 5] = NAN;
}

/* Channels that dwarf their neighbours: in odd tokens through the norm's weight, and in the last
 * token by itself. */
static void outlier_channel(struct fused_problem *problem)
{
    problem->norm_weight.values[37] = 3000;
    for (uint64_t j = 0; j < problem->n; j += 2)
        problem->x.values[j * problem->x.length + 37] *= 1e-4;
    problem->x.values[(problem->n - 1) * problem->x.length + 200] = 4e4;
}

/* Gates of about +-100. */
static void large_gates(struct fused_problem *problem)
{
    scale_tokens(problem, &(double){300}, 1);
}

static void far_positions(struct fused_problem *problem)
{
    static const double positions[] = {131071, -4095, 1 << 24, 0};
    for (uint64_t j = 0; j < problem->n; j++)
        problem->outputs[0].tensors[FUSED_POSITIONS].values[j] = positions[j % COUNT_OF(positions)];
}

/* The last is in range if its high word is ignored. */
static void indices_out_of_range(struct fused_problem *problem)
{
    for (size_t i = 0; i < problem->count; i++) {
        const struct fused_tensor *tensors = problem->outputs[i].tensors;
        const double wrong[] = {-1, (double) tensors[FUSED_Y].rows,
                                tensors[FUSED_INDICES].type == QMAT_TYPE_I64 ? 0x1p32 + 1 : 0x1p30};
        for (size_t j = 0; j < COUNT_OF(wrong); j++)
            tensors[FUSED_INDICES].values[j] = wrong[j];
    }
}

/* Cases. No tile divides an m, except where outputs are to share a dispatch. */

#define FUSED(...) .params = (&(const struct fused_case){.k = 256, __VA_ARGS__})
#define NORM .norm = true, .epsilon = 1e-5F
#define ROPE(HEAD, ...) \
    .head_size = (HEAD), .rope = QMAT_PARAMS(qmat_rope_params, .base = 10000, __VA_ARGS__)
#define ADJACENT ROPE(24, .dims = 24)
#define NEOX(HEAD, DIMS) ROPE(HEAD, .layout = QMAT_ROPE_NEOX, .dims = (DIMS))
#define YARN \
    .frequency_scale = 0.25F, .magnitude = 1.1386F, .yarn_mix = 1, .yarn_low = 2, .yarn_high = 9
#define CACHE .cache = true, .y_type = QMAT_TYPE_F16
#define SWIGLU .gate = QMAT_ACTIVATION_SILU
#define QKV                                              \
    {                                                    \
        {.m = 72, ADJACENT}, {.m = 24, ADJACENT, CACHE}, \
        {                                                \
            24, .other_type = true, CACHE                \
        }                                                \
    }

static const struct device_limit few_workgroups = {"max_groups", 64};
static const struct device_limit little_work = {"core.max_work", 18};

static const struct test_case cases[] = {
    /* A layer */
    {"qkv", TWO_TYPES, FUSED(NORM, .outputs = QKV, .unfused = true)},
    {"whole-tiles", TWO_TYPES,
     FUSED(NORM, .outputs = {{.m = 256, NEOX(64, 48), .bias = true},
                             {.m = 128, .bias = true, .cache = true, .y_type = QMAT_TYPE_BF16},
                             {.m = 128, NEOX(64, 48), .bias = true, .factors = true, CACHE},
                             {.m = 128, .bias = true}})},
    {"whole-tiles-apart", SIMPLE_BLOCKS,
     FUSED(.outputs = {{.m = 128, ROPE(64, .dims = 64)},
                       {.m = 128, ROPE(64, .dims = 32)},
                       {.m = 128, .other_type = true, CACHE},
                       {.m = 256, CACHE}})},
    {"gate-up", EACH_FAMILY, FUSED(NORM, .outputs = {{.m = 75, SWIGLU}})},
    {"residual", TWO_TYPES, FUSED(.outputs = {{.m = 75, .residual = true}})},
    {"small-batches", SIMPLE_BLOCKS,
     FUSED(NORM, .n = {2, 5}, .outputs = {{.m = 75, SWIGLU}, {.m = 48, ADJACENT, CACHE}},
           .independent = true)},
    {"long-rows", SIMPLE_BLOCKS,
     .params =
         &(const struct fused_case){
             .k = 4352, NORM, .outputs = {{.m = 40, SWIGLU}, {.m = 75, .residual = true}}}},

    /* Each step */
    {"several-weights", SIMPLE_BLOCKS,
     FUSED(.outputs = {{.m = 75}, {.m = 33, .other_type = true}, {.m = 70}, {.m = 17}})},
    {"biases", SIMPLE_BLOCKS,
     FUSED(.outputs = {{.m = 48, .bias = true, ADJACENT},
                       {.m = 75, .bias = true, .residual = true},
                       {.m = 75, .bias = true, SWIGLU, .gate_bias = true, .residual = true},
                       {.m = 75, SWIGLU, .gate_bias = true}})},
    {"activations", SIMPLE_BLOCKS,
     FUSED(.alter = large_gates, .outputs = {{.m = 75, SWIGLU},
                                             {.m = 75, .gate = QMAT_ACTIVATION_GELU},
                                             {.m = 75, .gate = QMAT_ACTIVATION_GELU_ERF},
                                             {.m = 75, .gate = QMAT_ACTIVATION_RELU}})},
    {"neox", SIMPLE_BLOCKS,
     FUSED(.outputs = {{.m = 384, NEOX(128, 128)},
                       {.m = 240, NEOX(80, 80)},
                       {.m = 240, NEOX(80, 20)}})},
    {"yarn-far-out", SIMPLE_BLOCKS,
     FUSED(.alter = far_positions,
           .outputs = {{.m = 72, ROPE(24, .dims = 20, YARN), .factors = true}})},
    {"indices-out-of-range", SIMPLE_BLOCKS,
     FUSED(.n = {4, 33}, .alter = indices_out_of_range,
           .outputs = {{.m = 75, CACHE}, {.m = 75, CACHE, .indices_i32 = true}})},
    {"result-types", SIMPLE_BLOCKS,
     FUSED(.outputs = {{.m = 75, .y_type = QMAT_TYPE_BF16},
                       {.m = 75, SWIGLU, .y_type = QMAT_TYPE_F16},
                       {.m = 75, .cache = true}})},

    /* The norm */
    {"epsilon", ONLY_F32,
     FUSED(.norm = true, .epsilon = 3, .outputs = {{.m = 75}}, .alter = ones_and_means,
           .expect = 0.5)},
    {"norm-magnitudes", SIMPLE_BLOCKS,
     FUSED(.norm = true, .n = {1, 4, 33}, .alter = extreme_tokens, .outputs = {{.m = 75, SWIGLU}})},
    {"norm-not-finite", SIMPLE_BLOCKS,
     FUSED(NORM, .n = {4, 33}, .alter = one_token_not_finite, .outputs = {{.m = 75, SWIGLU}})},
    {"norm-outlier", SIMPLE_BLOCKS,
     FUSED(NORM, .n = {1, 4}, .alter = outlier_channel, .outputs = {{.m = 75, SWIGLU}})},
    {"norm-of-halves", SIMPLE_BLOCKS,
     FUSED(NORM, .no_norm_weight = true, .x_f16 = true, .outputs = {{.m = 75}})},

    /* Where the results lie */
    {"over-residual", SIMPLE_BLOCKS,
     FUSED(.outputs = {{.m = 75, .residual = true, .where = Y_OVER_RESIDUAL}}, .unfused = true)},
    {"over-input", SIMPLE_BLOCKS,
     FUSED(.outputs = {{.m = 75, SWIGLU, .where = Y_OVER_X}}, .unfused = true)},
    {"over-normed-input", SIMPLE_BLOCKS,
     FUSED(NORM, .outputs = {{.m = 72, ADJACENT, .where = Y_OVER_X}, {.m = 75, SWIGLU}},
           .unfused = true)},
    {"odd-strides", SIMPLE_BLOCKS,
     FUSED(NORM, .at = {.offset = 1, .row_gap = 3},
           .outputs = {{.m = 24, .bias = true, ADJACENT, CACHE},
                       {.m = 75, SWIGLU, .residual = true}})},

    /* What a plugin is likely to leave to the core, in part */
    {"quantized-cache", SIMPLE_BLOCKS,
     FUSED(NORM, .outputs = {{.m = 72, ADJACENT},
                             {.m = 96, ADJACENT, .cache = true, .y_type = QMAT_TYPE_Q8_0}})},
    {"mixed-gate", SIMPLE_BLOCKS,
     FUSED(
         NORM,
         .outputs = {{.m = 75, .bias = true, SWIGLU, .gate_other_type = true, .gate_bias = true}})},
    {"every-step", SIMPLE_BLOCKS,
     FUSED(NORM, .outputs = {{.m = 72, .bias = true, SWIGLU, ADJACENT, .residual = true, CACHE},
                             {.m = 72, ADJACENT, .residual = true},
                             {.m = 72, NEOX(6, 6)}})},
    {"half-sources", SIMPLE_BLOCKS,
     FUSED(NORM, .small_type = QMAT_TYPE_F16,
           .outputs = {{.m = 75, .bias = true, .residual = true}})},
    {"odd-k", ONE_FLOAT,
     .params = &(const struct fused_case){.k = 67, NORM, .outputs = {{.m = 75, SWIGLU}}}},

    /* Limits */
    {"few-workgroups", SIMPLE_BLOCKS, .limit = &few_workgroups,
     FUSED(NORM, .n = {1, 70}, .outputs = {{.m = 4200, SWIGLU}})},
    {"several-submissions", SIMPLE_BLOCKS, .limit = &little_work,
     FUSED(NORM, .n = {33}, .splits = true,
           .outputs = {{.m = 24, ADJACENT, CACHE}, {.m = 75, .residual = true}})},
    {0},
};

bool fused_is_offered(qmat_device *device)
{
    return node_is_offered(device, rms_norm_op.node);
}

const struct op fused_mul_mat_op = {
    .name = "fused_mul_mat",
    .is_offered = fused_is_offered,
    .test_tables = (const struct test_case *const[]){cases, NULL},
    .run_test_case = run_case,
    .read_options = fused_read_options,
};
