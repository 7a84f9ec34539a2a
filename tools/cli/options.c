#include "options.h"

#include "core/common/names.h"
#include "text.h"
#include "tools/harness/timing.h"
#include "tools/harness/util.h"
#include "tools/ops/registry.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_WARMUP 3600

/* getopt_long() gives this plus an option_id, which no short option can equal. */
#define FIRST_CODE 256

static const struct {
    const char *name, *value, *help;
} options[OPTION_COUNT] = {
    [OPTION_JSON] = {"json", NULL, "write JSON"},
    [OPTION_LIST_SETTINGS] = {"settings-help", NULL, "list the names that --settings takes"},
    [OPTION_CSV] = {"csv", NULL, "write CSV"},
    [OPTION_OP] = {"op", "LIST", "ops, such as rope,attention; or nodes, or all"},
    [OPTION_TYPE] = {"type", "LIST", "weight types, such as q4_K,f16; or all"},
    [OPTION_CASE] = {"case", "LIST", "only these cases or groups; * and ? match names"},
    [OPTION_LIST_CASES] = {"list", NULL, "list the cases and run none"},
    [OPTION_THOROUGH] = {"thorough", NULL, "run every case on every type"},
    [OPTION_STRICT] = {"strict", NULL, "fail a node's case that the plugins decline"},
    [OPTION_SEED] = {"seed", "N", "where the random cases start"},
    [OPTION_ROUNDS] = {"rounds", "N", "how many random cases to run"},
    [OPTION_M] = {"m", "LIST", "rows of the weights"},
    [OPTION_K] = {"k", "LIST", "length of a row"},
    [OPTION_N] = {"n", "N", "batch size, in tokens; bench and tune take a list: 1-8,512"},
    [OPTION_EXPERTS] = {"experts", "N", "time mul_mat_id on this many experts"},
    [OPTION_USED] = {"used", "N", "experts for each token"},
    [OPTION_PLAIN] = {"plain", NULL, "weights as a strided float tensor, like a KV cache"},
    [OPTION_BATCH] = {"batch", "N", "matrices of activations, such as attention heads"},
    [OPTION_WEIGHT_BATCH] = {"weight-batch", "N", "matrices of weights, broadcast over --batch"},
    [OPTION_HEADS] = {"heads", "LIST", "heads of attention, rope and other nodes"},
    [OPTION_KV_HEADS] = {"kv-heads", "LIST", "heads of the KV cache"},
    [OPTION_HEAD_SIZE] = {"head-size", "LIST", "channels of a head; the column k"},
    [OPTION_KV] = {"kv", "LIST", "length of the KV cache; the column m"},
    [OPTION_MASK] = {"mask", "KIND", "causal, open (all zeros) or none"},
    [OPTION_CACHE_TYPE] = {"cache-type", "TYPE", "of a model's KV cache (default f16)"},
    [OPTION_TIME_LIMIT] = {"time-limit", "N", "stop each step after N seconds (default 120)"},
    [OPTION_WARMUP] = {"warmup", "SECONDS", "run this long before each timing (default 0.4)"},
    [OPTION_SWEEP] = {"sweep", "FILE", "time each line of FILE as settings; a line of - is none"},
    [OPTION_SECONDS] = {"seconds", "SECONDS", "search for about this long (default 120)"},
    [OPTION_DEVICE] = {"device", "NAME", "an id, a runtime, or part of a device's name"},
    [OPTION_PLUGIN] = {"plugin", "NAME", "use this plugin alone, or fail; bench compares a list"},
    [OPTION_PRECISION] = {"precision", "LEVEL",
                          "fast, default or exact; check, bench and tune take a list"},
    [OPTION_SETTINGS] = {"settings", "LIST", "name=number,...; see qmat info --settings-help"},
    [OPTION_VERBOSE] = {"verbose", NULL, "show the library's whole log"},
    [OPTION_HELP] = {"help", NULL, "show this help"},
    [OPTION_VERSION] = {"version", NULL, "show the version"},
};

noreturn void usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vcomplain(format, arguments);
    va_end(arguments);
    fputs("Try 'qmat help' or 'qmat help COMMAND'.\n", stderr);
    exit(EXIT_USAGE);
}

const char *option_name(enum option_id option)
{
    return options[option].name;
}

static bool takes(const struct command *command, int option)
{
    return option >= OPTION_DEVICE || (command->options >> option & 1);
}

void options_print_help(const struct command *command)
{
    printf("Usage: qmat %s [OPTION...]%s%s\n%s.\n\n", command->name, *command->operands ? " " : "",
           command->operands, command->summary);
    for (int option = 0; option < OPTION_COUNT; option++) {
        if (!takes(command, option))
            continue;
        const char *value = options[option].value;
        char *usage = must_format("--%s %s", options[option].name, value ? value : "");
        printf("  %-19s %s\n", usage, options[option].help);
        free(usage);
    }
}

static void fill_getopt_table(const struct command *command, struct option *table)
{
    for (int option = 0; option < OPTION_COUNT; option++) {
        int has_value = options[option].value ? required_argument : no_argument;
        if (takes(command, option))
            *table++ = (struct option){options[option].name, has_value, NULL, FIRST_CODE + option};
    }
}

struct arguments options_parse(const struct command *command, int argc, char **argv)
{
    struct option table[OPTION_COUNT + 1] = {0};
    fill_getopt_table(command, table);
    struct arguments arguments = {0};
    for (int code; (code = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (code == ':')
            usage_error("%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            usage_error("%s has no option -%c", command->name, optopt);
        if (code == '?')
            usage_error("%s has no option %s", command->name, argv[optind - 1]);
        arguments.value[code == 'h' ? OPTION_HELP : code - FIRST_CODE] = optarg ? optarg : "";
    }
    if (arguments.value[OPTION_HELP])
        options_print_help(command);
    else if (arguments.value[OPTION_VERSION])
        printf("qmat %s\n", qmat_version());
    if (arguments.value[OPTION_HELP] || arguments.value[OPTION_VERSION])
        exit(EXIT_SUCCESS);

    arguments.operands = argv + optind;
    arguments.operand_count = argc - optind;
    if (arguments.operand_count < command->least_operands)
        usage_error("%s needs %s", command->name, command->operands);
    if (arguments.operand_count > command->most_operands)
        usage_error("%s does not expect '%s'", command->name,
                    arguments.operands[command->most_operands]);
    return arguments;
}

bool list_has(const struct list *list, int64_t value)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->at[i] == value)
            return true;
    }
    return false;
}

struct list_parser {
    const char *option;
    int64_t most;
    struct list list;
};

static void append(struct list_parser *parser, int64_t value)
{
    if (parser->list.count == LIST_MAX)
        usage_error("--%s takes at most %d items", parser->option, LIST_MAX);
    parser->list.at[parser->list.count++] = value;
}

static struct list parse_list(const struct arguments *arguments, enum option_id option,
                              const char *fallback, int64_t most,
                              void (*parse_item)(struct list_parser *parser, const char *item))
{
    struct list_parser parser = {.option = options[option].name, .most = most};
    char *text = must_format("%s", arguments->value[option] ? arguments->value[option] : fallback);
    for (char *rest = text; rest;)
        parse_item(&parser, trim(strsep(&rest, ",")));
    free(text);
    return parser.list;
}

static void parse_range(struct list_parser *parser, const char *item)
{
    char *end = NULL;
    int64_t first = strtoll(item, &end, 10);
    const char *dash = skip_blanks(end);
    int64_t last = *dash == '-' ? strtoll(dash + 1, &end, 10) : first;
    if (*end || first < 1 || last < first || last > parser->most)
        usage_error("--%s takes whole numbers from 1 to %" PRId64 ", not '%s'", parser->option,
                    parser->most, item);
    for (int64_t value = first; value <= last; value++)
        append(parser, value);
}

static noreturn void unknown_type(const char *item)
{
    char names[512] = "";
    const struct qmat_type_info *info = NULL;
    for (size_t i = 0; (info = qmat_type_at(i)); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s", info->name);
    usage_error("'%s' is not a weight type; the types are%s", item, names);
}

static void parse_type(struct list_parser *parser, const char *item)
{
    size_t before = parser->list.count;
    const struct qmat_type_info *info = NULL;
    for (size_t i = 0; (info = qmat_type_at(i)); i++) {
        if (name_is(item, "all") || name_is(item, info->name))
            append(parser, info->type);
    }
    if (parser->list.count == before)
        unknown_type(item);
}

static void parse_precision(struct list_parser *parser, const char *item)
{
    size_t before = parser->list.count;
    for (int level = QMAT_PRECISION_FAST; level <= QMAT_PRECISION_EXACT; level++) {
        if (name_is(item, "all") || name_is(item, precision_name(level)))
            append(parser, level);
    }
    if (parser->list.count == before)
        usage_error("--precision takes fast, default or exact, not '%s'", item);
}

static void parse_op(struct list_parser *parser, const char *item)
{
    char names[512] = "";
    bool known = false;
    for (int64_t i = 0; op_registry[i]; i++) {
        const struct op *op = op_registry[i];
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s", op->name);
        if (!name_is(item, "all") && !name_is(item, op->name) &&
            !(op->node && name_is(item, "nodes")))
            continue;
        known = true;
        if (!list_has(&parser->list, i))
            append(parser, i);
    }
    if (!known)
        usage_error("'%s' is not an op; the ops are%s", item, names);
}

static int64_t only_item(struct list list, enum option_id option)
{
    if (list.count != 1)
        usage_error("--%s takes one value here, not a list", options[option].name);
    return list.at[0];
}

struct list option_numbers(const struct arguments *arguments, enum option_id option,
                           const char *fallback, int64_t most)
{
    return parse_list(arguments, option, fallback, most, parse_range);
}

uint64_t option_number(const struct arguments *arguments, enum option_id option,
                       const char *fallback, int64_t most)
{
    return (uint64_t) only_item(option_numbers(arguments, option, fallback, most), option);
}

struct list option_types(const struct arguments *arguments, const char *fallback)
{
    return parse_list(arguments, OPTION_TYPE, fallback, 0, parse_type);
}

enum qmat_type option_type(const struct arguments *arguments, enum option_id option,
                           const char *fallback)
{
    return (enum qmat_type) only_item(parse_list(arguments, option, fallback, 0, parse_type),
                                      option);
}

struct list option_precisions(const struct arguments *arguments, const char *fallback)
{
    return parse_list(arguments, OPTION_PRECISION, fallback, 0, parse_precision);
}

struct list option_ops(const struct arguments *arguments, const char *fallback)
{
    return parse_list(arguments, OPTION_OP, fallback, 0, parse_op);
}

enum qmat_precision option_precision(const struct arguments *arguments)
{
    return (enum qmat_precision) only_item(option_precisions(arguments, "default"),
                                           OPTION_PRECISION);
}

double option_seconds(const struct arguments *arguments, enum option_id option, double fallback,
                      int most)
{
    const char *text = arguments->value[option];
    if (!text)
        return fallback;
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (end == text || !is_blank(end) || !(seconds >= 0 && seconds <= most))
        usage_error("--%s takes seconds from 0 to %d, not '%s'", options[option].name, most, text);
    return seconds;
}

double option_warmup(const struct arguments *arguments)
{
    return option_seconds(arguments, OPTION_WARMUP, TIMING_DEFAULT_WARMUP, MAX_WARMUP);
}
