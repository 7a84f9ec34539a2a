/* qmat check: picks the cases and types, and writes TAP. */
#include "check.h"

#include "../host.h"
#include "../text.h"
#include "../util.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_FAULTS_SHOWN 6

static const struct subject {
    const char *name;
    const struct check_case *cases;
} subjects[] = {
    {"packing", packing_cases}, {"values", value_cases}, {"shapes", shape_cases},
    {"experts", expert_cases},  {"lists", list_cases},
};

static const enum qmat_type family_types[] = {
    QMAT_TYPE_F32,  QMAT_TYPE_F16,    QMAT_TYPE_BF16,   QMAT_TYPE_Q8_0,
    QMAT_TYPE_Q4_K, QMAT_TYPE_IQ4_NL, QMAT_TYPE_IQ2_XS, QMAT_TYPE_TQ1_0,
};

struct test {
    const struct subject *subject;
    const struct check_case *row;
    enum qmat_type type;
};

struct plan {
    struct list types, precisions;
    bool thorough;
    struct test *tests;
    size_t count;
};

void check_fault(struct check *check, const char *format, ...)
{
    check->faults = (char **) must_grow((void *) check->faults, check->fault_count, sizeof(char *));
    va_list arguments;
    va_start(arguments, format);
    check->faults[check->fault_count++] = must_vformat(format, arguments);
    va_end(arguments);
}

bool check_ok(struct check *check, enum qmat_status status)
{
    if (status)
        check_fault(check, "%s", qmat_last_error());
    check->device_lost |= status == QMAT_DEVICE_LOST;
    return !status;
}

void check_note_plugin(struct check *check, const char *plugin)
{
    char *before = check->plugins;
    if (before && strstr(before, plugin))
        return;
    check->plugins = before ? must_format("%s, %s", before, plugin) : must_format("%s", plugin);
    free(before);
    /* In the name of a test, # would start a directive such as SKIP. */
    for (char *hash = check->plugins; (hash = strchr(hash, '#'));)
        *hash = '?';
}

qmat_weights *check_upload(struct check *check, const struct matrices *w, enum qmat_op_kind op,
                           enum qmat_precision strictest)
{
    qmat_weights *weights = NULL;
    if (!check_ok(check, matrices_upload(check->device, w, op, strictest, &weights)))
        return NULL;
    check_note_plugin(check, qmat_weights_get_info(weights)->plugin);
    return weights;
}

static bool stands_for_family(enum qmat_type type)
{
    for (size_t i = 0; i < COUNT_OF(family_types); i++) {
        if (family_types[i] == type)
            return true;
    }
    return false;
}

static bool list_has(const struct list *list, int64_t value)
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
    return stands_for_family(type);
}

static const uint64_t *batch_sizes(const struct plan *plan, const struct test *test)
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
            for (size_t i = 0; i < plan->types.count; i++) {
                enum qmat_type type = (enum qmat_type) plan->types.at[i];
                if (!applies(plan, row, type))
                    continue;
                plan->tests = must_grow(plan->tests, plan->count, sizeof *plan->tests);
                plan->tests[plan->count++] = (struct test){subject, row, type};
            }
        }
    }
    if (!known)
        usage_error("no case is named '%s'; 'qmat check --list' shows them", pattern);
}

static struct plan make_plan(const struct arguments *arguments)
{
    struct plan plan = {
        .types = option_types(arguments, "all"),
        .precisions = option_precisions(arguments, "all"),
        .thorough = arguments->value[OPTION_THOROUGH],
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

static void list_plan(const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct test *test = &plan->tests[i];
        if (i == 0 || test->row != test[-1].row)
            say("%s/%s", test->subject->name, test->row->name);
    }
}

static void report(const struct test *test, size_t number, const struct check *check)
{
    const char *type = qmat_type_get(test->type)->name;
    say("%s %zu - %s/%s %s (%s)", check->fault_count ? "not ok" : "ok", number, test->subject->name,
        test->row->name, type, check->plugins ? check->plugins : "no plugin");
    for (size_t i = 0; i < MIN(check->fault_count, MOST_FAULTS_SHOWN); i++)
        say("#   %s", check->faults[i]);
    if (check->fault_count > MOST_FAULTS_SHOWN)
        say("#   and %zu more", check->fault_count - MOST_FAULTS_SHOWN);
}

static void check_free(struct check *check)
{
    for (size_t i = 0; i < check->fault_count; i++)
        free(check->faults[i]);
    free((void *) check->faults);
    free(check->plugins);
}

static int run_plan(const struct plan *plan, const struct host *host)
{
    say("1..%zu", plan->count);
    say("# qmat %s on %s: %s, driver %s", qmat_version(), host->info->id, host->info->name,
        host->info->driver);
    size_t failed = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const struct test *test = &plan->tests[i];
        progress("%zu of %zu: %s %s", i + 1, plan->count, test->row->name,
                 qmat_type_get(test->type)->name);
        struct check check = {
            .device = host->device,
            .type = test->type,
            .precisions = plan->precisions,
            .batch_sizes = batch_sizes(plan, test),
        };
        (test->row->run ? test->row->run : trial_check)(&check, &test->row->trial);
        report(test, i + 1, &check);
        failed += check.fault_count > 0;
        check_free(&check);
        if (check.device_lost) {
            say("Bail out! The device was lost.");
            return EXIT_FAILURE;
        }
    }
    say("# %zu passed, %zu failed", plan->count - failed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int check(const struct arguments *arguments)
{
    struct plan plan = make_plan(arguments);
    struct host host;
    int status = EXIT_SUCCESS;
    if (arguments->value[OPTION_LIST_CASES]) {
        list_plan(&plan);
    } else if (host_open(arguments, &host)) {
        status = run_plan(&plan, &host);
        host_close(&host);
    } else {
        say("Bail out! No device could be opened.");
        status = EXIT_FAILURE;
    }
    free(plan.tests);
    return status;
}

const struct command check_command = {
    .name = "check",
    .operands = "",
    .summary = "Test whichever plugins serve a device against the contract, as TAP",
    .options = TAKES(TYPE) | TAKES(CASE) | TAKES(LIST_CASES) | TAKES(THOROUGH),
    .run = check,
};
