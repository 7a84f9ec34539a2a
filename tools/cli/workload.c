#include "workload.h"

#include "tools/harness/util.h"
#include "tools/ops/registry.h"

#include <stdlib.h>
#include <string.h>

static uint64_t given_options(const struct arguments *arguments)
{
    uint64_t given = 0;
    for (int option = 0; option < OPTION_COUNT; option++)
        given |= arguments->value[option] ? UINT64_C(1) << option : 0;
    return given;
}

/* The product that options such as --experts select. */
static const struct op *implied_op(uint64_t given)
{
    for (const struct op *const *op = op_registry; *op; op++) {
        if ((*op)->selected_by & given)
            return *op;
    }
    return op_registry[0];
}

struct list workload_ops(const struct arguments *arguments, enum workload_purpose purpose)
{
    const uint64_t given = given_options(arguments);
    const struct op *implied = implied_op(given);
    struct list ops = option_ops(arguments, implied->name);
    bool has_node = false;
    for (size_t i = 0; i < ops.count; i++) {
        const struct op *op = op_registry[ops.at[i]];
        has_node |= op->node != NULL;
        if (!op->node && implied != op_registry[0] && !(op->selected_by & implied->selected_by))
            usage_error("these options select %s, and --op names %s", implied->name, op->name);
    }
    if (given & TAKES(CACHE_TYPE))
        usage_error("--cache-type needs a model");
    if (purpose == FOR_TUNING && given & TAKES(KV))
        usage_error("--kv needs a model");
    if (!has_node && given & NODE_OPTIONS)
        usage_error("--heads, --kv-heads, --head-size, --kv and --mask need a node, such as --op "
                    "attention");
    if (purpose == FOR_TUNING && ops.count > 1 && !has_node)
        usage_error("--op takes one value here, not a list");
    return ops;
}

struct workload workload_read(const struct arguments *arguments, enum workload_purpose purpose,
                              enum qmat_device_kind device_kind)
{
    const struct op *op = op_registry[workload_ops(arguments, purpose).at[0]];
    return workload_read_op(arguments, op, purpose, device_kind);
}

struct workload workload_read_op(const struct arguments *arguments, const struct op *op,
                                 enum workload_purpose purpose, enum qmat_device_kind device_kind)
{
    struct workload workload = {
        .op = op,
        .purpose = purpose,
        .device_kind = device_kind,
    };
    workload.op->read_options(arguments, &workload);
    if (purpose == FOR_TUNING && workload.shape_count > MAX_SHAPES)
        usage_error("--m and --k may make at most %d shapes", MAX_SHAPES);
    return workload;
}

void workload_free(struct workload *workload)
{
    free(workload->shapes);
}

void workload_check_usage(const struct arguments *arguments, enum workload_purpose purpose)
{
    const struct list ops = workload_ops(arguments, purpose);
    for (size_t i = 0; i < ops.count; i++) {
        struct workload workload =
            workload_read_op(arguments, op_registry[ops.at[i]], purpose, QMAT_DEVICE_DISCRETE);
        workload_free(&workload);
    }
}

void workload_add_shape(struct workload *workload, int64_t m, int64_t k)
{
    workload->shapes = must_grow(workload->shapes, workload->shape_count, sizeof *workload->shapes);
    workload->shapes[workload->shape_count++] =
        (struct workload_shape){.m = (uint64_t) m, .k = (uint64_t) k};
}

struct problem_size workload_size(const struct workload *workload, enum qmat_type type,
                                  struct workload_shape shape)
{
    struct problem_size size = {.type = type, .m = shape.m, .k = shape.k};
    memcpy(size.params, workload->params, sizeof size.params);
    return size;
}
