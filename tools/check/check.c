/* qmat check: runs the tests of a plan, and writes TAP. */
#include "check.h"

#include "plan.h"

#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_FAULTS_SHOWN 6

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

bool check_run(struct check *check, qmat_list *list)
{
    return check_ok(check, qmat_list_submit(list)) &&
           check_ok(check, qmat_list_wait(list, QMAT_FOREVER));
}

static void note_plugin(struct check *check, const char *plugin)
{
    char *before = check->plugins;
    if (before && strstr(before, plugin))
        return;
    check->plugins = before ? must_format("%s, %s", before, plugin) : must_format("%s", plugin);
    free(before);
}

void check_note_server(struct check *check, enum qmat_op_kind op)
{
    char *plugin = serving_plugin(check->device, check->type, op);
    if (plugin)
        note_plugin(check, plugin);
    free(plugin);
}

qmat_weights *check_upload(struct check *check, const struct matrices *w, enum qmat_op_kind op,
                           enum qmat_precision strictest)
{
    qmat_weights *weights = NULL;
    if (!check_ok(check, matrices_upload(check->device, w, op, strictest, &weights)))
        return NULL;
    note_plugin(check, qmat_weights_get_info(weights)->plugin);
    return weights;
}

static void list_plan(const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct test *test = &plan->tests[i];
        if (i == 0 || test->row != test[-1].row)
            say("%s/%s", test->subject, test->row->name);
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
    const char *const *given = check->rig->arguments->value;
    char *text = NULL;
    size_t length = 0;
    FILE *command = open_memstream(&text, &length);
    if (!command)
        return;
    fprintf(command, "qmat check --case %s/%s", test->subject, test->row->name);
    put_option(command, "type", qmat_type_get(test->type)->name);
    put_option(command, "device", check->rig->info->id);
    put_option(command, "plugin", given[OPTION_PLUGIN]);
    put_option(command, "precision", given[OPTION_PRECISION]);
    put_option(command, "settings", given[OPTION_SETTINGS]);
    if (given[OPTION_THOROUGH])
        fputs(" --thorough", command);
    if (check->seed)
        fprintf(command, " --seed %" PRIu64 " --rounds 1", check->seed);
    if (fclose(command) == 0)
        say("#   to repeat: %s", text);
    free(text);
}

static void report(const struct test *test, size_t number, const struct check *check)
{
    /* In the name of a test, # would start a directive such as SKIP. */
    for (char *hash = check->plugins; hash && (hash = strchr(hash, '#'));)
        *hash = '?';
    const char *type = qmat_type_get(test->type)->name;
    say("%s %zu - %s/%s %s (%s)", check->fault_count ? "not ok" : "ok", number, test->subject,
        test->row->name, type, check->plugins ? check->plugins : "no plugin");
    for (size_t i = 0; i < MIN(check->fault_count, MOST_FAULTS_SHOWN); i++)
        say("#   %s", check->faults[i]);
    if (check->fault_count > MOST_FAULTS_SHOWN)
        say("#   and %zu more", check->fault_count - MOST_FAULTS_SHOWN);
    if (check->fault_count)
        say_how_to_repeat(test, check);
}

static void check_free(struct check *check)
{
    for (size_t i = 0; i < check->fault_count; i++)
        free(check->faults[i]);
    free((void *) check->faults);
    free(check->plugins);
}

static void run_case(const struct plan *plan, const struct check_case *row, struct check *check)
{
    if (!check_ok(check, rig_device(check->rig, row->mask, &check->device)))
        return;
    if (!row->round)
        (row->run ? row->run : trial_check)(check, &row->trial);
    for (uint64_t round = 0; row->round && round < plan->rounds && !check->fault_count; round++) {
        check->seed = plan->seed + round;
        row->round(check, check->seed);
    }
}

static int run_plan(const struct plan *plan, struct rig *rig)
{
    say("1..%zu", plan->count);
    say("# qmat %s on %s: %s, driver %s", qmat_version(), rig->info->id, rig->info->name,
        rig->info->driver);
    size_t failed = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const struct test *test = &plan->tests[i];
        progress("%zu of %zu: %s %s", i + 1, plan->count, test->row->name,
                 qmat_type_get(test->type)->name);
        struct check check = {
            .rig = rig,
            .type = test->type,
            .precisions = plan->precisions,
            .batch_sizes = plan_batch_sizes(plan, test),
        };
        run_case(plan, test->row, &check);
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

static int follow_plan(struct plan *plan, struct rig *rig)
{
    plan_fit(plan, rig);
    if (rig->arguments->value[OPTION_LIST_CASES]) {
        list_plan(plan);
        return EXIT_SUCCESS;
    }
    if (plan->count)
        return run_plan(plan, rig);
    say("Bail out! None of these cases applies to %s.", rig->info->id);
    return EXIT_FAILURE;
}

static int check(const struct arguments *arguments)
{
    struct plan plan = plan_make(arguments);
    struct rig rig;
    int status = EXIT_FAILURE;
    if (rig_open(arguments, &rig))
        status = follow_plan(&plan, &rig);
    else
        say("Bail out! No device could be opened.");
    rig_close(&rig);
    free(plan.tests);
    return status;
}

const struct command check_command = {
    .name = "check",
    .operands = "",
    .summary = "Test whichever plugins serve a device against the contract, as TAP",
    .options = TAKES(TYPE) | TAKES(CASE) | TAKES(LIST_CASES) | TAKES(THOROUGH) | TAKES(SEED) |
               TAKES(ROUNDS),
    .run = check,
};
