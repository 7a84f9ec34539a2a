/* The cpu plugin on a device whose clock is made up. An op takes the time that its settings call
 * for, so that a test knows what a tuner must find, and depends on no real time.
 *
 * CLOCKED_NAME and CLOCKED_DRIVER name the device. CLOCKED_NOISE is the percentage by which a
 * reading of the clock may be off. With CLOCKED_LAYERS it has fused products and attention too.
 * With CLOCKED_OUTLIERS, plain products also read clocked.outliers. With CLOCKED_INTERRUPT, Ctrl-C
 * is pressed when clocked.slight is first tried. */
#include "clocked.h"
#include "core/common/status.h"
#include "plugins/cpu/mul_mat.h"
#include "plugins/cpu/nodes/node.h"
#include "runtimes/cpu/queue.h"
#include "runtimes/cpu/runtime.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#define USUAL_NS 100e6

#define SETTING(name_, ...)                                                       \
    &(const struct qmat_setting)                                                  \
    {                                                                             \
        .size = sizeof(struct qmat_setting), .name = "clocked." name_, .max = 64, \
        .help = __VA_ARGS__                                                       \
    }

static const struct qmat_setting *const settings[] = {
    SETTING("unroll", "of kernel 0, where 4 saves 10%", QMAT_CANDIDATES(1, 2, 4)),
    SETTING("kernel", "1 saves 20%", QMAT_CANDIDATES(0, 1)),
    SETTING("own", "of kernel 1, where 16 saves half; at most the tile",
            QMAT_CANDIDATES(8, 16, 32)),
    SETTING("tile", "of kernel 1; if over 8, it must divide k / 32", QMAT_CANDIDATES(8, 16, 32)),
    SETTING("cheat", "1 does nothing; 2 does so where m is odd", QMAT_CANDIDATES(0, 1, 2)),
    SETTING("slight", "1 saves 1%", QMAT_CANDIDATES(0, 1)),
    SETTING("gamble", "1 saves 40% where m is 64, and else costs 20%", QMAT_CANDIDATES(0, 1)),
    SETTING("broken", "1 fails in the driver", QMAT_CANDIDATES(0, 1)),
    SETTING("outliers", "1 saves half if x has any; 2 always does, but then skips an even m",
            QMAT_CANDIDATES(0, 1, 2)),
    SETTING("private", "1 saves half, but is not for tuners"),
    NULL,
};

static _Atomic uint64_t clock_ns;

static const char *variable(const char *name, const char *fallback)
{
    return getenv(name) ? getenv(name) : fallback;
}

static enum qmat_status find(qmat_finder *finder, void **instance)
{
    *instance = NULL;
    return qmat_device_found(finder,
                             QMAT_PARAMS(qmat_device_info,
                                         .name = variable("CLOCKED_NAME", "Clock"),
                                         .driver = variable("CLOCKED_DRIVER", "1.0")),
                             0);
}

static enum qmat_status submit(void *list)
{
    clock_ns = 0;
    return cpu_runtime.submit(list);
}

static enum qmat_status elapsed(void *list, uint64_t *ns)
{
    (void) list;
    static unsigned short seed[3];
    const double noise = strtod(variable("CLOCKED_NOISE", "0"), NULL) / 100;
    *ns = (uint64_t) ((double) clock_ns * (1 + noise * (2 * erand48(seed) - 1)));
    return QMAT_OK;
}

static void pass_time(const void *ns, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    clock_ns += *(const uint64_t *) ns;
}

#define READ(name, fallback) qmat_op_setting(impl->data, op, "clocked." name, fallback)

static enum qmat_status choose_kernel(const struct qmat_impl *impl, const struct qmat_op *op,
                                      double *time)
{
    if (READ("kernel", 0) == 0) {
        *time = READ("unroll", 1) == 4 ? 0.9 : 1;
        return QMAT_OK;
    }
    const int64_t own = READ("own", 8);
    const int64_t tile = READ("tile", 8);
    if (own > tile || (tile > 8 && op->w->shape[0] / 32 % (uint64_t) tile != 0))
        return FAIL(QMAT_UNSUPPORTED, "the tile does not fit");
    *time = own == 16 ? 0.4 : 0.8;
    return QMAT_OK;
}

enum qmat_status clocked_pass_time(void *list, double time)
{
    const uint64_t ns = (uint64_t) (USUAL_NS * time);
    return cpu_list_add(list, pass_time, &ns, sizeof ns, 0);
}

/* Nothing makes q8_0 any faster, and f32 reads no setting at all. */
enum qmat_status clocked_plan(const struct qmat_impl *impl, const struct qmat_op *op, double *time,
                              bool *skipped)
{
    static atomic_bool interrupted;
    *time = 1;
    *skipped = false;
    if (op->w->type == QMAT_TYPE_F32)
        return QMAT_OK;
    TRY(choose_kernel(impl, op, time));
    const int64_t cheat = READ("cheat", 0);
    const int64_t slight = READ("slight", 0);
    if (slight && getenv("CLOCKED_INTERRUPT") && !atomic_exchange(&interrupted, true))
        raise(SIGINT);
    *time *= cheat ? 0.5 : 1;
    *time *= slight ? 0.99 : 1;
    *time *= !READ("gamble", 0) ? 1 : op->w->shape[1] == 64 ? 0.6 : 1.2;
    *time *= READ("private", 0) ? 0.5 : 1;
    if (READ("broken", 0))
        return FAIL(QMAT_FAILED, "the compiler gave up");
    *time = op->w->type == QMAT_TYPE_Q8_0 ? 1 : *time;
    *skipped = cheat == 1 || (cheat == 2 && op->w->shape[1] % 2);
    return QMAT_OK;
}

static bool has_outliers(const struct qmat_operand *x)
{
    const float *token = (const float *) cpu_repeated_row(x, (struct cpu_index){0});
    for (uint64_t i = 0; i < x->shape[0]; i++)
        if (token[i] > 20 || token[i] < -20)
            return true;
    return false;
}

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    double time;
    bool skipped;
    TRY(clocked_plan(impl, op, &time, &skipped));
    const int64_t outliers = getenv("CLOCKED_OUTLIERS") ? READ("outliers", 0) : 0;
    if (outliers == 2 || (outliers == 1 && has_outliers(op->x)))
        time /= 2;
    skipped |= outliers == 2 && op->w->shape[1] % 2 == 0 && has_outliers(op->x);
    TRY(clocked_pass_time(list, time));
    return skipped ? QMAT_OK : cpu_record_mul_mat(impl, list, op);
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    const bool has_layers = getenv("CLOCKED_LAYERS");
    const struct qmat_type_info *type;
    for (size_t i = 0; (type = qmat_type_at(i)); i++)
        TRY(qmat_offer(
            probe, QMAT_PARAMS(qmat_impl, .type = type->type,
                               .ops = QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID | QMAT_OP_MUL_MAT_PLAIN,
                               .strictest = QMAT_PRECISION_EXACT, .kernels = "clocked",
                               .data = probe->device, .record = record,
                               .accepts_fused = has_layers ? clocked_accepts_fused : NULL,
                               .record_fused = has_layers ? clocked_record_fused : NULL)));
    return has_layers ? clocked_offer_attention(probe) : QMAT_OK;
}

static struct qmat_runtime runtime;

__attribute__((constructor)) static void make_runtime(void)
{
    runtime = cpu_runtime;
    runtime.name = "clocked";
    runtime.find = find;
    runtime.submit = submit;
    runtime.elapsed = elapsed;
}

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    static const struct qmat_plugin plugin = {.size = sizeof plugin,
                                              .abi = QMAT_PLUGIN_ABI,
                                              .name = "clocked",
                                              .runtime = &runtime,
                                              .settings = settings,
                                              .probe = probe};
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
