#include "workload.h"

#include "tools/harness/util.h"
#include "tools/ops/registry.h"
#include "tools/tune/ab_timing.h"

#include <stdlib.h>
#include <string.h>

static const struct op *selected_op(const struct arguments *arguments)
{
    unsigned given = 0;
    for (int option = 0; option < OPTION_COUNT; option++)
        given |= arguments->value[option] ? 1U << option : 0;
    for (const struct op *const *op = op_registry; *op; op++) {
        if ((*op)->selected_by & given)
            return *op;
    }
    return op_registry[0];
}

struct workload workload_read(const struct arguments *arguments, enum workload_purpose purpose,
                              enum qmat_device_kind device_kind)
{
    struct workload workload = {
        .op = selected_op(arguments),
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
    struct workload workload = workload_read(arguments, purpose, QMAT_DEVICE_DISCRETE);
    workload_free(&workload);
}

void workload_add_shape(struct workload *workload, int64_t m, int64_t k)
{
    workload->shapes = must_grow(workload->shapes, workload->shape_count, sizeof *workload->shapes);
    workload->shapes[workload->shape_count++] = (struct workload_shape){(uint64_t) m, (uint64_t) k};
}

struct problem_size workload_size(const struct workload *workload, enum qmat_type type,
                                  struct workload_shape shape)
{
    struct problem_size size = {.type = type, .m = shape.m, .k = shape.k};
    memcpy(size.params, workload->params, sizeof size.params);
    return size;
}
