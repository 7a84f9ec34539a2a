/* qmat check: runs the tests of a plan, and writes TAP. */
#include "tools/check/partial_plugin.h"
#include "tools/check/plan.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"
#include "tools/ops/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FAILURES_SHOWN 6

static void list_plan(const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct test *test = &plan->tests[i];
        if (i == 0 || test->row != test[-1].row || test->op != test[-1].op)
            say("%s/%s", test->group, test->row->name);
    }
}

/* Adds an option to a shell command, in quotes if it needs them. */
static void put_option(FILE *command, const char *name, const char *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzK0123456789_-.,:=/";
    if (!value)
        return;
    const char *quote = *value && !value[strspn(value, plain)] ? "" : "'";
    fprintf(command, " --%s %s", name, quote);
    for (; *value; value++)
        fprintf(command, *value == '\'' ? "'\\%c'" : "%c", *value);
    fputs(quote, command);
}

static void say_how_to_repeat(const struct test *test, const struct check *check)
{
    const char *const *given = check->devices->arguments->value;
    char *text = NULL;
    size_t length = 0;
    FILE *command = open_memstream(&text, &length);
    if (!command)
        return;
    fprintf(command, "qmat check --case %s/%s", test->group, test->row->name);
    put_option(command, "type", qmat_type_get(test->type)->name);
    put_option(command, "device", check->devices->info->id);
    put_option(command, "plugin", given[OPTION_PLUGIN]);
    put_option(command, "precision", given[OPTION_PRECISION]);
    /* A failed known answer is remembered, and another plugin would serve the next run. */
    if (strstr(check->failures[0], "known-answer")) {
        char *settings = must_format("%s%score.known_answers=0",
                                     given[OPTION_SETTINGS] ? given[OPTION_SETTINGS] : "",
                                     given[OPTION_SETTINGS] ? "," : "");
        put_option(command, "settings", settings);
        free(settings);
    } else {
        put_option(command, "settings", given[OPTION_SETTINGS]);
    }
    if (given[OPTION_THOROUGH])
        fputs(" --thorough", command);
    if (check->strict)
        fputs(" --strict", command);
    if (check->seed)
        fprintf(command, " --seed %" PRIu64 " --rounds 1", check->seed);
    if (fclose(command) == 0)
        say("#   to repeat: %s", text);
    free(text);
}

static bool was_skipped(const struct check *check)
{
    return check->declined && !check->served && !check->failure_count;
}

static void report(const struct test *test, size_t number, const struct check *check)
{
    /* In the name of a test, # would start a directive such as SKIP. */
    for (char *hash = check->plugins; hash && (hash = strchr(hash, '#'));)
        *hash = '?';
    const char *type = qmat_type_get(test->type)->name;
    say("%s %zu - %s/%s %s (%s)%s", check->failure_count ? "not ok" : "ok", number, test->group,
        test->row->name, type, check->plugins ? check->plugins : "no plugin",
        was_skipped(check) ? " # SKIP declined" : "");
    if (check->declined && !check->failure_count)
        say("#   declined %zu of %zu, first %s", check->declined, check->declined + check->served,
            check->first_decline);
    for (size_t i = 0; i < MIN(check->failure_count, MAX_FAILURES_SHOWN); i++)
        say("#   %s", check->failures[i]);
    if (check->failure_count > MAX_FAILURES_SHOWN)
        say("#   and %zu more", check->failure_count - MAX_FAILURES_SHOWN);
    if (check->failure_count)
        say_how_to_repeat(test, check);
}

static void check_free(struct check *check)
{
    for (size_t i = 0; i < check->failure_count; i++)
        free(check->failures[i]);
    free((void *) check->failures);
    free(check->plugins);
    free(check->first_decline);
}

static void run_case(const struct plan *plan, const struct test *test, struct check *check)
{
    const struct test_case *row = test->row;
    if (!check_ok(check, test_devices_get(check->devices, row->limit, &check->device)))
        return;
    if (!row->round)
        (row->run ? row->run : test->op->run_test_case)(check, row->params);
    for (uint64_t round = 0; row->round && round < plan->rounds && !check->failure_count; round++) {
        check->seed = plan->seed + round;
        row->round(check, check->seed);
    }
}

/* A test that other plugins served alone says nothing of the one that was named. */
static void decline_unless_reached(struct check *check)
{
    if (check->reached_partial_plugin) {
        check->served = MAX(check->served, 1);
    } else if (check->plugins && !check->failure_count) {
        check->served = 0;
        qmat_fail(QMAT_UNSUPPORTED, "it accepted none of the ops");
        check_decline(check, check->partial_plugin);
    }
}

/* What became of the tests of one op. */
struct tally {
    size_t served;  /* tests in which a plugin took some node */
    size_t skipped; /* tests in which all nodes were declined */
    size_t partly_declined;
};

static size_t registry_index(const struct op *op)
{
    size_t index = 0;
    while (op_registry[index] != op)
        index++;
    return index;
}

/* The last test of a required node fails if nothing has served any of them. */
static void count_test(const struct plan *plan, size_t index, struct check *check,
                       struct tally *tally)
{
    const struct test *test = &plan->tests[index];
    bool last = true;
    for (size_t i = index + 1; last && i < plan->count; i++)
        last = plan->tests[i].op != test->op;
    tally->served += check->served > 0;
    if (test->required && last && !tally->served && was_skipped(check))
        check_fail(check, "no case of %s was served: %s", test->op->name, check->first_decline);
    tally->skipped += was_skipped(check);
    tally->partly_declined += check->served && check->declined;
}

/* Returns how many tests were skipped. */
static size_t report_nodes(const struct plan *plan, const struct tally *tallies)
{
    size_t skipped = 0;
    for (size_t i = 0; op_registry[i]; i++) {
        const struct tally *tally = &tallies[i];
        skipped += tally->skipped;
        if (list_has(&plan->unoffered, (int64_t) i))
            say("# %s: not checked, since no plugin offers it", op_registry[i]->name);
        else if (tally->served || tally->skipped)
            say("# %s: %zu ran, %zu declined, %zu declined in part", op_registry[i]->name,
                tally->served, tally->skipped, tally->partly_declined);
    }
    return skipped;
}

static int run_plan(const struct plan *plan, struct test_devices *devices)
{
    say("1..%zu", plan->count);
    say("# qmat %s on %s: %s, driver %s", qmat_version(), devices->info->id, devices->info->name,
        devices->info->driver);
    size_t failed = 0;
    struct tally tallies[LIST_MAX] = {0};
    for (size_t i = 0; i < plan->count; i++) {
        const struct test *test = &plan->tests[i];
        progress("%zu of %zu: %s %s", i + 1, plan->count, test->row->name,
                 qmat_type_get(test->type)->name);
        struct check check = {
            .op = test->op,
            .strict = plan->strict,
            .devices = devices,
            .partial_plugin = plan->partial_plugin,
            .type = test->type,
            .precisions = plan->precisions,
            .batch_sizes = plan_batch_sizes(plan, test),
        };
        run_case(plan, test, &check);
        if (plan->partial_plugin)
            decline_unless_reached(&check);
        count_test(plan, i, &check, &tallies[registry_index(test->op)]);
        report(test, i + 1, &check);
        failed += check.failure_count > 0;
        check_free(&check);
        if (check.device_lost) {
            say("Bail out! The device was lost.");
            return EXIT_FAILURE;
        }
    }
    size_t skipped = report_nodes(plan, tallies);
    if (skipped)
        say("# %zu passed, %zu failed, %zu declined", plan->count - failed - skipped, failed,
            skipped);
    else
        say("# %zu passed, %zu failed", plan->count - failed, failed);
    if (plan->partial_plugin && skipped == plan->count)
        return complain("%s served none of these cases", plan->partial_plugin);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int list_or_run(struct plan *plan, struct test_devices *devices)
{
    plan_fit_partial_plugin(plan, devices);
    plan_fit(plan, devices);
    if (devices->arguments->value[OPTION_LIST_CASES]) {
        list_plan(plan);
        return EXIT_SUCCESS;
    }
    if (plan->count)
        return run_plan(plan, devices);
    say("Bail out! None of these cases applies to %s.", devices->info->id);
    return EXIT_FAILURE;
}

static int check(const struct arguments *arguments)
{
    struct plan plan = plan_make(arguments);
    struct test_devices devices;
    int status = EXIT_FAILURE;
    if (test_devices_open(arguments, &devices))
        status = list_or_run(&plan, &devices);
    else
        say("Bail out! No device could be opened.");
    test_devices_close(&devices);
    free(plan.tests);
    return status;
}

const struct command check_command = {
    .name = "check",
    .operands = "",
    .summary = "Test whichever plugins serve a device against the contract, as TAP",
    .options = TAKES(OP) | TAKES(STRICT) | TAKES(TYPE) | TAKES(CASE) | TAKES(LIST_CASES) |
               TAKES(THOROUGH) | TAKES(SEED) | TAKES(ROUNDS),
    .run = check,
};
