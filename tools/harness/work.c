#include "work.h"

#include "util.h"

#include <inttypes.h>
#include <string.h>

#define MAX_BATCH (1 << 20)

static void read_op(const struct arguments *arguments, struct work *work)
{
    const char *const *given = arguments->value;
    if (given[OPTION_USED] && !given[OPTION_EXPERTS])
        usage_error("--used needs --experts");
    if (given[OPTION_EXPERTS]) {
        if (given[OPTION_PLAIN] || given[OPTION_BATCH] || given[OPTION_WEIGHT_BATCH])
            usage_error("--experts does not go with --plain, --batch or --weight-batch");
        work->op = QMAT_OP_MUL_MAT_ID;
        work->matrices = option_number(arguments, OPTION_EXPERTS, NULL, QMAT_MAX_EXPERTS);
        work->used = option_number(arguments, OPTION_USED, work->matrices < 8 ? "1" : "8",
                                   (int64_t) work->matrices);
        return;
    }
    work->op = given[OPTION_PLAIN] ? QMAT_OP_MUL_MAT_PLAIN : QMAT_OP_MUL_MAT;
    work->batch = option_number(arguments, OPTION_BATCH, "1", MAX_BATCH);
    work->matrices = option_number(arguments, OPTION_WEIGHT_BATCH,
                                   given[OPTION_BATCH] ? given[OPTION_BATCH] : "1", MAX_BATCH);
    if (work->batch % work->matrices)
        usage_error("--weight-batch must divide --batch");
}

static void read_types(const struct arguments *arguments, const char *fallback, struct work *work)
{
    bool plain = work->op == QMAT_OP_MUL_MAT_PLAIN;
    const char *given = arguments->value[OPTION_TYPE];
    struct list types = option_types(arguments, plain ? "f16" : fallback);
    for (size_t i = 0; i < types.count; i++) {
        enum qmat_type type = (enum qmat_type) types.at[i];
        if (!plain || type_is_float(type))
            work->types.at[work->types.count++] = type;
        else if (strcmp(given, "all") != 0)
            usage_error("--plain takes f32, f16 or bf16, not %s", qmat_type_get(type)->name);
    }
}

struct work work_read(const struct arguments *arguments, const char *types)
{
    struct work work = {.used = 1, .batch = 1};
    read_op(arguments, &work);
    read_types(arguments, types, &work);
    return work;
}

void work_read_shapes(const struct arguments *arguments, const char *ms, const char *ks,
                      const char *ns, struct work *work)
{
    int64_t most_vectors = QMAT_MAX_ROWS / (int64_t) (work->batch * work->used);
    work->ms = option_numbers(arguments, OPTION_M, ms, QMAT_MAX_ROWS / (int64_t) work->matrices);
    work->ks = option_numbers(arguments, OPTION_K, ks, QMAT_MAX_K);
    work->ns = option_numbers(arguments, OPTION_N, ns, most_vectors);
    for (size_t type = 0; type < work->types.count; type++) {
        const struct qmat_type_info *info = qmat_type_get((enum qmat_type) work->types.at[type]);
        for (size_t i = 0; i < work->ks.count; i++) {
            if (work->ks.at[i] % info->block_weights)
                usage_error("--k must be a multiple of %" PRIu32 " for %s", info->block_weights,
                            info->name);
        }
    }
}

const char *work_op_name(const struct work *work)
{
    if (work->op == QMAT_OP_MUL_MAT_ID)
        return "mul_mat_id";
    return work->op == QMAT_OP_MUL_MAT_PLAIN ? "mul_mat_plain" : "mul_mat";
}

struct problem work_problem(const struct work *work, const struct matrices *w, uint64_t n)
{
    return work->op == QMAT_OP_MUL_MAT_ID ? problem_mul_mat_id(w, n, work->used, 1, n)
                                          : problem_mul_mat(w, n, work->batch, 1, n);
}
