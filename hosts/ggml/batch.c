#include "batch.h"

#include <sys/param.h>

enum {
    DEVICE_ALIGNMENT = 256,
};

static bool touches(const struct ggml_tensor *node, struct span span)
{
    for (int i = 0; i < 3; i++)
        if (node->src[i] && spans_overlap(span_of(node->src[i]), span))
            return true;
    return spans_overlap(span_of(node), span);
}

/* ggml reuses dead tensors' memory for results, so write-after-read hazards count too. */
static bool conflicts(const struct product *earlier, const struct ggml_tensor *node)
{
    const struct span y = span_of(node);
    return touches(node, earlier->y.host) || spans_overlap(y, earlier->x.host) ||
           spans_overlap(y, earlier->ids.host) || spans_overlap(y, earlier->w);
}

bool batch_has_room_for(const struct batch *batch, const struct ggml_tensor *node)
{
    for (uint64_t i = 0; i < batch->count; i++)
        if (conflicts(&batch->products[i], node))
            return false;
    return batch->count < BATCH_PRODUCTS;
}

static struct operand describe(const struct ggml_tensor *tensor)
{
    struct operand operand = {.host = span_of(tensor), .type = tensor->type};
    for (int i = 0; i < QMAT_MAX_DIMS; i++) {
        operand.shape[i] = tensor->ne[i];
        /* In ggml, a dimension of length 1 may have any stride. */
        operand.stride[i] = i > 0 && tensor->ne[i] > 1 ? tensor->nb[i] : 0;
    }
    return operand;
}

static struct operand place(struct batch *batch, struct operand operand)
{
    operand.offset = batch->device_bytes;
    batch->device_bytes += roundup(operand.host.bytes, DEVICE_ALIGNMENT);
    return operand;
}

static bool same_bytes(const struct operand *a, const struct operand *b)
{
    return a->host.start == b->host.start && a->host.bytes == b->host.bytes;
}

static struct operand place_input(struct batch *batch, const struct ggml_tensor *tensor)
{
    struct operand input = describe(tensor);
    for (uint64_t i = 0; i < batch->count; i++) {
        const struct product *earlier = &batch->products[i];
        const struct operand *duplicate =
            same_bytes(&earlier->x, &input) ? &earlier->x : &earlier->ids;
        if (same_bytes(duplicate, &input)) {
            input.offset = duplicate->offset;
            return input;
        }
    }
    input.upload = true;
    return place(batch, input);
}

bool batch_add(struct batch *batch, const struct ggml_tensor *node)
{
    const struct ggml_tensor *x = node->src[1], *ids = node->src[2];
    struct product *product = &batch->products[batch->count];
    if (!store_will_write(node) || !store_will_read(x) || (ids && !store_will_read(ids)) ||
        !store_weights(node, &product->packed))
        return false;
    product->w = span_of(node->src[0]);
    product->x = place_input(batch, x);
    if (ids)
        product->ids = place_input(batch, ids);
    product->y = place(batch, describe(node));
    batch->count++;
    return true;
}

static struct qmat_tensor on_device(const struct operand *operand, qmat_buffer *buffer)
{
    struct qmat_tensor tensor = {.size = sizeof tensor,
                                 .buffer = buffer,
                                 .offset = operand->offset,
                                 .type = (enum qmat_type) operand->type,
                                 .dims = QMAT_MAX_DIMS};
    for (int i = 0; i < QMAT_MAX_DIMS; i++) {
        tensor.shape[i] = operand->shape[i];
        tensor.stride[i] = operand->stride[i];
    }
    return tensor;
}

static bool record_upload(qmat_list *list, qmat_buffer *buffer, const struct operand *input)
{
    return !input->upload || succeeded(qmat_list_write(list, buffer, input->offset,
                                                       input->host.start, input->host.bytes));
}

static bool record_product(qmat_list *list, qmat_buffer *buffer, const struct product *product,
                           enum qmat_precision precision)
{
    const qmat_weights *weights = product->packed.weights;
    const struct qmat_tensor x = on_device(&product->x, buffer), y = on_device(&product->y, buffer),
                             ids = on_device(&product->ids, buffer);
    if (product->ids.host.start)
        return succeeded(
            qmat_list_mul_mat_id(list, QMAT_PARAMS(qmat_mul_mat_id, .weights = weights, .x = &x,
                                                   .ids = &ids, .y = &y, .precision = precision)));
    return succeeded(qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = weights, .x = &x,
                                                         .y = &y, .precision = precision)));
}

bool batch_record(const struct batch *batch, enum qmat_precision precision, qmat_buffer *buffer,
                  qmat_list *const lists[STAGES])
{
    const struct product *first = batch->products, *end = first + batch->count;
    bool ok = true;
    for (const struct product *it = first; ok && it < end; it++)
        ok = record_upload(lists[UPLOAD], buffer, &it->x) &&
             record_upload(lists[UPLOAD], buffer, &it->ids);
    for (const struct product *it = first; ok && it < end; it++)
        ok = record_product(lists[MULTIPLY], buffer, it, precision);
    for (const struct product *it = first; ok && it < end; it++)
        ok = succeeded(qmat_list_read(lists[DOWNLOAD], buffer, it->y.offset, it->y.host.start,
                                      it->y.host.bytes));
    return ok;
}
