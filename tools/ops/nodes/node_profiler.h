/* Times a node by the method of harness/timing.h, and verifies the result of the timed run. */
#ifndef QMAT_TOOLS_NODE_PROFILER_H
#define QMAT_TOOLS_NODE_PROFILER_H

#include "device_node.h"
#include "tools/cli/workload.h"

/* A problem on a device, with copies of its resident sources, such as a KV cache. */
struct node_profiler;

/* Of one copy of those sources. */
uint64_t node_resident_bytes(const struct node_problem *problem);

/* `copies` may be 0, for timing_copies(). The reference must outlive the profiler. Call
 * node_profiler_free() even after a failure. */
enum qmat_status node_profiler_create(qmat_device *device, const struct node_reference *reference,
                                      size_t copies, struct node_profiler **made);
void node_profiler_free(struct node_profiler *profiler);

/* Gives the time of one op, under the device's current settings. A wrong result does not make this
 * call fail: see `verdict`, which the caller frees. */
enum qmat_status node_profiler_time(struct node_profiler *profiler, enum qmat_precision precision,
                                    double warmup, double *us, struct verdict *verdict);

/* The steps of that, for a list of the caller's: records `ops` ops on successive copies; resets the
 * result before a run; and judges it after one. */
enum qmat_status node_profiler_record(struct node_profiler *profiler, qmat_list *list,
                                      enum qmat_precision precision, size_t ops);
enum qmat_status node_profiler_reset(const struct node_profiler *profiler);
enum qmat_status node_profiler_judge(const struct node_profiler *profiler, struct verdict *verdict);

/* For the columns TFLOP/s and GB/s. */
double node_flops(const struct node_problem *problem);
uint64_t node_bytes(const struct node_problem *problem);

/* From workloads.c: the case that the options describe, and in words what the columns m, n and k
 * leave out, for the caller to free(). */
struct node_case node_workload_case(const struct workload *workload, struct workload_shape shape);
char *node_workload_text(const struct workload *workload, struct workload_shape shape);

#endif
