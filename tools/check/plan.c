#include "plan.h"

#include "tools/cli/host.h"
#include "tools/harness/util.h"
#include "tools/ops/registry.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_ROUNDS "4"

static const enum qmat_type family_types[] = {
    QMAT_TYPE_F32,  QMAT_TYPE_F16,    QMAT_TYPE_BF16,   QMAT_TYPE_Q8_0,
    QMAT_TYPE_Q4_K, QMAT_TYPE_IQ4_NL, QMAT_TYPE_IQ2_XS, QMAT_TYPE_TQ1_0,
};

static bool represents_family(enum qmat_type type)
{
    for (size_t i = 0; i < COUNT_OF(family_types); i++) {
        if (family_types[i] == type)
            return true;
    }
    return false;
}

static bool applies(const struct plan *plan, const struct test_case *row, enum qmat_type type)
{
    if (row->exact_only && !list_has(&plan->precisions, QMAT_PRECISION_EXACT))
        return false;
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
            plan->tests[plan->count++] = (struct test){op, group->name, row, type, named};
        }
    }
    return known;
}

static void plan_cases(struct plan *plan, const char *pattern)
{
    bool known = false;
    for (const struct op *const *op = op_registry; *op; op++) {
        for (const struct test_group *group = (*op)->test_groups; group && group->name; group++)
            known |= plan_group(plan, pattern, *op, group);
    }
    if (!known)
        usage_error("no case is named '%s'; 'qmat check --list' shows them", pattern);
}

struct plan plan_make(const struct arguments *arguments)
{
    struct plan plan = {
        .types = option_types(arguments, "all"),
        .precisions = option_precisions(arguments, "all"),
        .thorough = arguments->value[OPTION_THOROUGH],
        .seed = option_number(arguments, OPTION_SEED, "1", UINT32_MAX),
        .rounds = option_number(arguments, OPTION_ROUNDS, DEFAULT_ROUNDS, UINT32_MAX),
    };
    const char *given = arguments->value[OPTION_CASE];
    char *patterns = must_format("%s", given ? given : "*");
    for (char *rest = patterns; rest;)
        plan_cases(&plan, strsep(&rest, ","));
    free(patterns);
    if (!plan.count)
        usage_error("none of these cases runs on these types and precisions; see --thorough");
    return plan;
}

static bool fits(const struct test *test, const struct test_devices *devices)
{
    const struct test_case *row = test->row;
    if (row->limit && !test_devices_have_limit(devices, row->limit))
        return false;
    if (!row->huge_bytes || test->named)
        return true;
    return !device_kind_is_slow(devices->info->kind) &&
           row->huge_bytes(row->params, test->type) < devices->info->memory_bytes / 2;
}

void plan_fit(struct plan *plan, const struct test_devices *devices)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (fits(&plan->tests[i], devices))
            plan->tests[kept++] = plan->tests[i];
    }
    plan->count = kept;
}
