#include "fakes.h"

#include "flaws.h"
#include "plugins/cpu/mul_mat.h"
#include "plugins/cpu/nodes/node.h"
#include "runtimes/cpu/queue.h"
#include "runtimes/cpu/runtime.h"
#include "tools/harness/util.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct fake_state fake_state;

/* Runtimes */

static struct qmat_runtime counting_runtime, driverless_runtime, incomplete_runtime;

static void count_barrier(void *list)
{
    (void) list;
    fake_state.barriers++;
}

static enum qmat_status find_no_driver(qmat_finder *finder, void **instance)
{
    (void) finder, (void) instance;
    return qmat_fail(QMAT_UNSUPPORTED, "the fake driver is not installed");
}

__attribute__((constructor)) static void derive_runtimes(void)
{
    counting_runtime = driverless_runtime = incomplete_runtime = cpu_runtime;
    counting_runtime.barrier = count_barrier;
    driverless_runtime.name = "driverless";
    driverless_runtime.find = find_no_driver;
    incomplete_runtime.submit = NULL;
}

/* Kernels that are right */

static enum qmat_status record_counted(const struct qmat_impl *impl, void *list,
                                       const struct qmat_op *op)
{
    fake_state.records++;
    record_fn *const *record = impl->data;
    return (*record ? *record : cpu_record_mul_mat)(impl, list, op);
}

static void pass_gate(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    sem_wait(*(sem_t *const *) arguments);
}

static enum qmat_status record_gated(const struct qmat_impl *impl, void *list,
                                     const struct qmat_op *op)
{
    enum qmat_status status = QMAT_OK;
    if (fake_state.gate)
        status = cpu_list_add(list, pass_gate, &fake_state.gate, sizeof(sem_t *), 0);
    return status ? status : cpu_record_mul_mat(impl, list, op);
}

/* A packing: bands of five rows, each with padding behind it. k must be a multiple of 64. */

enum {
    BAND_ROWS = 5,
    ROW_PADDING = 16,
};

static uint64_t band_bytes(const struct qmat_impl *impl, uint64_t k)
{
    return k % 64 ? 0 : BAND_ROWS * (type_bytes(impl->type, k) + ROW_PADDING);
}

static void pack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *blocks,
                 void *band)
{
    uint64_t bytes = type_bytes(impl->type, k);
    for (uint64_t i = 0; i < rows; i++)
        memcpy((char *) band + i * (bytes + ROW_PADDING), (const char *) blocks + i * bytes, bytes);
}

static void unpack(const struct qmat_impl *impl, uint64_t k, uint32_t rows, const void *band,
                   void *blocks)
{
    uint64_t bytes = type_bytes(impl->type, k);
    for (uint64_t i = 0; i < rows; i++)
        memcpy((char *) blocks + i * bytes, (const char *) band + i * (bytes + ROW_PADDING), bytes);
}

static enum qmat_status record_banded(const struct qmat_impl *impl, void *list,
                                      const struct qmat_op *op)
{
    struct qmat_operand w = *op->w;
    w.stride[1] /= BAND_ROWS;
    struct qmat_op by_rows = *op;
    by_rows.w = &w;
    return cpu_record_mul_mat(impl, list, &by_rows);
}

/* It leaves out the padding. */
static enum qmat_status record_wrong_pack(const struct qmat_impl *impl, void *list,
                                          const struct qmat_operand *w,
                                          const struct qmat_operand *blocks)
{
    (void) impl;
    return cpu_runtime.copy(list, w->memory, w->offset, blocks->memory, blocks->offset,
                            blocks->stride[2]);
}

/* Probes */

/* What a fake offers: mul_mat on q8_0 at a vendor's rank and precision default, unless `general`.
 */
struct offering {
    bool general; /* every type, op and precision, at the generic rank */
    bool banded;
    bool drops_experts; /* it takes them fused, and computes nothing */
    bool packs_wrongly; /* on the device */
    int32_t rank;       /* of a general one, above the generic rank */
    record_fn *record;  /* NULL: the cpu plugin's */
    const char *packing;
    enum qmat_status (*accepts_fused)(const struct qmat_impl *, void *,
                                      const struct qmat_fused_op *);
    enum qmat_status (*record_fused)(const struct qmat_impl *, void *,
                                     const struct qmat_fused_op *);
};

static enum qmat_status drop_experts(const struct qmat_impl *impl, void *handle_or_list,
                                     const struct qmat_experts_op *op)
{
    (void) impl, (void) handle_or_list;
    return op->logits ? qmat_fail(QMAT_FAILED, "the router is still running") : QMAT_OK;
}

static enum qmat_status offer(struct qmat_probe *probe, const struct offering *offering)
{
    struct qmat_impl impl = {
        .size = sizeof impl,
        .type = QMAT_TYPE_Q8_0,
        .ops = QMAT_OP_MUL_MAT,
        .strictest = offering->banded ? QMAT_PRECISION_EXACT : QMAT_PRECISION_DEFAULT,
        .rank = QMAT_RANK_VENDOR,
        .kernels = "fake kernels",
        .data = &offering->record,
        .record = record_counted,
        .band_rows = offering->banded ? BAND_ROWS : 0,
        .band_bytes = band_bytes,
        .pack = pack,
        .unpack = unpack,
        .accepts_fused = offering->accepts_fused,
        .record_fused = offering->record_fused,
        .accepts_experts = offering->drops_experts ? drop_experts : NULL,
        .record_experts = offering->drops_experts ? drop_experts : NULL,
        .record_pack = offering->packs_wrongly ? record_wrong_pack : NULL,
        .packing = offering->packing,
    };
    if (!offering->general)
        return qmat_offer(probe, &impl);

    impl.ops |= QMAT_OP_MUL_MAT_ID | QMAT_OP_MUL_MAT_PLAIN;
    impl.strictest = QMAT_PRECISION_EXACT;
    impl.rank = QMAT_RANK_GENERIC + offering->rank;
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; !status && qmat_type_at(i); i++) {
        impl.type = qmat_type_at(i)->type;
        status = qmat_offer(probe, &impl);
    }
    return status;
}

/* A probe is not told whose it is, so each offering needs a function of its own. */
#define PROBE(name, ...)                                       \
    static enum qmat_status name(struct qmat_probe *probe)     \
    {                                                          \
        static const struct offering offering = {__VA_ARGS__}; \
        return offer(probe, &offering);                        \
    }

PROBE(probe_generic, .general = true)
PROBE(probe_gated, .general = true, .record = record_gated)
PROBE(probe_vendor, .record = NULL)
PROBE(probe_banded, .banded = true, .packing = "padded-1", .record = record_banded)
PROBE(probe_wrong_pack, .banded = true, .packs_wrongly = true, .record = record_banded)
PROBE(probe_miscomputes, .record = record_wrong_sign)
PROBE(probe_skips_last_tile, .record = record_without_last_tile)
PROBE(probe_sums_in_f16, .record = record_with_f16_sums)
PROBE(probe_writes_past_end, .record = record_past_the_end)

/* A vendor's add, for rows of 64 or more. */

static enum qmat_status accepts_long_rows(const struct qmat_node_impl *impl, void *handle,
                                          const struct qmat_node_op *op)
{
    (void) impl, (void) handle;
    return op->dst->shape[0] >= 64 ? QMAT_OK : qmat_fail(QMAT_UNSUPPORTED, "the rows are short");
}

/* `data` is the opcode that it really computes. */
static enum qmat_status record_add(const struct qmat_node_impl *impl, void *list,
                                   const struct qmat_node_op *op)
{
    struct qmat_node_op computed = *op;
    computed.opcode = *(const enum qmat_opcode *) impl->data;
    fake_state.records++;
    return cpu_record_node(impl, list, &computed);
}

static enum qmat_status offer_add(struct qmat_probe *probe, const enum qmat_opcode *computed)
{
    return qmat_offer_node(probe, QMAT_PARAMS(qmat_node_impl, .opcode = QMAT_NODE_ADD,
                                              .rank = QMAT_RANK_VENDOR, .kernels = "a fake add",
                                              .data = computed, .accepts = accepts_long_rows,
                                              .record = record_add));
}

static enum qmat_status probe_vendor_add(struct qmat_probe *probe)
{
    static const enum qmat_opcode computed = QMAT_NODE_ADD;
    return offer_add(probe, &computed);
}

static enum qmat_status probe_wrong_add(struct qmat_probe *probe)
{
    static const enum qmat_opcode computed = QMAT_NODE_MUL;
    return offer_add(probe, &computed);
}

/* Fused products: one fake takes a bias alone, and the other takes all and computes no more. */

static enum qmat_status accepts_bias(const struct qmat_impl *impl, void *handle,
                                     const struct qmat_fused_op *op)
{
    (void) impl, (void) handle;
    bool more = op->norm;
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && op->outputs[i]; i++) {
        const struct qmat_fused_output_op *it = op->outputs[i];
        more |= it->gate || it->rope || it->residual || it->indices || it->y->type != QMAT_TYPE_F32;
    }
    return more ? qmat_fail(QMAT_UNSUPPORTED, "it fuses only a bias") : QMAT_OK;
}

static enum qmat_status accepts_all(const struct qmat_impl *impl, void *handle,
                                    const struct qmat_fused_op *op)
{
    (void) impl, (void) handle, (void) op;
    return QMAT_OK;
}

static enum qmat_status record_with_bias(const struct qmat_impl *impl, void *list,
                                         const struct qmat_fused_op *op)
{
    fake_state.fused_records++;
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; !status && i < QMAT_MAX_FUSED_OUTPUTS && op->outputs[i]; i++) {
        const struct qmat_fused_output_op *it = op->outputs[i];
        if (it->y->type != QMAT_TYPE_F32)
            continue;
        status =
            cpu_record_mul_mat(impl, list,
                               QMAT_PARAMS(qmat_op, .kind = QMAT_OP_MUL_MAT, .w = it->w, .x = op->x,
                                           .y = it->y, .precision = op->precision));
        if (!status && it->bias)
            status = cpu_record_node(NULL, list,
                                     QMAT_PARAMS(qmat_node_op, .opcode = QMAT_NODE_ADD,
                                                 .src = {it->y, it->bias}, .dst = it->y));
    }
    return status;
}

PROBE(probe_fuses_bias, .accepts_fused = accepts_bias, .record_fused = record_with_bias)
PROBE(probe_drops_experts, .general = true, .drops_experts = true)
PROBE(probe_fuses_wrongly, .accepts_fused = accepts_all, .record_fused = record_with_bias)

/* Partial implementations, for one token of packed q8_0 or of plain f16. */

static enum qmat_status accepts_one_token(const struct qmat_impl *impl, void *handle,
                                          const struct qmat_op *op)
{
    (void) impl, (void) handle;
    const uint64_t *shape = op->y->shape;
    return shape[1] * shape[2] * shape[3] == 1 ? QMAT_OK
                                               : qmat_fail(QMAT_UNSUPPORTED, "it takes one token");
}

static enum qmat_status record_partial(const struct qmat_impl *impl, void *list,
                                       const struct qmat_op *op)
{
    if (accepts_one_token(impl, NULL, op) != QMAT_OK)
        return qmat_fail(QMAT_FAILED, "it was given an op that it declines");
    fake_state.partial_records++;
    const struct offering *offering = impl->data;
    return (offering->record ? offering->record : cpu_record_mul_mat)(impl, list, op);
}

static enum qmat_status offer_partial(struct qmat_probe *probe, const struct offering *offering)
{
    enum qmat_status status = QMAT_OK;
    const enum qmat_type types[] = {QMAT_TYPE_Q8_0, QMAT_TYPE_F16};
    for (size_t i = 0; !status && i < COUNT_OF(types); i++)
        status = qmat_offer(
            probe,
            QMAT_PARAMS(
                qmat_impl, .type = types[i],
                .ops = i ? QMAT_OP_MUL_MAT_PLAIN : QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID,
                .strictest = QMAT_PRECISION_EXACT, .rank = QMAT_RANK_VENDOR + 1 + offering->rank,
                .kernels = "a fake mat-vec", .data = offering, .record = record_partial,
                .accepts_fused = offering->accepts_fused, .record_fused = offering->record_fused,
                .packing = offering->packing, .accepts = accepts_one_token));
    return status;
}

#define PARTIAL(name, ...)                                     \
    static enum qmat_status name(struct qmat_probe *probe)     \
    {                                                          \
        static const struct offering offering = {__VA_ARGS__}; \
        return offer_partial(probe, &offering);                \
    }

static enum qmat_status record_wrong_if_tall(const struct qmat_impl *impl, void *list,
                                             const struct qmat_op *op)
{
    return (op->w->shape[1] >= 1024 ? record_wrong_sign : cpu_record_mul_mat)(impl, list, op);
}

PARTIAL(probe_mat_vec, .record = NULL)
PARTIAL(probe_low_mat_vec, .rank = -QMAT_RANK_VENDOR)
PARTIAL(probe_padded_mat_vec, .packing = "padded-1", .record = record_banded)
PARTIAL(probe_stale_mat_vec, .packing = "padded-0")
PARTIAL(probe_wrong_mat_vec, .record = record_wrong_sign)
PARTIAL(probe_flawed_mat_vec, .record = record_wrong_if_tall)
PARTIAL(probe_fusing_mat_vec, .accepts_fused = accepts_bias, .record_fused = record_with_bias)

/* The fake "flawed" */

static qmat_device *flawed_device;

static const struct qmat_setting *const fake_settings[] = {
    QMAT_PARAMS(qmat_setting, .name = "fake.tile", .help = "3 is wrong", .max = 4), NULL};

static bool meets_flaw(const struct qmat_op *op)
{
    const bool meets[] = {
        [FLAW_WIDE_TILES] = op->y->shape[op->ids ? 2 : 1] > 32,
        [FLAW_TALL_MATRICES] = op->w->shape[1] >= 1024,
        [FLAW_LONG_ROWS] = op->w->shape[0] > 4096,
        [FLAW_HALF_ACTIVATIONS] = op->x->type == QMAT_TYPE_F16,
        [FLAW_SETTING] = qmat_op_setting(flawed_device, op, "fake.tile", 0) == 3,
    };
    return meets[fake_state.flaw];
}

static enum qmat_status record_flawed(const struct qmat_impl *impl, void *list,
                                      const struct qmat_op *op)
{
    if (fake_state.flaw == FLAW_SUBNORMALS)
        return record_flushing_halves(impl, list, op);
    if (fake_state.flaw == FLAW_EXACT && op->precision == QMAT_PRECISION_EXACT)
        return record_with_f16_sums(impl, list, op);
    return meets_flaw(op) ? record_wrong_sign(impl, list, op) : cpu_record_mul_mat(impl, list, op);
}

static enum qmat_status record_flawed_add(const struct qmat_node_impl *impl, void *list,
                                          const struct qmat_node_op *op)
{
    struct qmat_node_op computed = *op;
    if (qmat_setting_get(flawed_device, "fake.tile", 0) == 3)
        computed.opcode = QMAT_NODE_MUL;
    return cpu_record_node(impl, list, &computed);
}

static enum qmat_status probe_flawed(struct qmat_probe *probe)
{
    static const struct offering offering = {.general = true, .rank = 1, .record = record_flawed};
    flawed_device = probe->device;
    qmat_offer_node(probe,
                    QMAT_PARAMS(qmat_node_impl, .opcode = QMAT_NODE_ADD, .kernels = "a fake add",
                                .accepts = accepts_long_rows, .record = record_flawed_add));
    return offer(probe, &offering);
}

/* Drivers at their worst, for qmat report. */

static enum qmat_status record_crash(const struct qmat_impl *impl, void *list,
                                     const struct qmat_op *op)
{
    (void) impl, (void) list, (void) op;
    (void) raise(SIGKILL); /* which leaves no core dump */
    return QMAT_FAILED;
}

static enum qmat_status record_hang(const struct qmat_impl *impl, void *list,
                                    const struct qmat_op *op)
{
    (void) impl, (void) list, (void) op;
    pause();
    return QMAT_FAILED;
}

PROBE(probe_crashes, .record = record_crash)
PROBE(probe_hangs, .record = record_hang)

static enum qmat_status probe_telling_paths(struct qmat_probe *probe)
{
    (void) probe;
    (void) fputs("driver: no '/opt/zzdriver 2: zzbeta/zzfirmware.bin' or ~/.zzrc\n", stderr);
    return qmat_fail(QMAT_UNSUPPORTED, "user %s cannot open ../zzdriver/zznode", getenv("LOGNAME"));
}

static enum qmat_status probe_then_fail(struct qmat_probe *probe)
{
    probe->state = &fake_state;
    probe_vendor(probe);
    probe_vendor_add(probe);
    return qmat_fail(QMAT_UNSUPPORTED, "the device lacks a fake feature");
}

static enum qmat_status probe_other_vendor(struct qmat_probe *probe)
{
    return probe->forced ? probe_vendor(probe)
                         : qmat_fail(QMAT_UNSUPPORTED, "the device is another vendor's");
}

static void count_finish(void *state)
{
    ((struct fake_state *) state)->finishes++;
}

/* Plugins */

#define FAKE(SIZE, ABI, NAME, RUNTIME, PROBE)                                                  \
    {                                                                                          \
        .size = (SIZE), .abi = (ABI), .name = (NAME), .runtime = &(RUNTIME), .probe = (PROBE), \
        .finish = count_finish                                                                 \
    }
#define SIZE sizeof(struct qmat_plugin)
#define WELL_FORMED(NAME, PROBE) FAKE(SIZE, QMAT_PLUGIN_ABI, NAME, counting_runtime, PROBE)

static const struct qmat_plugin fakes[] = {
    WELL_FORMED("generic", probe_generic),
    WELL_FORMED("nodes", cpu_offer_nodes),
    WELL_FORMED("vendor-add", probe_vendor_add),
    WELL_FORMED("wrong-add", probe_wrong_add),
    WELL_FORMED("fuses-bias", probe_fuses_bias),
    WELL_FORMED("fuses-wrongly", probe_fuses_wrongly),
    WELL_FORMED("drops-experts", probe_drops_experts),
    WELL_FORMED("mat-vec", probe_mat_vec),
    WELL_FORMED("low-mat-vec", probe_low_mat_vec),
    WELL_FORMED("padded-mat-vec", probe_padded_mat_vec),
    WELL_FORMED("stale-mat-vec", probe_stale_mat_vec),
    WELL_FORMED("wrong-mat-vec", probe_wrong_mat_vec),
    WELL_FORMED("flawed-mat-vec", probe_flawed_mat_vec),
    WELL_FORMED("fusing-mat-vec", probe_fusing_mat_vec),
    WELL_FORMED("crashes", probe_crashes),
    WELL_FORMED("hangs", probe_hangs),
    WELL_FORMED("tells-paths", probe_telling_paths),
    WELL_FORMED("gated", probe_gated),
    WELL_FORMED("vendor-a", probe_vendor),
    WELL_FORMED("vendor-b", probe_vendor),
    WELL_FORMED("odd # SKIP\nok 2", probe_generic),
    WELL_FORMED("other-vendor", probe_other_vendor),
    WELL_FORMED("banded", probe_banded),
    WELL_FORMED("wrong-pack", probe_wrong_pack),
    WELL_FORMED("probe-fails", probe_then_fail),
    WELL_FORMED("no-probe", NULL),
    WELL_FORMED("miscomputes", probe_miscomputes),
    {SIZE, QMAT_PLUGIN_ABI, "flawed", &counting_runtime, fake_settings, .probe = probe_flawed},
    WELL_FORMED("skips-last-tile", probe_skips_last_tile),
    WELL_FORMED("sums-in-f16", probe_sums_in_f16),
    WELL_FORMED("writes-past-end", probe_writes_past_end),
    FAKE(SIZE, QMAT_PLUGIN_ABI + 1, "abi-too-new", counting_runtime, probe_vendor),
    FAKE(SIZE, 0, "abi-too-old", counting_runtime, probe_vendor),
    FAKE(offsetof(struct qmat_plugin, probe), QMAT_PLUGIN_ABI, "short-struct", counting_runtime,
         probe_vendor),
    FAKE(SIZE, QMAT_PLUGIN_ABI, "no-driver", driverless_runtime, probe_vendor),
    FAKE(SIZE, QMAT_PLUGIN_ABI, "incomplete-runtime", incomplete_runtime, probe_vendor),
};

/* Under any other name, it acts as a plugin that finds the core too old. */
const struct qmat_plugin *fake_plugin(const char *file_name)
{
    for (size_t i = 0; i < COUNT_OF(fakes); i++) {
        size_t length = strlen(fakes[i].name);
        if (!strncmp(file_name, fakes[i].name, length) && !strcmp(file_name + length, ".so"))
            return &fakes[i];
    }
    return NULL;
}
