/* The cpu plugin's nodes, with a setting that makes them wrong in ways that real kernels have been.
 */
#include "plugins/cpu/nodes/node.h"
#include "runtimes/cpu/queue.h"
#include "runtimes/cpu/runtime.h"
#include "tools/harness/util.h"

/* test_nodes.py has the same numbers. */
enum flaw {
    NONE,
    SUMS_IN_F16,
    SKIPS_TAIL_OF_ROW,
    SKIPS_LAST_KEY,
    WRITES_PAST_ROW,
    IGNORES_LAST_SOURCE,
    IGNORES_STRIDES,
    FLIPS_LOW_BIT,
    FLIPS_EVERY_OTHER_RUN,
    FLIPS_FOR_ONE_TOKEN,
    DECLINES_F16,
    FLIPS_BIT_OF_DST2,
};

static const struct qmat_setting flaw_setting = {
    .size = sizeof flaw_setting,
    .name = "flawed.flaw",
    .help = "what the nodes get wrong",
    .max = FLIPS_BIT_OF_DST2,
};

static enum flaw flaw_of(const struct qmat_node_impl *impl)
{
    return (enum flaw) qmat_setting_get(impl->data, flaw_setting.name, NONE);
}

static float to_half(float value)
{
    uint16_t half = half_from_float(value);
    qmat_decode(QMAT_TYPE_F16, &half, 1, &value);
    return value;
}

/* Attention for queries of zero, without a mask: the mean of the values, summed in f16. */
static void mean_in_f16(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool;
    const struct cpu_node *node = arguments;
    const uint64_t *shape = node->dst.shape;
    const uint64_t keys = node->src[2].shape[1];
    float *sums = scratch;
    float *values = sums + shape[0];
    for (uint64_t i = 0; i < shape[0]; i++)
        sums[i] = 0;
    for (uint64_t key = 0; key < keys; key++) {
        cpu_load_row(&node->src[2], (struct cpu_index){.i1 = key}, values);
        for (uint64_t i = 0; i < shape[0]; i++)
            sums[i] = to_half(sums[i] + values[i] / (float) keys);
    }
    for (uint64_t row = 0; row < shape[1] * shape[2] * shape[3]; row++)
        cpu_store_row(&node->dst, cpu_index_of(&node->dst, row), sums);
}

/* The lowest bit of the first element, or of a code in the first block. */
static void flip_bit(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    const struct qmat_operand *dst = arguments;
    const struct qmat_type_info *type = qmat_type_get(dst->type);
    const uint32_t at = type && type->block_weights > 1 ? type->block_bytes - 1 : 0;
    ((uint8_t *) cpu_repeated_row(dst, (struct cpu_index){0}))[at] ^= 1;
}

static void flip_sign(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    *(uint32_t *) cpu_row(arguments, 0, 0, 0) ^= UINT32_C(1) << 31;
}

static void flip_every_other_run(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    static unsigned runs;
    if (runs++ % 2)
        flip_bit(arguments, pool, scratch);
}

/* The flaws that the right kernel has when it is given other operands. */
static void distort(enum flaw flaw, struct cpu_node *node, struct qmat_node_op *op)
{
    if (flaw == SKIPS_TAIL_OF_ROW && node->dst.shape[0] > 4)
        node->src[0].shape[0] = node->dst.shape[0] = node->dst.shape[0] / 4 * 4;
    if (flaw == WRITES_PAST_ROW)
        node->src[0].shape[0] = ++node->dst.shape[0];
    if (flaw == SKIPS_LAST_KEY)
        node->src[2].shape[1] = node->src[3].shape[0] = --node->src[1].shape[1];
    if (flaw == IGNORES_STRIDES)
        node->src[0].stride[1] = node->src[0].stride[0] * node->src[0].shape[0];
    size_t last = QMAT_MAX_SOURCES - 1;
    while (!op->src[last])
        last--;
    if (flaw == IGNORES_LAST_SOURCE)
        op->src[last] = NULL;
}

static enum qmat_status record(const struct qmat_node_impl *impl, void *list,
                               const struct qmat_node_op *given)
{
    const enum flaw flaw = flaw_of(impl);
    struct cpu_node node = {.dst = *given->dst};
    struct qmat_node_op op = *given;
    op.dst = &node.dst;
    for (size_t i = 0; i < QMAT_MAX_SOURCES; i++) {
        if (!given->src[i])
            continue;
        node.src[i] = *given->src[i];
        op.src[i] = &node.src[i];
    }
    if (flaw == SUMS_IN_F16)
        return cpu_list_add(list, mean_in_f16, &node, sizeof node,
                            2 * node.dst.shape[0] * sizeof(float));
    distort(flaw, &node, &op);
    enum qmat_status status = cpu_record_node(impl, list, &op);
    if (!status &&
        (flaw == FLIPS_LOW_BIT || (flaw == FLIPS_FOR_ONE_TOKEN && node.dst.shape[1] == 1)))
        status = cpu_list_add(list, flip_bit, &node.dst, sizeof node.dst, 0);
    if (!status && flaw == FLIPS_BIT_OF_DST2)
        status = cpu_list_add(list, flip_sign, op.dst2, sizeof *op.dst2, 0);
    if (!status && flaw == FLIPS_EVERY_OTHER_RUN)
        status = cpu_list_add(list, flip_every_other_run, &node.dst, sizeof node.dst, 0);
    return status;
}

static enum qmat_status accepts(const struct qmat_node_impl *impl, void *handle,
                                const struct qmat_node_op *op)
{
    (void) handle;
    if (flaw_of(impl) == DECLINES_F16 && op->dst->type == QMAT_TYPE_F16)
        return qmat_fail(QMAT_UNSUPPORTED, "it has no f16");
    return QMAT_OK;
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    enum qmat_status status = QMAT_OK;
    for (int opcode = QMAT_NODE_COPY; !status && qmat_opcode_name((enum qmat_opcode) opcode);
         opcode++)
        status =
            qmat_offer_node(probe, QMAT_PARAMS(qmat_node_impl, .opcode = (enum qmat_opcode) opcode,
                                               .kernels = "flawed", .data = probe->device,
                                               .accepts = accepts, .record = record));
    return status;
}

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    (void) core_abi;
    static const struct qmat_setting *const settings[] = {&flaw_setting, NULL};
    static const struct qmat_plugin plugin = {
        .size = sizeof plugin,
        .abi = QMAT_PLUGIN_ABI,
        .name = "flawed",
        .runtime = &cpu_runtime,
        .settings = settings,
        .probe = probe,
    };
    return &plugin;
}
