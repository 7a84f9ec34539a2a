#include "device_node.h"

#include "tools/harness/util.h"

#include <stdlib.h>
#include <string.h>

/* Elements of guard before each operand. They keep the alignment of the case's own offset. */
#define FRONT_GUARD 128

static unsigned last_result(const struct node_problem *problem)
{
    return node_has_dst2(problem) ? DST2 : DST;
}

/* The operand whose memory holds a result. */
static unsigned holder_of(const struct node_problem *problem, unsigned result)
{
    unsigned in_place = problem->spec->in_place;
    return in_place && result == last_result(problem) ? (unsigned) __builtin_ctz(in_place) : result;
}

static struct placement placement_of(const struct node_problem *problem, unsigned operand)
{
    struct placement placement = problem->spec->at[operand];
    placement.offset += FRONT_GUARD;
    return placement;
}

static bool has_memory(const struct node_problem *problem, unsigned operand)
{
    if (operand < DST)
        return node_source(problem, operand) != NULL;
    return operand <= last_result(problem) && holder_of(problem, operand) == operand;
}

enum qmat_status device_node_upload(qmat_device *device, const struct node_problem *problem,
                                    unsigned operand, struct guarded_tensor *guarded)
{
    const struct host_tensor *tensor = &problem->operands[operand];
    return guarded_create(device, tensor->type, tensor->shape, placement_of(problem, operand),
                          tensor->bytes, guarded);
}

enum qmat_status device_node_create(qmat_device *device, const struct node_problem *problem,
                                    struct device_node *node)
{
    *node = (struct device_node){.problem = problem};
    enum qmat_status status = QMAT_OK;
    for (unsigned i = 0; !status && i < OPERANDS; i++) {
        if (has_memory(problem, i))
            status = device_node_upload(device, problem, i, &node->operands[i]);
    }
    return status;
}

void device_node_free(struct device_node *node)
{
    for (unsigned i = 0; i < OPERANDS; i++)
        guarded_free(&node->operands[i]);
}

enum qmat_status device_node_reset(const struct device_node *node)
{
    enum qmat_status status = QMAT_OK;
    for (unsigned result = DST; !status && result <= last_result(node->problem); result++) {
        unsigned holder = holder_of(node->problem, result);
        status =
            guarded_write_result(&node->operands[holder], node->problem->operands[holder].bytes);
    }
    return status;
}

static struct qmat_node describe(const struct node_problem *problem, enum qmat_precision precision,
                                 const struct qmat_tensor tensors[OPERANDS])
{
    struct qmat_node node = {
        .size = sizeof node,
        .opcode = problem->op->opcode,
        .precision = precision,
        .dst = &tensors[holder_of(problem, DST)],
        .params = problem->params.size ? &problem->params : NULL,
        .dst2 = node_has_dst2(problem) ? &tensors[holder_of(problem, DST2)] : NULL,
    };
    for (unsigned i = 0; i < DST; i++)
        node.src[i] = node_source(problem, i) ? &tensors[i] : NULL;
    return node;
}

enum qmat_status device_node_record_tokens(const struct device_node *node, qmat_list *list,
                                           uint64_t first, uint64_t count)
{
    const struct node_problem *problem = node->problem;
    struct qmat_tensor tensors[OPERANDS];
    for (unsigned i = 0; i < OPERANDS; i++) {
        const struct guarded_tensor *whole = &node->operands[i];
        unsigned dim = problem->operands[i].token_dim;
        bool sliced = dim != NO_TOKENS && whole->tensor.shape[dim] == problem->size.n;
        tensors[i] = sliced ? guarded_slice(whole, dim, first, count) : whole->tensor;
    }
    struct qmat_node call = describe(problem, node->precision, tensors);
    return qmat_list_node(list, &call);
}

enum qmat_status device_node_record(const struct device_node *node, qmat_list *list,
                                    uint64_t tokens)
{
    const uint64_t n = node->problem->size.n;
    enum qmat_status status = QMAT_OK;
    for (uint64_t first = 0; !status && first < n; first += tokens)
        status = device_node_record_tokens(node, list, first, MIN(tokens, n - first));
    return status;
}

static enum qmat_status verify_result(const struct device_node *node, unsigned which,
                                      const struct node_reference *reference,
                                      struct host_tensor *result, struct verdict *verdict)
{
    const struct host_tensor *dst = &node->problem->operands[which];
    *verdict = (struct verdict){0};
    *result = (struct host_tensor){.type = dst->type};
    memcpy(result->shape, dst->shape, sizeof result->shape);
    result->bytes = must_alloc(host_tensor_bytes(dst), 1);
    bool intact = false;
    enum qmat_status status =
        guarded_read(&node->operands[holder_of(node->problem, which)], result->bytes, &intact);
    if (status)
        return status;
    host_tensor_decode(result);
    *verdict = node_compare(reference, node->precision, result);
    if (!intact) {
        free(verdict->failure);
        verdict->failure = must_format("wrote outside the result");
    }
    return QMAT_OK;
}

enum qmat_status device_node_verify(const struct device_node *node,
                                    const struct node_reference *reference,
                                    struct node_results *results, struct verdict *verdict)
{
    enum qmat_status status = verify_result(node, DST, reference, &results->dst, verdict);
    if (status || verdict->failure || !reference->second)
        return status;
    struct verdict second;
    status = verify_result(node, DST2, reference->second, &results->dst2, &second);
    verdict->error = MAX(verdict->error, second.error);
    verdict->failure = second.failure ? must_format("in dst2, %s", second.failure) : NULL;
    free(second.failure);
    return status;
}

void node_results_free(struct node_results *results)
{
    host_tensor_free(&results->dst);
    host_tensor_free(&results->dst2);
}

enum qmat_status node_explain(qmat_device *device, const struct node_problem *problem,
                              enum qmat_precision precision, bool verify,
                              void (*each)(void *data, const struct qmat_choice *choice),
                              void *data)
{
    struct qmat_tensor tensors[OPERANDS] = {0};
    for (unsigned i = 0; i < OPERANDS; i++) {
        const struct host_tensor *tensor = &problem->operands[i];
        if (has_memory(problem, i))
            tensors[i] = placed_tensor(tensor->type, tensor->shape, placement_of(problem, i));
    }
    struct qmat_node call = describe(problem, precision, tensors);
    return qmat_device_explain_node(device, &call, verify, each, data);
}

static void keep_server(void *name, const struct qmat_choice *choice)
{
    if (choice->serves)
        *(char **) name = must_format("%s", choice->plugin);
}

char *node_serving_plugin(qmat_device *device, const struct node_problem *problem,
                          enum qmat_precision precision)
{
    char *name = NULL;
    node_explain(device, problem, precision, true, keep_server, (void *) &name);
    return name;
}

static void note_offer(void *offered, const struct qmat_choice *choice)
{
    (void) choice;
    *(bool *) offered = true;
}

bool node_is_offered(qmat_device *device, const struct node_op *op)
{
    bool offered = false;
    struct node_problem problem = node_problem_typical(op, QMAT_TYPE_F32, 1);
    node_explain(device, &problem, QMAT_PRECISION_DEFAULT, false, note_offer, &offered);
    node_problem_free(&problem);
    return offered;
}
