/* The op fused_experts: its test cases, and what `qmat bench` times. */
#include "experts.h"

#include "tools/cli/host.h"
#include "tools/harness/util.h"
#include "tools/ops/fused/run_case.h"

#include <math.h>

static enum qmat_status verify(void *device, enum qmat_precision precision, uint64_t tokens,
                               struct fused_verdict *verdict, uint64_t *digest)
{
    return experts_device_verify(device, precision, tokens, verdict, digest);
}

static const char *plugin_of(const void *device)
{
    return experts_device_plugin(device);
}

static void run_case(struct check *check, const void *params)
{
    /* For the mat-vec kernels, and for the others. */
    static const uint64_t usual[] = {1, 33, 0};
    const struct experts_case *spec = params;
    for (const uint64_t *n = spec->n[0] ? spec->n : usual; *n && !check->device_lost; n++) {
        struct experts_problem problem =
            experts_problem_make(spec, check->type, *n, REFERENCE_WHOLE);
        struct experts_device *device;
        if (check_ok(check, experts_device_create(check->device, &problem, strictest_checked(check),
                                                  1, &device)))
            fused_run_precisions(&(struct fused_run){check, *n, spec->unfused, spec->independent,
                                                     spec->splits, device, verify, plugin_of});
        experts_device_free(device);
        experts_problem_free(&problem);
    }
}

/* Values */

/* The first token has no expert that exists. */
static void ids_out_of_range(struct experts_problem *problem)
{
    const double wrong[] = {-1, (double) problem->spec->experts, INT32_MAX, INT32_MIN};
    const uint64_t used = problem->spec->used;
    for (uint64_t i = 0; i < used * problem->n; i += i < used ? 1 : 4)
        problem->tensors[EXPERTS_IDS].values[i] = wrong[(i + i / 4) % COUNT_OF(wrong)];
}

/* Every token takes the same experts, and the first of them twice. */
static void crowded_experts(struct experts_problem *problem)
{
    const uint64_t used = problem->spec->used;
    for (uint64_t i = 0; i < used * problem->n; i++)
        problem->tensors[EXPERTS_IDS].values[i] = (double) (i % used % (used - 1));
}

/* The hidden values go with the square of these. */
static void extreme_tokens(struct experts_problem *problem)
{
    static const double scales[] = {1e10, NAN, 1, 1e-10, 0, 300};
    const struct fused_tensor *x = &problem->tensors[EXPERTS_X];
    for (uint64_t i = 0; i < x->length * x->rows; i++)
        x->values[i] *= scales[i / x->length % COUNT_OF(scales)];
}

/* Cases. No tile divides m. */

#define SIZED(...) .params = (&(const struct experts_case){.m = 75, __VA_ARGS__})
#define EXPERTS(...) SIZED(.k = 256, .hidden = 96, .experts = 8, .used = 3, __VA_ARGS__)
#define GPT_OSS \
    .biases = true, .activation = {.function = QMAT_ACTIVATION_GELU_QUICK, .limit = 1, .up_bias = 1}

static const struct device_limit few_workgroups = {"max_groups", 64};
static const struct device_limit little_work = {"core.max_work", 20};

static const struct test_case cases[] = {
    {"random", EACH_FAMILY,
     SIZED(.k = 256, .hidden = 256, .experts = 4, .used = 2, .residual = true)},
    {"eight-of-many", SIMPLE_BLOCKS,
     SIZED(.k = 128, .hidden = 768, .experts = 24, .used = 8, .n = {1, 3, 40}, .unfused = true,
           .down_other_type = true, .independent = true)},
    {"one-expert", SIMPLE_BLOCKS, SIZED(.k = 64, .hidden = 32, .experts = 1, .used = 1)},
    {"all-experts", SIMPLE_BLOCKS,
     SIZED(.k = 64, .hidden = 32, .experts = 40, .used = 40, .n = {1, 3}, GPT_OSS, .residual = true,
           .independent = true)},
    {"long-rows", SIMPLE_BLOCKS,
     SIZED(.k = 2176, .hidden = 2176, .experts = 2, .used = 2, .n = {1, 5})},
    {"odd-sizes", ONE_FLOAT, SIZED(.k = 67, .hidden = 37, .experts = 5, .used = 3)},
    {"biases-and-limit", SIMPLE_BLOCKS, EXPERTS(GPT_OSS, .n = {2, 33}, .unfused = true)},
    {"ids-out-of-range", SIMPLE_BLOCKS, EXPERTS(GPT_OSS, .n = {2, 33}, .alter = ids_out_of_range)},
    {"ids-out-of-range-unfused", SIMPLE_BLOCKS,
     EXPERTS(GPT_OSS, .n = {2}, .alter = ids_out_of_range, .unfused = true)},
    {"crowded", SIMPLE_BLOCKS, EXPERTS(.n = {2, 100}, .alter = crowded_experts)},
    {"magnitudes", SIMPLE_BLOCKS, EXPERTS(.n = {2, 33}, .alter = extreme_tokens)},
    {"halves", SIMPLE_BLOCKS, EXPERTS(.x_type = QMAT_TYPE_F16, .y_type = QMAT_TYPE_F16)},

    /* A plugin may start beside the router. The second has every rank, and so NaN's too. */
    {"routed", SIMPLE_BLOCKS,
     SIZED(.k = 64, .hidden = 32, .experts = 128, .used = 8, .n = {1, 2, 33}, .routed = true)},
    {"routed-to-all", SIMPLE_BLOCKS,
     SIZED(.k = 64, .hidden = 32, .experts = 21, .used = 21, .n = {1, 3}, GPT_OSS, .routed = true,
           .at = {.offset = 1, .row_gap = 3})},

    /* Where the result lies */
    {"over-residual", SIMPLE_BLOCKS,
     EXPERTS(.residual = true, .where = RESULT_OVER_RESIDUAL, .unfused = true)},
    {"over-input", SIMPLE_BLOCKS, EXPERTS(.where = RESULT_OVER_X)},
    {"odd-strides", SIMPLE_BLOCKS,
     EXPERTS(.n = {2, 33}, .residual = true, .at = {.offset = 1, .row_gap = 3})},

    /* What a plugin is likely to leave to the core */
    {"mixed-gate", SIMPLE_BLOCKS, EXPERTS(.gate_other_type = true)},
    {"half-sources", SIMPLE_BLOCKS,
     EXPERTS(.biases = true, .bias_type = QMAT_TYPE_F16, .x_type = QMAT_TYPE_BF16)},

    /* Limits */
    {"few-workgroups", SIMPLE_BLOCKS, .limit = &few_workgroups, EXPERTS(.n = {300})},
    {"several-submissions", SIMPLE_BLOCKS, .limit = &little_work,
     EXPERTS(.n = {33}, .splits = true)},
    {"slices-over-input", SIMPLE_BLOCKS, .limit = &little_work,
     EXPERTS(.n = {33}, .splits = true, .where = RESULT_OVER_X)},
    {0},
};

/* The benchmark. The defaults are Qwen3-30B-A3B's, and smaller on a processor. */

#define WIDTH_MULTIPLE 256 /* of any block */
#define MAX_TOKENS 8192

enum {
    PARAM_EXPERTS,
    PARAM_USED
};

static int64_t read_width(const struct arguments *arguments, enum option_id option,
                          const char *fallback)
{
    const int64_t width = (int64_t) option_number(arguments, option, fallback, QMAT_MAX_K);
    if (width % WIDTH_MULTIPLE)
        usage_error("--m and --k must be multiples of %d for fused_experts", WIDTH_MULTIPLE);
    return width;
}

static void read_options(const struct arguments *arguments, struct workload *workload)
{
    if (workload->purpose == FOR_TUNING)
        usage_error("fused_experts takes what is tuned for mul_mat_id");
    if (arguments->value[OPTION_BATCH] || arguments->value[OPTION_WEIGHT_BATCH])
        usage_error("fused_experts has no batch dimensions");
    const bool slow = device_kind_is_slow(workload->device_kind);
    const uint64_t experts =
        option_number(arguments, OPTION_EXPERTS, slow ? "16" : "128", QMAT_MAX_EXPERTS);
    workload->params[PARAM_EXPERTS] = experts;
    workload->params[PARAM_USED] =
        option_number(arguments, OPTION_USED, experts < 8 ? "1" : "8", (int64_t) experts);
    workload->types = option_types(arguments, "q4_K");
    workload->ns = option_numbers(arguments, OPTION_N, slow ? "1,16" : "1,16,512", MAX_TOKENS);
    workload_add_shape(workload, read_width(arguments, OPTION_M, slow ? "256" : "768"),
                       read_width(arguments, OPTION_K, slow ? "512" : "2048"));
}

struct experts_case experts_workload_case(const struct workload *workload,
                                          struct workload_shape shape)
{
    return (struct experts_case){.k = shape.k,
                                 .hidden = shape.m,
                                 .m = shape.k,
                                 .experts = workload->params[PARAM_EXPERTS],
                                 .used = workload->params[PARAM_USED],
                                 .residual = true};
}

const struct op experts_op = {
    .name = "fused_experts",
    .is_offered = fused_is_offered,
    .test_tables = (const struct test_case *const[]){cases, NULL},
    .run_test_case = run_case,
    .selected_by = TAKES(EXPERTS),
    .read_options = read_options,
};
