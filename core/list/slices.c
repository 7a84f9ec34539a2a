/* Hands an op to its plugin in the parts that the device can take: one for each piece of the
 * weights, and few enough tokens at a time that no submission runs into a watchdog. Work is
 * counted in multiply-adds. */
#include "core/tuning/tuning.h"
#include "list.h"

/* Reading a weight takes as long as this many multiply-adds on it. */
#define MIN_TOKENS 8
/* Precision exact runs without matrix units. */
#define EXACT_COST 8
/* Kernels' tiles divide this. */
#define TOKEN_ALIGNMENT 128

struct part {
    struct qmat_op op;
    struct qmat_operand w, x, y, ids;
};

void qmat_narrow(struct qmat_operand *tensor, size_t dim, uint64_t first, uint64_t count)
{
    tensor->offset += first * tensor->stride[dim];
    tensor->shape[dim] = MIN(count, tensor->shape[dim] - first);
}

static void take_tokens(struct part *part, const struct qmat_op *op, uint64_t first, uint64_t count)
{
    *part = (struct part){.op = *op, .w = *op->w, .x = *op->x, .y = *op->y};
    part->op.w = &part->w;
    part->op.x = &part->x;
    part->op.y = &part->y;
    qmat_narrow(&part->x, n_dim(op), first, count);
    qmat_narrow(&part->y, n_dim(op), first, count);
    if (op->ids) {
        part->ids = *op->ids;
        part->op.ids = &part->ids;
        qmat_narrow(&part->ids, 1, first, count);
    }
}

void qmat_locate_piece(struct qmat_operand *w, const qmat_weights *weights, size_t piece)
{
    w->memory = weights->pieces[piece]->memory;
    w->offset = weights->offset;
    w->stride[1] = weights->band_bytes;
    w->stride[2] = weights->band_bytes * bands_of_piece(weights, piece);
    w->stride[3] = w->stride[2] * w->shape[2];
}

static void take_piece(struct part *part, const qmat_weights *weights, size_t piece)
{
    const uint64_t rows = weights->piece_bands * weights->band_rows;
    qmat_narrow(&part->y, 0, piece * rows, rows);
    part->w.shape[1] = part->y.shape[0];
    qmat_locate_piece(&part->w, weights, piece);
}

double qmat_token_work(double weights, enum qmat_precision precision)
{
    return weights * (precision == QMAT_PRECISION_EXACT ? EXACT_COST : 1);
}

double qmat_batch_work(double token_work, uint64_t tokens)
{
    return token_work * (double) MAX(tokens, MIN_TOKENS);
}

/* In multiply-adds. */
static double token_work(const struct qmat_op *op)
{
    const uint64_t *y = op->y->shape;
    const uint64_t batches = op->ids ? y[1] : y[2] * y[3];
    return qmat_token_work((double) op->w->shape[0] * (double) y[0] * (double) batches,
                           op->precision);
}

enum qmat_status qmat_part_status(enum qmat_status status, bool has_recorded)
{
    if (has_recorded && (status == QMAT_UNSUPPORTED || status == QMAT_INVALID))
        return FAIL(QMAT_FAILED, "a part of the op was refused: %s", qmat_last_error());
    return status;
}

uint64_t qmat_tokens_in_slice(const qmat_device *device, uint64_t tokens, double work_per_token)
{
    const uint64_t most = (uint64_t) MAX(device->max_work / work_per_token, 1);
    if (!device->runtime->cut || tokens <= most)
        return tokens;
    const uint64_t unit = most >= TOKEN_ALIGNMENT ? TOKEN_ALIGNMENT : 1;
    const uint64_t slices = howmany(tokens, most / unit * unit);
    return roundup(howmany(tokens, slices), unit);
}

uint64_t qmat_tokens_in_op_slice(const qmat_device *device, const struct qmat_op *op)
{
    return qmat_tokens_in_slice(device, op->y->shape[n_dim(op)], token_work(op));
}

enum qmat_status qmat_add_work(qmat_list *list, double work)
{
    const qmat_device *device = list->device;
    if (device->runtime->cut && list->work > 0 && list->work + work > device->max_work) {
        qmat_log(device, QMAT_LOG_DEBUG, "the list goes on in another submission");
        TRY(device->runtime->cut(list->handle));
        list->work = 0;
    }
    list->work += work;
    return QMAT_OK;
}

static enum qmat_status record_part(qmat_list *list, const struct offer *offer,
                                    const struct qmat_op *op)
{
    TRY(qmat_add_work(list, qmat_batch_work(token_work(op), op->y->shape[n_dim(op)])));
    return qmat_tuning_record(list->device, offer, list->handle, op);
}

bool qmat_accepts_slices(const qmat_device *device, const struct selected_op *selected)
{
    const struct qmat_op *op = selected->op;
    const struct qmat_impl *impl = &selected->offer->impl;
    const uint64_t slice = qmat_tokens_in_op_slice(device, op);
    const size_t pieces = selected->weights ? selected->weights->piece_count : 1;
    qmat_fail(QMAT_OK, "it gave no reason");
    for (uint64_t first = 0; first < op->y->shape[n_dim(op)]; first += slice) {
        for (size_t piece = 0; piece < pieces; piece++) {
            struct part part;
            take_tokens(&part, op, first, slice);
            if (selected->weights)
                take_piece(&part, selected->weights, piece);
            if (impl->accepts(impl, device->handle, &part.op) != QMAT_OK)
                return false;
        }
    }
    return true;
}

enum qmat_status qmat_record_slices(qmat_list *list, const struct selected_op *selected)
{
    const struct qmat_op *op = selected->op;
    const uint64_t slice = qmat_tokens_in_op_slice(list->device, op);
    const size_t pieces = selected->weights ? selected->weights->piece_count : 1;
    for (uint64_t first = 0; first < op->y->shape[n_dim(op)]; first += slice) {
        for (size_t piece = 0; piece < pieces; piece++) {
            struct part part;
            take_tokens(&part, op, first, slice);
            struct qmat_steering tuning = qmat_tuning_of(list->device, selected->offer, &part.op);
            part.op.steering = &tuning;
            if (selected->weights)
                take_piece(&part, selected->weights, piece);
            TRY(qmat_part_status(record_part(list, selected->offer, &part.op), first || piece));
        }
    }
    return QMAT_OK;
}
