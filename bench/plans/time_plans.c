/* Times products under many plans, for sweep.py.
 *
 * Each line of standard input is TYPE M K N SETTINGS. Lines of one matrix should be adjacent, with
 * the largest N first. Each is printed again with its time in microseconds in front, or with "-" if
 * the plugin declines it.
 *
 * A GPU that idles lowers its clocks, so all is uploaded and compiled before the first timing.
 * Processes that are given the same LOCK-FILE do that at once, and then take turns.
 *
 * With --check the results are compared with float64 instead, and a wrong one ends the program.
 * Each line is then printed with the registers of its tensor-core kernel, if that is new. */
#include "tools/harness/generate.h"
#include "tools/harness/profiler.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/ops.h"

#include <err.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

/* Thousands of plans are timed, so batches are much shorter than those of harness/timing.h. */
#define BATCH_US 400
#define BATCHES 3
#define MIN_OPS 8 /* for a list to get counters */
#define WARMUP_SECONDS 0.3
/* All copies of a matrix together: over twice an H100's L2. */
#define COPIES_BYTES 120000000
#define CHECK_BUDGET (1 << 22)

struct operands_of_lines {
    struct problem_size size; /* n is the most that x and y hold */
    qmat_weights **copies;
    size_t copy_count, next_copy;
    qmat_buffer *x, *y;
};

struct line {
    char *text;
    const char *settings;
    struct problem_size size;
    struct operands_of_lines *operands;
};

/* Returns false, and prints the line, if the plugin declined it. */
static bool accepted(enum qmat_status status, const struct line *line)
{
    if (status == QMAT_UNSUPPORTED)
        printf("- %s\n", line->text);
    else
        must_succeed(status);
    return !status;
}

static uint64_t next_number(char **rest)
{
    const uint64_t number = strtoull(*rest, rest, 10);
    if (!number)
        errx(2, "a line is not TYPE M K N SETTINGS");
    return number;
}

static bool read_line(struct line *line)
{
    *line = (struct line){.size.params = {[PARAM_MATRICES] = 1, [PARAM_BATCH] = 1}};
    if (scanf(" %m[^\n]", &line->text) != 1)
        return false;
    const size_t length = strcspn(line->text, " ");
    const struct qmat_type_info *type;
    for (size_t i = 0; (type = qmat_type_at(i)); i++)
        if (strlen(type->name) == length && strncmp(type->name, line->text, length) == 0)
            break;
    if (!type)
        errx(2, "\"%s\" starts with no type", line->text);
    char *rest = line->text + length;
    line->size.type = type->type;
    line->size.m = next_number(&rest);
    line->size.k = next_number(&rest);
    line->size.n = next_number(&rest);
    line->settings = rest;
    return true;
}

static void note_registers(void *registers, enum qmat_log_level level, const char *message)
{
    (void) level;
    static const char label[] = "mma: Register Count = ";
    if (strncmp(message, label, strlen(label)) == 0)
        *(long *) registers = strtol(message + strlen(label), NULL, 10);
}

static bool check(qmat_device *device, const struct line *line)
{
    must_succeed(qmat_device_set(device, line->settings));
    struct matrices w = weights_generate(&mul_mat_op, &line->size, line->size.type);
    struct problem problem = mul_mat_op.make_problem(&w, &line->size);
    struct reference *reference = mul_mat_op.reference(&problem, CHECK_BUDGET);
    struct profiler *profiler = NULL;
    must_succeed(profiler_create(device, &w, &(struct profiler_params){&mul_mat_op, .copies = 1},
                                 &profiler));
    struct measurement result;
    const bool ran = accepted(
        profiler_verify(profiler, &problem, reference, QMAT_PRECISION_DEFAULT, &result), line);
    if (ran && !result.correct)
        errx(1, "%s: %s", line->text, measurement_failure(&result));
    profiler_free(profiler);
    reference_free(reference);
    problem_free(&problem);
    free((void *) w.blocks);
    return ran;
}

static struct operands_of_lines *upload(qmat_device *device, struct problem_size size)
{
    struct operands_of_lines *made = must_alloc(1, sizeof *made);
    made->size = size;
    const struct matrices w = weights_generate(&mul_mat_op, &size, size.type);
    made->copy_count = howmany(COPIES_BYTES, matrices_bytes(&w));
    made->copies = (qmat_weights **) must_alloc(made->copy_count, sizeof(qmat_weights *));
    for (size_t i = 0; i < made->copy_count; i++)
        must_succeed(
            qmat_weights_create(device,
                                QMAT_PARAMS(qmat_weights_params, .type = size.type, .dims = 2,
                                            .shape = {size.k, size.m}, .blocks = w.blocks),
                                &made->copies[i]));
    free((void *) w.blocks);

    /* Tokens repeat, which saves generating them. */
    const uint64_t period = 61, token_bytes = size.k * sizeof(float);
    float *tokens = must_alloc(period, token_bytes);
    generate_activations(period * size.k, 1, tokens);
    must_succeed(qmat_buffer_create(device, roundup(size.n, period) * token_bytes, &made->x));
    for (uint64_t n = 0; n < size.n; n += period)
        must_succeed(qmat_buffer_write(made->x, n * token_bytes, tokens, period * token_bytes));
    free(tokens);
    must_succeed(qmat_buffer_create(device, size.n * size.m * sizeof(float), &made->y));
    return made;
}

static bool suit(const struct operands_of_lines *operands, struct problem_size size)
{
    return operands && size.type == operands->size.type && size.m == operands->size.m &&
           size.k == operands->size.k && size.n <= operands->size.n;
}

/* All ops write the same result, so that each waits for the one before. */
static enum qmat_status record(qmat_list *list, const struct line *line, size_t ops)
{
    struct operands_of_lines *it = line->operands;
    const struct qmat_tensor *x =
        QMAT_PARAMS(qmat_tensor, .buffer = it->x, .dims = 2, .shape = {line->size.k, line->size.n});
    const struct qmat_tensor *y =
        QMAT_PARAMS(qmat_tensor, .buffer = it->y, .dims = 2, .shape = {line->size.m, line->size.n});
    enum qmat_status status = qmat_list_reset(list);
    for (size_t i = 0; !status && i < ops; i++)
        status = qmat_list_mul_mat(
            list, QMAT_PARAMS(qmat_mul_mat, .x = x, .y = y,
                              .weights = it->copies[it->next_copy++ % it->copy_count]));
    return status;
}

static double run(qmat_list *list)
{
    uint64_t ns = 0;
    must_succeed(qmat_list_submit(list));
    must_succeed(qmat_list_elapsed(list, &ns));
    return (double) ns / 1e3;
}

static double time_line(qmat_device *device, qmat_list *list, const struct line *line,
                        double warmup)
{
    must_succeed(qmat_device_set(device, line->settings));
    must_succeed(record(list, line, 1));
    const size_t ops = MAX((size_t) ceil(BATCH_US / run(list)), line->size.n == 1 ? MIN_OPS : 1);
    must_succeed(record(list, line, ops));
    for (const double end = seconds_now() + warmup; seconds_now() < end;)
        run(list);
    double times[BATCHES];
    for (size_t i = 0; i < BATCHES; i++)
        times[i] = run(list) / (double) ops;
    return median_of(times, BATCHES);
}

/* What it uploads is left for the end of the process to free. */
static void time_lines(qmat_device *device, const char *lock_path)
{
    const int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0 || flock(lock, LOCK_SH))
        err(1, "cannot lock %s", lock_path);
    qmat_list *list = NULL;
    must_succeed(qmat_list_create(device, &list));
    static struct line *lines;
    static struct operands_of_lines *operands;
    size_t count = 0;
    for (struct line line; read_line(&line);) {
        must_succeed(qmat_device_set(device, line.settings));
        line.operands = operands = suit(operands, line.size) ? operands : upload(device, line.size);
        if (!accepted(record(list, &line, 1), &line)) {
            free(line.text);
            continue;
        }
        lines = must_grow(lines, count, sizeof *lines);
        lines[count++] = line;
    }
    if (flock(lock, LOCK_EX))
        err(1, "cannot lock %s", lock_path);
    for (size_t i = 0; i < count; i++)
        printf("%.2f %s\n", time_line(device, list, &lines[i], i ? 0 : WARMUP_SECONDS),
               lines[i].text);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: time_plans --check|LOCK-FILE <LINES");
    static qmat_context *context;
    static qmat_device *device;
    static long registers;
    must_succeed(qmat_context_create(
        QMAT_PARAMS(qmat_context_params, .log = note_registers, .log_data = &registers), &context));
    must_succeed(qmat_device_open(
        context,
        QMAT_PARAMS(qmat_device_params, .settings = "core.known_answers=0,vulkan.statistics=1"),
        &device));
    setlinebuf(stdout);
    if (strcmp(argv[1], "--check") != 0) {
        time_lines(device, argv[1]);
        return 0;
    }
    for (struct line line; read_line(&line); free(line.text)) {
        registers = 0;
        if (check(device, &line))
            printf("%ld %s\n", registers, line.text);
    }
    return 0;
}
