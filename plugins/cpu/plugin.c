/* The plugin that serves where there is no GPU. It reads weights through qmat_decode(), so it knows
 * no format and takes every type of the core. */
#include "mul_mat.h"
#include "nodes/node.h"
#include "runtimes/cpu/runtime.h"

static enum qmat_status probe_device(struct qmat_probe *probe)
{
    const struct qmat_type_info *type;
    for (size_t i = 0; (type = qmat_type_at(i)); i++) {
        struct qmat_impl impl = {
            .size = sizeof(impl),
            .type = type->type,
            .ops = QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID,
            .strictest = QMAT_PRECISION_EXACT,
            .rank = QMAT_RANK_GENERIC,
            .kernels = "decoded rows, f32 register tiles",
            .record = cpu_record_mul_mat,
        };
        if (qmat_format_get(type->type)->family == QMAT_FAMILY_FLOAT)
            impl.ops |= QMAT_OP_MUL_MAT_PLAIN;
        enum qmat_status status = qmat_offer(probe, &impl);
        if (status)
            return status;
    }
    return cpu_offer_nodes(probe);
}

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    static const struct qmat_plugin plugin = {
        .size = sizeof(plugin),
        .abi = QMAT_PLUGIN_ABI,
        .name = "cpu",
        .runtime = &cpu_runtime,
        .probe = probe_device,
    };
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
