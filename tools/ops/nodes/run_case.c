/* Runs a node's test case: each combination of its lists, at each precision that can differ. */
#include "device_node.h"

#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Every case is small enough for a whole reference, on which the rule about NaN relies. */
#define BUDGET REFERENCE_WHOLE

/* For the lists that a case leaves empty. */
#define DEFAULT_D 64
#define DEFAULT_N 3
#define DEFAULT_KV 77
#define DEFAULT_HEADS 2

struct run {
    struct check *check;
    struct node_reference reference;
    struct device_node node;
    qmat_list *list;
    char *label;
};

static char *label_of(const struct node_problem *problem, enum qmat_precision precision)
{
    const struct node_size *size = &problem->size;
    char *kv = problem->op->on_gpu.kv ? must_format(" kv=%" PRIu64, size->kv) : NULL;
    char *variant = size->variant ? must_format(" variant=%" PRIu64, size->variant) : NULL;
    char *label = must_format("d=%" PRIu64 " n=%" PRIu64 "%s heads=%" PRIu64 "%s, precision %s",
                              size->d, size->n, kv ? kv : "", size->heads, variant ? variant : "",
                              precision_name(precision));
    free(kv);
    free(variant);
    return label;
}

static enum qmat_status record(struct run *run, uint64_t tokens)
{
    enum qmat_status status = qmat_list_reset(run->list);
    return status ? status : device_node_record(&run->node, run->list, tokens);
}

/* Returns whether the result is right. The caller frees it either way. */
static bool run_list(struct run *run, struct node_results *result)
{
    struct check *check = run->check;
    struct verdict verdict = {0};
    bool ran = check_ok(check, device_node_reset(&run->node)) && check_run(check, run->list) &&
               check_ok(check, device_node_verify(&run->node, &run->reference, result, &verdict));
    bool right = ran && !verdict.failure;
    if (!right)
        check_fail(check, "%s: %s", run->label, ran ? verdict.failure : "did not run");
    free(verdict.failure);
    return right;
}

static bool has_same_bits(const struct host_tensor *a, const struct host_tensor *b)
{
    return !a->bytes || memcmp(a->bytes, b->bytes, host_tensor_bytes(a)) == 0;
}

static void expect_same_bits(struct run *run, const struct node_results *first, const char *what)
{
    struct node_results again = {0};
    if (run_list(run, &again) &&
        !(has_same_bits(&first->dst, &again.dst) && has_same_bits(&first->dst2, &again.dst2)))
        check_fail(run->check, "%s: %s gave other bits", run->label, what);
    node_results_free(&again);
}

/* Returns whether the op was recorded. */
static bool record_or_decline(struct run *run, uint64_t tokens)
{
    enum qmat_status status = record(run, tokens);
    if (status == QMAT_UNSUPPORTED)
        check_decline(run->check, run->label);
    else if (!check_ok(run->check, status))
        check_fail(run->check, "%s: did not run", run->label);
    return !status;
}

static void check_precision(struct run *run, enum qmat_precision precision)
{
    struct check *check = run->check;
    const struct node_problem *problem = run->node.problem;
    const struct node_case *spec = problem->spec;
    const unsigned splits_before = check->devices->submission_splits;
    run->node.precision = precision;
    if (!record_or_decline(run, problem->size.n))
        return;
    check->served++;
    char *plugin = node_serving_plugin(check->device, problem, precision);
    if (plugin)
        check_note_plugin(check, plugin);
    free(plugin);
    if (spec->splits && check->devices->info->kind != QMAT_DEVICE_CPU &&
        check->devices->submission_splits == splits_before)
        check_fail(check, "the op went as one submission, which a watchdog may kill");

    struct node_results result = {0};
    bool right = run_list(run, &result);
    if (right && spec->twice)
        expect_same_bits(run, &result, "a second run");
    if (right && spec->independent && record_or_decline(run, 1))
        expect_same_bits(run, &result, "one token at a time");
    if (right && spec->independent && record_or_decline(run, 9))
        expect_same_bits(run, &result, "nine tokens at a time");
    node_results_free(&result);
}

/* An op that is the same at every precision runs at one of them. */
static bool runs_at(const struct check *check, const struct node_problem *problem, size_t index)
{
    const struct list *precisions = &check->precisions;
    if (problem->spec->independent)
        return precisions->at[index] == QMAT_PRECISION_EXACT;
    if (problem->op->exact_error > 0)
        return true;
    if (list_has(precisions, QMAT_PRECISION_DEFAULT))
        return precisions->at[index] == QMAT_PRECISION_DEFAULT;
    return index == 0;
}

static void check_size(struct check *check, const struct node_case *spec, struct node_size size)
{
    struct node_problem problem = node_problem_make(check->op->node, spec, size);
    struct run run = {check, .reference = node_reference_make(&problem, BUDGET)};
    bool ready = check_ok(check, device_node_create(check->device, &problem, &run.node)) &&
                 check_ok(check, qmat_list_create(check->device, &run.list));
    for (size_t i = 0; ready && i < check->precisions.count && !check->device_lost; i++) {
        if (!runs_at(check, &problem, i))
            continue;
        enum qmat_precision precision = (enum qmat_precision) check->precisions.at[i];
        run.label = label_of(&problem, precision);
        check_precision(&run, precision);
        free(run.label);
    }
    qmat_list_destroy(run.list);
    device_node_free(&run.node);
    node_reference_free(&run.reference);
    node_problem_free(&problem);
}

/* Takes one item of a list, as a digit of `*number`. */
static uint64_t pick(const uint64_t list[MAX_SWEEP], uint64_t fallback, uint64_t *number)
{
    uint64_t count = 1;
    while (count < MAX_SWEEP && list[count])
        count++;
    uint64_t item = list[*number % count];
    *number /= count;
    return item ? item : fallback;
}

void node_case_run(struct check *check, const void *params)
{
    const struct node_case *spec = params;
    for (uint64_t combination = 0; !check->device_lost; combination++) {
        uint64_t rest = combination;
        struct node_size size = {.type = check->type};
        size.n = pick(spec->n, DEFAULT_N, &rest);
        size.kv = pick(spec->kv, DEFAULT_KV, &rest);
        size.heads = pick(spec->heads, DEFAULT_HEADS, &rest);
        size.d = pick(spec->d, DEFAULT_D, &rest);
        size.variant = pick(spec->variant, 0, &rest);
        if (rest)
            return;
        check_size(check, spec, size);
    }
}

static void expect_untouched(struct check *check, const struct device_node *node, qmat_list *list)
{
    const struct guarded_tensor *dst = &node->operands[DST];
    uint8_t *before = must_alloc(2, dst->bytes);
    uint8_t *after = before + dst->bytes;
    if (check_ok(check, qmat_buffer_read(dst->tensor.buffer, 0, before, dst->bytes)) &&
        check_ok(check, device_node_record_tokens(node, list, 0, 0)) && check_run(check, list) &&
        check_ok(check, qmat_buffer_read(dst->tensor.buffer, 0, after, dst->bytes)) &&
        memcmp(before, after, dst->bytes) != 0)
        check_fail(check, "an op with no rows changed its result's buffer");
    free(before);
}

/* The core answers an empty op itself, so the case runs with rows too, which names the plugin. */
void node_no_rows(struct check *check, const void *params)
{
    const struct node_size size = {check->type, DEFAULT_D, DEFAULT_N, DEFAULT_KV, DEFAULT_HEADS, 0};
    struct node_problem problem = node_problem_make(check->op->node, params, size);
    struct device_node node;
    qmat_list *list = NULL;
    if (check_ok(check, device_node_create(check->device, &problem, &node)) &&
        check_ok(check, qmat_list_create(check->device, &list)))
        expect_untouched(check, &node, list);
    qmat_list_destroy(list);
    device_node_free(&node);
    node_problem_free(&problem);
    node_case_run(check, params);
}
