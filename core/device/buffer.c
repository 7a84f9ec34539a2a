/* Buffers: a size, and the runtime's memory. */
#include "device.h"

#include <stdlib.h>

/* Keeps sums of offsets and sizes, here and in runtimes, far from overflow. */
#define MAX_BUFFER_BYTES (UINT64_C(1) << 56)

uint64_t qmat_max_allocation(const qmat_device *device)
{
    const struct qmat_runtime *runtime = device->runtime;
    return runtime->max_allocation ? runtime->max_allocation(device->handle) : MAX_BUFFER_BYTES;
}

static enum qmat_status allocate_or_wrap(qmat_buffer *buffer, const void *native)
{
    const qmat_device *device = buffer->device;
    const uint64_t limit = native ? MAX_BUFFER_BYTES : qmat_max_allocation(device);
    if (buffer->bytes > limit)
        return FAIL(QMAT_NO_MEMORY,
                    "%" PRIu64 " bytes are more than the device's limit of %" PRIu64
                    " for one allocation",
                    buffer->bytes, limit);
    if (buffer->bytes == 0)
        return QMAT_OK;
    return native ? device->runtime->wrap(device->handle, native, buffer->bytes, &buffer->memory)
                  : device->runtime->allocate(device->handle, buffer->bytes, &buffer->memory);
}

static enum qmat_status create(qmat_device *device, const void *native, uint64_t bytes,
                               qmat_buffer **buffer)
{
    qmat_buffer *created = malloc(sizeof *created);
    if (!created)
        return NO_MEMORY();
    *created = (qmat_buffer){.device = device, .bytes = bytes};
    const enum qmat_status status = allocate_or_wrap(created, native);
    if (status == QMAT_OK)
        *buffer = created;
    else
        free(created);
    return status;
}

enum qmat_status qmat_buffer_create(qmat_device *device, uint64_t bytes, qmat_buffer **buffer)
{
    REQUIRE(buffer, "the place for the buffer is NULL");
    *buffer = NULL;
    REQUIRE(device, "the device is NULL");
    return create(device, NULL, bytes, buffer);
}

enum qmat_status qmat_buffer_wrap(qmat_device *device, const void *native, uint64_t bytes,
                                  qmat_buffer **buffer)
{
    REQUIRE(buffer, "the place for the buffer is NULL");
    *buffer = NULL;
    REQUIRE(device && device->adopted, "only a device that the host created takes its memory");
    REQUIRE(native, "the host's buffer is NULL");
    return create(device, native, bytes, buffer);
}

void qmat_buffer_destroy(qmat_buffer *buffer)
{
    if (buffer && buffer->bytes)
        buffer->device->runtime->free(buffer->device->handle, buffer->memory);
    free(buffer);
}

enum qmat_status qmat_check_range(const qmat_buffer *buffer, uint64_t offset, uint64_t bytes)
{
    REQUIRE(buffer, "the buffer is NULL");
    REQUIRE(offset <= buffer->bytes && bytes <= buffer->bytes - offset,
            "%" PRIu64 " bytes at offset %" PRIu64 " reach outside a buffer of %" PRIu64, bytes,
            offset, buffer->bytes);
    return QMAT_OK;
}

enum qmat_status qmat_buffer_write(qmat_buffer *buffer, uint64_t offset, const void *data,
                                   uint64_t bytes)
{
    TRY(qmat_check_range(buffer, offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    REQUIRE(data, "the data are NULL");
    const qmat_device *device = buffer->device;
    return device->runtime->write(device->handle, buffer->memory, offset, data, bytes);
}

enum qmat_status qmat_buffer_read(const qmat_buffer *buffer, uint64_t offset, void *data,
                                  uint64_t bytes)
{
    TRY(qmat_check_range(buffer, offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    REQUIRE(data, "the place for the data is NULL");
    const qmat_device *device = buffer->device;
    return device->runtime->read(device->handle, buffer->memory, offset, data, bytes);
}
