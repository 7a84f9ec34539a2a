/* The qmat command. docs/command.md is its manual. */
#include "core/common/names.h"
#include "options.h"
#include "text.h"
#include "tools/harness/util.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
    &info_command,  &mul_command,  &run_command,    &check_command,
    &bench_command, &tune_command, &report_command,
};

static void print_help(void)
{
    puts("Usage: qmat COMMAND [OPTION...]\n"
         "Multiplies GGUF weights by activations, on any GPU.\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-7s %s\n", commands[i]->name, commands[i]->summary);
    puts("\n'qmat help COMMAND' lists its options.\n"
         "Exit status: 0 done, 1 failed, 2 wrong usage.");
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (name_is(name, commands[i]->name))
            return commands[i];
    }
    usage_error("'%s' is not a command", name);
}

static bool asks_for_help(const char *word)
{
    return name_is(word, "help") || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 1)
        usage_error("no command was given");
    if (name_is(argv[0], "help") && argc > 1 && !asks_for_help(argv[1])) {
        options_print_help(find_command(argv[1]));
    } else if (asks_for_help(argv[0])) {
        print_help();
    } else if (strcmp(argv[0], "--version") == 0) {
        printf("qmat %s\n", qmat_version());
    } else if (argv[0][0] == '-') {
        usage_error("the command comes first, before '%s'", argv[0]);
    } else {
        const struct command *command = find_command(argv[0]);
        struct arguments arguments = options_parse(command, argc, argv);
        return command->run(&arguments);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* GGUF, JSON and TAP are UTF-8 whatever the user's locale is. */
    setlocale(LC_CTYPE, "C.UTF-8");
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain("cannot write to standard output");
    return status;
}
