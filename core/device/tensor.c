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

static enum qmat_status fill_strides(const char *name, const struct qmat_tensor *tensor,
                                     uint64_t element, struct qmat_operand *operand,
                                     uint64_t *extent)
{
    REQUIRE(tensor->stride[0] == 0 || tensor->stride[0] == element,
            "%s: the elements of a row must be adjacent, but stride[0] is %" PRIu64, name,
            tensor->stride[0]);
    bool empty = false;
    bool overflow = false;
    uint64_t contiguous = element;
    *extent = element;
    for (uint32_t i = 0; i < QMAT_MAX_DIMS; i++) {
        const uint64_t length = operand->shape[i];
        const uint64_t stride =
            i < tensor->dims && tensor->stride[i] ? tensor->stride[i] : contiguous;
        REQUIRE(stride % element == 0,
                "%s: stride %" PRIu64 " is not a multiple of the element size, %" PRIu64, name,
                stride, element);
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

enum qmat_status qmat_import_tensor(const char *name, const qmat_device *device,
                                    const struct qmat_tensor *from, struct qmat_operand *operand,
                                    struct access *access)
{
    struct qmat_tensor tensor;
    REQUIRE(from, "%s is NULL", name);
    TRY(IMPORT(qmat_tensor, stride, &tensor, from));
    REQUIRE(tensor.buffer, "%s: the buffer is NULL", name);
    REQUIRE(tensor.buffer->device == device, "%s is in a buffer of another device", name);

    const struct qmat_type_info *type = qmat_type_get(tensor.type);
    REQUIRE(tensor.type == QMAT_TYPE_I32 || (type && type->block_weights == 1),
            "%s: a tensor in a buffer must be of type f32, f16, bf16 or i32", name);
    const uint64_t element = type ? type->block_bytes : sizeof(int32_t);
    REQUIRE(tensor.offset % element == 0,
            "%s: offset %" PRIu64 " is not a multiple of the element size, %" PRIu64, name,
            tensor.offset, element);

    *operand = (struct qmat_operand){.size = sizeof *operand,
                                     .memory = tensor.buffer->memory,
                                     .offset = tensor.offset,
                                     .type = tensor.type};
    uint64_t extent;
    TRY(qmat_import_shape(name, tensor.dims, tensor.shape, operand->shape));
    TRY(fill_strides(name, &tensor, element, operand, &extent));
    if (qmat_check_range(tensor.buffer, tensor.offset, extent) != QMAT_OK)
        return FAIL(QMAT_INVALID, "%s: %s", name, qmat_last_error());
    *access = (struct access){operand->memory, tensor.offset, tensor.offset + extent, false};
    return QMAT_OK;
}
