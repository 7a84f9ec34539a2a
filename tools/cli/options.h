/* The command line. A function here that meets wrong usage says so and exits with status 2. */
#ifndef QMAT_TOOLS_OPTIONS_H
#define QMAT_TOOLS_OPTIONS_H

#include <qmat_plugin.h>

#include <stdnoreturn.h>

#define EXIT_USAGE 2

enum option_id {
    OPTION_JSON,
    OPTION_LIST_SETTINGS,
    OPTION_CSV,
    OPTION_OP,
    OPTION_TYPE,
    OPTION_CASE,
    OPTION_LIST_CASES,
    OPTION_THOROUGH,
    OPTION_STRICT,
    OPTION_SEED,
    OPTION_ROUNDS,
    OPTION_M,
    OPTION_K,
    OPTION_N,
    OPTION_EXPERTS,
    OPTION_USED,
    OPTION_PLAIN,
    OPTION_BATCH,
    OPTION_WEIGHT_BATCH,
    OPTION_HEADS,
    OPTION_KV_HEADS,
    OPTION_HEAD_SIZE,
    OPTION_KV,
    OPTION_MASK,
    OPTION_CACHE_TYPE,
    OPTION_TIME_LIMIT,
    OPTION_WARMUP,
    OPTION_SWEEP,
    OPTION_SECONDS,
    OPTION_DEVICE, /* every command takes this one and those after it */
    OPTION_PLUGIN,
    OPTION_PRECISION,
    OPTION_SETTINGS,
    OPTION_VERBOSE,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
};

#define TAKES(option) (UINT64_C(1) << OPTION_##option)

struct arguments {
    const char *value[OPTION_COUNT]; /* NULL if not given; "" for a flag */
    char **operands;
    int operand_count;
};

struct command {
    const char *name;
    const char *operands; /* as the help shows them */
    const char *summary;
    int least_operands, most_operands;
    uint64_t options;                              /* a set of TAKES(), beside the common ones */
    int (*run)(const struct arguments *arguments); /* gives the exit status */
};

extern const struct command info_command, mul_command, run_command, check_command, bench_command,
    tune_command, report_command;

/* argv[0] is the command's name. Answers --help and --version itself, and exits. */
struct arguments options_parse(const struct command *command, int argc, char **argv);

void options_print_help(const struct command *command);

/* Without its dashes. */
const char *option_name(enum option_id option);

noreturn void usage_error(const char *format, ...) QMAT_PRINTF(1);

#define LIST_MAX 256

struct list {
    size_t count;
    int64_t at[LIST_MAX];
};

bool list_has(const struct list *list, int64_t value);

/* Each reads `fallback` if the option was not given. Items are separated by commas. */

/* Whole numbers from 1 to `most`. An item may be a range, such as 1-64. */
struct list option_numbers(const struct arguments *arguments, enum option_id option,
                           const char *fallback, int64_t most);
uint64_t option_number(const struct arguments *arguments, enum option_id option,
                       const char *fallback, int64_t most);

/* An item may be "all". */
struct list option_types(const struct arguments *arguments, const char *fallback);
struct list option_precisions(const struct arguments *arguments, const char *fallback);

enum qmat_type option_type(const struct arguments *arguments, enum option_id option,
                           const char *fallback);

/* Indices into op_registry, for the names in --op. An item may be "all", or "nodes". */
struct list option_ops(const struct arguments *arguments, const char *fallback);

enum qmat_precision option_precision(const struct arguments *arguments);

/* In seconds. */
double option_seconds(const struct arguments *arguments, enum option_id option, double fallback,
                      int most);
double option_warmup(const struct arguments *arguments);

#endif
