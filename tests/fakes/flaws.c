#include "flaws.h"

#include "plugins/cpu/mul_mat.h"
#include "runtimes/cpu/memory.h"
#include "runtimes/cpu/queue.h"
#include "tools/harness/util.h"

enum {
    TILE_VECTORS = 32,
    TILE_ROWS = 8,
    F32_TERMS = 128, /* that are summed properly before the total is rounded */
};

struct operands {
    struct qmat_operand w, x, y;
};

static enum qmat_status add_command(void *list, cpu_command_fn *run, const struct qmat_op *op)
{
    struct operands operands = {*op->w, *op->x, *op->y};
    return cpu_list_add(list, run, &operands, sizeof operands, 2 * sizeof(float) * op->w->shape[0]);
}

static void negate_first(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    const struct operands *op = arguments;
    float *y = cpu_row(&op->y, 0, 0, 0);
    y[0] = -y[0];
}

enum qmat_status record_wrong_sign(const struct qmat_impl *impl, void *list,
                                   const struct qmat_op *op)
{
    enum qmat_status status = cpu_record_mul_mat(impl, list, op);
    return status ? status : add_command(list, negate_first, op);
}

static void flush_halves(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    const struct qmat_operand *w = &((const struct operands *) arguments)->w;
    uint8_t *blocks = cpu_row(w, 0, 0, 0);
    const uint64_t bytes = type_bytes(w->type, w->shape[0] * w->shape[1]);
    for (uint64_t at = 0; at < bytes; at += qmat_type_get(w->type)->block_bytes)
        if (!(blocks[at + 1] & 0x7c))
            blocks[at] = blocks[at + 1] = 0;
}

enum qmat_status record_flushing_halves(const struct qmat_impl *impl, void *list,
                                        const struct qmat_op *op)
{
    enum qmat_status status = add_command(list, flush_halves, op);
    return status ? status : cpu_record_mul_mat(impl, list, op);
}

enum qmat_status record_without_last_tile(const struct qmat_impl *impl, void *list,
                                          const struct qmat_op *op)
{
    struct qmat_operand x = *op->x, y = *op->y;
    if (y.shape[1] > TILE_VECTORS)
        x.shape[1] = y.shape[1] = y.shape[1] / TILE_VECTORS * TILE_VECTORS;
    struct qmat_op shorter = *op;
    shorter.x = &x;
    shorter.y = &y;
    return cpu_record_mul_mat(impl, list, &shorter);
}

static float dot_in_f16(const float *w, const float *x, size_t k)
{
    float total = 0;
    for (size_t start = 0; start < k; start += F32_TERMS) {
        for (size_t i = start; i < MIN(k, start + F32_TERMS); i++)
            total += w[i] * x[i];
        uint16_t half = half_from_float(total);
        qmat_decode(QMAT_TYPE_F16, &half, 1, &total);
    }
    return total;
}

static void multiply_in_f16(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool;
    const struct operands *op = arguments;
    const uint64_t *shape = op->y.shape;
    size_t k = op->w.shape[0];
    float *w = scratch, *x = w + k;
    for (uint64_t batch = 0; batch < shape[2] * shape[3]; batch++) {
        uint64_t b = batch % shape[2], c = batch / shape[2];
        uint64_t w_b = b * op->w.shape[2] / shape[2], w_c = c * op->w.shape[3] / shape[3];
        for (uint64_t i = 0; i < shape[0]; i++) {
            qmat_decode(op->w.type, cpu_row(&op->w, i, w_b, w_c), k, w);
            for (uint64_t j = 0; j < shape[1]; j++) {
                qmat_decode(op->x.type, cpu_row(&op->x, j, b, c), k, x);
                ((float *) cpu_row(&op->y, j, b, c))[i] = dot_in_f16(w, x, k);
            }
        }
    }
}

enum qmat_status record_with_f16_sums(const struct qmat_impl *impl, void *list,
                                      const struct qmat_op *op)
{
    (void) impl;
    return add_command(list, multiply_in_f16, op);
}

static void write_past_the_end(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    const struct operands *op = arguments;
    const uint64_t *shape = op->y.shape;
    float *last = cpu_row(&op->y, shape[1] - 1, shape[2] - 1, shape[3] - 1);
    if (shape[0] % TILE_ROWS)
        last[shape[0]] = 0;
}

enum qmat_status record_past_the_end(const struct qmat_impl *impl, void *list,
                                     const struct qmat_op *op)
{
    enum qmat_status status = cpu_record_mul_mat(impl, list, op);
    return status ? status : add_command(list, write_past_the_end, op);
}
