/* The ops that the qmat command knows. Each is registered once, as a `struct op` (harness/op.h),
 * and gets its tests, its benchmark, its tuning and its lines in `qmat info` from that.
 *
 * Adding an op to the harness
 *
 * Write one file, in the folder of the op's family under tools/ops/, with:
 *
 * 1. `make_problem`, which fills a `struct problem` with random sources and the result's shape,
 *    and `record`, which appends the op to a list. The harness puts the operands on the device,
 *    between guards. Only an op with weights needs `weights_shape` and `upload_weights`.
 * 2. `reference`, which calls reference_create() and fills in the float64 values, and
 *    `error_bound`. The harness compares them with the device's result.
 * 3. A table of `struct test_case`, whose `params` point to a struct of your own, and
 *    `run_test_case`, which turns that struct into a problem and calls check_problem().
 * 4. `read_options`, which gives the types, shapes and batch sizes to time, and `flops` and
 *    `bytes`. The option that selects the op goes into cli/options.[ch] and PROBLEM_OPTIONS.
 * 5. The `struct op` that names all of these.
 *
 * Then add a row to the table in registry.c, and the file to tools/local.mk. Tuning needs nothing
 * more: it searches the settings that the plugin reads while the op is recorded.
 * mul_mat/ops.c is the example to follow.
 *
 * A node needs less: a `struct node_op` (nodes/node.h) with a function that adds its operands and
 * one that computes a row in float64, and a table of cases. nodes/norm.c is the example. */
#ifndef QMAT_TOOLS_REGISTRY_H
#define QMAT_TOOLS_REGISTRY_H

#include "tools/harness/op.h"

/* In the order of the tests and of `qmat info`; ends with NULL. The first is the default op. */
extern const struct op *const op_registry[];

#endif
