/* qmat report: the output of info, check and bench in one file, without paths or names. Each step
 * is a child process, and this one touches no driver. So a driver that crashes or hangs costs one
 * step, and what it prints is redacted too. */
#include "tools/cli/options.h"
#include "tools/cli/redact.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_FILE "qmat-report.txt"
#define FIRST_LINE "qmat report\n"

#define DEFAULT_SECONDS "120"
#define MAX_SECONDS 86400

struct step {
    const char *title;
    const struct command *command;
    const char *op, *cases;
    const char *types, *precision; /* unless the user gives others */
};

static const struct step steps[] = {
    {"Plugins and devices", .command = &info_command},
    {"Check of the products", &check_command, .types = "q4_K,q6_K,q8_0,q4_0,f16",
     .cases = "values/random,shapes/tails,shapes/plain,experts/basic", .precision = "default"},
    {"Check of the other ops of a dense model", &check_command,
     .op = "get_rows,set_rows,add,rms_norm,rope,glu,attention,fused_mul_mat",
     .cases = "random,head-128,qkv,gate-up,residual", .precision = "default"},
    {"Speed of the products", &bench_command, .types = "q4_K,q6_K,q8_0,q4_0"},
    {"Speed of attention", &bench_command, .op = "attention"},
};

static noreturn void run_as_child(const struct step *step, struct arguments arguments, int output,
                                  unsigned seconds)
{
    const char **value = arguments.value;
    value[OPTION_OP] = step->op;
    value[OPTION_CASE] = step->cases;
    value[OPTION_TYPE] = step->types && value[OPTION_TYPE] ? value[OPTION_TYPE] : step->types;
    value[OPTION_PRECISION] = value[OPTION_PRECISION] ? value[OPTION_PRECISION] : step->precision;
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGALRM, SIG_DFL);
    alarm(seconds);
    exit(step->command->run(&arguments));
}

/* Each line is flushed, so that the file has it even if the machine then locks up. */
static void put_line(FILE *file, const char *line)
{
    char *redacted = redact(line);
    fprintf(file, "%s\n", redacted);
    fflush(file);
    free(redacted);
}

static void copy_lines(int input, FILE *file)
{
    FILE *stream = fdopen(input, "r");
    char *line = NULL;
    size_t capacity = 0;
    while (stream && getline(&line, &capacity, stream) > 0) {
        line[strcspn(line, "\n")] = '\0';
        put_line(file, line);
    }
    free(line);
    if (stream)
        fclose(stream);
}

/* Returns the child's wait status, or -1 with errno set. */
static int run_step(const struct step *step, const struct arguments *arguments, unsigned seconds,
                    FILE *file)
{
    int ends[2];
    if (pipe(ends) != 0)
        return -1;
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0)
        run_as_child(step, *arguments, ends[1], seconds);
    close(ends[1]);
    if (child < 0) {
        close(ends[0]);
        return -1;
    }
    copy_lines(ends[0], file);
    int status = 0;
    return waitpid(child, &status, 0) < 0 ? -1 : status;
}

static char *outcome_of(int status)
{
    if (status < 0)
        return must_format("did not run (%s)", strerror(errno));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return must_format("stopped at the time limit");
    if (WIFSIGNALED(status))
        return must_format("crashed (%s)", strsignal(WTERMSIG(status)));
    return must_format(status ? "failed" : "done");
}

static void put_choice(FILE *file, const char *name, const char *given, const char *variable)
{
    const char *value = given || !variable ? given : secure_getenv(variable);
    if (!value || !*value)
        return;
    char *line = must_format("--%s %s", name, value);
    put_line(file, line);
    free(line);
}

/* A kernel's release may carry the name of whoever built it, so this is redacted too. */
static void put_heading(FILE *file, const struct arguments *arguments)
{
    struct utsname system = {0};
    uname(&system);
    char *line = must_format("qmat %s on %s %s, %s, %ld processors", qmat_version(), system.sysname,
                             system.release, system.machine, sysconf(_SC_NPROCESSORS_ONLN));
    fputs(FIRST_LINE, file);
    put_line(file, line);
    free(line);
    put_choice(file, "device", arguments->value[OPTION_DEVICE], "QMAT_DEVICE");
    put_choice(file, "plugin", arguments->value[OPTION_PLUGIN], "QMAT_PLUGIN");
    put_choice(file, "precision", arguments->value[OPTION_PRECISION], NULL);
    put_choice(file, "settings", arguments->value[OPTION_SETTINGS], "QMAT_SETTINGS");
}

/* Returns whether every step was done. */
static bool put_steps(FILE *file, const struct arguments *arguments, unsigned seconds)
{
    bool all_done = true;
    for (const struct step *step = steps; step < steps + COUNT_OF(steps) && !ferror(file); step++) {
        progress("%td of %zu: %s", step - steps + 1, COUNT_OF(steps), step->title);
        fprintf(file, "\n== %s\n", step->title);
        const double start = seconds_now();
        const int status = run_step(step, arguments, seconds, file);
        char *outcome = outcome_of(status);
        fprintf(file, "== %s: %s, after %.0f s\n", step->title, outcome, seconds_now() - start);
        complain("%s: %s", step->title, outcome);
        free(outcome);
        all_done &= status == 0;
    }
    return all_done;
}

/* As in `qmat report model.gguf`. */
static bool holds_other_data(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return false;
    char start[sizeof FIRST_LINE] = "";
    FILE *file = fopen(path, "re");
    const bool is_report =
        file && fgets(start, sizeof start, file) && strcmp(start, FIRST_LINE) == 0;
    if (file)
        fclose(file);
    return !is_report;
}

static int report(const struct arguments *arguments)
{
    /* Wrong usage is told here, and not in the file. */
    option_types(arguments, "all");
    option_precision(arguments);
    option_warmup(arguments);
    const unsigned seconds =
        option_number(arguments, OPTION_TIME_LIMIT, DEFAULT_SECONDS, MAX_SECONDS);

    const char *path = arguments->operand_count ? arguments->operands[0] : DEFAULT_FILE;
    if (holds_other_data(path))
        return complain("%s exists and is not a report; name another file", path);
    FILE *file = fopen(path, "we");
    if (!file)
        return complain("cannot write %s: %s", path, strerror(errno));
    signal(SIGCHLD, SIG_DFL);
    put_heading(file, arguments);
    const bool all_done = put_steps(file, arguments, seconds);
    const bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        return complain("cannot write %s: %s", path, strerror(errno));
    complain("wrote %s; read it, and send it in%s", path, all_done ? "" : " with its failures");
    return all_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command report_command = {
    .name = "report",
    .operands = "[FILE]",
    .summary = "Write the devices, a short check and speeds to " DEFAULT_FILE ", to send in",
    .most_operands = 1,
    .options = TAKES(TYPE) | TAKES(WARMUP) | TAKES(TIME_LIMIT),
    .run = report,
};
