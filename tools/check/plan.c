#include "plan.h"

#include "core/common/names.h"
#include "tools/cli/host.h"
#include "tools/harness/util.h"
#include "tools/ops/nodes/device_node.h"
#include "tools/ops/registry.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_ROUNDS "4"

static const enum qmat_type family_types[] = {
    QMAT_TYPE_F32,    QMAT_TYPE_F16,    QMAT_TYPE_BF16,  QMAT_TYPE_Q8_0,    QMAT_TYPE_Q4_K,
    QMAT_TYPE_IQ4_NL, QMAT_TYPE_IQ2_XS, QMAT_TYPE_TQ1_0, QMAT_TYPE_F8_E4M3,
};

static bool represents_family(enum qmat_type type)
{
    for (size_t i = 0; i < COUNT_OF(family_types); i++) {
        if (family_types[i] == type)
            return true;
    }
    return false;
}

static bool in_node_scope(enum scope scope, bool thorough, enum qmat_type type)
{
    if (thorough && (scope == ONE_F32 || scope == F32_AND_F16))
        return type_is_float(type);
    if (thorough && scope >= F16_CACHE && scope <= CACHE_TYPES)
        return type_is_row_type(type);
    switch (scope) {
    case F32_AND_F16:
        return type == QMAT_TYPE_F32 || type == QMAT_TYPE_F16;
    case F16_CACHE:
        return type == QMAT_TYPE_F16;
    case Q8_0_CACHE:
        return type == QMAT_TYPE_Q8_0;
    case F16_AND_Q8_0:
        return type == QMAT_TYPE_F16 || type == QMAT_TYPE_Q8_0;
    case CACHE_TYPES:
        return type_is_float(type) || type == QMAT_TYPE_Q8_0 || type == QMAT_TYPE_Q4_0;
    case ROW_TYPES:
        return type_is_row_type(type);
    case HALF_TYPES:
        return type == QMAT_TYPE_F16 || type == QMAT_TYPE_BF16;
    case WIDE_FLOATS:
        return type == QMAT_TYPE_F32 || type == QMAT_TYPE_BF16;
    default:
        return type == QMAT_TYPE_F32;
    }
}

static bool applies(const struct plan *plan, const struct test_case *row, enum qmat_type type)
{
    if (row->exact_only && !list_has(&plan->precisions, QMAT_PRECISION_EXACT))
        return false;
    if (row->scope >= ONE_F32)
        return in_node_scope(row->scope, plan->thorough, type);
    if (row->scope == ONE_FLOAT && !plan->thorough)
        return type == QMAT_TYPE_F16;
    if (row->scope == FLOAT_TYPES || row->scope == ONE_FLOAT)
        return type_is_float(type);
    if (row->scope == EVERY_TYPE || plan->thorough)
        return true;
    if (row->scope == TWO_TYPES)
        return type == QMAT_TYPE_F16 || type == QMAT_TYPE_Q8_0;
    if (row->scope == SIMPLE_BLOCKS)
        return type == QMAT_TYPE_Q4_0 || type == QMAT_TYPE_Q8_0;
    return represents_family(type);
}

const uint64_t *plan_batch_sizes(const struct plan *plan, const struct test *test)
{
    static const uint64_t all[] = {1, 2, 8, 9, 33, 0};
    static const uint64_t some[] = {1, 8, 33, 0};
    static const uint64_t few[] = {1, 33, 0};
    if (plan->thorough)
        return all;
    if (test->row->scope == EVERY_TYPE)
        return represents_family(test->type) ? all : few;
    return test->row->scope == EACH_FAMILY || test->row->scope == FLOAT_TYPES ? few : some;
}

static bool matches(const char *pattern, const struct test_group *group,
                    const struct test_case *row)
{
    char *name = must_format("%s/%s", group->name, row->name);
    bool found =
        fnmatch(pattern, name, FNM_LEADING_DIR) == 0 || fnmatch(pattern, row->name, 0) == 0;
    free(name);
    return found;
}

/* Adds the group's cases that match the pattern, and tells whether there are any. */
static bool plan_group(struct plan *plan, const char *pattern, const struct op *op,
                       const struct test_group *group)
{
    bool known = false;
    for (const struct test_case *row = group->cases; row->name; row++) {
        if (!matches(pattern, group, row))
            continue;
        known = true;
        bool named = strcmp(basename(pattern), row->name) == 0;
        for (size_t i = 0; i < plan->types.count; i++) {
            enum qmat_type type = (enum qmat_type) plan->types.at[i];
            if (!applies(plan, row, type))
                continue;
            plan->tests = must_grow(plan->tests, plan->count, sizeof *plan->tests);
            plan->tests[plan->count++] = (struct test){op, group->name, row, type, named, false};
        }
    }
    return known;
}

/* The products share their groups, so naming any of them plans all of those. */
static bool plan_products(struct plan *plan, const char *pattern)
{
    bool wanted = false;
    for (size_t i = 0; i < plan->ops.count; i++)
        wanted |= op_registry[plan->ops.at[i]]->kind != 0;
    bool known = false;
    for (const struct op *const *op = op_registry; wanted && *op; op++) {
        for (const struct test_group *group = (*op)->test_groups; group && group->name; group++)
            known |= plan_group(plan, pattern, *op, group);
    }
    return known;
}

static bool plan_nodes(struct plan *plan, const char *pattern, bool required)
{
    const size_t first = plan->count;
    bool known = false;
    for (size_t i = 0; i < plan->ops.count; i++) {
        const struct op *op = op_registry[plan->ops.at[i]];
        for (const struct test_case *const *table = op->test_tables; table && *table; table++)
            known |= plan_group(plan, pattern, op, &(struct test_group){op->name, *table});
    }
    for (size_t i = first; i < plan->count; i++)
        plan->tests[i].required = required;
    return known;
}

/* Without --op, a run that is narrowed by --type or --case keeps to the products, unless the
 * pattern matches none of their cases. */
static void plan_cases(struct plan *plan, const struct arguments *arguments, const char *pattern)
{
    const char *const *given = arguments->value;
    bool known = plan_products(plan, pattern);
    if (given[OPTION_OP] || !known)
        known |= plan_nodes(plan, pattern, true);
    else if (!given[OPTION_CASE] && !given[OPTION_TYPE])
        plan_nodes(plan, pattern, plan->strict);
    if (!known)
        usage_error("no case is named '%s'; 'qmat check --list' shows them", pattern);
}

struct plan plan_make(const struct arguments *arguments)
{
    struct plan plan = {
        .ops = option_ops(arguments, "all"),
        .types = option_types(arguments, "all"),
        .precisions = option_precisions(arguments, "all"),
        .thorough = arguments->value[OPTION_THOROUGH],
        .strict = arguments->value[OPTION_STRICT],
        .seed = option_number(arguments, OPTION_SEED, "1", UINT32_MAX),
        .rounds = option_number(arguments, OPTION_ROUNDS, DEFAULT_ROUNDS, UINT32_MAX),
    };
    const char *given = arguments->value[OPTION_CASE];
    char *patterns = fold_pattern(must_format("%s", given ? given : "*"));
    for (char *rest = patterns; rest;)
        plan_cases(&plan, arguments, strsep(&rest, ","));
    free(patterns);
    if (!plan.count)
        usage_error("none of these cases runs on these types and precisions; see --thorough");
    return plan;
}

static void note_served(void *data, const struct qmat_choice *choice)
{
    *(bool *) data |= choice->serves;
}

static bool fits(const struct test *test, const struct test_devices *devices)
{
    const struct test_case *row = test->row;
    if (row->limit && !test_devices_have_limit(devices, row->limit))
        return false;
    if (row->needs && !test->named) {
        bool served = false;
        qmat_device_explain(devices->device, test->type, row->needs, false, note_served, &served);
        return served;
    }
    if (!row->huge_bytes || test->named)
        return true;
    return !device_kind_is_slow(devices->info->kind) &&
           row->huge_bytes(row->params, test->type) < devices->info->memory_bytes / 2;
}

static void drop_unoffered(struct plan *plan, qmat_device *device, int64_t index)
{
    const struct op *op = op_registry[index];
    size_t optional = 0;
    for (size_t i = 0; i < plan->count; i++)
        optional += plan->tests[i].op == op && !plan->tests[i].required;
    if (op->kind || !optional ||
        (op->node ? node_is_offered(device, op->node) : op->is_offered(device)))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->tests[i].op != op)
            plan->tests[kept++] = plan->tests[i];
    }
    plan->count = kept;
    plan->unoffered.at[plan->unoffered.count++] = index;
}

void plan_fit(struct plan *plan, const struct test_devices *devices)
{
    for (size_t i = 0; i < plan->ops.count; i++)
        drop_unoffered(plan, devices->device, plan->ops.at[i]);
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (fits(&plan->tests[i], devices))
            plan->tests[kept++] = plan->tests[i];
    }
    plan->count = kept;
}
