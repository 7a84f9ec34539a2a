/* qmat run: every weight matrix of a model, checked for one token and for a batch. Matrices of one
 * type and shape take the same time, so the first of each such group is timed for all. */
#include "tools/cli/host.h"
#include "tools/cli/text.h"
#include "tools/files/model.h"
#include "tools/harness/outliers.h"
#include "tools/harness/profiler.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/ops.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_EXPERTS_USED 8
#define NAMES_SHOWN 3
#define SHORTEST_SIDE 32 /* of the matrices in any model's batch of them */

/* Multiply-adds in the reference for one tensor. It is small, since a model has hundreds. */
#define REFERENCE_BUDGET ((uint64_t) 1 << 23)

/* The last three are checked, and the last two count toward the time of a token. */
enum role {
    NOT_A_MATRIX,
    TOO_MANY_DIMS,
    NOT_A_WEIGHT_TYPE,
    UNKNOWN_TYPE,
    LOOKED_UP,
    DENSE,
    EXPERTS
};

enum {
    SINGLE,
    BATCH,
    SIZES
};

struct entry {
    const struct model_tensor *tensor;
    struct matrices w; /* as it is multiplied */
    enum role role;
    size_t position;
};

struct group {
    const struct entry *entries;
    size_t count;
    char *plugin;
    double us[SIZES];
    double bytes, flops; /* of one tensor: bytes read for one token, flops for a batch */
    double error;
    size_t failed;
};

struct run {
    struct host host;
    const struct model *model;
    enum qmat_precision precision;
    uint64_t n[SIZES];
    double warmup;
    size_t done, matrices, failed, damaged;
    double us[SIZES], bytes, flops;
    bool device_lost;
};

static bool is_named(const struct model_tensor *tensor, const char *pattern)
{
    return fnmatch(pattern, tensor->name, 0) == 0;
}

/* By llama.cpp's names. A model with no output matrix multiplies by its token embeddings. */
static enum role role_of(const struct model_tensor *tensor, bool has_output)
{
    const struct matrices *w = &tensor->matrices;
    if (!tensor->type_name)
        return UNKNOWN_TYPE;
    if (!qmat_type_get(w->type))
        return NOT_A_WEIGHT_TYPE;
    if (tensor->dims > QMAT_MAX_DIMS)
        return TOO_MANY_DIMS;
    if (tensor->dims < 2 || matrices_bytes(w) == 0 || is_named(tensor, "*.bias"))
        return NOT_A_MATRIX;
    if (is_named(tensor, "token_embd.weight"))
        return has_output ? LOOKED_UP : DENSE;
    if (is_named(tensor, "*_embd.weight"))
        return LOOKED_UP;
    return tensor->dims == 3 && is_named(tensor, "*exps*") ? EXPERTS : DENSE;
}

/* A convolution's kernel, [width, height, in, out] or [width, in, out], is one matrix with a row
 * for each output channel, as after im2col. */
static struct matrices as_multiplied(const struct model_tensor *tensor, enum role role)
{
    const struct matrices *w = &tensor->matrices;
    const bool is_kernel = MIN(w->shape[0], w->shape[1]) < SHORTEST_SIDE ||
                           is_named(tensor, "*conv*") || is_named(tensor, "*patch_emb*");
    if (role < LOOKED_UP || role == EXPERTS || tensor->dims < 3 || !is_kernel)
        return *w;
    const uint64_t m = w->shape[tensor->dims - 1];
    return (struct matrices){w->type, {shape_elements(w->shape) / m, m, 1, 1}, w->blocks};
}

static int compare_kinds(const struct entry *left, const struct entry *right)
{
    const struct matrices *a = &left->w;
    const struct matrices *b = &right->w;
    if (left->role != right->role)
        return left->role > right->role ? -1 : 1;
    if (left->role >= UNKNOWN_TYPE && a->type != b->type)
        return a->type < b->type ? -1 : 1;
    for (int dim = 0; left->role >= LOOKED_UP && dim < QMAT_MAX_DIMS; dim++) {
        if (a->shape[dim] != b->shape[dim])
            return a->shape[dim] < b->shape[dim] ? -1 : 1;
    }
    return 0;
}

static int by_kind_then_position(const void *a, const void *b)
{
    const struct entry *left = a;
    const struct entry *right = b;
    int order = compare_kinds(left, right);
    if (order)
        return order;
    return left->position < right->position ? -1 : 1;
}

static struct entry *sorted_entries(const struct model *model)
{
    bool has_output = model_find(model, "output.weight");
    size_t count = model->tensor_count;
    struct entry *entries = must_alloc(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        const struct model_tensor *tensor = &model->tensors[i];
        const enum role role = role_of(tensor, has_output);
        entries[i] = (struct entry){tensor, as_multiplied(tensor, role), role, i};
    }
    qsort(entries, count, sizeof *entries, by_kind_then_position);
    return entries;
}

static struct problem make_problem(const struct run *run, const struct entry *entry, uint64_t n)
{
    const struct matrices *w = &entry->w;
    if (entry->role != EXPERTS)
        return problem_mul_mat(w, n, w->shape[2], w->shape[3], entry->position);
    uint64_t stated = run->model->experts_used;
    uint64_t used = MIN(stated ? stated : DEFAULT_EXPERTS_USED, w->shape[2]);
    /* The down projection reads each expert's own activations. */
    return problem_mul_mat_id(w, n, used, is_named(entry->tensor, "*down*") ? used : 1,
                              entry->position);
}

/* Returns what went wrong, in words, or NULL. */
static char *measure(struct run *run, struct group *group, const struct entry *entry,
                     const struct profiler *profiler, bool timed, int size)
{
    struct problem problem = make_problem(run, entry, run->n[size]);
    outliers_add(&problem, run->precision);
    struct reference *reference = product_reference(&problem, REFERENCE_BUDGET);
    struct measurement measurement;
    enum qmat_status status =
        timed ? profiler_time(profiler, &problem, reference, run->precision, run->warmup,
                              &measurement)
              : profiler_verify(profiler, &problem, reference, run->precision, &measurement);
    run->device_lost = status == QMAT_DEVICE_LOST;
    group->error = MAX(group->error, measurement.deviation.error);
    if (timed) {
        group->us[size] = measurement.us;
        if (size == SINGLE)
            group->bytes = (double) product_weight_bytes(&problem);
        else
            group->flops = product_flops(&problem);
    }
    reference_free(reference);
    problem_free(&problem);
    if (status)
        return must_format("%s", qmat_last_error());
    return measurement.correct ? NULL : measurement_failure(&measurement);
}

/* A sample of the results would meet a damaged block only by chance, and then blame the plugin. */
static bool is_damaged(struct run *run, const struct entry *entry)
{
    const struct qmat_gguf_tensor *stored = entry->tensor->stored;
    if (!stored || !qmat_gguf_verify(stored))
        return false;
    complain("%s", qmat_last_error());
    run->damaged++;
    return true;
}

static bool run_tensor(struct run *run, struct group *group, const struct entry *entry)
{
    const struct model_tensor *tensor = entry->tensor;
    progress("%zu of %zu: %s", ++run->done, run->matrices, tensor->name);
    if (is_damaged(run, entry))
        return false;
    bool timed = entry == group->entries && entry->role != LOOKED_UP;
    struct profiler_params params = {
        .op = entry->role == EXPERTS ? &mul_mat_id_op : &mul_mat_op,
        .strictest = run->precision,
        .copies = timed ? 0 : 1,
    };
    struct profiler *profiler = NULL;
    enum qmat_status status = profiler_create(run->host.device, &entry->w, &params, &profiler);
    if (status) {
        run->device_lost = status == QMAT_DEVICE_LOST;
        complain("tensor '%s': %s", tensor->name, qmat_last_error());
        return false;
    }
    if (!group->plugin)
        group->plugin = must_format("%s", profiler_plugin(profiler));
    bool correct = true;
    for (int size = 0; size < SIZES && correct; size++) {
        char *failure = measure(run, group, entry, profiler, timed, size);
        if (failure)
            complain("plugin %s failed on tensor '%s' at n=%" PRIu64 ": %s",
                     profiler_plugin(profiler), tensor->name, run->n[size], failure);
        correct = !failure;
        free(failure);
    }
    profiler_free(profiler);
    return correct;
}

static void print_heading(const struct run *run)
{
    char *batch = must_format("us, n=%" PRIu64, run->n[BATCH]);
    putchar('\n');
    say("%5s %-7s %-17s %9s %7s %10s %8s %8s  %-22s %s", "count", "type", "m x k", "us, n=1",
        "GB/s", batch, "TFLOP/s", "error", "plugin", "first tensor");
    free(batch);
}

static void print_group(const struct group *group)
{
    const struct model_tensor *first = group->entries->tensor;
    const uint64_t *shape = group->entries->w.shape;
    uint64_t matrices = shape[2] * shape[3];
    char *sizes = matrices > 1 ? must_format("%" PRIu64 " x %" PRIu64 " x %" PRIu64, matrices,
                                             shape[1], shape[0])
                               : must_format("%" PRIu64 " x %" PRIu64, shape[1], shape[0]);
    char *times = NULL;
    if (group->failed)
        times = must_format("%zu FAILED", group->failed);
    else if (group->entries->role == LOOKED_UP)
        times = must_format("looked up, so not timed");
    else
        times = must_format("%9.1f %7.1f %10.1f %8.3g", group->us[SINGLE],
                            group->bytes / group->us[SINGLE] / 1e3, group->us[BATCH],
                            group->flops / group->us[BATCH] / 1e6);
    say("%5zu %-7s %-17s %37s %8.1e  %-22s %s", group->count, first->type_name, sizes, times,
        group->error, group->plugin ? group->plugin : "none", first->name);
    free(times);
    free(sizes);
}

static void run_group(struct run *run, struct group *group)
{
    for (size_t i = 0; i < group->count; i++)
        group->failed += run->device_lost || !run_tensor(run, group, &group->entries[i]);
    print_group(group);
    free(group->plugin);

    double count = (double) group->count;
    run->failed += group->failed;
    run->bytes += count * group->bytes;
    run->flops += count * group->flops;
    for (int size = 0; size < SIZES; size++)
        run->us[size] += count * group->us[size];
}

static void leave_out(struct run *run, const struct group *group, const char *what)
{
    /* Floats that are not weights may well hold infinities, as a mask does. */
    for (size_t i = 0; i < group->count; i++) {
        const struct qmat_type_info *type = qmat_type_get(group->entries[i].w.type);
        if (type && type->block_weights > 1 && is_damaged(run, &group->entries[i])) {
            run->matrices++;
            run->failed++;
        }
    }
    char *names = must_format("%s", "");
    for (size_t i = 0; i < MIN(group->count, NAMES_SHOWN); i++) {
        const struct model_tensor *tensor = group->entries[i].tensor;
        char *longer =
            must_format("%s%s%s (%s)", names, i ? ", " : "", tensor->name, tensor->type_name);
        free(names);
        names = longer;
    }
    say("%5zu left out, %s: %s%s", group->count, what, names,
        group->count > NAMES_SHOWN ? ", ..." : "");
    free(names);
}

static void handle_group(struct run *run, struct group *group)
{
    const struct model_tensor *first = group->entries->tensor;
    switch (group->entries->role) {
    case NOT_A_MATRIX:
        leave_out(run, group, "not a matrix");
        break;
    case TOO_MANY_DIMS:
        leave_out(run, group, "more than 4 dimensions");
        break;
    case NOT_A_WEIGHT_TYPE:
        leave_out(run, group, "not a weight type");
        break;
    case UNKNOWN_TYPE:
        qmat_gguf_verify(first->stored); /* for its message */
        complain("%s (tensors of that type: %zu)", qmat_last_error(), group->count);
        run->matrices += group->count;
        run->failed += group->count;
        break;
    default:
        run_group(run, group);
    }
}

static int print_summary(const struct run *run)
{
    putchar('\n');
    if (run->damaged)
        return complain("%zu of %zu weight tensors failed, %zu of them because the file is "
                        "damaged; download or convert it again",
                        run->failed, run->matrices, run->damaged);
    if (run->failed)
        return complain("%zu of %zu weight tensors failed", run->failed, run->matrices);
    if (!run->matrices)
        return complain("the model has no weight matrices");
    say("All %zu weight tensors are within the contract at precision %s.", run->matrices,
        precision_name(run->precision));
    if (run->bytes == 0)
        return EXIT_SUCCESS;
    double single = run->us[SINGLE];
    double each = run->us[BATCH] / (double) run->n[BATCH];
    say("Per token, matrix products alone:");
    say("  n=%-6d %10.1f us %10.1f tokens/s %9.1f GB/s", 1, single, 1e6 / single,
        run->bytes / single / 1e3);
    say("  n=%-6" PRIu64 " %10.1f us %10.1f tokens/s %9.3g TFLOP/s", run->n[BATCH], each,
        1e6 / each, run->flops / run->us[BATCH] / 1e6);
    return EXIT_SUCCESS;
}

static int run_model(struct run *run)
{
    size_t count = run->model->tensor_count;
    struct entry *entries = sorted_entries(run->model);
    for (size_t i = 0; i < count; i++)
        run->matrices += entries[i].role >= LOOKED_UP;
    print_heading(run);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_kinds(&entries[first], &entries[end]) == 0)
            end++;
        handle_group(run, &(struct group){.entries = &entries[first], .count = end - first});
    }
    free(entries);
    return print_summary(run);
}

static void generate_model(const struct host *host, struct model *model)
{
    const unsigned layers = 4;
    uint64_t width = host->info->kind == QMAT_DEVICE_DISCRETE ? 4096 : 1024;
    progress("generating weights");
    model_generate(width, layers, model);
    say("Model:  generated, %u layers of width %" PRIu64 "; for a real one: qmat run MODEL.gguf",
        layers, width);
}

static int run(const struct arguments *arguments)
{
    struct model model = {0};
    struct run run = {
        .model = &model,
        .precision = option_precision(arguments),
        .n = {1, option_number(arguments, OPTION_N, "512", QMAT_MAX_ROWS)},
        .warmup = option_warmup(arguments),
    };
    const char *path = arguments->operand_count ? arguments->operands[0] : NULL;
    int status = EXIT_FAILURE;
    if ((!path || model_open(path, &model)) && host_open(arguments, &run.host)) {
        const struct qmat_device_info *device = run.host.info;
        say("Device: %s, %s, driver %s", device->id, device->name, device->driver);
        if (path)
            say("Model:  %s, %zu tensors", path, model.tensor_count);
        else
            generate_model(&run.host, &model);
        if (device_kind_is_slow(device->kind))
            run.n[BATCH] = option_number(arguments, OPTION_N, "32", QMAT_MAX_ROWS);
        status = run_model(&run);
        host_close(&run.host);
    }
    model_free(&model);
    return status;
}

const struct command run_command = {
    .name = "run",
    .operands = "[MODEL.gguf]",
    .summary = "Check and time every weight matrix of a model, or of a generated one",
    .most_operands = 1,
    .options = TAKES(N) | TAKES(WARMUP),
    .run = run,
};
