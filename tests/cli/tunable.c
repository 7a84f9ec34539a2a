/* The cpu plugin's f32 kernel with a setting that makes it decline or go wrong, for sweeps. */
#include "plugins/cpu/mul_mat.h"
#include "runtimes/cpu/runtime.h"

enum mode {
    RIGHT,
    DECLINES,
    WRITES_NOTHING
};

static const struct qmat_setting mode_setting = {
    .size = sizeof mode_setting,
    .name = "tunable.mode",
    .help = "0 is right, 1 declines, 2 writes nothing",
    .max = WRITES_NOTHING,
};

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    int64_t mode = qmat_setting_get(impl->data, mode_setting.name, RIGHT);
    if (mode == DECLINES)
        return qmat_fail(QMAT_UNSUPPORTED, "=mode \"1\", which is too much");
    return mode == RIGHT ? cpu_record_mul_mat(impl, list, op) : QMAT_OK;
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    return qmat_offer(probe,
                      QMAT_PARAMS(qmat_impl, .type = QMAT_TYPE_F32, .ops = QMAT_OP_MUL_MAT,
                                  .kernels = "tunable", .data = probe->device, .record = record));
}

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    (void) core_abi;
    static const struct qmat_setting *const settings[] = {&mode_setting, NULL};
    static const struct qmat_plugin plugin = {
        .size = sizeof plugin,
        .abi = QMAT_PLUGIN_ABI,
        .name = "tunable",
        .runtime = &cpu_runtime,
        .settings = settings,
        .probe = probe,
    };
    return &plugin;
}
