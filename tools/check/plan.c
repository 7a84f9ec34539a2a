#include "plan.h"

#include "repeated.h"

#include "tools/harness/util.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_ROUNDS "4"

static const struct subject {
    const char *name;
    const struct check_case *cases;
} subjects[] = {
    {"packing", packing_cases},     {"values", value_cases}, {"shapes", shape_cases},
    {"experts", expert_cases},      {"lists", list_cases},   {"transfers", transfer_cases},
    {"properties", property_cases}, {"limits", limit_cases}, {"huge", huge_cases},
};

static const enum qmat_type family_types[] = {
    QMAT_TYPE_F32,  QMAT_TYPE_F16,    QMAT_TYPE_BF16,   QMAT_TYPE_Q8_0,
    QMAT_TYPE_Q4_K, QMAT_TYPE_IQ4_NL, QMAT_TYPE_IQ2_XS, QMAT_TYPE_TQ1_0,
};

static bool stands_for_family(enum qmat_type type)
{
    for (size_t i = 0; i < COUNT_OF(family_types); i++) {
        if (family_types[i] == type)
            return true;
    }
    return false;
}

bool list_has(const struct list *list, int64_t value)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->at[i] == value)
            return true;
    }
    return false;
}

static bool applies(const struct plan *plan, const struct check_case *row, enum qmat_type type)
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
    return stands_for_family(type);
}

const uint64_t *plan_batch_sizes(const struct plan *plan, const struct test *test)
{
    static const uint64_t all[] = {1, 2, 8, 9, 33, 0};
    static const uint64_t some[] = {1, 8, 33, 0};
    static const uint64_t few[] = {1, 33, 0};
    if (plan->thorough)
        return all;
    if (test->row->scope == EVERY_TYPE)
        return stands_for_family(test->type) ? all : few;
    return test->row->scope == EACH_FAMILY || test->row->scope == FLOAT_TYPES ? few : some;
}

static bool matches(const char *pattern, const struct subject *subject,
                    const struct check_case *row)
{
    char *name = must_format("%s/%s", subject->name, row->name);
    bool found =
        fnmatch(pattern, name, FNM_LEADING_DIR) == 0 || fnmatch(pattern, row->name, 0) == 0;
    free(name);
    return found;
}

static void plan_cases(struct plan *plan, const char *pattern)
{
    bool known = false;
    for (const struct subject *subject = subjects; subject < subjects + COUNT_OF(subjects);
         subject++) {
        for (const struct check_case *row = subject->cases; row->name; row++) {
            if (!matches(pattern, subject, row))
                continue;
            known = true;
            bool named = strcmp(basename(pattern), row->name) == 0;
            for (size_t i = 0; i < plan->types.count; i++) {
                enum qmat_type type = (enum qmat_type) plan->types.at[i];
                if (!applies(plan, row, type))
                    continue;
                plan->tests = must_grow(plan->tests, plan->count, sizeof *plan->tests);
                plan->tests[plan->count++] = (struct test){subject->name, row, type, named};
            }
        }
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
        .rounds = option_number(arguments, OPTION_ROUNDS, USUAL_ROUNDS, UINT32_MAX),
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

static bool fits(const struct test *test, const struct rig *rig)
{
    const struct check_case *row = test->row;
    if (row->mask && !rig_has_mask(rig, row->mask))
        return false;
    if (!row->huge || test->named)
        return true;
    return rig_is_gpu(rig) && repeated_bytes(&row->trial, test->type) < rig->info->memory_bytes / 2;
}

void plan_fit(struct plan *plan, const struct rig *rig)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (fits(&plan->tests[i], rig))
            plan->tests[kept++] = plan->tests[i];
    }
    plan->count = kept;
}
