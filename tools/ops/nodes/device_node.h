/* A node's problem on a device, with each operand between guards. */
#ifndef QMAT_TOOLS_DEVICE_NODE_H
#define QMAT_TOOLS_DEVICE_NODE_H

#include "compare.h"

struct node_results {
    struct host_tensor dst, dst2; /* the second is zeros if the op has none */
};

void node_results_free(struct node_results *results);

struct device_node {
    const struct node_problem *problem;
    enum qmat_precision precision;
    struct guarded_tensor operands[OPERANDS]; /* in place, the result has none of its own */
};

/* Call device_node_free() even after a failure. */
enum qmat_status device_node_create(qmat_device *device, const struct node_problem *problem,
                                    struct device_node *node);
void device_node_free(struct device_node *node);

/* Uploads one more copy of a source. */
enum qmat_status device_node_upload(qmat_device *device, const struct node_problem *problem,
                                    unsigned operand, struct guarded_tensor *guarded);

/* Gives the result the contents that it has before the op. */
enum qmat_status device_node_reset(const struct device_node *node);

/* Records the node, as one op for every `tokens` tokens. */
enum qmat_status device_node_record(const struct device_node *node, qmat_list *list,
                                    uint64_t tokens);

/* Records one op, on `count` tokens from `first`. */
enum qmat_status device_node_record_tokens(const struct device_node *node, qmat_list *list,
                                           uint64_t first, uint64_t count);

/* Reads the result, and compares it and its guards. The caller frees `result` and `verdict`, even
 * after a failure. */
enum qmat_status device_node_verify(const struct device_node *node,
                                    const struct node_reference *reference,
                                    struct node_results *results, struct verdict *verdict);

/* qmat_device_explain_node() for a problem, which need not be on the device. */
enum qmat_status node_explain(qmat_device *device, const struct node_problem *problem,
                              enum qmat_precision precision, bool verify,
                              void (*each)(void *data, const struct qmat_choice *choice),
                              void *data);

/* The plugin that serves a problem, for the caller to free(). NULL if none does. */
char *node_serving_plugin(qmat_device *device, const struct node_problem *problem,
                          enum qmat_precision precision);

/* Whether any plugin of the device has an implementation of the op, for whatever operands. */
bool node_is_offered(qmat_device *device, const struct node_op *op);

#endif
