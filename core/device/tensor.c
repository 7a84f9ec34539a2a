/* Validates a host's tensor, and turns it into an operand with every stride filled in. */
#include "device.h"

#include <string.h>

enum qmat_status qmat_import_shape(const char *name, uint32_t dims, const uint64_t *from,
                                   uint64_t *shape)
{
    REQUIRE(dims >= 1 && dims <= QMAT_MAX_DIMS, "%s: dims is %" PRIu32 ", and must be 1 to %d",
            name, dims, QMAT_MAX_DIMS);
    uint64_t rows = 1;
    for (uint32_t i = 0; i < QMAT_MAX_DIMS; i++) {
        shape[i] = i < dims ? from[i] : 1;
        REQUIRE(shape[i] <= QMAT_MAX_ROWS, "%s: a length of %" PRIu64 " is over the limit of %d",
                name, shape[i], QMAT_MAX_ROWS);
        rows *= i > 0 ? shape[i] : 1;
        REQUIRE(rows <= QMAT_MAX_ROWS, "%s: more rows than the limit of %d", name, QMAT_MAX_ROWS);
    }
    return QMAT_OK;
}

/* What a tensor's rows consist of: single elements, or blocks. */
struct element {
    uint64_t length, bytes, alignment;
};

static struct element element_of(enum qmat_type type)
{
    if (type == QMAT_TYPE_I32 || type == QMAT_TYPE_I64) {
        const uint64_t bytes = type == QMAT_TYPE_I32 ? sizeof(int32_t) : sizeof(int64_t);
        return (struct element){1, bytes, bytes};
    }
    const struct qmat_type_info *info = qmat_type_get(type);
    if (!info)
        return (struct element){0};
    /* Some blocks have an odd size, and cannot be aligned. */
    const uint64_t alignment =
        info->block_weights == 1 ? info->block_bytes : 2 - info->block_bytes % 2;
    return (struct element){info->block_weights, info->block_bytes, alignment};
}

static enum qmat_status fill_strides(const char *name, const struct qmat_tensor *tensor,
                                     struct element element, struct qmat_operand *operand,
                                     uint64_t *extent)
{
    bool empty = false;
    bool overflow = false;
    uint64_t contiguous = element.bytes;
    *extent = element.bytes;
    for (uint32_t i = 0; i < QMAT_MAX_DIMS; i++) {
        const uint64_t length = operand->shape[i] / (i == 0 ? element.length : 1);
        const uint64_t stride =
            i < tensor->dims && tensor->stride[i] ? tensor->stride[i] : contiguous;
        REQUIRE(stride % element.alignment == 0,
                "%s: stride %" PRIu64 " is not a multiple of the element size, %" PRIu64, name,
                stride, element.alignment);
        uint64_t span;
        overflow |= __builtin_mul_overflow(stride, length, &contiguous);
        overflow |= __builtin_mul_overflow(stride, length ? length - 1 : 0, &span);
        overflow |= __builtin_add_overflow(*extent, span, extent);
        empty |= length == 0;
        operand->stride[i] = stride;
    }
    REQUIRE(!overflow, "%s: its size overflows 64 bits", name);
    if (empty)
        *extent = 0;
    return QMAT_OK;
}

static enum qmat_status check_elements(const char *name, const struct qmat_tensor *tensor,
                                       struct element element, unsigned allowed)
{
    if (!(allowed & TENSOR_ANY_TYPE))
        REQUIRE(element.length == 1 && tensor->type != QMAT_TYPE_I64,
                "%s: a tensor in a buffer must be of type f32, f16, bf16 or i32", name);
    if (element.length == 0)
        return FAIL(QMAT_UNSUPPORTED, "%s: type %d is not one that qmat knows", name,
                    (int) tensor->type);
    REQUIRE(tensor->offset % element.alignment == 0,
            "%s: offset %" PRIu64 " is not a multiple of the element size, %" PRIu64, name,
            tensor->offset, element.alignment);
    REQUIRE(tensor->shape[0] % element.length == 0,
            "%s: a row of %" PRIu64 " is not a whole number of blocks of %" PRIu64, name,
            tensor->shape[0], element.length);
    REQUIRE(tensor->stride[0] == 0 || tensor->stride[0] == element.bytes ||
                (allowed & TENSOR_ANY_STRIDE && element.length == 1),
            "%s: the elements of a row must be adjacent, but stride[0] is %" PRIu64, name,
            tensor->stride[0]);
    return QMAT_OK;
}

enum qmat_status qmat_import_tensor(const char *name, const qmat_device *device,
                                    const struct qmat_tensor *from, unsigned allowed,
                                    struct qmat_operand *operand, struct access *access)
{
    struct qmat_tensor tensor;
    REQUIRE(from, "%s is NULL", name);
    TRY(IMPORT(qmat_tensor, stride, &tensor, from));
    const qmat_buffer *buffer = tensor.buffer;
    REQUIRE(buffer || allowed & TENSOR_NO_BUFFER, "%s: the buffer is NULL", name);
    REQUIRE(!buffer || buffer->device == device, "%s is in a buffer of another device", name);
    REQUIRE(!buffer || buffer->kind != BUFFER_PINNED, "%s: " PINNED, name);

    const struct element element = element_of(tensor.type);
    TRY(check_elements(name, &tensor, element, allowed));
    *operand = (struct qmat_operand){.size = sizeof *operand,
                                     .memory = buffer ? buffer->memory : NULL,
                                     .offset = tensor.offset,
                                     .type = tensor.type};
    uint64_t extent;
    TRY(qmat_import_shape(name, tensor.dims, tensor.shape, operand->shape));
    TRY(fill_strides(name, &tensor, element, operand, &extent));
    *access = (struct access){0};
    if (!buffer)
        return QMAT_OK;
    if (qmat_check_range(buffer, tensor.offset, extent) != QMAT_OK)
        return FAIL(QMAT_INVALID, "%s: %s", name, qmat_last_error());
    *access = (struct access){operand->memory, tensor.offset, tensor.offset + extent, false};
    return QMAT_OK;
}

/* Each stride must step over all that the smaller ones reach. */
bool qmat_is_disjoint(const struct qmat_operand *tensor)
{
    const struct element element = element_of(tensor->type);
    uint64_t steps[QMAT_MAX_DIMS];
    for (size_t i = 0; i < QMAT_MAX_DIMS; i++)
        steps[i] = tensor->shape[i] / (i == 0 ? MAX(element.length, 1) : 1) - 1;
    for (size_t i = 0; i < QMAT_MAX_DIMS; i++) {
        uint64_t below = element.bytes;
        for (size_t j = 0; j < QMAT_MAX_DIMS; j++)
            if (j != i && tensor->stride[j] <= tensor->stride[i])
                below += steps[j] * tensor->stride[j];
        if (steps[i] > 0 && tensor->stride[i] < below)
            return false;
    }
    return true;
}
