/* opencl-adreno: products and nodes on Qualcomm's GPUs, and on any OpenCL 1.2 device if named. */
#include "plugins/opencl-adreno/mul_mat/job.h"
#include "plugins/opencl-adreno/nodes/node.h"

#define MIN_LOCAL_BYTES 16384

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    (void) impl;
    struct job job = job_of(list, op);
    return job_record(&job);
}

static enum qmat_status check_device(const struct ocl_info *info, bool forced)
{
    if (!info->adreno && !forced)
        return FAIL(QMAT_UNSUPPORTED, "the device is not an Adreno; ask for the plugin by name to "
                                      "use it all the same");
    if (info->version < 12)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks OpenCL 1.2");
    if (!info->compiler)
        return FAIL(QMAT_UNSUPPORTED, "the driver has no compiler");
    if (!info->little_endian)
        return FAIL(QMAT_UNSUPPORTED, "the device is big-endian");
    if (info->local_bytes < MIN_LOCAL_BYTES || info->max_threads < MIN_THREADS)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks %d KiB of local memory or workgroups of %d",
                    MIN_LOCAL_BYTES / 1024, MIN_THREADS);
    return QMAT_OK;
}

static const char *kernels_on(const struct ocl_info *info)
{
    if (preference_for(info).mul_mat == IMAGE && info->max_image_bytes > 0)
        return "mul_mat and mat-vec through images";
    return "tiled mul_mat and mat-vec";
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    const struct ocl_info *info = ocl_get_info(probe->handle);
    TRY(check_device(info, probe->forced));
    const bool has_nodes = qmat_setting_get(probe->device, "adreno.nodes", true);
    struct qmat_impl impl = {
        .size = sizeof impl,
        .strictest = QMAT_PRECISION_EXACT,
        .rank = info->adreno ? QMAT_RANK_VENDOR : QMAT_RANK_GENERIC,
        .kernels = kernels_on(info),
        .record = record,
        .band_rows = BAND_ROWS,
        .band_bytes = planes_band_bytes,
        .pack = planes_pack,
        .unpack = planes_unpack,
        .accepts_fused = has_nodes ? fused_accepts : NULL,
        .record_fused = has_nodes ? fused_record : NULL,
    };
    for (size_t i = 0; qmat_type_at(i); i++) {
        /* A later core may know more types. These kernels take any of a family that they know. */
        const struct qmat_format *format = qmat_format_get(qmat_type_at(i)->type);
        const bool is_float = format->family == QMAT_FAMILY_FLOAT;
        impl.type = format->info->type;
        impl.ops = QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID | (is_float ? QMAT_OP_MUL_MAT_PLAIN : 0);
        if (format->family <= QMAT_FAMILY_FP8 && format->scale_kind <= QMAT_SCALE_UE4M3)
            TRY(qmat_offer(probe, &impl));
    }
    return has_nodes ? offer_nodes(probe, impl.rank) : QMAT_OK;
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "opencl-adreno",
    .runtime = &ocl_runtime,
    .settings = adreno_settings,
    .probe = probe,
};

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
