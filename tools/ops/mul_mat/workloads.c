/* The products that qmat bench and qmat tune time: what the options say, and the defaults. */
#include "ops.h"

#include "core/common/names.h"
#include "tools/cli/host.h"
#include "tools/cli/workload.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <string.h>

#define MAX_BATCH (1 << 20)
#define DEFAULT_EXPERTS "32"

/* The shape with partial tiles. No tile divides its m, and its k is 5 times 256. */
#define TAIL_M 333
#define TAIL_K 1280

struct lengths {
    struct list ms, ks;
};

static void read_types(const struct arguments *arguments, struct workload *workload)
{
    bool floats_only = workload->op->float_types_only;
    const char *common =
        workload->purpose == FOR_TUNING ? "q4_K,q6_K,q4_0,q8_0" : "q4_0,q8_0,q4_K,q6_K";
    struct list types = option_types(arguments, floats_only ? "f16" : common);
    for (size_t i = 0; i < types.count; i++) {
        enum qmat_type type = (enum qmat_type) types.at[i];
        if (!floats_only || type_is_float(type))
            workload->types.at[workload->types.count++] = type;
        else if (!name_is(arguments->value[OPTION_TYPE], "all"))
            usage_error("--plain takes f32, f16 or bf16, not %s", qmat_type_get(type)->name);
    }
}

/* Reads --m and --k, and sets the workload's batch sizes from --n. The strings are the defaults. */
static struct lengths read_lengths(const struct arguments *arguments, const char *ms,
                                   const char *ks, const char *ns, struct workload *workload)
{
    int64_t most_rows = QMAT_MAX_ROWS / (int64_t) workload->params[PARAM_MATRICES];
    int64_t most_tokens = QMAT_MAX_ROWS / (int64_t) workload->params[PARAM_BATCH];
    struct lengths lengths;
    lengths.ms = option_numbers(arguments, OPTION_M, ms, most_rows);
    lengths.ks = option_numbers(arguments, OPTION_K, ks, QMAT_MAX_K);
    workload->ns = option_numbers(arguments, OPTION_N, ns, most_tokens);
    for (size_t type = 0; type < workload->types.count; type++) {
        const struct qmat_type_info *info =
            qmat_type_get((enum qmat_type) workload->types.at[type]);
        for (size_t i = 0; i < lengths.ks.count; i++) {
            if (lengths.ks.at[i] % info->block_weights)
                usage_error("--k must be a multiple of %" PRIu32 " for %s", info->block_weights,
                            info->name);
        }
    }
    return lengths;
}

static bool is_batched(const struct workload *workload)
{
    return workload->params[PARAM_MATRICES] > 1 || workload->params[PARAM_BATCH] > 1;
}

/* The defaults are a layer of an 8B model or one expert of a 30B one, and smaller on a processor.
 */
static void read_bench_shapes(const struct arguments *arguments, struct workload *workload)
{
    bool slow = device_kind_is_slow(workload->device_kind);
    bool batched = is_batched(workload);
    const char *m = slow ? "1024" : "4096";
    const char *k = slow || batched ? "2048" : "14336";
    struct lengths lengths =
        read_lengths(arguments, batched ? "768" : m, k, slow ? "1,16,64" : "1,16,512", workload);
    for (size_t i = 0; i < lengths.ks.count; i++) {
        for (size_t j = 0; j < lengths.ms.count; j++)
            workload_add_shape(workload, lengths.ms.at[j], lengths.ks.at[i]);
    }
}

/* Tuned settings apply to all shapes, so by default they are timed on three: a wide, a tall and a
 * small layer of an 8B model. Slower devices, experts and batches get fewer and smaller shapes. */
static void read_tuning_shapes(const struct arguments *arguments, struct workload *workload)
{
    bool slow = device_kind_is_slow(workload->device_kind);
    bool small = slow || is_batched(workload);
    struct lengths lengths =
        read_lengths(arguments, small ? "768" : "4096,1024", small ? "2048" : "4096",
                     slow ? "1,64" : "1,512", workload);
    if (workload->device_kind == QMAT_DEVICE_DISCRETE && !small && !arguments->value[OPTION_M] &&
        !arguments->value[OPTION_K]) {
        workload_add_shape(workload, 4096, 14336);
        workload_add_shape(workload, 14336, 4096);
        workload_add_shape(workload, 1024, 4096);
    } else {
        for (size_t i = 0; i < lengths.ms.count; i++) {
            for (size_t j = 0; j < lengths.ks.count; j++)
                workload_add_shape(workload, lengths.ms.at[i], lengths.ks.at[j]);
        }
    }
    workload->tail_shape.m = (uint64_t) MIN(TAIL_M, lengths.ms.at[0] | 1);
    workload->tail_shape.k = (uint64_t) MIN(TAIL_K, lengths.ks.at[0]);
}

static void read_types_and_shapes(const struct arguments *arguments, struct workload *workload)
{
    read_types(arguments, workload);
    if (workload->purpose == FOR_TUNING)
        read_tuning_shapes(arguments, workload);
    else
        read_bench_shapes(arguments, workload);
}

void mul_mat_read_options(const struct arguments *arguments, struct workload *workload)
{
    const char *const *given = arguments->value;
    if (given[OPTION_USED])
        usage_error("--used needs --experts");
    const char *batch = given[OPTION_BATCH] ? given[OPTION_BATCH] : "1";
    uint64_t *params = workload->params;
    params[PARAM_BATCH] = option_number(arguments, OPTION_BATCH, batch, MAX_BATCH);
    params[PARAM_MATRICES] = option_number(arguments, OPTION_WEIGHT_BATCH, batch, MAX_BATCH);
    if (params[PARAM_BATCH] % params[PARAM_MATRICES])
        usage_error("--weight-batch must divide --batch");
    read_types_and_shapes(arguments, workload);
}

void mul_mat_id_read_options(const struct arguments *arguments, struct workload *workload)
{
    const char *const *given = arguments->value;
    if (given[OPTION_PLAIN] || given[OPTION_BATCH] || given[OPTION_WEIGHT_BATCH])
        usage_error("--experts does not go with --plain, --batch or --weight-batch");
    uint64_t experts = option_number(arguments, OPTION_EXPERTS, DEFAULT_EXPERTS, QMAT_MAX_EXPERTS);
    workload->params[PARAM_MATRICES] = experts;
    workload->params[PARAM_BATCH] =
        option_number(arguments, OPTION_USED, experts < 8 ? "1" : "8", (int64_t) experts);
    read_types_and_shapes(arguments, workload);
}
