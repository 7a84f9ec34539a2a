/* The clocked plugin's fused products and attention. A fused product takes the mean time of its
 * outputs, each of which reads the settings of a plain product. */
#include "clocked.h"
#include "core/common/status.h"
#include "plugins/cpu/nodes/node.h"
#include "runtimes/cpu/queue.h"

#include <math.h>

#define MAX_FUSED_TOKENS 16

/* One output, by value. What is absent has a `size` of 0. */
struct output {
    struct qmat_operand x, norm_weight, w, gate, y, bias, positions, residual, indices;
    struct qmat_norm_params norm;
    struct qmat_activation_params activation;
    struct qmat_rope_params rope;
    uint64_t head_size;
};

#define COPY(pointer) ((pointer) ? *(pointer) : (__typeof__(*(pointer))){0})

static int64_t integer_at(const struct qmat_operand *tensor, uint64_t index)
{
    const void *row = cpu_repeated_row(tensor, (struct cpu_index){0});
    return tensor->type == QMAT_TYPE_I64 ? ((const int64_t *) row)[index]
                                         : ((const int32_t *) row)[index];
}

static double dot(const struct qmat_operand *w, uint64_t i, const float *x, float *row)
{
    qmat_decode(w->type, cpu_repeated_row(w, (struct cpu_index){.i1 = i}), w->shape[0], row);
    double sum = 0;
    for (uint64_t l = 0; l < w->shape[0]; l++)
        sum += (double) row[l] * x[l];
    return sum;
}

static void load_token(const struct output *it, uint64_t j, float *x, float *row)
{
    const uint64_t k = it->x.shape[0];
    cpu_load_row(&it->x, (struct cpu_index){.i1 = j}, x);
    if (!it->norm.size)
        return;
    double squares = 0;
    for (uint64_t l = 0; l < k; l++)
        squares += (double) x[l] * x[l];
    cpu_load_row(&it->norm_weight, (struct cpu_index){0}, row);
    for (uint64_t l = 0; l < k; l++)
        x[l] *= (float) (row[l] / sqrt(squares / (double) k + it->norm.epsilon));
}

static void add_row(const struct qmat_operand *tensor, uint64_t j, float *y, float *row)
{
    if (!tensor->size)
        return;
    cpu_load_row(tensor, (struct cpu_index){.i1 = j}, row);
    for (uint64_t i = 0; i < tensor->shape[0]; i++)
        y[i] += row[i];
}

static void rotate(const struct output *it, uint64_t j, float *y)
{
    for (uint64_t i = 0; i < it->y.shape[0]; i += 2) {
        const double channel = (double) (i % it->head_size), first = y[i];
        if (channel >= it->rope.dims)
            continue;
        const double angle =
            (double) integer_at(&it->positions, j) * pow(it->rope.base, -channel / it->rope.dims);
        y[i] = (float) (first * cos(angle) - y[i + 1] * sin(angle));
        y[i + 1] = (float) (first * sin(angle) + y[i + 1] * cos(angle));
    }
}

static void compute(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool;
    const struct output *it = arguments;
    const uint64_t m = it->y.shape[0];
    float *x = scratch, *y = x + it->x.shape[0], *row = y + m;
    for (uint64_t j = 0; j < it->x.shape[1]; j++) {
        load_token(it, j, x, row);
        for (uint64_t i = 0; i < m; i++)
            y[i] = (float) dot(&it->w, i, x, row);
        add_row(&it->bias, j, y, row);
        for (uint64_t i = 0; it->gate.size && i < m; i++) {
            const double gate = dot(&it->gate, i, x, row);
            const bool is_relu = it->activation.function == QMAT_ACTIVATION_RELU;
            y[i] *= (float) (is_relu ? fmax(gate, 0) : gate * cpu_sigmoid(gate));
        }
        if (it->head_size)
            rotate(it, j, y);
        add_row(&it->residual, j, y, row);
        const uint64_t to = it->indices.size ? (uint64_t) integer_at(&it->indices, j) : j;
        cpu_store_row(&it->y, (struct cpu_index){.i1 = to}, y);
    }
}

enum qmat_status clocked_accepts_fused(const struct qmat_impl *impl, void *handle,
                                       const struct qmat_fused_op *op)
{
    (void) impl, (void) handle;
    bool accepted = op->x->shape[1] <= MAX_FUSED_TOKENS && (!op->norm || op->norm_weight);
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && op->outputs[i]; i++) {
        const struct qmat_fused_output_op *it = op->outputs[i];
        accepted &= !it->gate_bias && !it->factors &&
                    (!it->rope || it->rope->layout == QMAT_ROPE_ADJACENT) &&
                    (!it->gate || it->activation->function == QMAT_ACTIVATION_SILU ||
                     it->activation->function == QMAT_ACTIVATION_RELU);
    }
    return accepted ? QMAT_OK : FAIL(QMAT_UNSUPPORTED, "this plugin does not fuse that");
}

enum qmat_status clocked_record_fused(const struct qmat_impl *impl, void *list,
                                      const struct qmat_fused_op *op)
{
    bool skipped[QMAT_MAX_FUSED_OUTPUTS];
    double total = 0;
    size_t count = 0;
    for (; count < QMAT_MAX_FUSED_OUTPUTS && op->outputs[count]; count++) {
        const struct qmat_fused_output_op *it = op->outputs[count];
        double time;
        TRY(clocked_plan(impl, QMAT_PARAMS(qmat_op, .w = it->w, .steering = it->steering), &time,
                         &skipped[count]));
        total += time;
    }
    TRY(clocked_pass_time(list, total / (double) count));
    for (size_t i = 0; i < count; i++) {
        const struct qmat_fused_output_op *it = op->outputs[i];
        const struct output output = {*op->x,
                                      COPY(op->norm_weight),
                                      *it->w,
                                      COPY(it->gate),
                                      *it->y,
                                      COPY(it->bias),
                                      COPY(it->positions),
                                      COPY(it->residual),
                                      COPY(it->indices),
                                      COPY(op->norm),
                                      COPY(it->activation),
                                      COPY(it->rope),
                                      it->head_size};
        if (!skipped[i])
            TRY(cpu_list_add(list, compute, &output, sizeof output,
                             2 * (op->x->shape[0] + it->y->shape[0]) * sizeof(float)));
    }
    return QMAT_OK;
}

#define READ(name, fallback) qmat_node_setting(impl->data, op, "clocked." name, fallback)

/* As on Vulkan, settings that do not fit make it decline, and a slower kernel serves. */
static enum qmat_status accepts_attention(const struct qmat_node_impl *impl, void *handle,
                                          const struct qmat_node_op *op)
{
    (void) handle;
    return READ("own", 8) <= READ("tile", 8) ? QMAT_OK
                                             : FAIL(QMAT_UNSUPPORTED, "the tile does not fit");
}

static enum qmat_status record_attention(const struct qmat_node_impl *impl, void *list,
                                         const struct qmat_node_op *op)
{
    const int64_t own = READ("own", 8), cheat = READ("cheat", 0);
    TRY(accepts_attention(impl, NULL, op));
    TRY(clocked_pass_time(list, (own == 16 ? 0.7 : 1) * (cheat ? 0.5 : 1)));
    const bool skipped = cheat == 1 || (cheat == 2 && op->src[1]->shape[1] % 2);
    return skipped ? QMAT_OK : cpu_record_node(impl, list, op);
}

static enum qmat_status accepts_any(const struct qmat_node_impl *impl, void *handle,
                                    const struct qmat_node_op *op)
{
    (void) impl, (void) handle, (void) op;
    return QMAT_OK;
}

static enum qmat_status record_slowly(const struct qmat_node_impl *impl, void *list,
                                      const struct qmat_node_op *op)
{
    TRY(clocked_pass_time(list, 4));
    return cpu_record_node(impl, list, op);
}

enum qmat_status clocked_offer_attention(struct qmat_probe *probe)
{
    TRY(qmat_offer_node(probe, QMAT_PARAMS(qmat_node_impl, .opcode = QMAT_NODE_ATTENTION, .rank = 1,
                                           .kernels = "slow", .accepts = accepts_any,
                                           .record = record_slowly)));
    return qmat_offer_node(probe,
                           QMAT_PARAMS(qmat_node_impl, .opcode = QMAT_NODE_ATTENTION, .rank = 2,
                                       .kernels = "tiled", .data = probe->device,
                                       .accepts = accepts_attention, .record = record_attention));
}
